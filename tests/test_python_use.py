"""Lists, frames, notebooks and scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import coachable
from coachable import ConceptClassifier, ConceptRegressor, InputError
from tests.builders import QUICK, toy_frame, toy_model, write_pictures
from tests.report.pages import Page
from tests.review.setups import picture_folder, rewrite, toy_folder
from tests.tiny_bert import write_bert

LINEAR = {"backbone": "none", "epochs": 3, "learning_rate": 0.3, "dropout": 0.0, "batch_size": 32}


def test_lists_of_pictures_give_what_their_table_gives(tmp_path):
    model, names = coachable.load(picture_folder(tmp_path)), ["003.png", "001.png"]
    paths = [tmp_path / "images" / name for name in names]
    expected = model.predict(pd.DataFrame({"image": names}))
    given = [names, paths, tuple(map(str, paths)), pd.Series(paths, index=[7, 3]), np.array(names)]
    for source in (*given, [Image.open(path) for path in paths], [path.read_bytes() for path in paths]):
        assert [own.probabilities for own in model.predict(source)] == [own.probabilities for own in expected]
    assert [own.id for own in model.predict(names, images=tmp_path / "images")] == names
    assert model.features(names).shape == (2, 128)
    assert model.predict(Image.open(paths[0]))[0].probabilities == pytest.approx(expected[0].probabilities)
    for source, cause in (
        (["003.png", "gone.png"], "gone.png"),
        (pd.Series([paths[0], None]), "Entry 2"),
        (pd.Series([None, paths[0]]), "Entry 1 is None, and not an image"),
        ([np.zeros((8, 8, 3))], "(?s)Entry 1 .* and not an image"),
        ([], "empty"),
    ):
        with pytest.raises(InputError, match=cause):
            model.predict(source)


@pytest.mark.parametrize("target", ["label", "amount"])
def test_frames_are_flat_and_hold_the_same_figures(target):
    model = toy_model(target)[0]
    frame = (found := model.predict(toy_frame(5))).to_frame()
    assert frame[target].tolist() == [own.label for own in found]
    assert frame["colour probability"].tolist() == [own.concepts["colour"].probability for own in found]
    assert frame.unfamiliar.dtype == bool
    assert not frame.map(lambda cell: isinstance(cell, dict | tuple | list)).any(axis=None)
    curves = (evaluation := coachable.evaluate(model, draws=1)).to_frame()
    assert curves.groupby("policy").value.agg(list).to_dict() == evaluation.curves
    assert (curves.low <= curves.high).all()


def test_a_notebook_shows_names_as_text(tmp_path):
    rewrite(toy_folder(tmp_path), "colour", "<b>colour</b>")
    model = coachable.load(tmp_path / "model")
    case = model.open(toy_frame(1).iloc[0])
    case.answer("<b>colour</b>", "red")
    case.skip("round")
    for shown in (case, case.prediction, case.explain(), model.predict(toy_frame(2))):
        assert "&lt;b&gt;colour" in shown._repr_html_()
        assert "<b>" not in shown._repr_html_()
    assert "can&#x27;t tell" in case._repr_html_()


def test_a_notebook_shows_heat_maps_and_similar_pictures(tmp_path):
    explanation = coachable.load(picture_folder(tmp_path)).open(tmp_path / "images/000.png").explain(similar=3)
    assert len(Page(explanation._repr_html_()).pictures) == 2 + 3


@parametrize_with_checks([ConceptClassifier(LINEAR), ConceptRegressor(LINEAR)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_concepts_travel_through_a_pipeline_and_its_folds():
    frame = toy_frame(400, noise=0.3)
    X, ratings = frame.filter(like="x"), frame[["round", "colour", "marks::dots"]]
    pipeline = make_pipeline(StandardScaler(), ConceptClassifier(QUICK | {"epochs": 10, "learning_rate": 0.01}))
    params = {"conceptclassifier__concepts": ratings}
    assert cross_val_score(clone(pipeline), X, frame.label, cv=2, params=params).min() > 0.7
    assert pipeline.fit(X, frame.label, **params)[-1].model_.schema.names == ["round", "colour", "marks"]


def test_an_estimator_takes_a_list_of_paths(tmp_path):
    frame = pd.read_csv(write_pictures(tmp_path))
    paths = [str(tmp_path / "images" / name) for name in frame.image]
    estimator = ConceptClassifier(QUICK | {"backbone": "none", "image_size": 4})
    assert estimator.fit(paths[:50], frame.label[:50], frame[["hue"]][:50]).score(paths[50:], frame.label[50:]) == 1


@pytest.mark.parametrize("columns", [["age"], ["image"], ["note"], ["image", "note", "age"]], ids="+".join)
def test_a_fitted_estimator_that_has_been_used_can_be_pickled(tmp_path, columns):
    frame = pd.read_csv(write_pictures(tmp_path, rows=24, size=8))
    frame["image"], frame["age"] = f"{tmp_path}/images/" + frame.image, np.arange(24.0)
    frame["note"] = [f"the food was {'very ' * row}good" for row in range(24)]
    names = {"image": "none", "note": str(write_bert(tmp_path / "bert")), "age": "mlp"}
    backbone = names[columns[0]] if len(columns) == 1 else f"none,note={names['note']}"
    kind, y = (ConceptRegressor, frame.age) if columns == ["age"] else (ConceptClassifier, frame.label)
    fitted = kind(QUICK | {"backbone": backbone, "image_size": 4, "epochs": 1}).fit(frame[columns], y, frame[["hue"]])
    wanted = fitted.model_.predict(frame[columns])
    assert pickle.loads(pickle.dumps(fitted)).model_.predict(frame[columns]) == wanted


def test_one_row_is_a_case_and_bare_numbers_are_refused_by_name():
    model, frame = toy_model()[0], toy_frame(1)
    assert model.predict(frame.iloc[0]) == model.predict(frame)
    with pytest.raises(InputError, match="Entry 1 is .* not a mapping with 'x0'"):
        model.predict([[1, 2, 3]])


def test_a_classifier_takes_an_array_of_paths_and_keeps_every_class_and_case(tmp_path):
    frame = pd.read_csv(write_pictures(tmp_path))
    paths, y = (f"{tmp_path}/images/" + frame.image).to_numpy(), np.where(frame.hue == "red", "NA", "EU")
    fitted = ConceptClassifier(LINEAR | {"image_size": 4}).fit(paths, y)
    assert (fitted.predict(paths) == y).mean() > 0.9
    sizes = fitted.model_.fitted.choices.held_out.cases
    assert list(sizes) == ["train", "val"] and sum(sizes.values()) == len(y)
    fitted.model_.save(tmp_path / "model")
    assert "ask an expert" not in (tmp_path / "model/model-card.md").read_text(encoding="utf-8")
