"""Several reviewers: second opinions, the lead's view, final decisions, and what `--onto` makes of them."""

import io

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import coachable
from tests.builders import QUICK, toy_frame
from tests.review.browsing import assert_accessible, case_number, click, is_in_sight, press, sign_in
from tests.review.ratings import rating_folder
from tests.review.setups import Reviewer, new_picture, picture_folder, toy_folder, write_week


def test_names_that_differ_by_letter_case_are_one_person(serve, tmp_path):
    client = serve(toy_folder(tmp_path), tmp_path / "table.csv")
    number = Reviewer(client, "Zoë").next()
    Reviewer(client, "zoë").answer(number, "round", "no")
    again = Reviewer(client, "ZOË")
    assert (again.next(), again.look(number)["revision"]) == (number, 1)
    assert [member["name"] for member in client.get("team").json()["reviewers"]] == ["Zoë"]


def test_an_upload_is_claimed_and_stays_while_another_has_answered_it(serve, tmp_path):
    client = serve(picture_folder(tmp_path))
    ann, bob = Reviewer(client), Reviewer(client, "bob")
    client.post("cases", params={"reviewer": "ann"}, content=new_picture(0))
    assert bob.next() is None
    assert "Only ann" in client.delete("cases/1?reviewer=bob").text
    assert client.post("cases", params={"reviewer": "bob"}, content=new_picture(0)).json()["duplicate"]
    assert ann.look(1)["holders"] == []
    bob.answer(1, "hue", "red")
    assert client.delete("cases/1?reviewer=ann").status_code == 409
    bob.undo(1)
    assert client.delete("cases/1?reviewer=ann").status_code == 200
    assert not list(tmp_path.glob("model-review/uploads/*")) and len(client.get("answers.csv").text.splitlines()) == 1


def test_a_share_of_the_cases_goes_to_two_people_blind(serve, tmp_path):
    client = serve(toy_folder(tmp_path, rows=20), tmp_path / "table.csv")
    client.post("team", json={"double_share": 0.25})
    ann, bob, seconds = Reviewer(client), Reviewer(client, "bob"), []
    while number := ann.next():
        ann.decide(number, "a")
    waiting = client.get("cases", params={"reviewer": "bob"}).json()["cases"]
    assert [case["decisions"] for case in waiting] == [{}] * 5
    while number := bob.next():
        seconds.append(bob.look(number)["decision"])
        bob.decide(number, "b")
    team = client.get("team").json()
    assert (seconds, team["progress"]["done"], team["disputed"]) == ([None] * 5, 20, 5)


def test_waiting_second_opinions_end_only_on_request(serve, tmp_path):
    client = serve(toy_folder(tmp_path, rows=3), tmp_path / "table.csv")
    ann, bob, cy = (Reviewer(client, name) for name in ("ann", "bob", "cy"))
    client.post("team", json={"double_share": 1})
    assert len({ann.next(), bob.next(), cy.next()}) == 3
    ann.decide(1, "a")
    for body, waiting in (({}, 1), ({"cancel_waiting": True}, 0)):
        client.post("team", json={"double_share": 0} | body)
        overall = client.get("team").json()["overall"]
        assert (overall["second_opinions"], overall["done"]) == (waiting, 1 - waiting)
        assert client.get("cases?reviewer=ann").json()["overall"] == overall


def test_only_blind_decisions_count_as_agreement_and_each_keeps_their_own_label(serve, tmp_path):
    client = serve(toy_folder(tmp_path), tmp_path / "table.csv")
    ann, bob, lead = (Reviewer(client, name) for name in ("ann", "bob", "lead"))
    ann.decide(1, "a"), bob.decide(1, "b"), bob.undo(1), bob.decide(1, "a")
    ann.decide(2, "a"), bob.send(2, "decision", label="a", saw_labels=True)
    ann.decide(3, "a"), ann.undo(3), ann.decide(3, "c"), bob.decide(3, "c")
    (agreement,) = client.get("team").json()["agreement"]
    assert (agreement["agreed"], agreement["compared"]) == (1, 2)

    lead.settle(3, "b")
    exported = pd.read_csv(io.StringIO(client.get("answers.csv").text))[-2:]
    assert exported[["label", "final label", "settled by"]].values.tolist() == [["c", "b", "lead"]] * 2
    ann.undo(3), bob.undo(3)
    assert lead.settle(3, None, revision=1).status_code == 200 and ann.look(3)["final"] is None


def test_agreement_and_reliability_tell_a_careful_reviewer_from_a_guesser(serve, tmp_path):
    client = serve(toy_folder(tmp_path, rows=15), tmp_path / "table.csv")
    truth, rng = pd.read_csv(tmp_path / "table.csv"), np.random.default_rng(0)
    guessed = truth.assign(colour=rng.choice(["blue", "green", "red"], 15), round=rng.choice(["no", "yes"], 15))
    for name, said in (("ann", truth), ("bob", truth), ("cy", guessed)):
        for number, cells in enumerate(said.to_dict("records"), 1):
            for concept in ("colour", "round"):
                Reviewer(client, name).answer(number, concept, cells[concept])
            Reviewer(client, name).decide(number, cells["label"])
    team = client.get("team").json()
    colours = {
        " ".join(p["reviewers"]): a["agreed"] for p in team["pairs"] for a in p["agreement"] if a["name"] == "colour"
    }
    by_chance = (guessed.colour == truth.colour).sum()
    assert colours == {"ann bob": 15, "ann cy": by_chance, "bob cy": by_chance}
    ann, _, cy = team["reviewers"]
    assert (ann["decided"], ann["answers"]) == (15, 30) and ann["reliability"] > cy["reliability"] + 0.2


