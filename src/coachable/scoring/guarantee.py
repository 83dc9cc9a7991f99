"""A stopping threshold with a finite-sample guarantee, by Learn then Test (Angelopoulos et al., 2021)."""

import math
from dataclasses import replace

import numpy as np

from coachable._utils.console import log
from coachable.asking import policies
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.asking.questions import questions_of
from coachable.asking.seeds import content_seeds
from coachable.asking.stopping import Guarantee, StoppingRule
from coachable.belief import Belief
from coachable.data.cases import Data
from coachable.errors import InputError
from coachable.scoring.stopping import stopping_outcome
from coachable.scoring.trace import Trace, trace
from coachable.tables.table import numbered

THRESHOLDS: list[float] = [*(1 / (1 + np.exp(-np.arange(9, -2.01, -0.1)))).tolist(), 0.0]
"""From strict to lax, evenly in log-odds."""


def require_cases(guarantee: Guarantee, cases: int, positives: int) -> None:
    """Refuse a sample that could not prove the guarantee even if it had no error."""
    for bound, count, noun, aim in (
        (guarantee.max_error, cases, "cases", "an error"),
        (guarantee.max_missed, positives, "cases of the positive class", "a share of missed ones"),
    ):
        if bound and count < (fewest := math.ceil(math.log(1 - guarantee.confidence) / math.log(1 - bound))):
            raise InputError(
                f"{count:,} independent calibration {noun} cannot guarantee {aim} of {bound:.2%} with "
                f"{guarantee.confidence:.0%} confidence. That takes at least {fewest:,}. "
                "Give more with --calibration, or tolerate a larger error."
            )


def certified_threshold(
    val: Trace, calibration: Trace, guarantee: Guarantee, budget: int, positive: int | None = None
) -> float | None:
    """The laxest threshold that passes, or None when none does.

    Each threshold is a hypothesis, "its error exceeds the tolerated one", with an exact binomial test on the
    calibration cases. Testing them in an order that was fixed beforehand, until one fails, needs no correction
    for their number. The order starts where the validation cases give the test its best chance.

    A threshold passes only if every bound does, among all cases and among the familiar ones, for which it is claimed.
    """
    from scipy.stats import binom

    def p_value(traced: Trace, threshold: float) -> float:
        values = []
        for cases in (traced, traced.take(~traced.unfamiliar)):
            outcome = stopping_outcome(cases, threshold, budget, positive)
            if guarantee.max_error:
                values.append(binom.cdf(outcome.wrong, outcome.decided, guarantee.max_error))
            if guarantee.max_missed:
                values.append(binom.cdf(outcome.missed, outcome.positives, guarantee.max_missed))
        return float(max(values))

    start = int(np.argmin([p_value(val, threshold) for threshold in THRESHOLDS]))
    passed = None
    for threshold in THRESHOLDS[start:]:
        if p_value(calibration, threshold) > 1 - guarantee.confidence:
            break
        passed = threshold
    return passed


def check_calibration(data: Data, guarantee: Guarantee, positive: str | None = None) -> None:
    """Refuse a calibration split that cannot prove the guarantee, before any slow work."""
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
    target, blank = data.schema.target, np.zeros((len(cases), 0), dtype=np.float32)
    groups = cases.group_keys(target.name, data.group, data.coarse)
    independent = one_per_group(
        replace(EncodedCases.of(cases, data.schema, blank), seeds=content_seeds(cases.digests), groups=groups)
    )
    if not len(independent.rated()):
        raise InputError(
            "No calibration case is rated, so a stopping rule cannot be tried on an expert's answers. "
            "Give rated cases with --calibration, or leave out --max-error and --max-missed."
        )
    if guarantee.max_missed and positive is None:
        raise InputError("A bound on missed cases needs the class that must not be missed. Name it with --positive.")
    positives = 0 if positive is None else int((independent.target == target.position(positive)).sum())
    require_cases(guarantee, len(independent), positives)


def one_per_group(cases: EncodedCases) -> EncodedCases:
    """A random case of each group, because the bound needs independent cases."""
    shuffled = np.argsort(cases.seeds, kind="stable")
    return cases.take(np.sort(shuffled[np.unique(cases.group_numbers.numpy()[shuffled], return_index=True)[1]]))


def expected_belief(fitted: Fitted, guarantee: Guarantee | None) -> Belief:
    """The belief for the reliability that the guarantee states, or else for the one that the model expects."""
    if guarantee and guarantee.reliability:
        return fitted.belief(1 - guarantee.reliability)
    return fitted.with_choices(stopping=None).expected()


def with_stopping_rule(fitted: Fitted, val: EncodedCases, calibration: EncodedCases, guarantee: Guarantee) -> Fitted:
    """Run the whole asking procedure on the calibration cases, and keep the threshold that passes."""
    network, name, belief = fitted.network, fitted.choices.default_policy, expected_belief(fitted, guarantee)
    questions, calibration = len(questions_of(network.schema)), one_per_group(calibration)
    budget = questions if guarantee.budget is None else min(guarantee.budget, questions)

    def traced(cases: EncodedCases) -> Trace:
        answered = cases.drawn("stopping", belief.error.cpu().numpy(), network.schema)
        return trace(network, belief, policies.by_name(name, network, fitted), answered, budget)

    threshold = certified_threshold(traced(val.sample(2000)), traced(calibration), guarantee, budget, fitted.positive)
    if threshold is None:
        threshold, budget = 2.0, 0  # No probability reaches it, so no question could decide a case.
        log.warning(
            "No threshold shows on the calibration cases that %s, so every case will be referred at once. "
            "Allow more questions or a larger error, or give more calibration cases.",
            guarantee.bounds,
        )
    rule = StoppingRule(
        guarantee=guarantee,
        threshold=threshold,
        budget=budget,
        policy=name,
        calibration_cases=len(calibration),
        reliabilities=tuple((1 - belief.error).tolist()),
    )
    return fitted.with_choices(stopping=rule)
