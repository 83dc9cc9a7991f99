"""What the page, the terminal and other clients are told. These shapes are version 1 of the JSON interface."""

from dataclasses import dataclass

from coachable.asking.prediction import Prediction
from coachable.inputs import uploads
from coachable.inputs.kinds import kind_of
from coachable.model.case import Question
from coachable.review.advice import Advice
from coachable.review.keys import keys_of
from coachable.review.open_review import OpenReview
from coachable.review.store import journal
from coachable.review.store.journal import Said
from coachable.review.store.queue import Entry
from coachable.schema import Concept, Kind, Scale, Schema
from coachable.tables.options import InputKind, Layout, Part


@dataclass(frozen=True)
class ConceptInfo:
    name: str
    kind: Kind
    values: tuple[str, ...]
    question: str
    mean: float
    std: float
    scale: Scale | None
    """Of a continuous concept: the range and any steps of its training values."""
    keys: tuple[str | None, ...]
    """What to type for each of `values`."""


@dataclass(frozen=True)
class Limits:
    """Of one upload."""

    bytes: int = uploads.MOST_BYTES
    pixels: int = uploads.MOST_PIXELS
    characters: int = uploads.MOST_CHARACTERS
    formats: tuple[str, ...] = uploads.FORMATS


@dataclass(frozen=True)
class ModelInfo:
    name: str
    fingerprint: str
    input_kind: InputKind
    inputs: tuple[str, ...]
    target: ConceptInfo
    concepts: list[ConceptInfo]
    limits: Limits
    parts: tuple[Part, ...]
    """Each input's kind and columns. A model with the `input_kind` "mixed" has several."""


@dataclass(frozen=True)
class Answer:
    """An answer in force. `moved` is how far it moved the present label's probability, or a numeric target."""

    concept: str
    value: Said
    unsure: bool
    override: bool
    moved: float
    doubtful: bool


@dataclass(frozen=True)
class Estimate:
    label: str | float
    probabilities: dict[str, float]


@dataclass(frozen=True)
class Review:
    """One reviewer's dialogue about one case. `before` is the prediction that an undo of the latest answer gives."""

    number: int
    id: str
    name: str
    text: str | None
    measurements: dict[str, str] | None
    reviewer: str
    revision: int
    prediction: Prediction
    before: Estimate | None
    question: Question | None
    advice: Advice
    answers: list[Answer]
    decision: Said
    can_undo: bool
    is_upload: bool = False
    holders: tuple[str, ...] = ()
    """The other reviewers who have this case now."""


def model_info(name: str, fingerprint: str, schema: Schema, layout: Layout) -> ModelInfo:
    def info(c: Concept) -> ConceptInfo:
        return ConceptInfo(c.name, c.kind, c.values, c.wording, c.mean, c.std, c.scale, keys_of(c.values))

    concepts = [info(concept) for concept in schema.concepts]
    parts = tuple(Part(kind=own.input_kind, columns=own.input) for own in layout.split_up)
    return ModelInfo(name, fingerprint, layout.input_kind, layout.input, info(schema.target), concepts, Limits(), parts)


def review(entry: Entry, layout: Layout, reviewer: str, case: OpenReview, advice: Advice) -> Review:
    steps, actions, standing = case.steps, case.actions, journal.standing(case.actions)
    said = {action.name: action.value for action in standing if action.kind == "answer"}
    view = kind_of(layout).stored_view(entry.input, layout)
    return Review(
        number=entry.number,
        id=entry.id,
        name=entry.upload or entry.id,
        text=view.text,
        measurements=view.values,
        reviewer=reviewer,
        revision=len(actions),
        prediction=case.prediction,
        before=Estimate(case.previous.label, case.previous.probabilities) if case.previous else None,
        question=case.next_question(),
        advice=advice,
        answers=[Answer(s.concept, said[s.concept], s.unsure, s.override, s.moved, s.doubtful) for s in steps],
        decision=journal.decision(actions),
        can_undo=bool(standing),
    )
