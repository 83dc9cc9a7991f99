"""The order of cases, their files, uploads, and the store across restarts."""

import io
import sqlite3
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
from PIL import Image

import coachable
from coachable import InputError
from coachable.features.encoder import Encoder
from coachable.inputs import uploads
from coachable.inputs.images import Images
from coachable.nn.backbones import Backbone
from coachable.review import ranking
from coachable.review.service import ReviewService
from coachable.review.store import claims
from coachable.review.store.database import Store, StoreFailure, store_folder
from coachable.review.store.intake import Intake
from coachable.review.store.queue import Queue
from coachable.review.web.app import picture_response
from tests.builders import QUICK, toy_frame
from tests.review.setups import Reviewer, give_rule, picture_folder, rewrite, toy_folder


def listed(client, **query):
    return client.get("cases", params={"limit": 100, **query}).json()["cases"]


def png(image):
    image.save(out := io.BytesIO(), "PNG")
    return out.getvalue()


def test_the_least_certain_comes_first(serve, tmp_path):
    client = serve(toy_folder(tmp_path), tmp_path / "table.csv")
    expected = sorted(coachable.load(tmp_path / "model").predict(tmp_path / "table.csv"), key=lambda p: p.probability)
    assert [(case["id"], case["label"]) for case in listed(client)] == [(p.id, p.label) for p in expected]
    assert listed(client, offset=10, limit=5) == listed(client)[10:]


def test_with_only_numeric_concepts_the_least_typical_comes_first(serve, tmp_path):
    data = coachable.read_table(toy_frame(), input="x*", target="amount", concepts=["weight"])
    (model := coachable.train(data, coachable.Settings(**QUICK))).save(tmp_path / "model")
    toy_frame(12, seed=5).to_csv(tmp_path / "table.csv", index=False)
    expected = sorted(model.predict(tmp_path / "table.csv"), key=lambda prediction: -prediction.novelty)
    assert [case["id"] for case in listed(serve(tmp_path / "model", tmp_path / "table.csv"))] == [
        p.id for p in expected
    ]


def test_reviewers_get_different_cases_and_a_passed_one_comes_last(serve, tmp_path, monkeypatch):
    client = serve(toy_folder(tmp_path, rows=3), tmp_path / "table.csv")
    first, second, third = (case["number"] for case in listed(client))
    ann, bob = Reviewer(client), Reviewer(client, "bob")
    assert [ann.next(), bob.next(), ann.next(), ann.next(passing=first)] == [first, second, first, third]
    ann.decide(third, "a")
    assert ann.next() == first
    ann.decide(first, "a")
    assert ann.next() is None
    assert client.get("cases").json()["progress"] == {"open": 1, "unranked": 0, "done": 2, "unreadable": 0}
    monkeypatch.setattr(claims, "time", SimpleNamespace(time=lambda: time.time() + claims.LOOK_SECONDS))
    assert ann.next() == second


def test_work_can_start_before_the_queue_is_ranked(tmp_path):
    with closing(ReviewService(toy_folder(tmp_path, rows=40), tmp_path / "store")) as service:
        service.fill(tmp_path / "table.csv")
        assert service.look(service.next("ann"), "ann").question
        assert service.queue.tally()["unranked"] == 39
        with service.ranker.in_background():
            assert service.queue.tally()["open"] > 1


def test_the_backbone_runs_once_per_case(serve, tmp_path, monkeypatch):
    serve(picture_folder(tmp_path), tmp_path / "images")
    runs, features = [], Encoder.features
    monkeypatch.setattr(Encoder, "features", lambda *given, **more: runs.append(1) or features(*given, **more))
    ann = Reviewer(serve(tmp_path / "model", tmp_path / "images"))
    first, other = ann.answer(1, "bright", "no")["prediction"], ann.answer(2, "bright", "no")["prediction"]
    assert not runs and first != other


def test_ranking_never_hashes_the_backbone(tmp_path, monkeypatch):
    with closing(ReviewService(picture_folder(tmp_path), tmp_path / "store")) as service:
        service.fill(tmp_path / "images")
        monkeypatch.delattr(Backbone, "fingerprint")
        assert service.ranker.rank_some() and service.queue.tally()["open"] == 60


