"""From a suggestion to a concept that the model asks about, with no config."""

from contextlib import closing

import numpy as np
import pandas as pd
from playwright.sync_api import expect

import coachable
from coachable.review.rating.service import RatingService
from tests.builders import QUICK
from tests.review.browsing import assert_accessible, click, press, settle


def test_an_expert_names_a_suggestion_and_rates_it(visit, cli, tmp_path):
    """The label is whether a case is round and whether it is wet. The table has ratings of the first only."""
    rng = np.random.default_rng(0)
    is_round, is_wet = rng.integers(2, size=(2, 400))
    frame = pd.DataFrame(rng.normal(size=(400, 3)) + 4 * np.c_[is_round, is_wet, 0 * is_wet]).add_prefix("x").round(4)
    frame = frame.assign(round=is_round, label=np.array([*"abcd"])[2 * is_round + is_wet])
    frame.to_csv(tmp_path / "table.csv", index=False)
    data = coachable.read_table(tmp_path / "table.csv", input="x*", target="label")
    coachable.train(data, coachable.Settings(**QUICK)).save(tmp_path / "model")

    def wetness(measurements):
        return int(is_wet[(frame.x1 - float(measurements["x1"])).abs().idxmin()])

    with closing(RatingService(tmp_path / "model", tmp_path / "store", "train")) as service:
        page = visit(service)
        expect(page.get_by_role("heading", name="Nothing is left to rate")).to_be_visible()
        click(page, "Missing concept?")
        expect(page.locator(".pair").first).to_contain_text("Mostly from: x1")
        assert_accessible(page)
        click(page, "Name suggestion 1")
        for name, values, cause in (("Round", "no, yes", "is in use"), ("wet", "yes", "at least two")):
            page.get_by_label("Its name").fill(name)
            page.get_by_label("Its values").fill(values)
            press(page, "Enter")
            expect(page.locator("#naming .problem")).to_contain_text(cause)
        page.get_by_label("Its values").fill("yes, no")
        page.keyboard.press("Enter")
        expect(page.locator(".rows h3")).to_have_text(["Wet"])
        settle(page)
        press(page, str(wetness(service.next("ann").measurements)), "Enter")
        expect(page.locator("#notices")).to_contain_text("New concept “wet”: 1 rated. Rate about 40.")
        page.close()

    with closing(RatingService(tmp_path / "model", tmp_path / "store", "train")) as service:
        for _ in range(39):
            sheet = service.next("ann")
            service.rate(sheet.number, "ann", 0, {"wet": bool(wetness(sheet.measurements))})
        assert service.progress().named == {"wet": 40}

    assert cli("update", tmp_path / "model", "--store", tmp_path / "store", "--out", tmp_path / "wider").status == 0
    wider = coachable.load(tmp_path / "wider")
    guesses = [prediction.concepts["wet"].value == "yes" for prediction in wider.predict(frame)]
    assert np.mean(guesses == is_wet) > 0.9
    unclear = wider.open({"x0": 0, "x1": 2, "x2": 0})
    assert (unclear.next_question().concept, unclear.answer("wet", "yes").label) == ("wet", "b")
