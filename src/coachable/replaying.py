"""Real people's answers in place of the labels."""

from dataclasses import replace

import numpy as np

from coachable.asking.weighing import Weighing
from coachable.console import log
from coachable.data.answers import Ratings
from coachable.data.cases import Cases
from coachable.errors import InputError
from coachable.evaluation.trial import Trial
from coachable.fitting.expert import error_rates, weigh_expert
from coachable.trained import Trained


def rated(model: Trained, cases: Cases, ratings: Ratings) -> tuple[Trial, Trial, int]:
    """A case per rating, with its labels and with that rating as answers; and how many cases have no rating."""
    rows, of_ratings = ratings.join(cases.ids)
    if not len(rows):
        raise InputError(
            f"No row of the answers belongs to any of these cases. Its first id is {ratings.ids[0]!r}, "
            f"and the first case is {cases.ids[0]!r}."
        )
    if left_out := len(cases) - len(np.unique(rows)):
        log.warning("Left out %s of %s cases that have no row of answers.", f"{left_out:,}", f"{len(cases):,}")
    labelled = model.trial(cases.take(rows))
    return labelled, replace(labelled, answers=ratings.slots[of_ratings]), left_out


def estimated_weighing(model: Trained, ratings: Ratings, evaluated: Cases, evidence: bool) -> Weighing:
    """From the ratings of training and validation cases. Those of the cases under evaluation take no part."""
    taken, labels, trials = set(evaluated.ids), [], []
    for split in ("train", "val"):
        try:
            cases = model.split(split)
        except InputError as problem:
            log.warning("Taking the answers as reliable; see --reliability. %s", str(problem).partition(". Give")[0])
            return model.weighing(1.0, evidence)
        cases = cases.take(np.flatnonzero([case_id not in taken for case_id in cases.ids]))
        rows, of_ratings = ratings.join(cases.ids)
        trial = model.trial(cases.take(rows))
        labels.append((ratings.slots[of_ratings], trial.answers))
        trials.append(replace(trial, answers=ratings.slots[of_ratings]))
    if not any(map(len, trials)):
        log.warning("Taking the answers as reliable: none is about a training or validation case. See --reliability.")
        return model.weighing(1.0, evidence)
    error = error_rates(model.tuning, *(np.concatenate(column) for column in zip(*labels, strict=True)))
    log.info(
        "Estimated from %s ratings: %.1f%% of answers agree with the labels.",
        f"{sum(map(len, trials)):,}",
        100 * (1 - error.mean()),
    )
    return weigh_expert(model.network, model.tuning, error, *trials) if evidence else model.tuning.plain(error)