def test_an_unreadable_file_is_set_aside_until_it_is_mended(serve, tmp_path):
    model, damaged = picture_folder(tmp_path), tmp_path / "images/003.png"
    content = damaged.read_bytes()
    damaged.write_text("not a picture")
    client = serve(model, tmp_path / "table.csv")
    assert [(c["id"], "not an image" in c["problem"]) for c in listed(client, state="unreadable")] == [
        ("003.png", True)
    ]
    (tmp_path / "images/004.png").unlink()
    assert client.get("cases/5?reviewer=ann").status_code == 422 and len(listed(client)) == 58
    damaged.write_bytes(content)
    assert len(listed(serve(model))) == 59


def test_another_table_replaces_the_queue_and_keeps_the_answers(serve, tmp_path):
    model = picture_folder(tmp_path)
    Reviewer(serve(model, tmp_path / "table.csv")).answer(1, "hue", "red")
    (tmp_path / "two.csv").write_text("image\n001.png\n002.png\n002.png\n")
    client = serve(model, tmp_path / "two.csv")
    assert sorted(case["id"] for case in listed(client)) == ["001.png", "002.png"]
    assert client.get("cases/1/image").status_code == 404 and "000.png,red" in client.get("answers.csv").text
    moved = (tmp_path / "images").rename(tmp_path / "moved")
    assert Reviewer(serve(model, moved)).look(1)["answers"][0]["value"] == "red"


def test_a_new_model_keeps_the_answers_if_it_knows_their_words(serve, tmp_path):
    model = toy_folder(tmp_path)
    Reviewer(serve(model, tmp_path / "table.csv")).answer(2, "round", "no")
    give_rule(model, 0.9, 2)
    client = serve(model)
    assert len(Reviewer(client).answer(2, "grade", 1)["answers"]) == 2
    assert len({row.split(",")[3] for row in client.get("log.csv").text.splitlines()[1:]}) == 2
    Reviewer(client).answer(2, "colour", "green")
    rewrite(model, "green", "lime")
    with pytest.raises(InputError, match="the value 'green' of 'colour'.*--renamed"):
        serve(model)


def test_a_store_of_another_format_is_refused_and_left_alone(tmp_path):
    Store(tmp_path).close()
    path = tmp_path / "review.sqlite"
    for change, message in (("user_version = 4", "format version 4"), ("application_id = 0", "not a database of")):
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA {change}")
        with pytest.raises(InputError, match=message):
            Store(tmp_path)
    path.write_text("notes " * 100)
    with pytest.raises(InputError, match="cannot be opened"):
        Store(tmp_path)
    assert path.read_text() == "notes " * 100
    with pytest.raises(InputError, match="in the model's folder"):
        store_folder(tmp_path, tmp_path / "reviews")


def test_an_upload_counts_once_and_its_name_is_only_text(serve, tmp_path):
    client = serve(picture_folder(tmp_path))
    body, name = (tmp_path / "images/002.png").read_bytes(), "../../<b>.png"
    replies = [client.post("cases", params={"name": name}, content=body).json() for _ in "12"]
    assert [(reply["number"], reply["duplicate"]) for reply in replies] == [(1, False), (1, True)]
    review = Reviewer(client).look(1)
    expected = coachable.load(tmp_path / "model").open(body).prediction.probabilities
    assert (review["name"], review["prediction"]["probabilities"]) == (name, pytest.approx(expected))
    assert [path.name for path in (tmp_path / "model-review/uploads").iterdir()] == [review["id"]]
    shown = Image.open(io.BytesIO(client.get("cases/1/image").content))
    np.testing.assert_array_equal(shown, Image.open(io.BytesIO(body)))


