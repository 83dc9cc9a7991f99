"""What programs may rely on: the names, options and routes that the manual shows, and not results to the digit.

A line of `public_surface.txt` may gain optional keywords. It goes only with an upgrade step in CHANGELOG.md.
"""

import dataclasses
import inspect
import re
from contextlib import closing
from operator import attrgetter
from pathlib import Path
from typing import get_args

import pydantic
import typer

import coachable
import coachable.nn
import coachable.report
from coachable.asking import policies
from coachable.asking.stopping import Status
from coachable.cli import app
from coachable.comparison.summary import Comparison
from coachable.review.rating.service import RatingService
from coachable.review.service import ReviewService
from coachable.review.web.api import create_app
from coachable.review.web.guard import Access
from coachable.review.web.rating_api import create_rating_app
from coachable.settings import MODELS
from coachable.tasks import TASKS
from tests.builders import QUICK, toy_data, toy_frame, toy_model
from tests.review.setups import toy_folder

API, REFERENCE = ((Path(__file__).parents[1] / f"docs/{page}.md").read_text("utf-8") for page in ("api", "reference"))
WHOLE_CLASSES = (coachable.Model, coachable.Case, coachable.ConceptClassifier, coachable.ConceptRegressor)


def signature(name, function):
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return f"{name}{inspect.Signature([p for p in parameters if p.name != 'self'])}"


def python_lines():
    for module in (coachable, coachable.nn, coachable.report):
        for name in module.__all__:
            member, name = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isfunction(member) or issubclass(member, (coachable.nn.Bottleneck, coachable.nn.ConceptNetwork)):
                yield signature(name, member)
            elif issubclass(member, pydantic.BaseModel):
                yield from (f"{name}.{field}" for field in member.model_fields)
            elif member in WHOLE_CLASSES:
                for attribute, value in vars(member).items():
                    if f"`{member.__name__}.{attribute}" in API:
                        yield signature(f"{name}.{attribute}", value) if callable(value) else f"{name}.{attribute}"
            else:
                yield signature(name, member) if member is coachable.nn.Encoding else name
    for kind, names in (("model", MODELS), ("policy", policies.NAMES), ("task", TASKS)):
        yield from (f"{kind} {name}" for name in names)


def command_lines():
    main = typer.main.get_command(app)
    for verb, command in {"": main, **main.commands}.items():
        for parameter in command.params:
            names = [*parameter.opts, *parameter.secondary_opts] if parameter.param_type_name == "option" else []
            shown = " ".join(names) or parameter.metavar or parameter.name.upper()
            yield " ".join(filter(None, ["coachable", verb, shown, "(required)" * parameter.required]))


def http_lines(home):
    with closing(ReviewService(toy_folder(home), home / "store")) as service:
        yield from route_lines(create_app(service, Access()).openapi())
    toy_frame().to_csv(home / "train.csv", index=False)
    coachable.train(toy_data(frame=home / "train.csv"), coachable.Settings(**QUICK)).save(home / "rated")
    with closing(RatingService(home / "rated", home / "ratings", "train")) as service:
        yield from route_lines(create_rating_app(service, Access()).openapi())


def route_lines(described):
    for path, methods in described["paths"].items():
        for method, operation in methods.items():
            yield f"{method.upper()} {path}"
            yield from (f"{method.upper()} {path} {p['name']}" for p in operation.get("parameters", ()))
    for name, shape in described["components"]["schemas"].items():
        yield from (f"json {name}.{key}" for key in shape.get("properties", ()))


def documented_attributes():
    """From the API page's table of what each returned object has."""
    table = API.partition("| Object | Attributes |")[2].partition("\n\n")[0]
    rows = [line.split("|")[1:3] for line in table.splitlines()[2:]]
    return {kind.strip(" `"): re.findall(r"`(\w+)", attributes) for kind, attributes in rows}


def test_names_flags_and_routes_are_the_promised_ones(tmp_path):
    returned = [f"{kind}.{name}" for kind, names in documented_attributes().items() for name in names]
    keys = [f"evaluate --json {key}" for key in coachable.evaluate(toy_model()[0], draws=1).to_dict()]
    found = {*python_lines(), *returned, *command_lines(), *keys, *http_lines(tmp_path)}
    (tmp_path / "public_surface.txt").write_text("".join(f"{line}\n" for line in sorted(found)))
    lines = Path(__file__).with_name("public_surface.txt").read_text().splitlines()
    promised = {line for line in lines if not line.startswith("#")}
    assert sorted(promised - found) == [], "These promises are broken."
    assert sorted(found - promised) == [], f"To promise these, add them from {tmp_path / 'public_surface.txt'}."


def test_returned_objects_have_what_the_manual_says():
    model, data = toy_model()
    case, states = model.open(toy_frame(1).iloc[0]), []
    question = case.next_question(lambda state: states.append(state) or state.asked.float())
    prediction, evaluation = case.answer("round", "yes"), coachable.evaluate(model, draws=1)
    objects = [data, data.test, model.schema, model.schema.target, question, prediction, question.guess, *case.steps]
    objects += [evaluation, evaluation.concepts[0], states[0], states[0].answers, model.network, model.network.slots]
    explanation = model.open(toy_frame(1).iloc[0]).explain(similar=1)
    objects += [
        model.predict(toy_frame(1)),
        explanation,
        explanation.counterfactual,
        *explanation.maps,
        *explanation.similar,
    ]
    having = {type(found).__name__: dir(found) for found in objects}
    for kind in (Comparison, coachable.Suggestion):
        having[kind.__name__] = [*dir(kind), *(field.name for field in dataclasses.fields(kind))]
    documented = documented_attributes()
    assert documented.keys() == having.keys()
    assert [(kind, name) for kind, names in documented.items() for name in names if name not in having[kind]] == []


def test_the_manual_names_every_setting_and_export():
    assert [name for name in coachable.Settings.model_fields if f"`{name}`" not in REFERENCE] == []
    names = [*coachable.__all__, *coachable.nn.__all__, *coachable.report.__all__]
    names += [f"Case.{name}" for name in vars(coachable.Case) if name[0] != "_"]
    assert [name for name in names if f"`{name}" not in API] == []
    assert [status for status in get_args(Status) if f'`"{status}"`' not in API] == []


def test_the_api_page_gives_the_real_arguments():
    """A call lists them all, unless it ends in an ellipsis."""
    calls = re.findall(r"`((?:Model\.|Case\.)?\w+)\(([^)`]+)\)`", API.partition("| Object |")[0])
    assert len(calls) > 15
    for name, arguments in calls:
        function = attrgetter(name)(coachable.report if name == "write_report" else coachable)
        real = set(inspect.signature(function).parameters) - {"self"}
        written = set(re.findall(r"\w+", arguments))
        assert written <= real if "…" in arguments else written == real, name
