"""Learning how real raters err. A rating counts only where something that it did not shape can check it.

That is the table's label, another person's rating of the same case, or a belief that was fitted without the ratings.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from coachable._utils.spelling import folded
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.belief.answers import Answers
from coachable.belief.classes import ClassBelief
from coachable.belief.expert import DEFAULT_ERROR, Expert
from coachable.belief.mixture import class_frequencies
from coachable.belief.outcomes import Outcomes
from coachable.belief.raters import dawid_skene, linear_errors
from coachable.belief.stacking import Stack
from coachable.data.labels import is_rated, per_slot
from coachable.learning.belief import answer_terms, fit_terms
from coachable.model.records import LEARNT_SPLITS, Records, Reports, scales_of
from coachable.tables.table import Rows

_FEWEST_LABELS = 20
"""Of a concept in the table, for the belief's guesses at it to check a rating."""
_MOST_SCORED = 2000


@dataclass(frozen=True)
class Raters:
    expert: Expert
    """The group."""
    error_scales: dict[str, float]
    """Each measured person's multiple of its errors."""
    measured: tuple[str, ...]
    """The concepts that had ratings to check."""
    answers: int


def learn_raters(fitted: Fitted, independent: Fitted | None, records: Records) -> Raters | None:
    """From the records' reports, if any can be checked. `independent` was fitted without them."""
    schema, reports = (
        fitted.network.schema,
        records.reports.take(np.flatnonzero(np.isfinite(records.reports.slots).any(1))),
    )
    if not len(reports):
        return None
    known = [records.known[name] for name in LEARNT_SPLITS if name in records.known]
    cases, rated_by = EncodedCases.joined([own.encoded for own in known]), [n for own in known for n in own.rated_by]
    is_export = _is_own_export(rated_by, reports)
    cases = replace(cases, answers=np.where(is_export[:, None], np.float32("nan"), cases.answers))
    is_guessed = is_rated(schema, cases.answers).sum(0) >= _FEWEST_LABELS
    distinct, case_of = np.unique(reports.case, return_inverse=True)
    may_guess = ~is_export[distinct, None] & is_guessed & (independent is not None)
    raters, slots = _measured(
        independent or fitted, cases.take(distinct), case_of, reports.slots, reports.rater.tolist(), may_guess
    )
    if raters is None:
        return None

    def answered(split: str) -> EncodedCases:
        rows = reports.case - records.start(split)
        rows = np.flatnonzero((rows >= 0) & (rows < len(records.known[split])) & np.isfinite(slots).any(1))
        scales = scales_of(raters.error_scales, reports.rater[rows].tolist())
        return replace(cases.take(reports.case[rows]), answers=slots[rows], error_scale=scales)

    expert = replace(raters.expert, by_class=_habits(fitted, raters.expert, answered("train")))
    if len(val := answered("val").sample(_MOST_SCORED)):
        expert = replace(expert, weights=_fit_weights(fitted, expert, val))
    return replace(raters, expert=expert)


def rater_reliabilities(
    fitted: Fitted, cases: EncodedCases, case_of: Rows, slots: np.ndarray, names: list[str]
) -> dict[str, float]:
    """How often each person is right who can be measured. Each rating has its case, its slots and its rater."""
    counts = fitted.outcomes.per_concept(fitted.outcomes.per_factor(fitted.counts.sum(0, keepdim=True)))
    raters, _ = _measured(fitted, cases, case_of, slots, names, (counts >= _FEWEST_LABELS).cpu().numpy())
    if raters is None:
        return {}
    error = float(raters.expert.error[[*map(fitted.network.schema.index, raters.measured)]].mean())
    return {name: max(1 - scale * error, 0.0) for name, scale in raters.error_scales.items()}


def _is_own_export(rated_by: list[str], reports: Reports) -> np.ndarray:
    """Which cases' labels in the table may be the very ratings that are to be checked."""
    is_export = np.zeros(len(rated_by), dtype=bool)
    for case, rater in zip(reports.case.tolist(), reports.rater.tolist(), strict=True):
        if names := rated_by[case]:
            is_export[case] |= not rater or f";{folded(rater)};" in f";{';'.join(map(folded, names.split(';')))};"
    return is_export


