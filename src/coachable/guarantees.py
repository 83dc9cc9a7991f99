"""Giving a trained model its stopping rule."""

import numpy as np

from coachable.asking.chance import seeds_of
from coachable.asking.stopping import Guarantee, StoppingRule
from coachable.console import log
from coachable.data.cases import Cases, Data
from coachable.errors import InputError
from coachable.evaluation.trial import Trial, trace
from coachable.fitting.stopping import certified_threshold, require_cases
from coachable.trained import Trained


def calibration_cases(data: Data, guarantee: Guarantee) -> Cases:
    """One case of each group in the calibration split, because the bound counts independent cases."""
    if data.schema.target.is_numeric:
        raise InputError("A tolerated error counts wrong labels, so it needs a class target, not a number.")
    cases = data.calibration
    assert cases is not None
    groups = cases.groups(data.group)
    shuffled = np.argsort(seeds_of(cases.ids), kind="stable")
    cases = cases.take(np.sort(shuffled[np.unique(groups[shuffled], return_index=True)[1]]))
    require_cases(guarantee, len(cases))
    return cases


def set_stopping_rule(model: Trained, val: Trial, calibration: Cases, guarantee: Guarantee) -> None:
    """Run the whole asking procedure on the calibration cases, and keep the threshold that passes."""
    network, tuning, name = model.network, model.tuning, model.default_policy()
    concepts = len(model.schema.concepts)
    budget = concepts if guarantee.budget is None else min(guarantee.budget, concepts)
    policy, weighing = model.policy(name), model.weighing(guarantee.reliability)
    traces = (
        trace(
            network,
            weighing,
            policy,
            trial.drawn("stopping", 1 - guarantee.reliability, model.schema, tuning),
            budget,
        )
        for trial in (val, model.trial(calibration))
    )
    threshold = certified_threshold(next(traces), next(traces), guarantee, budget)
    if threshold is None:
        threshold = 2.0  # No probability reaches it.
        log.warning(
            "No threshold keeps the error under %.1f%% on the calibration cases, so every case will be referred. "
            "Allow more questions or a larger error, or give more calibration cases.",
            100 * guarantee.max_error,
        )
    rule = StoppingRule(
        guarantee=guarantee,
        threshold=threshold,
        budget=budget,
        policy=name,
        calibration_cases=len(calibration),
    )
    tuning.choose(stopping=rule)
