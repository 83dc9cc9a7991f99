"""A stopping threshold with a finite-sample guarantee, by Learn then Test (Angelopoulos et al., 2021)."""

import math

import numpy as np
from scipy.stats import binom

from coachable.asking.stopping import Guarantee
from coachable.errors import InputError
from coachable.evaluation.stopping import StoppingOutcome, stopping_outcome
from coachable.evaluation.trial import Trace

THRESHOLDS: list[float] = [*(1 / (1 + np.exp(-np.arange(9, -2.01, -0.1)))).tolist(), 0.0]
"""From strict to lax, evenly in log-odds."""


def fewest_cases(guarantee: Guarantee) -> int:
    """With fewer, not even a run without any error would prove the guarantee."""
    return math.ceil(math.log(1 - guarantee.confidence) / math.log(1 - guarantee.max_error))


def require_cases(guarantee: Guarantee, cases: int) -> None:
    if cases < fewest_cases(guarantee):
        raise InputError(
            f"{cases:,} independent calibration cases cannot guarantee an error of {guarantee.max_error:.2%} with "
            f"{guarantee.confidence:.0%} confidence. That takes at least {fewest_cases(guarantee):,}. "
            "Give more with --calibration, or tolerate a larger error."
        )


def certified_threshold(val: Trace, calibration: Trace, guarantee: Guarantee, budget: int) -> float | None:
    """The laxest threshold that passes, or None when none does.

    Each threshold is a hypothesis, "its error exceeds the tolerated one", with an exact binomial test on the
    calibration cases. Testing them in an order that was fixed beforehand, until one fails, needs no correction
    for their number. The order starts where the validation cases give the test its best chance.
    """
    require_cases(guarantee, len(calibration.truth))

    def p_value(outcome: StoppingOutcome) -> float:
        return float(binom.cdf(outcome.wrong, outcome.decided, guarantee.max_error))

    start = int(np.argmin([p_value(stopping_outcome(val, threshold, budget)) for threshold in THRESHOLDS]))
    passed = None
    for threshold in THRESHOLDS[start:]:
        if p_value(stopping_outcome(calibration, threshold, budget)) > 1 - guarantee.confidence:
            break
        passed = threshold
    return passed
