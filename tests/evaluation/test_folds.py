"""Cross-validation of a model's recipe."""

import json

import numpy as np
import pytest
from sklearn import metrics

import coachable
from coachable.evaluation import cross_validation
from tests.builders import toy_data, toy_frame
from tests.report.pages import Page

FRAME = toy_frame(120).assign(patient=np.arange(120) // 2, site=["north"] * 41 + ["South", "south"] * 39 + ["south"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    FRAME.to_csv(folder / "cases.csv", index=False)
    data = toy_data("sick", folder / "cases.csv", group="patient", ignore=["site"])
    coachable.train(data, coachable.Settings(model="cbm", epochs=3, evidence=False)).save(folder / "model")
    return folder / "model"


@pytest.fixture
def trained(monkeypatch):
    """Each fold's data and model."""
    found = []

    def train(data, *arguments, **options):
        found.append((data, coachable.train(data, *arguments, **options)))
        return found[-1][1]

    monkeypatch.setattr(cross_validation, "train", train)
    return found


def rows(*splits):
    return FRAME.iloc[[int(row) - 1 for cases in splits for row in cases.ids]]


def test_every_case_is_scored_once_by_a_model_that_never_saw_its_group(folder, trained):
    evaluation = coachable.evaluate(coachable.load(folder), folds=3, draws=1)
    for data, model in trained:
        assert not set(rows(data.test).patient) & set(rows(data.train, data.val).patient) and len(model.history) == 3
    tested, found = (
        rows(*(data.test for data, _ in trained)),
        [p for d, model in trained for p in model.predict(d.test)],
    )
    assert sorted(tested.index) == list(FRAME.index) and evaluation.groups == 60
    auc = metrics.roc_auc_score(tested.sick, [own.probabilities["yes"] for own in found])
    assert evaluation.curves["random"][0] == pytest.approx(auc, abs=1e-3)
    recall = metrics.recall_score(tested.sick, [own.label for own in found], pos_label="yes")
    assert evaluation.detection.sensitivity[0] == pytest.approx(recall)


def test_sites_get_their_own_figures_and_share_no_patient(folder, trained, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("coachable.report.page.as_svg", lambda figure: b"<svg/>")
    result = cli("evaluate", folder, "--folds", "site", "--json", "--examples", "--report", tmp_path / "report.html")
    sites = {own["name"].lower(): own for own in json.loads(result.out)["folds"]}
    assert {name: own["cases"] for name, own in sites.items()} == {"north": 41, "south": 79}
    for data, model in trained:
        tested = rows(data.test)
        assert not set(tested.patient) & set(rows(data.train, data.val).patient)
        auc = metrics.roc_auc_score(tested.sick, [own.probabilities["yes"] for own in model.predict(data.test)])
        assert sites[tested.site.iloc[0].lower()]["curve"][0] == pytest.approx(auc, abs=1e-3)
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert f"north 41 {sites['north']['curve'][0]:.1%}" in page.text("folds")
    assert "120 from cases.csv, by cross-validation over 2 folds" in page.text("summary")


def test_a_small_test_split_is_named_first_with_the_remedy(folder, cli):
    assert "--folds 5" in cli("evaluate", folder, "--questions", "0").out.splitlines()[0]


@pytest.mark.parametrize(("folds", "message"), [("1", "at least 2"), ("ward", "no column 'ward'"), ("x0", "2 to 50")])
def test_folds_that_cannot_be_made_are_refused(folder, cli, folds, message):
    assert message in cli("evaluate", folder, "--folds", folds).err
