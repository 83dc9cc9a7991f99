"""The app learns from decisions while the team works."""

import io
import shutil
import time
from functools import cache

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import coachable
from tests.builders import QUICK
from tests.review.browsing import assert_accessible, click, sign_in

CLASSES = np.array([*"abcd"])


def frame(rows, seed, classes=3, moved=0):
    """Each class lights up one column. At a new source, that is the column of the class `moved` places on."""
    rng = np.random.default_rng(seed)
    label = np.arange(rows) % classes
    lit = np.where(label < 3, (label + moved) % 3, label)
    inputs = pd.DataFrame(rng.normal(size=(rows, 6)) + 5 * np.eye(6)[lit] + 8 * moved * np.eye(6)[5]).add_prefix("x")
    signs = {f"sign{i}": np.where(label == i % 3, "yes", "no") for i in range(6)}
    return inputs.round(4).assign(**signs, label=CLASSES[label])


@cache
def home_model():
    data = coachable.read_table(frame(300, 0), input="x*", target="label")
    return coachable.train(data, coachable.Settings(**QUICK))


@pytest.fixture
def lab(open_desk, tmp_path):
    """Serves 60 cases of a source at which every first guess is wrong. Case n has the class (n − 1) mod 3."""
    home_model().save(tmp_path / "model")
    frame(60, 1, moved=1).filter(like="x").to_csv(tmp_path / "lab.csv", index=False)
    return open_desk(tmp_path / "model", tmp_path / "lab.csv")


def decide_truly(service, numbers, reviewer="ann", classes=3):
    for number in numbers:
        label = str(CLASSES[(number - 1) % classes])
        service.decide(number, reviewer, 0, label, new_class=label == "d")
    learn(service)


def learn(service):
    while service.ranker.learn_some():
        pass


def accuracy(model, classes=3, moved=1):
    new = frame(90, 2, classes, moved)
    return np.mean([p.label for p in model.predict(new)] == new.label)


def shown(service, number, reviewer):
    return service.look(number, reviewer).prediction.probabilities


def test_decisions_teach_in_the_background_and_the_queue_follows(lab):
    assert accuracy(lab.model) < 0.4
    with lab.ranker.in_background():
        for number in range(1, 25):
            lab.decide(number, "ann", 0, str(CLASSES[(number - 1) % 3]))
        deadline = time.monotonic() + 60
        while np.mean([e.label == f'"{CLASSES[(e.number - 1) % 3]}"' for e in lab.queue.page("open", 0, 60)]) < 0.9:
            assert time.monotonic() < deadline
            time.sleep(0.05)
    assert accuracy(lab.learner.current.model) > 0.9 and accuracy(lab.learner.current.model, moved=0) > 0.9


def test_an_undo_or_a_final_decision_takes_it_back_and_a_restart_gives_the_same(lab, open_desk, tmp_path):
    decide_truly(lab, range(1, 13))
    before = shown(lab, 50, "first")
    lab.decide(13, "bob", 0, "c"), learn(lab)
    assert shown(lab, 50, "second") != pytest.approx(before, abs=1e-6)
    lab.undo(13, "bob", 1), learn(lab)
    assert shown(lab, 50, "third") == pytest.approx(before, abs=1e-6)

    lab.decide(13, "bob", 2, "a"), lab.settle(13, "lead", 0, "a"), learn(lab)
    true = shown(lab, 50, "fourth")
    lab.undo(13, "bob", 3), lab.decide(13, "bob", 4, "c"), learn(lab)
    assert shown(lab, 50, "fifth") == pytest.approx(true, abs=1e-4)
    assert shown(open_desk(tmp_path / "model"), 50, "fifth") == pytest.approx(shown(lab, 50, "fifth"), abs=1e-6)


def test_a_second_opinion_is_blind_and_an_open_case_stays_as_it_is(lab, open_desk, tmp_path):
    decide_truly(lab, range(1, 7))
    looked, answered = shown(lab, 40, "bob"), lab.answer(41, "cy", 0, "sign1", None).prediction.probabilities
    decide_truly(lab, range(7, 19))
    assert shown(lab, 40, "bob") == looked != pytest.approx(shown(lab, 40, "dee"))
    assert shown(open_desk(tmp_path / "model"), 41, "cy") == pytest.approx(answered, abs=1e-6)

    undecided = shown(lab, 30, "ann")
    lab.decide(30, "ann", 0, "a"), learn(lab)
    assert shown(lab, 30, "eve") == pytest.approx(undecided, abs=1e-4)


