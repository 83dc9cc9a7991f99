"""Learning a real expert's reliability from answers that they gave about training and validation cases."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from coachable.asking.answers import Answers
from coachable.asking.tuning import Tuning
from coachable.asking.weighing import Weighing
from coachable.evaluation.trial import Trial
from coachable.fitting.evidence import count_outcomes, weigh
from coachable.nn import ConceptNetwork

FEWEST_TO_REFIT = 200
"""With fewer validation ratings, the weights that were fitted for simulated errors stay."""
_PRIOR_ANSWERS = 10.0


def error_rates(tuning: Tuning, said: NDArray[np.float32], true: NDArray[np.float32]) -> torch.Tensor:
    """Per concept, how often an answer (or a tick) differs from the label, drawn towards the overall rate."""
    outcomes = tuning.outcomes
    given, actual = (outcomes.certain(Answers.of(slots).to(tuning.spread.device)) for slots in (said, true))
    compared = outcomes.per_concept(outcomes.per_factor(given) * outcomes.per_factor(actual)).sum(0)
    wrong = compared - outcomes.per_concept(outcomes.per_factor(given * actual)).sum(0)
    return (wrong + _PRIOR_ANSWERS * wrong.sum() / compared.sum().clamp_min(1)) / (compared + _PRIOR_ANSWERS)


def weigh_expert(network: ConceptNetwork, tuning: Tuning, error: torch.Tensor, train: Trial, val: Trial) -> Weighing:
    """Real errors are not independent flips: they depend on the class. So count what is said of each class.

    The trials' answers are the expert's. The counts come from `train`, and every choice from `val`.
    """
    simulated, outcomes = tuning.weighing(error), tuning.outcomes
    if not tuning.choices.answer_weights or len(val) < FEWEST_TO_REFIT:
        return simulated
    counts, held_out = (count_outcomes(network, tuning, trial) for trial in (train, val))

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
