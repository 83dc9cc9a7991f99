"""Every public name has a docstring that says how to use it, and its examples run."""

import ast
import doctest
import inspect
import re
import textwrap

import pytest

import coachable
import coachable.nn
import coachable.report
from coachable.asking.prediction import ConceptValue, Prediction
from coachable.belief.answers import Answers
from coachable.comparison.summary import Comparison
from coachable.data.cases import Cases, Data
from coachable.evaluation.results import Evaluation
from coachable.explain.counterfactual import Counterfactual
from coachable.explain.explanation import Explanation
from coachable.explain.gallery import Example
from coachable.explain.maps import Map
from coachable.model.case import Question, Step
from coachable.model.write_predictions import Predictions
from coachable.nn.slots import Slots
from coachable.schema import Concept, Schema
from coachable.scoring.concepts import ConceptScore
from tests.builders import toy_frame, toy_model
from tests.test_public_surface import API, documented_attributes

RETURNED = (Answers, Cases, Comparison, Concept, ConceptScore, ConceptValue, Data, Evaluation, Prediction, Question)
RETURNED += (Counterfactual, Example, Explanation, Map, Predictions, Schema, Slots, Step)
WITH_EXAMPLES = ["read_table", "train", "evaluate", "update", "load", "Settings", "Guarantee", "Case"]
WITH_EXAMPLES += ["Model.open", "Model.predict", "Case.answer", "Case.next_question"]
WITH_ERRORS = ["read_table", "read_task", "train", "evaluate", "update", "load", "compare", "write_report"]
WITH_ERRORS += ["Model.open", "Model.predict", "Model.save", "Case.answer", "Case.next_question", "Case.skip"]
"""These read what a user gives, so they raise errors from the functions that they call."""


def public_names():
    """The exports, the objects that they return, and the methods and properties that the API page names."""
    modules = coachable, coachable.nn, coachable.report
    found = {name: getattr(module, name) for module in modules for name in module.__all__}
    found |= {kind.__name__: kind for kind in RETURNED}
    members = re.findall(r"`([A-Z]\w+)\.(\w+)", API)
    members += [(kind, name) for kind, names in documented_attributes().items() for name in names]
    for kind, name in members:
        member = inspect.getattr_static(found[kind], name, None)
        if inspect.isfunction(member) or (isinstance(member, property) and kind in ("Model", "Case")):
            found[f"{kind}.{name}"] = member
    return found


PUBLIC = public_names()


def section(docstring, title):
    """The indented lines under a heading."""
    found = re.search(rf"^{title}:\n((?: +.*\n?)+)", docstring, re.M)
    return found[1] if found else ""


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_gives_the_arguments_the_result_and_the_errors(name):
    member = PUBLIC[name]
    tree = ast.parse(textwrap.dedent(inspect.getsource(member.fget if isinstance(member, property) else member)))
    docstring = ast.get_docstring(tree.body[0])  # A dataclass makes one up, so it is taken from the source.
    assert docstring
    assert section(docstring, "Example") or name not in WITH_EXAMPLES
    if inspect.isfunction(member):
        signature = inspect.signature(member)
        described = re.findall(r"^    (\w+):", section(docstring, "Args"), re.M)
        assert sorted(described) == sorted(set(signature.parameters) - {"self"})
        assert bool(section(docstring, "Returns")) == (signature.return_annotation is not None)
        if name in WITH_ERRORS or any(isinstance(node, ast.Raise) for node in ast.walk(tree)):
            assert "InputError" in section(docstring, "Raises")


@pytest.mark.parametrize("name", [name for name, member in PUBLIC.items() if ">>>" in (member.__doc__ or "")])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (model, data), report = toy_model(), []
    names = {"model": model, "data": data, "frame": toy_frame(900)}
    examples = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, None)
    outcome = doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
    assert outcome.attempted and not outcome.failed, "".join(report)


def test_the_lists_name_public_things():
    assert {*WITH_EXAMPLES, *WITH_ERRORS} <= set(PUBLIC)