def test_uploads_beyond_the_limits_leave_nothing_behind(serve, tmp_path):
    client = serve(picture_folder(tmp_path))
    for body, status, cause in (
        (b"", 422, "not an image"),
        (b"<svg xmlns='http://www.w3.org/2000/svg'/>", 422, "not an image"),
        ((tmp_path / "images/002.png").read_bytes()[:200], 422, "cannot be read"),
        (png(Image.new("1", (8000, 5001))), 413, "40,000,000 pixels"),
        (bytes(uploads.MOST_BYTES + 1), 413, "20,000,000 bytes"),
    ):
        refused = client.post("cases", content=body)
        assert (refused.status_code, cause in refused.text) == (status, True), refused.text
    assert not any(client.get("cases").json()["progress"].values())
    assert not list(tmp_path.glob("model-review/uploads/*"))


def test_a_dicom_scan_is_uploaded_within_the_same_limits(serve, tmp_path):
    client, scan = serve(picture_folder(tmp_path)), pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(np.arange(600, dtype=np.uint16).reshape(20, 30), "MONOCHROME2", 12)
    for rows, columns, status in ((20, 30, 200), (8000, 5001, 413)):
        scan.Rows, scan.Columns = rows, columns
        scan.save_as(file := io.BytesIO(), enforce_file_format=True)
        assert client.post("cases", content=file.getvalue()).status_code == status
    shown = Image.open(io.BytesIO(client.get("cases/1/image").content))
    assert (shown.size, shown.getextrema()) == ((30, 20), (0, 255))


def test_measurements_are_added_as_json(serve, tmp_path):
    client, row = serve(toy_folder(tmp_path)), {f"x{i}": i / 2 for i in range(8)}
    for bad, cause in ((row | {"x1": "tall"}, "not a number"), ({"x0": 1}, "x1"), ([1], "JSON object")):
        assert cause in client.post("cases", json=bad).json()["detail"]
    assert client.post("cases", json=row).json()["number"] == 1
    assert Reviewer(client).look(1)["measurements"]["x3"] == "1.5"


def test_a_deep_image_is_shown_over_the_range_it_uses(tmp_path):
    pixels = np.pad(np.linspace(1000, 1100, 400).reshape(20, 20), 5).astype(np.uint16)
    Image.fromarray(pixels).save(tmp_path / "scan.png")
    picture = Images([tmp_path / "scan.png"]).view(0).picture
    shown = np.asarray(Image.open(io.BytesIO(picture_response(picture, 100).body)))
    assert (shown[0, 0], shown[24, 24]) == (0, 255) and 120 < shown[15, 5] < 135


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    with pytest.raises(InputError, match="SQLite 3.31 or newer"):
        Store(tmp_path)


def test_another_process_may_create_the_store_first(tmp_path, monkeypatch):
    def overtaken(store, *query):
        found = rows(store, *query)
        monkeypatch.undo()
        Store(tmp_path).close()
        return found

    rows = Store.rows
    monkeypatch.setattr(Store, "rows", overtaken)
    with closing(Store(tmp_path)) as store:
        assert Queue(store).double_share() == 0


def test_a_file_name_that_is_not_utf8_is_named(tmp_path):
    with closing(Store(tmp_path)) as store, pytest.raises(InputError, match="caf.*not valid UTF-8"):
        Intake(Queue(store), Images, coarse=False).fill(["caf\udce9.png"], Images([tmp_path / "caf\udce9.png"]), {})


def test_ranking_goes_on_once_a_failing_store_works_again(tmp_path, monkeypatch):
    monkeypatch.setattr(ranking, "_FIRST_BATCH", 1)
    monkeypatch.setattr(ranking, "_RETRY_SECONDS", 0)
    outcomes, ranked, rank_some = iter([None, StoreFailure("full")]), threading.Event(), ranking.Ranker.rank_some

    def fails_once(ranker, *most):
        if failure := next(outcomes, None):
            raise failure
        return rank_some(ranker, *most) or ranked.set()

    monkeypatch.setattr(ranking.Ranker, "rank_some", fails_once)
    with closing(ReviewService(toy_folder(tmp_path), tmp_path / "store")) as service:
        service.fill(tmp_path / "table.csv")
        with service.ranker.in_background():
            assert ranked.wait(60)
        assert service.queue.tally()["open"] == 12
