"""`update`: teaching a trained model new cases, ratings, raters and costs, without training it again."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from coachable._utils.console import log
from coachable._utils.text import counted
from coachable.errors import InputError
from coachable.learning.belief import CrossFit
from coachable.learning.figures import with_figures
from coachable.learning.matching import Told, with_told
from coachable.learning.pipeline import cross_fit, with_belief, with_policies, with_promises
from coachable.learning.raters import learn_raters
from coachable.model.model import Model
from coachable.model.records import Records
from coachable.settings import Settings
from coachable.tables.load import TableSource


def update(
    model: Model,
    answers: TableSource | None = None,
    *,
    rater: str | None = None,
    positive: str | None = None,
    min_sensitivity: float | None = None,
    error_costs: Mapping[str, Mapping[str, float]] | None = None,
) -> Model:
    """TODO"""
    given = {"positive": positive, "min_sensitivity": min_sensitivity, "error_costs": error_costs}
    changes = {name: value for name, value in given.items() if value is not None}
    if answers is None and not changes:
        raise InputError("There is nothing to update. Give answers, a positive class, a sensitivity or costs.")
    if answers is None and rater:
        raise InputError("A column of raters needs a table of answers.")
    updated = replace(model, settings=Settings.parse(model.settings.model_dump(exclude_unset=True) | changes))
    rule, fit = model.fitted.choices.stopping, None
    guarantee = rule.guarantee if rule else None
    if answers is not None:
        records = with_told(model, model.full_records, Told.of_answers(model, answers, None, rater))
        fitted = model.fitted.with_choices(rater_column=rater or model.fitted.choices.rater_column)
        updated, fit = _with_ratings(replace(updated, records=records, fitted=fitted), model.full_records)
        if guarantee and updated.fitted.expert:
            guarantee = guarantee.model_copy(update={"reliability": None})
    updated = with_promises(updated, fit, guarantee)
    return with_figures(updated) if updated.records and changes.keys() != {"positive"} else updated


def _with_ratings(model: Model, earlier: Records) -> tuple[Model, CrossFit | None]:
    """The belief is fitted again if the ratings that it learns from have changed. The raters are measured anew."""
    schema, records, independent, fit = model.schema, model.full_records, model.fitted, None
    table = replace(records, reports=records.reports.take(np.arange(0)))

    def differ(one: Records, other: Records) -> bool:
        pairs = ((one.taught(name, schema), other.taught(name, schema)) for name in ("train", "val"))
        return not all(np.array_equal(first.answers, second.answers, equal_nan=True) for first, second in pairs)

    if differ(records, earlier) or not model.fitted.joint:
        model, fit = with_belief(model, has_joint=True)
        model, independent = with_policies(model), model.fitted if not independent.joint else independent
    if differ(earlier, table):
        independent = replace(model.fitted, joint=cross_fit(model, table).joints[-1].to(model.network.device))
    raters = learn_raters(model.fitted, independent, records)
    if raters is None:
        if not earlier.reports.rater.size:  # What it knows of raters came from no reports that could be withdrawn.
            return model, fit
        fitted = replace(model.fitted, expert=None).with_choices(measured=())
        return replace(model, fitted=fitted, records=replace(records, error_scales={})), fit
    log.info("Measured the raters on %s.", counted(raters.answers, "answer"))
    fitted = replace(model.fitted, expert=raters.expert).with_choices(measured=raters.measured)
    return replace(model, fitted=fitted, records=replace(records, error_scales=raters.error_scales)), fit
