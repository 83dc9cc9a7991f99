"""A review through the JSON interface."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from tests.builders import toy_frame, toy_model
from tests.review.setups import ANSWERS, Reviewer, give_rule, toy_folder


@pytest.fixture
def client(serve, tmp_path):
    return serve(toy_folder(tmp_path), tmp_path / "table.csv")


@pytest.mark.parametrize("target", ["label", "sick", "amount"])
def test_a_review_follows_the_course_of_a_case_in_python(serve, tmp_path, target):
    ann = Reviewer(serve(toy_folder(tmp_path, target), tmp_path / "table.csv"))
    case, review = toy_model(target)[0].open(toy_frame(12, seed=5).iloc[2]), ann.look(3)
    while question := case.next_question():
        assert review["question"]["concept"] == question.concept
        unsure = question.concept == "grade"
        expected = case.answer(question.concept, ANSWERS[question.concept], unsure=unsure)
        review = ann.answer(3, question.concept, ANSWERS[question.concept], unsure=unsure)
        assert review["prediction"]["label"] == pytest.approx(expected.label, abs=1e-4)
        assert review["prediction"]["probabilities"] == pytest.approx(expected.probabilities, abs=1e-4)
    assert review["question"] is None
    assert {answer["concept"]: answer["value"] for answer in review["answers"]} == ANSWERS
    assert ann.decide(3, review["prediction"]["label"])["decision"] == review["prediction"]["label"]


def test_a_restart_goes_on_where_it_was(client, serve, tmp_path):
    ann = Reviewer(client)
    ann.next()
    ann.answer(7, "colour", "RED")
    ann.answer(7, "round", None)
    ann.answer(7, "colour", "blue", override=True)
    ann.answer(7, "weight", "9")
    ann.undo(7)
    left = ann.look(7)
    for source in (tmp_path / "table.csv", None):
        again = Reviewer(serve(tmp_path / "model", source))
        assert (again.next(), again.look(7)) == (7, left)
    assert [answer["value"] for answer in again.undo(7)["answers"]] == ["red", None]


def test_a_repeated_request_counts_once_and_a_stale_one_is_refused(client):
    def send(action, revision, **body):
        return client.post(f"cases/1/{action}", json={"reviewer": "ann", "revision": revision, **body})

    for revision, (action, body) in enumerate(
        [("answers", {"concept": n, "value": ANSWERS[n]}) for n in ("weight", "marks")]
        + [("undo", {}), ("decision", {"label": "a"})]
    ):
        first, repeat = send(action, revision, **body).json(), send(action, revision, **body).json()
        assert first == repeat and first["revision"] == revision + 1
    assert [answer["concept"] for answer in repeat["answers"]] == ["weight"]
    assert client.get("cases").json()["progress"]["done"] == 1
    for revision in (0, 9):
        stale = send("answers", revision, concept="weight", value=3)
        assert stale.status_code == 409 and f"revision 4, not {revision}" in stale.text
    assert "Undo the decision" in send("answers", 4, concept="weight", value=3).text


def test_of_simultaneous_answers_at_one_revision_exactly_one_counts(open_desk, tmp_path):
    desks = [open_desk(toy_folder(tmp_path), tmp_path / "table.csv"), open_desk(tmp_path / "model")]
    with ThreadPoolExecutor(6) as pool:
        tries = [pool.submit(desks[i % 2].answer, 1, "ann", 0, "weight", 8.0 + i) for i in range(6)]
    (accepted,) = (attempt.result() for attempt in tries if not attempt.exception())
    assert [service.look(1, "ann") for service in desks] == [accepted, accepted]


def test_two_reviewers_never_overwrite_each_other(client):
    ann, bob = Reviewer(client), Reviewer(client, "bob")
    ann.answer(1, "colour", "red")
    bob.answer(1, "colour", "blue")
    ann.decide(1, "a")
    bob.decide(1, "b")
    assert client.get("cases?state=done").json()["cases"][0]["decisions"] == {"ann": "a", "bob": "b"}
    assert bob.undo(1)["answers"][0]["value"] == "blue"
    assert (ann.look(1)["answers"][0]["value"], ann.look(1)["decision"]) == ("red", "a")
    assert client.get("cases").json()["progress"]["done"] == 1
    ann.undo(1)
    assert client.get("cases").json()["progress"]["done"] == 0


def test_an_answer_that_cannot_be_stored_is_not_acknowledged_or_kept(client, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    ann = Reviewer(client)
    with monkeypatch.context() as patch:
        patch.setattr("coachable.review.store.claims.claim", full)
        failed = ann.send(1, "answers", concept="round", value=True)
    assert failed.status_code == 503 and "disk is full" in failed.text
    assert (ann.look(1)["revision"], ann.look(1)["answers"]) == (0, [])


@pytest.mark.parametrize(
    ("action", "body", "cause"),
    [
        ("answers", {"concept": "color", "value": "red"}, "Did you mean 'colour'"),
        ("answers", {"concept": "colour", "value": "rde"}, "Did you mean 'red'"),
        ("answers", {"concept": "colour", "value": ["red", "blue"]}, "one value"),
        ("answers", {"concept": "colour"}, "value: Field required"),
        ("answers", {"concept": "weight", "value": "heavy"}, "not a number"),
        ("answers", {"concept": "weight", "value": True}, "not a number"),
        ("answers", {"concept": "weight", "value": 1e300}, "far beyond"),
        ("answers", {"concept": "round", "value": None, "unsure": True}, "with a value"),
        ("answers", {"concept": "round", "value": "no", "unsure": True, "override": True}, "both"),
        ("answers", {"concept": "round", "value": "no", "sure": True}, "sure"),
        ("answers", {"concept": "round", "value": "no", "reviewer": " "}, "reviewer"),
        ("decision", {"label": "d"}, "not a value of 'label'"),
        ("undo", {}, "no answer to undo"),
    ],
)
def test_a_bad_action_is_refused_with_its_cause(client, action, body, cause):
    refused = Reviewer(client).send(1, action, **body)
    assert refused.status_code == 422 and cause in refused.json()["detail"]
    assert Reviewer(client).look(1)["revision"] == 0


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"\xff\xfe",
        b"[" * 50_000,
        b'{"reviewer": "a", "revision": 0, "concept": "weight", "value": NaN}',
        b'{"reviewer": "\\ud800", "revision": 0, "concept": "round", "value": "no"}',
        b'{"reviewer": "a", "revision": 0, "concept": "\\ud800", "value": "\\ud800"}',
        b'{"reviewer": "a", "revision": 99999999999999999999999, "concept": "round", "value": "no"}',
    ],
    ids=lambda body: repr(body[:60]),
)
def test_a_malformed_body_gets_a_4xx(client, body):
    refused = client.post("cases/1/answers", content=body, headers={"Content-Type": "application/json"})
    assert refused.is_client_error and refused.json()["detail"]


def test_unknown_cases_and_pages_get_a_4xx(client):
    paths = ("cases/99?reviewer=a", f"cases/{10**30}?reviewer=a", "cases/1", "cases/1/image", "cases?limit=-1")
    assert [client.get(path).status_code for path in paths] == [404, 422, 422, 404, 422]
    assert client.post("next", json={"reviewer": "a", "passing": 99}).status_code == 404


def test_the_interface_describes_itself(client):
    described = client.get("http://127.0.0.1:8000/openapi.json").json()
    assert all(path.startswith("/api/v1/") for path in described["paths"]) and len(described["paths"]) == 20
    assert set(described["components"]["schemas"]["Review"]["properties"]) == set(Reviewer(client).look(1))


def test_without_a_stopping_rule_advice_claims_no_guarantee(client):
    listed = client.get("cases").json()["cases"]
    ann, least_certain = Reviewer(client), listed[0]["number"]
    assert ann.look(least_certain)["advice"]["status"] == "ask"
    for concept in ANSWERS:
        review = ann.answer(least_certain, concept, None)
    assert review["advice"]["status"] == "refer"
    for concept, value in ANSWERS.items():
        advice = ann.answer(listed[-1]["number"], concept, value)["advice"]
    assert (advice["status"], advice["guaranteed"]) == ("enough", False) and "not a guarantee" in advice["text"]


def test_a_guarantee_is_claimed_only_on_the_calibrated_course(serve, tmp_path):
    scout = Reviewer(serve(toy_folder(tmp_path), tmp_path / "table.csv"))
    course = [scout.look(number := scout.next())]
    for _ in range(4):
        concept = course[-1]["question"]["concept"]
        course.append(scout.answer(number, concept, ANSWERS[concept]))
    first, *later = (review["prediction"]["probability"] for review in course)
    give_rule(tmp_path / "model", threshold=(first + max(later)) / 2, budget=4)
    client = serve(tmp_path / "model")

    def outcome(name, say):
        reviewer = Reviewer(client, name)
        review = reviewer.look(number)
        while review["advice"]["status"] == "ask":
            concept = review["question"]["concept"]
            review = reviewer.answer(number, concept, **say(concept))
        return review["advice"]["status"], review["advice"]["guaranteed"], len(review["answers"])

    assert outcome("plain", lambda concept: {"value": ANSWERS[concept]})[:2] == ("enough", True)
    assert outcome("firm", lambda concept: {"value": ANSWERS[concept], "override": True})[:2] == ("enough", False)
    assert outcome("silent", lambda _: {"value": None}) == ("refer", False, 4)


@pytest.mark.parametrize(("can_tell", "status"), [(True, "enough"), (False, "refer")])
def test_a_number_has_heard_enough_only_when_answers_leave_little_leeway(serve, tmp_path, can_tell, status):
    ann = Reviewer(serve(toy_folder(tmp_path, "amount"), tmp_path / "table.csv"))
    review, leeways = ann.look(ann.next()), []
    while review["advice"]["status"] == "ask":
        leeways.append(float(review["advice"]["text"].split()[-1].rstrip(".")))
        concept = review["question"]["concept"]
        review = ann.answer(review["number"], concept, ANSWERS[concept] if can_tell else None)
    assert len(leeways) > 1 and (leeways[-1] < leeways[0]) == can_tell
    assert (review["advice"]["status"], review["advice"]["guaranteed"]) == (status, False)
    assert leeways[0] < pd.read_csv(tmp_path / "table.csv")["amount"].std()
