"""What a team's lead sees: whether coaching pays, the reviewers' progress, reliability and agreement, and disputes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np

from coachable.asking.encoded_cases import EncodedCases
from coachable.learning.raters import rater_reliabilities
from coachable.review.lessons import slots_of
from coachable.review.service import ReviewService
from coachable.review.store import claims, journal
from coachable.review.store.features import Vector
from coachable.review.store.names import Names, StoredValue
from coachable.review.store.queue import Overall, Progress
from coachable.review.store.reviews import Reviewed, agree, is_mere_acceptance, reviewed, sure_values
from coachable.schema import Concept

_MOST_DISPUTES = 100
_MOST_RATED_CASES = 2000
_FEWEST_ANSWERS = 10
_MOST_STRETCHES, _SHORTEST_STRETCH = 8, 10

_Pair = tuple[StoredValue, StoredValue]


@dataclass(frozen=True)
class Member:
    """`unfinished` cases have answers and no decision. `reliability` is the estimated share of right answers."""

    name: str
    decided: int
    unfinished: int
    answers: int
    reliability: float | None
    holding: str | None
    last_active: str | None


@dataclass(frozen=True)
class Agreement:
    """Of a concept or the target. `difference` is the mean distance between two numbers."""

    name: str
    compared: int
    agreed: int
    difference: float | None


@dataclass(frozen=True)
class PairAgreement:
    reviewers: tuple[str, str]
    agreement: list[Agreement]


@dataclass(frozen=True)
class Dispute:
    """`said` is by reviewer, then by concept or target. `revision` counts the final decisions so far."""

    number: int
    name: str
    text: str | None
    measurements: dict[str, str] | None
    said: dict[str, dict[str, StoredValue]]
    final: StoredValue
    settled_by: str | None
    revision: int
    digest: str | None


@dataclass(frozen=True)
class NewClass:
    """A class that reviewers have named. It includes the `earlier_names` that were renamed or merged into it."""

    name: str
    cases: int
    earlier_names: list[str]


@dataclass(frozen=True)
class Stretch:
    """The decided cases from the `first` to the `last`, counted in the order of their decisions."""

    first: int
    last: int
    right: float
    """The share whose label is the model's guess before any answer."""
    questions: float
    """Per case. A panel is one."""
    merely_accepted: float
    """The share where the guess was accepted without any answer, and so counts as right unchecked."""


@dataclass(frozen=True)
class Team:
    """`disputes` has the first hundred of the `disputed` cases, and `settled` the latest hundred final decisions."""

    progress: Progress
    double_share: float
    reviewers: list[Member]
    agreement: list[Agreement]
    pairs: list[PairAgreement]
    disputed: int
    disputes: list[Dispute]
    settled: list[Dispute]
    overall: Overall
    new_classes: list[NewClass]
    coaching: list[Stretch]
    cannot_learn: str | None
    """Why the model does not learn from the decisions, if it does not."""


def overview(service: ReviewService) -> Team:
    cases, schema = list(reviewed(service.store)), service.model.schema
    concepts, by_pair = (schema.target, *schema.concepts), _answers_by_pair(cases)
    disputed = [case for case in cases if case.is_disputed(schema.target)]
    settled = sorted((case for case in cases if case.final.label is not None), key=lambda case: -case.final.sequence)

    def shown(case: Reviewed) -> Dispute:
        entry, view = case.entry, service.kind.stored_view(case.entry.input, service.model.layout)
        said = {who: {n: a.value for n, a in review.items()} for who, review in case.by_reviewer.items() if review}
        final = case.final.label, case.final.reviewer, case.final.revision
        return Dispute(entry.number, entry.name, view.text, view.values, said, *final, entry.digest)

    return Team(
        progress=Progress(**service.queue.tally()),
        double_share=service.queue.double_share(),
        reviewers=_members(service, cases),
        agreement=_agreement(concepts, by_pair.values()),
        pairs=[PairAgreement(names, _agreement(concepts, [by_pair[names]])) for names in sorted(by_pair)],
        disputed=len(disputed),
        disputes=list(map(shown, disputed[:_MOST_DISPUTES])),
        settled=list(map(shown, settled[:_MOST_DISPUTES])),
        overall=service.queue.overall(),
        cannot_learn=service.learner.problem,
        coaching=_stretches(cases, schema.target),
        new_classes=_new_classes(service, cases),
    )


