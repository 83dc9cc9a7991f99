"""A case is its content: answers stay with what was seen, whatever happens to names and files."""

import io
import shutil
import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

import coachable
from coachable import InputError
from coachable.review.service import ReviewService
from tests.builders import QUICK, toy_frame
from tests.review.browsing import case_number, press, settle
from tests.review.setups import Reviewer, new_picture, picture_folder, toy_folder, write_week


def labels_by_picture(client):
    exported = pd.read_csv(io.StringIO(client.get("answers.csv").text))
    return {Path(row.image).read_bytes(): row.label for row in exported.itertuples()}


def progress(client):
    found = client.get("cases").json()["progress"]
    return found["open"] + found["unranked"], found["done"]


@pytest.mark.parametrize("next_week", ["week2", "week1"], ids=["moved away", "overwritten"])
def test_other_pictures_under_the_same_names_are_new_cases(serve, tmp_path, next_week):
    model, week1 = picture_folder(tmp_path), write_week(tmp_path / "week1", 1, 2)
    ann = Reviewer(serve(model, week1))
    ann.decide(1, "apple"), ann.decide(2, "leaf")
    if next_week != "week1":
        shutil.rmtree(week1)
    client = serve(model, write_week(tmp_path / next_week, 3, 1))  # The first picture comes back under another name.
    assert progress(client) == (1, 1)
    Reviewer(client).decide(Reviewer(client).next(), "lamp")
    assert labels_by_picture(client) == {new_picture(1): "apple", new_picture(2): "leaf", new_picture(3): "lamp"}


def test_a_picture_that_is_overwritten_on_the_screen_gets_no_answer(visit, open_desk, tmp_path):
    service = open_desk(picture_folder(tmp_path), write_week(tmp_path / "week", 1))
    page = visit(service)
    write_week(tmp_path / "week", 2)
    press(page, "a")
    expect(page.get_by_role("alert").filter(has_text="has been overwritten")).to_be_visible()
    settle(page)
    assert case_number(page) == 2 and service.store.rows("SELECT * FROM actions") == []


def test_answers_follow_their_row_when_a_table_is_sorted_or_replaced(serve, tmp_path):
    model, table = toy_folder(tmp_path, rows=3), tmp_path / "table.csv"
    rows = pd.read_csv(table)
    Reviewer(serve(model, table)).decide(1, "c")
    pd.concat([toy_frame(2, seed=6), rows[::-1]]).to_csv(table, index=False)
    client = serve(model, table)
    assert progress(client) == (4, 1)
    (exported,) = pd.read_csv(io.StringIO(client.get("answers.csv").text)).itertuples()
    assert (exported.id, exported.x0, exported.label) == (5, rows.x0[0], "c")


@pytest.mark.parametrize("through", ["serve", "ask"])
def test_a_coarse_test_case_never_trains_when_another_has_its_id(serve, cli, tmp_path, monkeypatch, through):
    frame, model, out = toy_frame(200).assign(x0=lambda f: f.x0 > 0), tmp_path / "model", tmp_path / "more.csv"
    frame = frame[["x0", "colour", "label"]].assign(id=[f"p{row}" for row in range(200)])
    frame.to_csv(tmp_path / "all.csv", index=False)
    data = coachable.read_table(tmp_path / "all.csv", input="x0", target="label", id="id")
    coachable.train(data, coachable.Settings(**QUICK)).save(model)
    tested = frame[frame.id == data.test.ids[0]]
    tested.to_csv(tmp_path / "week.csv", index=False)
    tested.assign(x0=~tested.x0).to_csv(tmp_path / "other.csv", index=False)
    if through == "serve":
        Reviewer(serve(model, tmp_path / "week.csv")).decide(1, "c")
        serve(model, tmp_path / "other.csv")
    else:
        monkeypatch.setattr("sys.stdin", io.StringIO("/label c\n"))
        serve(model, tmp_path / "other.csv")
        cli("ask", model, tmp_path / "week.csv")
    frame[frame.id.isin(data.train.ids)].to_csv(tmp_path / "train.csv", index=False)
    assert "or test split" in cli("export-answers", model, "--onto", tmp_path / "train.csv", "--out", out).err
    assert len(pd.read_csv(out)) == len(data.train)


def test_a_served_row_that_is_marked_as_a_test_case_never_trains(serve, cli, tmp_path):
    model, table, out = tmp_path / "model", tmp_path / "all.csv", tmp_path / "more.csv"
    toy_frame(90).assign(split=["train", "val", "test"] * 30).to_csv(table, index=False)
    data = coachable.read_table(table, input="x*", target="label", ignore=["sick", "amount"])
    coachable.train(data, coachable.Settings(**QUICK)).save(model)
    toy_frame(2, seed=6).assign(split=["train", "Testing"]).to_csv(tmp_path / "week.csv", index=False)
    ann = Reviewer(serve(model, tmp_path / "week.csv"))
    ann.decide(1, "a"), ann.decide(2, "b")
    assert "or test split" in cli("export-answers", model, "--onto", table, "--out", out).err
    assert pd.read_csv(out).label[90:].tolist() == ["a"]
    cli("update", model, "--store", tmp_path / "model-review", "--out", tmp_path / "coached")
    assert coachable.load(tmp_path / "coached").records.known["new"].ids == ["1"]


