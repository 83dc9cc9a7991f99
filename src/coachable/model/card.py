"""The model card: a page of Markdown in the model folder, for whoever is handed it."""

from collections.abc import Iterator
from statistics import fmean

from coachable._utils.text import markdown_table, markdown_text
from coachable.asking.fitted import Fitted, HeldOut
from coachable.explain.maps import FAITHFUL
from coachable.model.manifest import Manifest
from coachable.schema import Concept
from coachable.scoring.metrics import METRIC_NAMES, metric_of
from coachable.scoring.numbers import format_metric

_MOST_VALUES = 12
_HOW = {True: "predicts through concepts, about which it can ask an expert", False: "predicts straight from the input"}


def model_card(manifest: Manifest, fitted: Fitted) -> str:
    schema, settings, held_out = manifest.labels, manifest.settings, manifest.choices.held_out
    backbone = f"{manifest.architecture.name}, {'frozen' if manifest.frozen else 'trained'}"
    data = [["Target", f"{schema.target.name}: {_values(schema.target)}"]]
    data += [["Input", f"{manifest.layout.input_kind}: {_some(manifest.layout.input)}"]]
    data += [["Model", f"{settings.model} with the seed {settings.seed}"], ["Backbone", backbone]]
    data += [["Cases", ", ".join(f"{n:,} {name}" for name, n in held_out.cases.items())]] if held_out else []
    concepts = [[concept.name, concept.kind, _values(concept)] for concept in schema.concepts]
    tried = [[own.candidate, f"{own.cases:,}", f"{own.loss:.4f}"] for own in manifest.choices.tried]
    sections = [
        f"# A coachable model of {markdown_text(schema.target.name)}",
        f"It {_HOW[fitted.network.predicts_concepts]}. Open it with `coachable.load`.",
        "## Data",
        markdown_table([["What", "In this model"], *data]),
        *["## Concepts", markdown_table([["Concept", "Kind", "Values"], *concepts])] * bool(concepts),
        "## Held-out figures",
        *(_figures(held_out, schema.target) if held_out else ["None were recorded. Run `coachable evaluate`."]),
        *["## What was tried", markdown_table([["Candidate", "Training cases", "Loss"], *tried])] * bool(tried),
        "## Limits",
        "\n".join(f"- {markdown_text(limit)}" for limit in _limits(manifest, fitted)),
    ]
    return "\n\n".join(sections) + "\n"


def _values(concept: Concept) -> str:
    return _some(concept.values) if concept.values else str(concept.scale or "a number")


def _some(names: tuple[str, ...]) -> str:
    return ", ".join(names[:_MOST_VALUES]) + f" and {len(names) - _MOST_VALUES:,} more" * (len(names) > _MOST_VALUES)


def _figures(held_out: HeldOut, target: Concept) -> list[str]:
    metric = metric_of(target)
    return [
        f"On {held_out.measured:,} validation cases, with their own ratings as the answers. These cases also made the "
        "model's choices, which flatters the figures a little. `coachable evaluate` measures the test cases.",
        markdown_table(
            [["Who predicts", METRIC_NAMES[metric]]]
            + [[name, format_metric(metric, figure)] for name, figure in held_out.figures.items()]
        ),
    ]


def _limits(manifest: Manifest, fitted: Fitted) -> Iterator[str]:
    choices = manifest.choices
    yield from choices.held_out.warnings if choices.held_out else ()
    if unknown := fitted.unknown_concepts:
        yield f"Nobody has rated {_some(tuple(unknown))}, so its guesses there mean nothing."
    flagged = "It flags many other inputs as unfamiliar, but not all." if fitted.novelty else "It flags no others."
    yield f"The figures hold for cases like the training data. {flagged}"
    if fitted.network.predicts_concepts and not fitted.expert:
        yield "It allows for one wrong answer in ten. Tell it if your experts are right more or less often."
    if fitted.network.has_side_channel or fitted.bypasses_concepts:
        yield "More than the concepts reaches the prediction. Each explanation says how much."
    ratios = [(name, ratio) for own in choices.map_ratios.values() for name, ratio in own.items()]
    if unmapped := tuple(dict.fromkeys(name for name, ratio in ratios if ratio < FAITHFUL)):
        yield f"It cannot show where in a picture it sees {_some(unmapped)}."
    if rule := choices.stopping:
        guarantee = rule.guarantee
        yield (
            f"With {guarantee.confidence:.0%} confidence, its stopping rule keeps to this: {guarantee.bounds}. "
            f"That holds for experts who are right {fmean(rule.reliabilities or [1]):.0%} of the time or more."
        )
