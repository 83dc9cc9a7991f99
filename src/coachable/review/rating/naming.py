"""Suggestions as the rating page shows them, and the concept that an expert makes of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from coachable._utils.spelling import folded, no_and_yes, value_key
from coachable.errors import InputError
from coachable.explain.cards import Card
from coachable.inputs.previews import Preview
from coachable.schema import Concept, Schema
from coachable.suggesting.suggestion import Suggestion, Suggestions
from coachable.tables.layout import NOTE_COLUMNS, Layout

Choice = Literal["categorical", "ordinal", "multilabel"]


@dataclass(frozen=True)
class ShownEnd:
    """A training case without its id and label, since it may be rated next."""

    preview: Preview
    maps: list[Card]


@dataclass(frozen=True)
class ShownSuggestion:
    title: str
    remarks: list[str]
    pairs: list[tuple[ShownEnd, ShownEnd]]


@dataclass(frozen=True)
class ShownSuggestions:
    summary: str
    suggestions: list[ShownSuggestion]


def shown(found: Suggestions) -> ShownSuggestions:
    def one(suggestion: Suggestion) -> ShownSuggestion:
        pairs = [(ShownEnd(p.low.preview, p.low.maps), ShownEnd(p.high.preview, p.high.maps)) for p in suggestion.pairs]
        return ShownSuggestion(suggestion.title, suggestion.remarks, pairs)

    return ShownSuggestions(found.summary, list(map(one, found)))


def new_concept(name: str, kind: Choice, values: Sequence[str], schema: Schema, layout: Layout) -> Concept:
    """Its name must be free for a column of the training table."""
    taken = (*schema.names, schema.target.name, *(panel.name for panel in schema.panels), *layout.input, *layout.unused)
    reserved = (*NOTE_COLUMNS, "id", *filter(None, (layout.id, layout.group, layout.split)))
    if folded(name) in map(folded, (*taken, *reserved)):
        raise InputError(f"The name {name!r} is in use, by a concept or a column of the table. Choose another.")
    if "::" in name:
        raise InputError("The name of a concept cannot have '::' in it.")
    if len(set(map(value_key, values))) < max(len(values), 1 if kind == "multilabel" else 2):
        raise InputError("Give at least two values, and each only once.")
    if kind != "multilabel" and len(values) == 2:
        return Concept(name=name, kind="binary", values=no_and_yes(values) or tuple(values))
    return Concept(name=name, kind=kind, values=tuple(values))
