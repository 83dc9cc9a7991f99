"""Learning a real expert's reliability from answers that they gave about training and validation cases."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable.asking.answers import Answers
from coachable.asking.belief import Belief
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.data.cases import Cases
from coachable.data.ratings import Ratings
from coachable.errors import InputError
from coachable.model.model import Model
from coachable.nn import ConceptNetwork
from coachable.posthoc.belief import count_outcomes, weigh

FEWEST_TO_REFIT = 200
"""With fewer validation ratings, the weights that were fitted for simulated errors stay."""
_PRIOR_ANSWERS = 10.0


def error_rates(fitted: Fitted, said: NDArray[np.float32], true: NDArray[np.float32]) -> torch.Tensor:
    """Per concept, how often an answer (or a tick) differs from the label, drawn towards the overall rate."""
    outcomes = fitted.outcomes
    given, actual = (outcomes.certain(Answers.of(slots).to(fitted.spread.device)) for slots in (said, true))
    compared = outcomes.per_concept(outcomes.per_factor(given) * outcomes.per_factor(actual)).sum(0)
    wrong = compared - outcomes.per_concept(outcomes.per_factor(given * actual)).sum(0)
    return (wrong + _PRIOR_ANSWERS * wrong.sum() / compared.sum().clamp_min(1)) / (compared + _PRIOR_ANSWERS)


def weigh_expert(
    network: ConceptNetwork, fitted: Fitted, error: torch.Tensor, train: EncodedCases, val: EncodedCases
) -> Belief:
    """Real errors are not independent flips: they depend on the class. So count what is said of each class.

    The trials' answers are the expert's. The counts come from `train`, and every choice from `val`.
    """
    simulated, outcomes = fitted.belief(error), fitted.outcomes
    if not fitted.choices.answer_weights or len(val) < FEWEST_TO_REFIT:
        return simulated
    counts, held_out = (count_outcomes(network, fitted, encoded) for encoded in (train, val))

    def smoothed(prior: torch.Tensor, strength: float) -> torch.Tensor:
        weights = counts + strength * prior
        return weights / outcomes.per_factor(weights)[:, outcomes.factor_of]

    # A tick that this expert never gives says nothing of any class.
    ever_given = outcomes.per_factor(counts).sum(0)[outcomes.factor_of] > 0
    prior = torch.where(ever_given, simulated.likelihood, 1 / outcomes.sizes[outcomes.factor_of])
    tables = [smoothed(prior, strength) for strength in (1.0, 3.0, 10.0, 30.0, 100.0, 1000.0)]
    likelihood = max(tables, key=lambda table: float((held_out * table.clamp_min(1e-9).log()).sum()))
    plain = replace(simulated, likelihood=likelihood, change=torch.ones_like(error), evidence=None, scepticism=None)
    return weigh(network, plain, val.sample(2000))


def rated(model: Model, cases: Cases, ratings: Ratings) -> tuple[EncodedCases, EncodedCases, int]:
    """A case per rating, with its labels and with that rating as answers; and how many cases have no rating."""
    rows, of_ratings = ratings.join(cases.ids)
    if not len(rows):
        raise InputError(
            f"No row of the answers belongs to any of these cases. Its first id is {ratings.ids[0]!r}, "
            f"and the first case is {cases.ids[0]!r}."
        )
    if left_out := len(cases) - len(np.unique(rows)):
        log.warning("Left out %s of %s cases that have no row of answers.", f"{left_out:,}", f"{len(cases):,}")
    labelled = model.encode(cases.take(rows))
    return labelled, replace(labelled, answers=ratings.slots[of_ratings]), left_out


def estimated_belief(model: Model, ratings: Ratings, evaluated: Cases, evidence: bool) -> Belief:
    """From the ratings of training and validation cases. Those of the cases under evaluation take no part."""
    taken, labels, encoded_splits = set(evaluated.ids), [], []
    for split in ("train", "val"):
        try:
            cases = model.split(split)
        except InputError as problem:
            log.warning("Taking the answers as reliable; see --reliability. %s", str(problem).partition(". Give")[0])
            return model.belief(1.0, evidence)
        cases = cases.take(np.flatnonzero([case_id not in taken for case_id in cases.ids]))
        rows, of_ratings = ratings.join(cases.ids)
        encoded = model.encode(cases.take(rows))
        labels.append((ratings.slots[of_ratings], encoded.answers))
        encoded_splits.append(replace(encoded, answers=ratings.slots[of_ratings]))
    if not any(map(len, encoded_splits)):
        log.warning("Taking the answers as reliable: none is about a training or validation case. See --reliability.")
        return model.belief(1.0, evidence)
    error = error_rates(model.fitted, *(np.concatenate(column) for column in zip(*labels, strict=True)))
    log.info(
        "Estimated from %s ratings: %.1f%% of answers agree with the labels.",
        f"{sum(map(len, encoded_splits)):,}",
        100 * (1 - error.mean()),
    )
    return weigh_expert(model.network, model.fitted, error, *encoded_splits) if evidence else model.fitted.plain(error)