def test_an_upload_that_copies_a_queued_or_test_picture_never_trains(serve, cli, tmp_path):
    model, out = picture_folder(tmp_path), tmp_path / "more.csv"
    table, tested = pd.read_csv(tmp_path / "table.csv"), coachable.load(model).origins["test"].rows[0]
    client = serve(model, write_week(tmp_path / "week", 1))
    copy = client.post("cases", params={"name": "copy.png"}, content=new_picture(1)).json()
    assert copy == {"number": 1, "name": "IMG_1.png", "duplicate": True, "split": None}
    upload = client.post("cases", content=(tmp_path / "images" / table.image[tested]).read_bytes()).json()
    assert (upload["number"], upload["split"]) == (2, "test")
    Reviewer(client).decide(1, "leaf"), Reviewer(client).decide(2, "leaf")
    table.drop(tested).to_csv(tmp_path / "train.csv", index=False)
    assert "or test split" in cli("export-answers", model, "--onto", tmp_path / "train.csv", "--out", out).err
    assert [Path(name).name for name in pd.read_csv(out).image[len(table) - 1 :]] == ["IMG_1.png"]


def test_a_second_server_cannot_swap_the_cases(cli, tmp_path):
    model, store = toy_folder(tmp_path), tmp_path / "store"
    toy_frame(5, seed=6).to_csv(tmp_path / "other.csv", index=False)
    with closing(ReviewService(model, store, serves=True)) as first:
        first.fill(tmp_path / "table.csv")
        before = first.look(2, "ann").measurements
        second = cli("serve", model, tmp_path / "other.csv", "--store", store, "--port", 0)
        assert second.status == 2 and "Another `coachable serve`" in second.err
        with closing(ReviewService(model, store)) as asking:  # `ask` may add a case, and nothing more.
            assert asking.add(tmp_path / "other.csv", "2", None) == 13
            with pytest.raises(InputError, match="Another `coachable serve`"):
                asking.fill(tmp_path / "other.csv")
        assert first.look(2, "ann").measurements == before
    ReviewService(model, store, serves=True).close()


def store_of_version_1(service, folder, reviews):
    """The released sample's tables, filled as that release filled them for these (file, reviewer, label)."""
    shutil.copytree(Path(__file__).parents[1] / "stored/review-v1", folder)
    described = service.store.rows("SELECT * FROM model")[0]
    with closing(sqlite3.connect(folder / "review.sqlite")) as database, database:
        for table in ("model", "cases", "actions", "features", "claims", "passes"):
            database.execute(f"DELETE FROM {table}")
        database.execute("INSERT INTO model VALUES (?, ?, ?)", described)
        for number, (file, reviewer, label) in enumerate(reviews, 1):
            case = "INSERT INTO cases (number, id, input, decisions, priority) VALUES (?, ?, ?, 1, 0.5)"
            database.execute(case, (number, file.name, str(file)))
            version = f"{described[0]} {file} {file.stat().st_size} {file.stat().st_mtime_ns}"
            features = service.model.encoder.features(service.kind.from_files([file])).astype("<f4").tobytes()
            stamp = sha256(version.encode()).hexdigest()[:16]
            database.execute("INSERT INTO features VALUES (?, ?, ?)", (number, stamp, features))
            action = "INSERT INTO actions VALUES (?, ?, 1, 'decision', 'label', ?, 0, 0, ?, ?)"
            database.execute(action, (number, reviewer, f'"{label}"', f"2100-01-0{number}T00:00+00:00", described[0]))


def test_a_store_of_version_1_keeps_each_answer_with_its_picture(serve, tmp_path):
    model, week = picture_folder(tmp_path), write_week(tmp_path / "week", 1, 2, 3)
    with closing(ReviewService(model, tmp_path / "scratch")) as service:
        reviews = zip(sorted(week.iterdir()), ("Ann", "ann", "bob"), ("apple", "leaf", "lamp"), strict=True)
        store_of_version_1(service, tmp_path / "model-review", reviews)
    write_week(week, 1, 2, 4)  # Every file is written again before the upgrade, and the third with another picture.
    client = serve(model, week)
    assert progress(client) == (1, 2)
    exported = pd.read_csv(io.StringIO(client.get("answers.csv").text))
    assert [
        (Path(image).name, label, name) for image, label, name in exported[["image", "label", "reviewed by"]].values
    ] == [
        ("IMG_1.png", "apple", "Ann"),
        ("IMG_2.png", "leaf", "Ann"),
        ("IMG_3.png (overwritten)", "lamp", "bob"),
    ]
