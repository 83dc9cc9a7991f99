"""What the page, the terminal and other clients are told. These shapes are version 1 of the JSON interface."""

import hashlib
from dataclasses import dataclass

from coachable.asking.prediction import Prediction
from coachable.asking.questions import is_priced
from coachable.inputs import uploads
from coachable.inputs.kinds import kind_of
from coachable.model.case import Question
from coachable.review.advice import Advice
from coachable.review.keys import keys_of
from coachable.review.open_review import OpenReview
from coachable.review.store import journal
from coachable.review.store.names import NONE_OF_THESE, Said
from coachable.review.store.queue import Entry
from coachable.review.store.reviews import Final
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
    new_classes: list[str]
    """Those that people have named, and the model was not trained on."""
    none_of_these: str | None
    """The label for a case of no known class. None where the target is a number or has an order."""
    named_concepts: list[str]
    """Those of `concepts` that people have named, and the model lacks."""
    is_priced: bool
    version: str
    """Changes whenever anything here does. Reviews and sheets have it as `model_version`."""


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
    none_of_these: float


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
    is_upload: bool
    holders: tuple[str, ...]
    """The other reviewers who have this case now."""
    digest: str | None
    """Of the case's content. An action that names it is never stored for another case."""
    model_version: str
    proposal: str | float
    """The label to accept: the prediction's, with a number rounded to its scale."""
    can_remove: bool
    is_second_opinion: bool
    final: Said
    settled_by: str | None


def model_info(
    name: str, fingerprint: str, schema: Schema, layout: Layout, new_classes: list[str], named: list[str]
) -> ModelInfo:
    def info(c: Concept) -> ConceptInfo:
        return ConceptInfo(c.name, c.kind, c.values, c.wording, c.mean, c.std, c.scale, keys_of(c.values))

    concepts = [info(concept) for concept in schema.concepts]
    parts = tuple(Part(kind=own.input_kind, columns=own.input) for own in layout.split_up)
    none = NONE_OF_THESE if schema.target.kind in ("binary", "categorical") else None
    version = hashlib.sha256(repr((name, fingerprint, concepts, new_classes)).encode()).hexdigest()[:16]
    about = (layout.input_kind, layout.input, info(schema.target), concepts, Limits(), parts)
    return ModelInfo(name, fingerprint, *about, new_classes, none, named, is_priced(schema), version)


def _answers(case: OpenReview) -> list[Answer]:
    """A number off its scale makes all other answers look unlikely, so then only that number is flagged."""
    schema, steps, said = case.now.state.schema, case.steps, {action.name: action.value for action in case.answers}
    off = [
        concept.name for concept in schema.concepts if concept.scale and concept.is_off_scale(said.get(concept.name))
    ]
    return [
        Answer(s.concept, said[s.concept], s.unsure, s.override, s.moved, s.concept in off if off else s.doubtful)
        for s in steps
    ]


def review(
    entry: Entry,
    layout: Layout,
    model: ModelInfo,
    reviewer: str,
    case: OpenReview,
    advice: Advice,
    holders: tuple[str, ...],
    final: Final,
) -> Review:
    actions, decision = case.actions, journal.decision(case.actions)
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
        before=Estimate(case.previous.label, case.previous.probabilities, case.previous.none_of_these)
        if case.previous
        else None,
        question=case.next_question(),
        advice=advice,
        answers=_answers(case),
        decision=decision,
        can_undo=bool(journal.standing(actions)),
        is_upload=entry.upload is not None,
        holders=holders,
        digest=entry.digest,
        model_version=model.version,
        proposal=case.proposal,
        can_remove=entry.upload is not None and entry.uploader in (None, reviewer),
        is_second_opinion=entry.state == "halfway" and decision is None,
        final=final.label,
        settled_by=final.reviewer,
    )
