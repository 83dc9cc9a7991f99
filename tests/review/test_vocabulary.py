"""One store under models whose concepts and values differ."""

import io
import shutil
from contextlib import closing

import pandas as pd
import pytest

from coachable import InputError
from coachable.review.service import ReviewService
from tests.review.setups import Reviewer, rewrite, toy_folder


def variant(home, name, **renamed):
    shutil.copytree(home / "model", home / name)
    for old, new in renamed.items():
        rewrite(home / name, old, new)
    return home / name


def answers(model, renamed=None):
    with closing(ReviewService(model, model.with_name("model-review"), renamed=renamed)) as service:
        return {answer.concept: answer.value for answer in service.look(1, "ann").answers}


@pytest.fixture
def answered(serve, tmp_path):
    ann = Reviewer(serve(toy_folder(tmp_path), tmp_path / "table.csv"))
    ann.answer(1, "colour", "green"), ann.answer(1, "grade", "2")
    return tmp_path / "model"


def test_a_model_that_lacks_a_concept_locks_nobody_out_and_loses_nothing(answered, serve, cli, tmp_path, caplog):
    other = variant(tmp_path, "other", colour="tint")
    assert answers(other) == {"grade": "2"} and "lacks 'colour'" in caplog.text
    cli("export-answers", other, "--store", tmp_path / "model-review", "--out", tmp_path / "all.csv")
    assert pd.read_csv(tmp_path / "all.csv").colour.tolist() == ["green"]
    assert answers(answered) == {"colour": "green", "grade": "2"}


def test_a_renamed_concept_and_value_keep_their_answers_under_either_model(answered, serve, tmp_path):
    other = variant(tmp_path, "other", colour="tint", green="lime")
    for renamed, cause in (
        ({"color": "tint"}, "Did you mean 'colour'"),
        ({"colour": "tnt"}, "Did you mean 'tint'"),
        ({"grade": "tint"}, "still has 'grade'"),
        ({"colour": "tint"}, "the value 'green' of 'tint'"),
    ):
        with pytest.raises(InputError, match=cause):
            answers(other, renamed)
    assert answers(other, {"colour": "tint", "colour::green": "lime"}) == {"tint": "lime", "grade": "2"}
    for _ in range(2):
        assert answers(answered) == {"colour": "green", "grade": "2"}
        assert answers(other) == {"tint": "lime", "grade": "2"}
    assert pd.read_csv(io.StringIO(serve(answered).get("answers.csv").text)).colour.tolist() == ["green"]
