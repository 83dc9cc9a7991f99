"""The toy task with prices and a panel."""

from dataclasses import replace
from functools import cache

import coachable
from tests.builders import QUICK, fitting, toy_data, toy_frame

PANEL = ("round", "colour", "grade")
PRICES = {"look": 4, "marks": 1.5, "weight": 2}


def priced_model(target="label", mistake_cost=None):
    model = _trained(target)
    return replace(model, settings=model.settings.model_copy(update={"mistake_cost": mistake_cost}))


@cache
@fitting([20, 12, 200])
def _trained(target):
    describe, panels = {"marks": {"cost": 1.5}, "weight": {"cost": 2}}, {"look": {"concepts": PANEL, "cost": 4}}
    data = toy_data(target, toy_frame(400), describe=describe, panels=panels)
    return coachable.train(data, coachable.Settings(**QUICK))


def said(row, concept):
    return [mark for mark in ("dots", "stripes") if row[f"marks::{mark}"]] if concept == "marks" else row[concept]