def _stretches(cases: Sequence[Reviewed], target: Concept) -> list[Stretch]:
    """Each case that has a label counts once, by the review that decided it first."""
    rows = []
    for case in sorted(cases, key=lambda case: case.sequence):
        decided = (case.by_reviewer[who] for who, action in case.actions if action.kind == "decision")
        review = next((review for review in decided if target.name in review), None)
        label, guess = case.label(target), review[target.name].first_guess if review else None
        if review and label is not None and guess is not None:
            questions = sum(action.kind == "answer" and not action.joined for action in review.values())
            rows.append((agree(target, [label, guess]), questions, is_mere_acceptance(review)))
    parts = np.array_split(np.arange(len(rows)), int(np.clip(len(rows) // _SHORTEST_STRETCH, 1, _MOST_STRETCHES)))
    return [Stretch(int(p[0]) + 1, int(p[-1]) + 1, *np.array(rows)[p].mean(0).tolist()) for p in parts if len(p)]


def _new_classes(service: ReviewService, cases: Sequence[Reviewed]) -> list[NewClass]:
    target = service.schema.target
    renamed = Names(service.store).values[target.name]
    counts = Counter(label for case in cases for label in {*case.values(target.name).values(), case.final.label})
    return [
        NewClass(name, counts[name], [old for old, new in renamed.items() if new == name])
        for name in dict.fromkeys([*service.info.new_classes, *renamed.values()])
    ]


def _answers_by_pair(cases: Iterable[Reviewed]) -> dict[tuple[str, str], dict[str, list[_Pair]]]:
    """By two reviewers and a concept, what both said before either could see the other's label."""
    found = defaultdict[tuple[str, str], dict[str, list[_Pair]]](lambda: defaultdict(list))
    for case in cases:
        for first, second in combinations(sorted(case.blind), 2):
            for name, action in case.blind[first].items():
                if action.value is not None and (other := case.blind[second].get(name)) and other.value is not None:
                    found[first, second][name].append((action.value, other.value))
    return found


def _agreement(concepts: Sequence[Concept], pairs: Iterable[dict[str, list[_Pair]]]) -> list[Agreement]:
    """Of the concepts that were answered twice at all."""
    found, pairs = [], list(pairs)
    for concept in concepts:
        if both := [values for pair in pairs for values in pair.get(concept.name, ())]:
            distances = [abs(a - b) for a, b in both if isinstance(a, float) and isinstance(b, float)]
            alike = sum(agree(concept, values) for values in both)
            found.append(Agreement(concept.name, len(both), alike, fmean(distances) if distances else None))
    return found


def _members(service: ReviewService, cases: Sequence[Reviewed]) -> list[Member]:
    store, target = service.store, service.model.schema.target.name
    decided, unfinished, answers = Counter[str](), Counter[str](), Counter[str]()
    for name, review in (pair for case in cases for pair in case.by_reviewer.items()):
        decided[name] += target in review
        unfinished[name] += bool(review) and target not in review
        answers[name] += sum(concept != target and action.value is not None for concept, action in review.items())
    active, holding, reliability = journal.last_active(store), claims.held(store), _reliabilities(service, cases)
    return [
        Member(n, decided[n], unfinished[n], answers[n], reliability.get(n), holding.get(n), active.get(n))
        for n in sorted({*active, *holding}, key=str.casefold)
    ]


def _reliabilities(service: ReviewService, cases: Sequence[Reviewed]) -> dict[str, float]:
    """From the last cases in the store whose features are at hand, for those with enough answers there."""
    schema, features, case_of, names, answers = service.model.schema, list[Vector](), [], [], []
    for case in cases[-_MOST_RATED_CASES:]:
        if (vector := service.ranker.stored.get(case.entry.number)) is not None:
            for name, review in (case.by_reviewer | case.blind).items():
                case_of.append(len(features))
                names.append(name)
                answers.append(sure_values(review))
            features.append(vector)
    counts = Counter(name for name, values in zip(names, answers, strict=True) for _ in values.keys() & schema.names)
    if max(counts.values(), default=0) < _FEWEST_ANSWERS:
        return {}
    encoded = EncodedCases.unlabelled(list(map(str, range(len(features)))), schema, np.array(features))
    shares = rater_reliabilities(service.model.fitted, encoded, np.array(case_of), slots_of(schema, answers), names)
    return {name: share for name, share in shares.items() if counts[name] >= _FEWEST_ANSWERS}
