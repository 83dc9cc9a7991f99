"""One page of the queue, as the JSON interface gives it."""

import json
from dataclasses import dataclass

from coachable.review.service import ReviewService
from coachable.review.store import claims, reviews
from coachable.review.store.names import Said
from coachable.review.store.queue import Entry, Overall

_EXCERPT = 120


@dataclass(frozen=True)
class Progress:
    """How many cases are in each state."""

    open: int
    unranked: int
    done: int
    unreadable: int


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
    decisions: dict[str, Said]
    disputed: bool
    final: Said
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


def page(service: ReviewService, state: str, offset: int, limit: int, reviewer: str | None, clamp: bool) -> QueuePage:
    reviewer = reviewer and service.person(reviewer, is_acting=False)
    tally, holders = service.queue.tally(reviewer), claims.holders(service.store)
    if clamp and limit and offset >= tally[state]:
        offset = max(tally[state] - 1, 0) // limit * limit
    entries = service.queue.page(state, offset, limit, reviewer)
    cases = [_listed(service, entry, reviewer, holders[entry.number]) for entry in entries]
    return QueuePage(Progress(**tally), cases, offset, service.ranker.drift, service.queue.overall())


def _listed(service: ReviewService, entry: Entry, reviewer: str | None, holders: list[str]) -> QueuedCase:
    target, is_decided = service.schema.target, entry.decisions or entry.final
    case = reviews.of_case(service.store, entry) if is_decided else reviews.Reviewed(entry, [], reviews.Final())
    decisions = case.values(target.name)
    if entry.state != "done":  # A second opinion is blind.
        decisions = {name: label for name, label in decisions.items() if name == reviewer}
    is_hidden = entry.state == "halfway"  # The model that ranked it may have learnt its first decision.
    text = service.kind.stored_view(entry.input, service.model.layout).text
    return QueuedCase(
        number=entry.number,
        id=entry.id,
        name=entry.upload or entry.id,
        excerpt=text and text[:_EXCERPT],
        label=None if is_hidden else json.loads(entry.label or "null"),
        probability=None if is_hidden else entry.probability,
        problem=entry.problem,
        decisions=decisions,
        disputed=entry.state == "done" and case.is_disputed(target),
        final=case.final.label,
        holders=holders,
        is_upload=entry.upload is not None,
        digest=entry.digest,
    )