def test_the_lead_sees_two_numbers_differ_and_settles_them(open_page, open_desk, tmp_path):
    service = open_desk(rating_folder(tmp_path, rows=3), tmp_path / "table.csv")
    for number, reviewer, label in ((1, "ann", 2.35), (1, "<b>bob</b>", 5), (2, "ann", 2.35), (2, "<b>bob</b>", 2.35)):
        service.decide(number, reviewer, 0, label)
    page = open_page(service, "team")
    expect(page.locator("#summary")).to_contain_text("1 of 3 done, 1 disputed")
    expect(page.locator("#agreement")).to_contain_text("50% 1 of 2, on average 1.3")
    expect(page.locator("#disputes td").first).to_have_text("<b>bob</b>: 5ann: 2.35")
    assert_accessible(page)
    assert service.store.rows("SELECT * FROM claims") == []

    page.get_by_role("button", name="Settle").click()
    sign_in(page, "lead")
    for size in ({"width": 390, "height": 664}, {"width": 1280, "height": 800}):
        page.set_viewport_size(size)
        assert is_in_sight(page.get_by_role("button", name="Save the final decision"))
    assert_accessible(page)
    page.locator("#dispute input").fill("-7")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alertdialog")).to_contain_text("off the scale")
    page.keyboard.press("Enter")
    page.locator("#dispute input").fill("3,5")
    page.keyboard.press("Enter")
    expect(page.locator("#settled")).to_contain_text("3.5, by lead")
    expect(page.locator("#disputes")).to_have_text("No case is disputed.")

    for typed, outcome in (("20", "such as 0.2 or 20%"), ("20%", "20% of the undecided"), ("0.5", "50% of the")):
        page.get_by_label("Share of cases").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator("body")).to_contain_text(outcome)
    assert service.queue.double_share() == 0.5


@pytest.fixture
def grouped(serve, cli, tmp_path):
    """A model that was trained by patient, a client for three new cases, and a call of `--onto`."""
    table = toy_frame(120).assign(patient=[f"p{row // 3}" for row in range(120)], site="north")
    table["split"] = np.repeat(["train", "val", "test"], [78, 21, 21])
    table.to_csv(tmp_path / "train.csv", index=False)
    options = {"input": "x*", "target": "label", "group": "patient", "split": "split"}
    data = coachable.read_table(tmp_path / "train.csv", **options, ignore=["sick", "amount", "site"])
    coachable.train(data, coachable.Settings(**QUICK)).save(tmp_path / "model")
    new = toy_frame(3, seed=7).filter(like="x").assign(patient=["p0", "new", "p39"], site="south")
    new.to_csv(tmp_path / "new.csv", index=False)

    def onto(name, out):
        result = cli("export-answers", tmp_path / "model", "--onto", tmp_path / name, "--out", tmp_path / out)
        return pd.read_csv(tmp_path / out)[120:], result.err

    return serve(tmp_path / "model", tmp_path / "new.csv"), onto


def test_new_rows_keep_their_other_columns_and_stay_out_of_test_groups(grouped):
    client, onto = grouped
    for number in (1, 2, 3):
        Reviewer(client).decide(number, "a")
    added, warnings = onto("train.csv", "more.csv")
    assert added[["patient", "site", "split"]].values.tolist() == [["p0", "south", "train"], ["new", "south", "train"]]
    assert "Left out 1 case from the validation, calibration or test split, or from a group" in warnings


def test_a_later_correction_is_taken_and_a_contradiction_waits_for_the_lead(grouped):
    client, onto = grouped
    ann, bob, lead = (Reviewer(client, name) for name in ("ann", "bob", "lead"))
    ann.decide(1, "a"), ann.decide(2, "a")
    assert onto("train.csv", "first.csv")[0].label.tolist() == ["a", "a"]
    ann.undo(1), ann.decide(1, "b"), bob.decide(2, "c")
    added, warnings = onto("first.csv", "second.csv")
    assert added.label.tolist() == ["b"] and "contradict each other" in warnings
    assert [lead.settle(2, "c").status_code, bob.settle(2, "a").status_code] == [200, 409]
    added, _ = onto("second.csv", "third.csv")
    assert added[["label", "reviewed by"]].values.tolist() == [["b", "ann"], ["c", "ann; bob"]]


def test_a_new_class_is_named_on_purpose_and_the_lead_merges_its_spellings(visit, open_page, open_desk, tmp_path):
    service = open_desk(picture_folder(tmp_path), write_week(tmp_path / "week", 1, 2))
    page = visit(service)
    first = case_number(page)
    press(page, "o", *"Blast", "Enter")
    expect(page.locator("#relabel .problem")).to_contain_text("Choose one")
    press(page, "ArrowDown", "Enter")
    click(page, "Add it")
    press(page, "o", *"none", "Enter")
    assert [service.look(number, "ann").decision for number in (first, 3 - first)] == ["Blast", "(none of these)"]
    with pytest.raises(coachable.InputError, match="not a value"):
        service.decide(first, "bob", 0, "blasts")
    service.decide(first, "bob", 0, "blasts", new_class=True)
    assert service.decide(first, "cy", 0, "BLAST").decision == "Blast"

    page.get_by_role("link", name="Team").click()
    expect(page.locator("#summary")).to_have_text("1 of 2 done, 1 disputed")
    page.get_by_role("button", name="Rename or merge blasts").click()
    page.get_by_label("A new name").fill("blast")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_have_text("2 of 2 done")
    assert (service.look(first, "bob").decision, service.info.new_classes) == ("Blast", ["Blast"])
    assert_accessible(page)
    page.get_by_role("button", name="Separate blasts").click()
    expect(page.locator("#summary")).to_have_text("1 of 2 done, 1 disputed")
