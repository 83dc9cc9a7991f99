"""The figures of docs/results.md: `python -m benchmarks.suggesting DATA OUT [STUDY]...`

A suggestion needs only a frozen backbone's features and the ratings, so those models get one epoch.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

import coachable
from benchmarks import data_sets
from benchmarks.studies import in_order, run, study
from coachable.suggesting.suggest import suggest
from tests.suggesting.tasks import COMPLETE, HIDDEN, task, trained

GRANULES = ["granule_type", "granule_colour", "granularity"]
BIRD_GROUPS = ["bill_shape", "head_pattern", "breast_color", "bill_length", "wing_shape", "tail_pattern", "bill_color"]


def suggestions(data, seed):
    model = coachable.train(data, coachable.Settings(seed=seed, epochs=1))
    found = suggest(model)
    print(found.summary, *(f"{own.title}. {' '.join(own.remarks)}" for own in found), sep="\n", flush=True)
    return model, found


def auc(truth, scores):
    return max(area := roc_auc_score(truth, scores), 1 - area)


def best_match(scores, values):
    """The highest AUC against any of these yes/no columns, of which it prints the name."""
    areas = {name: auc(values[name], scores) for name in values if values[name].nunique() == 2}
    print(f"It matches {max(areas, key=areas.get)}: {max(areas.values()):.3f}", flush=True)
    return max(areas.values())


def rows_of(frame, cases):
    return frame.iloc[cases.table.positions]


@study(in_order("Figure"), decimals=1)
def missing_granules(folder, seed):
    """The table's own granule_colour answers for the expert, in the 40 cases that the first suggestion asks for."""
    data, train = data_sets.cells(folder, ignore=["path", *GRANULES]), pd.read_csv(folder / "wbcatt/train.csv")
    (model, found), test = suggestions(data, seed), pd.read_csv(folder / "wbcatt/test.csv")
    for number, own in enumerate(found[:2], 1):
        yield f"AUC of suggestion {number}", [best_match(own.score(data.test), pd.get_dummies(test[GRANULES]))]
    rated = train.loc[train.img_name.isin(found[0].to_rate[:40]), ["img_name", "granule_colour"]]
    named = coachable.update(model, rated, new_concepts=["granule_colour"])
    for row, own in (("The label from the true concepts", model), ("The same with one named and 40 rated", named)):
        options = {"images": folder / "wbcatt/images", "policies": ["information"], "questions": 0}
        yield row, [coachable.evaluate(own, test, **options).true_concepts]


@study(in_order("First suggestion", "A probe trained on it"), scale=1, decimals=3)
def missing_grades(folder, seed):
    data, whole = (coachable.read_task(name, folder / "mnist") for name in ("mnist-score-incomplete", "mnist-score"))
    grades = [
        np.array([cases.table.values(f"grade_{n}").cells() for n in range(1, 11)], float).T
        for cases in (whole.train, whole.test)
    ]
    known, hidden = [0, 1, 2, 5, 6, 7], [3, 4, 8, 9]
    line = LinearRegression().fit(grades[0][:, known], grades[0][:, hidden].sum(1))
    left_train, left_test = (own[:, hidden].sum(1) - line.predict(own[:, known]) for own in grades)
    for name in ("intcem", "latent-cbm"):
        model = coachable.train(data, coachable.Settings(model=name, seed=seed))
        scaler = StandardScaler().fit(features := model.features(data.train))
        probe = RidgeCV(np.logspace(-2, 5, 8)).fit(scaler.transform(features), left_train)
        predicted = suggest(model)[0].score(data.test), probe.predict(scaler.transform(model.features(data.test)))
        yield name, [abs(np.corrcoef(own, left_test)[0, 1]) for own in predicted]


@study(in_order("Tasks with a suggestion, %", "AUC of the first, %"), decimals=1)
def missing_in_tables(folder, seed):
    """600 rows each, of which some are test rows, and 400 more for the AUC."""
    for name, rule in HIDDEN.items():
        for rated in (600, 60):
            frame, hidden = task(rule, 1000, seed)
            frame.loc[rated:, ["a", "b", "c", "d"]] = None
            found = suggest(trained(frame[:600]))
            area = auc(hidden[600:], found[0].score(frame[600:])) if found else None
            yield f"Hidden, {name}, {rated} rated", [bool(found), area]
    for rated in (600, 60):
        frames = [task(rule, 600, 4 * seed + draw)[0] for rule in COMPLETE.values() for draw in range(4)]
        for frame in frames:
            frame.loc[rated:, ["a", "b", "c", "d"]] = None
        yield f"Twenty complete, {rated} rated", [np.mean([bool(suggest(trained(frame))) for frame in frames])]


def _matches(found, cases, hidden):
    for number in range(3):
        own = found[number] if number < len(found) else None
        yield f"Suggestion {number + 1}", [own.gain, best_match(own.score(cases), hidden)] if own else [None, None]


@study(in_order("Gain, %", "Best AUC against a hidden value, %"), decimals=1)
def missing_attributes(folder, seed):
    table, concepts = folder / "cub100/birds.csv", [f"has_{name}" for name in BIRD_GROUPS]
    data = data_sets.birds(folder, concepts=concepts)
    frame = rows_of(pd.read_csv(table), data.test).filter(like="::")
    hidden = frame[[name for name in frame if name.partition("::")[0] not in concepts]]
    yield from _matches(suggestions(data, seed)[1], data.test, hidden)


@study(in_order("Gain, %", "Best AUC against a hidden value, %"), decimals=1)
def missing_aspects(folder, seed):
    table = folder / "cebab/reviews.csv"
    data = data_sets.reviews(folder, concepts=["food", "noise"])
    frame = rows_of(pd.read_csv(table), data.test)[["service", "ambiance"]]
    hidden = pd.get_dummies(frame).filter(regex="Positive|Negative")
    yield from _matches(suggestions(data, seed)[1], data.test, hidden)


if __name__ == "__main__":
    run(__name__)
