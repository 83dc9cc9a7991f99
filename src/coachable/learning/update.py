"""`update`: teaching a trained model its concepts, its raters and what mistakes cost, without training it again."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from coachable._utils.console import log
from coachable.errors import InputError
from coachable.learning.costs import with_costs
from coachable.learning.figures import with_figures
from coachable.learning.guarantee import fit_stopping_rule, one_per_group
from coachable.learning.matching import has_answers, matched
from coachable.learning.reliability import with_raters
from coachable.learning.teaching import refitted, with_ratings, without_only_sources
from coachable.model.model import Model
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
    """Learn from new ratings, learn how real raters err, or change what mistakes cost. The network stays as it is.

    A model that has no joint belief, such as one from a folder of version 1, is given one first. A stopping rule is
    calibrated again wherever the change affects it.

    Args:
        model: From `train` or `load`. It is not changed.
        answers: A table with a row per rating. A row finds its case by its input, or else by its id. Ratings fill
            the blanks of training and validation cases, beside those of earlier updates. What they show of the raters
            replaces what earlier ones did. Test and calibration cases are left out.
        rater: The column that names who answered. Each person then gets a reliability, in `Model.raters`.
        positive: The class that must not be missed.
        min_sensitivity: The share of that class to find.
        error_costs: By true class, then by the label that it is given, what that mistake costs. Others cost 1.

    Returns:
        The updated model. `predict`, `open` and the app use what it has learnt.

    Raises:
        InputError: If nothing is to be changed, the table cannot be read or none of its answers can be used, a class
            is unknown, or a split that the change needs is no longer where it was.

    Example:
        >>> import coachable
        >>> updated = coachable.update(model, frame.assign(who="first"), rater="who")
        >>> updated.raters["first"] > 0.99
        True
    """
    given = {"positive": positive, "min_sensitivity": min_sensitivity, "error_costs": error_costs}
    changes = {name: value for name, value in given.items() if value is not None}
    if answers is None and not changes:
        raise InputError("There is nothing to update. Give answers, a positive class, a sensitivity or costs.")
    if answers is None and rater:
        raise InputError("A column of raters needs a table of answers.")
    settings = Settings.parse(model.settings.model_dump(exclude_unset=True) | changes)
    updated = replace(model, settings=settings)
    if answers is not None:
        ratings = model.ratings(answers, rater)
        if rater and not ratings.raters:
            raise InputError(f"The table of answers has no column {rater!r} to name the raters.")
        parts = matched(model, answers, ratings)
        updated = with_ratings(updated, ratings, parts)
    lacks_belief = bool(model.schema.concepts) and not model.fitted.joint
    if is_refitted := lacks_belief or updated.fitted.taught is not model.fitted.taught:
        updated = refitted(updated)
    if changes or (updated.fitted.costs and is_refitted):
        updated = replace(updated, fitted=with_costs(updated.fitted, settings, updated.encode(model.split("val"))))
    if model.fitted.choices.stopping and (changes or is_refitted):
        updated = _recalibrated(updated)
    if answers is not None and has_answers(ratings := without_only_sources(model.schema, ratings, parts), parts):
        updated = with_raters(updated, ratings, parts, rater)
        if updated.fitted.choices.stopping:
            log.warning(
                "The stopping rule was calibrated for other experts. It now holds only with their --reliability."
            )
    if held_out := model.fitted.choices.held_out:
        updated = replace(updated, fitted=updated.fitted.with_choices(held_out=None))
        with suppress(InputError):  # The card then has no figures, rather than outdated ones.
            updated = with_figures(updated, updated.encode(model.split("val")), held_out.cases)
    return updated


def _recalibrated(model: Model) -> Model:
    rule, cases = model.fitted.choices.stopping, model.split("calibration")
    assert rule
    cases = one_per_group(cases, model.schema.target.name, model.layout.group, model.origins["calibration"].coarse)
    rule = fit_stopping_rule(model.fitted, model.encode(model.split("val")), model.encode(cases), rule.guarantee)
    return replace(model, fitted=model.fitted.with_choices(stopping=rule))
