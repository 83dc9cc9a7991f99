"""What the page, the terminal and other clients are told. These shapes are version 1 of the JSON interface."""

import hashlib
from dataclasses import dataclass

from coachable.asking.prediction import Prediction
from coachable.asking.questions import is_priced
from coachable.inputs import uploads
from coachable.model.case import Question
from coachable.options import InputKind
from coachable.review.advice import Advice
from coachable.review.keys import keys_of
from coachable.review.store.names import NONE_OF_THESE, StoredValue
from coachable.review.store.queue import Overall, Progress
from coachable.schema import Concept, Kind, Scale, Schema
from coachable.tables.layout import Layout, Part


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
    value: StoredValue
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
    decision: StoredValue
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
    final: StoredValue
    settled_by: str | None


@dataclass(frozen=True)
class QueuedCase:
    """`label` and `probability` are the model's, before any answer. `decisions` are by reviewer."""

    number: int
    id: str
    name: str
    excerpt: str | None
    label: str | float | None
    probability: float | None
    problem: str | None
    decisions: dict[str, StoredValue]
    disputed: bool
    final: StoredValue
    holders: list[str]
    is_upload: bool
    digest: str | None


@dataclass(frozen=True)
class QueuePage:
    progress: Progress
    cases: list[QueuedCase]
    offset: int
    drift: str | None
    """A warning, if the queue differs from the training data as a whole."""
    overall: Overall


def model_info(
    name: str, fingerprint: str, schema: Schema, layout: Layout, new_classes: list[str], named: list[str]
) -> ModelInfo:
    def info(c: Concept) -> ConceptInfo:
        return ConceptInfo(c.name, c.kind, c.values, c.wording, c.mean, c.std, c.scale, keys_of(c.values))

    concepts = [info(concept) for concept in schema.concepts]
    parts = tuple(Part(kind=part.input_kind, columns=part.input) for part in layout.split_up)
    none = NONE_OF_THESE if schema.target.kind in ("binary", "categorical") else None
    version = hashlib.sha256(repr((name, fingerprint, concepts, new_classes)).encode()).hexdigest()[:16]
    about = (layout.input_kind, layout.input, info(schema.target), concepts, Limits(), parts)
    return ModelInfo(name, fingerprint, *about, new_classes, none, named, is_priced(schema), version)
