"""A finished model beside its baselines, on a sample of the validation cases."""

import math
from dataclasses import replace

import numpy as np

from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import HeldOut
from coachable.learning.linear import baseline_outputs
from coachable.model.model import Model
from coachable.scoring.baselines import Baselines, validation_warnings
from coachable.scoring.trace import trace

UNAIDED = "The model, without answers"
_MOST_CASES = 2000


def with_figures(model: Model, val: EncodedCases, cases: dict[str, int]) -> Model:
    """`cases` are the sizes of the splits."""
    val, target = val.take(np.argsort(val.seeds)[:_MOST_CASES]), model.schema.target
    groups = np.arange(len(val)) if val.groups is None else val.groups
    traced = trace(model.network, model.belief(), model.policy(model.default_policy()), val)
    compared = target, traced, groups, model.fitted.choices.baseline, baseline_outputs(model, val)
    curve, baselines = traced.curve(target).tolist(), Baselines.of(*compared)
    figures = {"Always the commonest class or the mean": baselines.constant.values.item()}
    figures |= {"A linear model on the same features": baselines.linear.values.item()} if baselines.linear else {}
    figures[UNAIDED] = curve[0]
    if len(curve) > 1 and model.network.predicts_concepts and len(val.rated()):
        figures |= {"After one question": curve[1], "After all questions": curve[-1]}
    figures = {name: figure for name, figure in figures.items() if not math.isnan(figure)}
    held_out = HeldOut(cases=cases, measured=len(val), figures=figures, warnings=tuple(validation_warnings(*compared)))
    return replace(model, fitted=model.fitted.with_choices(held_out=held_out))