@torch.no_grad()
def _measured(
    fitted: Fitted, cases: EncodedCases, case_of: Rows, slots: np.ndarray, names: list[str], may_guess: np.ndarray
) -> tuple[Raters | None, np.ndarray]:
    """The raters, and the ratings that could be checked. `may_guess` says where the belief's guess is a check."""
    schema, outcomes, labels = fitted.network.schema, Outcomes(fitted.network.schema), Answers.of(cases.answers)
    guesses, is_familiar = _guesses(fitted, cases)
    is_continuous = np.array([concept.kind == "continuous" for concept in schema.concepts])
    may_guess = may_guess & is_familiar[:, None] & ~is_continuous
    people = np.zeros((len(cases), outcomes.concepts))
    np.add.at(people, case_of, is_rated(schema, slots))
    is_checked = is_rated(schema, cases.answers) | (people > 1) | may_guess
    slots = np.where(per_slot(schema, is_checked[case_of]), slots, np.float32("nan"))
    if not (given := is_rated(schema, slots)).any() or not fitted.joint:
        return None, slots

    is_informed = torch.tensor(may_guess)[:, outcomes.concept_of[outcomes.factor_of]]
    prior = outcomes.normalised(guesses.where(is_informed, 1.0).clamp_min(1e-3) * outcomes.possible(labels))
    spelling = {folded(name): name for name in reversed(names)}
    keys, rater_of = np.unique([folded(name) for name in names], return_inverse=True)
    said, rows = Answers.of(slots), torch.tensor(case_of)
    errors = dawid_skene(
        outcomes, prior, outcomes.certain(said), rows, torch.tensor(rater_of), fitted.assumed_error.cpu()
    )
    at_random = Expert.simulated(outcomes, errors.rate, fitted.joint.to(errors.rate.device))
    offset, gain, noise, correlation = linear_errors(
        said, *_truth(outcomes, errors.truth, labels, said, rows), at_random
    )
    among = fitted.joint.gaussian.slots.cpu() if fitted.joint.gaussian else None
    expert = Expert(
        errors.rate, errors.confusion, offset, gain, noise, None if among is None else correlation[among][:, among]
    )
    is_measured = np.bincount(rater_of, given.sum(1)) > 0
    each = zip(keys.tolist(), errors.scales.tolist(), is_measured, strict=True)
    scales = {spelling[key]: scale for key, scale, has_answers in each if key and has_answers}
    measured = tuple(name for name, has_answers in zip(schema.names, given.sum(0), strict=True) if has_answers)
    return Raters(expert.to(fitted.network.device), scales, measured, int(given.sum())), slots


def _guesses(fitted: Fitted, cases: EncodedCases) -> tuple[Tensor, np.ndarray]:
    """Each outcome's probability from the input, [N, O], and which inputs are familiar."""
    parts = [(state.guesses.outcomes.cpu(), ~state.unfamiliar.cpu()) for state, _, _ in cases.batches(fitted.belief())]
    guesses, is_familiar = map(torch.cat, zip(*parts, strict=True))
    return guesses, is_familiar.numpy()


def _truth(
    outcomes: Outcomes, posterior: Tensor, labels: Answers, said: Answers, case_of: Tensor
) -> tuple[Tensor, Tensor]:
    """Each rating's true slots, and the factor by which its squared distance from them falls short, both [N, S].

    A number without a label is the mean of the case's ratings, which lies nearer to each than the truth does.
    """
    people = torch.zeros_like(labels.known).index_add(0, case_of, said.known)
    means = torch.zeros_like(labels.known).index_add(0, case_of, said.values) / people.clamp_min(1)
    is_number = outcomes.is_numeric[outcomes.factor_of_slot]
    truth = torch.where(is_number, means, outcomes.slot_means(posterior)).lerp(labels.values, labels.known)
    shortfall = torch.where(is_number & (labels.known == 0), people / (people - 1).clamp_min(1), 1.0)
    return truth[case_of], shortfall[case_of]


def _habits(fitted: Fitted, expert: Expert, train: EncodedCases) -> Tensor | None:
    """Real raters' mistakes depend on the class: what they say of each, against what their confusions imply."""
    belief, outcomes = fitted.belief_for(expert), fitted.outcomes
    if not isinstance(belief, ClassBelief) or not len(train):
        return None
    tables = belief.mixture.tables.unflatten(2, belief.mixture.log_weights.shape)
    by_class = torch.einsum("rtkc,kc,rts->krs", tables, belief.mixture.log_weights.exp(), expert.confusion)
    implied, said = outcomes.unpadded(by_class).clamp_min(1e-6).cpu(), Answers.of(train.answers)
    outcomes = Outcomes(fitted.network.schema)
    counts = torch.zeros_like(implied).index_add_(0, torch.tensor(train.target), outcomes.certain(said))
    return torch.div(class_frequencies(outcomes, counts, implied)[0], implied).log().to(fitted.network.device)


@torch.no_grad()
def _fit_weights(fitted: Fitted, expert: Expert, val: EncodedCases) -> Tensor:
    """Of the answers' terms, on the raters' own answers. The prior is a simulated expert who errs as often.

    Raters who hardly err keep that prior, since it was fitted on the same true answers, and on more of them.
    """
    assert fitted.joint
    base, terms = map(torch.cat, zip(*answer_terms(fitted.belief_for(expert), val), strict=True))
    groups = val.group_numbers
    stack = Stack(base, terms, torch.tensor(val.target), 1 / groups.bincount()[groups])
    prior, fallible = (
        fitted.joint.answer_weights(expert.error.mean()),
        (expert.error.mean() / DEFAULT_ERROR).clamp(max=1),
    )
    return prior.lerp(fit_terms(stack, prior.cpu()).to(prior), fallible)
