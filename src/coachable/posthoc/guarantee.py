"""A stopping threshold with a finite-sample guarantee, by Learn then Test (Angelopoulos et al., 2021)."""

import math

import numpy as np
from scipy.stats import binom

from coachable._utils.console import log
from coachable.asking import policies
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.asking.seeds import seeds_of
from coachable.asking.stopping import Guarantee, StoppingRule
from coachable.data.cases import Cases, Data
from coachable.errors import InputError
from coachable.scoring.stopping import StoppingOutcome, stopping_outcome
from coachable.scoring.trace import Trace, trace
from coachable.tables.table import numbered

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


def calibration_cases(data: Data, guarantee: Guarantee) -> Cases:
    """One case of each group in the calibration split, because the bound counts independent cases."""
    if data.schema.target.is_numeric:
        raise InputError("A tolerated error counts wrong labels, so it needs a class target, not a number.")
    cases = data.calibration
    assert cases is not None
    for split, shared in data.calibration_overlap().items():
        if shared.any():
            raise InputError(
                f"{shared.sum():,} calibration cases share an input or a group with the {split} split "
                f"({cases.table.name}, row {numbered(cases.table.lines[shared].tolist())}). "
                "The guarantee needs cases that nothing else touches, so take them out of one of the two."
            )
    groups = cases.group_keys(data.schema.target.name, data.group, data.coarse)
    shuffled = np.argsort(seeds_of(cases.ids), kind="stable")
    cases = cases.take(np.sort(shuffled[np.unique(groups[shuffled], return_index=True)[1]]))
    require_cases(guarantee, len(cases))
    return cases


def fit_stopping_rule(
    fitted: Fitted, val: EncodedCases, calibration: EncodedCases, guarantee: Guarantee
) -> StoppingRule:
    """Run the whole asking procedure on the calibration cases, and keep the threshold that passes."""
    network, name, error = fitted.network, fitted.choices.default_policy, 1 - guarantee.reliability
    concepts = len(network.schema.concepts)
    budget = concepts if guarantee.budget is None else min(guarantee.budget, concepts)

    def traced(cases: EncodedCases) -> Trace:
        answered = cases.drawn("stopping", error, network.schema, fitted)
        return trace(network, fitted.belief(error), policies.by_name(name, network, fitted), answered, budget)

    threshold = certified_threshold(traced(val), traced(calibration), guarantee, budget)
    if threshold is None:
        threshold = 2.0  # No probability reaches it.
        log.warning(
            "No threshold keeps the error under %.1f%% on the calibration cases, so every case will be referred. "
            "Allow more questions or a larger error, or give more calibration cases.",
            100 * guarantee.max_error,
        )
    return StoppingRule(
        guarantee=guarantee,
        threshold=threshold,
        budget=budget,
        policy=name,
        calibration_cases=len(calibration),
    )