def test_someone_who_accepts_everything_does_not_lock_in_the_mistakes(lab):
    for number in range(16, 61):
        lab.decide(number, "careless", 0, lab.look(number, "careless").proposal)
    decide_truly(lab, range(1, 16))
    assert accuracy(lab.learner.current.model) > 0.9


def test_a_named_class_is_learnt_and_follows_its_new_name(open_desk, tmp_path):
    home_model().save(tmp_path / "model")
    frame(48, 1, classes=4).filter(like="x").to_csv(tmp_path / "new.csv", index=False)
    service = open_desk(tmp_path / "model", tmp_path / "new.csv")
    decide_truly(service, range(1, 41), classes=4)
    assert accuracy(service.learner.current.model, 4, moved=0) > 0.9
    service.rename_class("d", "Blast", "lead"), learn(service)
    assert service.look(44, "bob").proposal == "Blast"


def test_review_learn_save_serve(lab, open_page, open_desk, cli, tmp_path):
    for number in range(1, 31):
        decide_truly(lab, [number]) if number % 5 == 0 else lab.decide(number, "ann", 0, "abc"[(number - 1) % 3])
    page = open_page(lab, "team")
    rights = page.locator("#coaching tbody td:nth-child(2)")
    expect(rights).to_have_count(3)
    first, _, last = (int(text.rstrip("%")) for text in rights.all_inner_texts())
    assert first <= 50 and last >= 80
    page.get_by_role("button", name="Save the improved model").click()
    sign_in(page, "lead")
    expect(page.locator("#saved")).to_contain_text(f"Saved to {tmp_path / 'model-coached-1'}")
    expect(page.locator("#saved pre")).to_contain_text("%")
    assert_accessible(page)

    assert cli("update", tmp_path / "model", "--store", lab.store.folder, "--out", tmp_path / "updated").status == 0
    saved, updated = (coachable.load(tmp_path / name) for name in ("model-coached-1", "updated"))
    assert accuracy(saved) == accuracy(updated) > 0.9
    frame(3, 3, moved=1).filter(like="x").to_csv(tmp_path / "next.csv", index=False)
    again = open_desk(tmp_path / "model-coached-1", tmp_path / "next.csv")
    assert [again.look(number, "ann").proposal for number in (1, 2, 3)] == [*"abc"]


def test_a_model_without_its_records_still_reviews_and_says_that_it_cannot_learn(serve, tmp_path):
    home_model().save(tmp_path / "model")
    shutil.rmtree(tmp_path / "model-records")
    frame(3, 1).to_csv(tmp_path / "new.csv", index=False)
    client = serve(tmp_path / "model", tmp_path / "new.csv")
    client.post("cases/1/decision", json={"reviewer": "ann", "revision": 0, "label": "b"}).raise_for_status()
    assert "cannot learn" in client.get("team").json()["cannot_learn"]
    assert "cannot learn" in client.post("team/save").json()["detail"]


def test_answers_that_fit_no_class_are_never_enough(visit, open_desk, cli, tmp_path, monkeypatch):
    home_model().save(tmp_path / "model")
    frame(1, 1).to_csv(tmp_path / "new.csv", index=False)
    page = visit(service := open_desk(tmp_path / "model", tmp_path / "new.csv"))
    for revision in range(6):
        review = service.answer(1, "ann", revision, f"sign{revision}", "yes", override=True)
    assert review.prediction.none_of_these > 0.5 and review.advice.status == "refer"
    page.reload()
    expect(page.locator(".headline")).to_contain_text("None of these")
    expect(page.locator(".bars li").first).to_contain_text("None of these")
    assert_accessible(page)
    click(page, "None of these", "#verdict")
    assert service.look(1, "ann").decision == "(none of these)"

    monkeypatch.setattr("sys.stdin", io.StringIO("yes\n" * 6 + "/none\n"))
    said = cli("ask", tmp_path / "model", tmp_path / "new.csv", "--no-store", "--reliability", 1).out
    assert "None of these (" in said and said.endswith("Decided: (none of these)\n")
