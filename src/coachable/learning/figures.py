"""A finished model beside its baselines, on a sample of the validation cases."""

import math
from dataclasses import replace

from coachable.asking.fitted import HeldOut
from coachable.model.model import Model
from coachable.scoring.baselines import Baselines, linear_outputs, validation_warnings
from coachable.scoring.trace import first_and_last

UNAIDED = "The model, without answers"
_MOST_CASES = 2000


def with_figures(model: Model) -> Model:
    val, target = model.known("val").sample(_MOST_CASES), model.schema.target
    traced = first_and_last(model.belief(), model.policy(model.default_policy()), val)
    compared = (
        target,
        traced,
        val.group_numbers.numpy(),
        model.fitted.choices.baseline,
        linear_outputs(model.fitted, val),
    )
    curve, baselines = traced.curve(target).tolist(), Baselines.of(*compared)
    figures = {"Always the commonest class or the mean": baselines.constant.values.item()}
    figures |= {"A linear model on the same features": baselines.linear.values.item()} if baselines.linear else {}
    figures[UNAIDED] = curve[0]
    if model.network.predicts_concepts and len(val.rated()):
        figures |= {"After one question": curve[1], "After all questions": curve[-1]}
    figures = {name: figure for name, figure in figures.items() if not math.isnan(figure)}
    cases = {name: len(known) for name, known in model.full_records.known.items() if len(known)}
    held_out = HeldOut(cases=cases, measured=len(val), figures=figures, warnings=tuple(validation_warnings(*compared)))
    return replace(model, fitted=model.fitted.with_choices(held_out=held_out))
