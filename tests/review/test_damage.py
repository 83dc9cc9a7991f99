"""A database in which one page is zeroed."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from coachable import InputError
from coachable.review.service import ReviewService
from tests.review.setups import Reviewer, toy_folder

PAGE = 4096


def zero(database, page):
    """Pages are counted from 1."""
    with database.open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(bytes(PAGE))


def table_pages(database):
    with closing(sqlite3.connect(database)) as connection:
        return dict(connection.execute("SELECT name, rootpage FROM sqlite_master WHERE rootpage"))


@pytest.fixture
def reviewed(serve, tmp_path):
    """A client of a running server, whose answer has reached the database's main file."""
    client = serve(toy_folder(tmp_path), tmp_path / "table.csv")
    Reviewer(client).answer(1, "round", "yes")
    with closing(sqlite3.connect(database := tmp_path / "model-review/review.sqlite")) as other:
        other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return client, database


def test_a_damaged_store_is_not_served_but_intact_answers_are_exported(reviewed, cli, tmp_path):
    for name, page in {"header": 1, **table_pages(reviewed[1])}.items():
        (store := tmp_path / f"damaged-{name}").mkdir()
        zero(shutil.copyfile(reviewed[1], store / "review.sqlite"), page)
        with pytest.raises(InputError, match="review.sqlite (is damaged|cannot be opened)"):
            ReviewService(tmp_path / "model", store)
        result = cli("export-answers", tmp_path / "model", "--store", store, "--out", store / "answers.csv")
        if name in ("header", "model", "cases", "actions"):
            assert result.status == 2 and "review.sqlite" in result.err
        elif name == "features":
            assert "Wrote 1 row" in result.out


def test_damage_under_a_running_server_gives_503_with_the_cause(reviewed):
    client, database = reviewed
    page = table_pages(database)["actions"]
    with closing(sqlite3.connect(database)) as other, other:  # The server then reads its pages afresh.
        other.execute("DELETE FROM claims")
    zero(database, page)
    turn = {"reviewer": "ann", "revision": 1}
    responses = [client.get(path) for path in ("team", "cases/1?reviewer=ann", "answers.csv", "log.csv")]
    for response in [*responses, client.post("cases/1/undo", json=turn)]:
        assert response.status_code == 503 and "malformed" in response.json()["detail"]
