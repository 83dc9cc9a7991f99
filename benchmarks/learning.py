"""What decided cases teach: `python -m benchmarks.learning DATA OUT [STUDY]...`

A lab's `review` rows teach, in random order, and its `test` rows score, without answers. Each figure is a mean of ten
draws. `python -m benchmarks.learning OUT FILE.png` draws the labs' curves.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler

import coachable
from benchmarks import data_sets
from benchmarks.data_sets import default_model
from benchmarks.studies import in_order, results, run, study
from coachable.asking.encoded_cases import EncodedCases
from coachable.data.new_cases import many_inputs
from coachable.scoring.trace import trace

COUNTS, DRAWS, LABS = (5, 10, 25, 50, 100), 10, ("bccd", "jtsc")


def predicted(model, source, images=None):
    found = model.predict(source, images=images)
    return np.array([own.label for own in found]), np.array([own.probability for own in found])


def home_accuracy(model, test):
    return trace(model.network, model.belief(), model.policy("random"), test, 0).curve(model.schema.target)[0]


@study({"No label": 0} | {str(count): place for place, count in enumerate(COUNTS, 1)}, decimals=1)
def labs(folder, seed):
    model, images = default_model(data_sets.cells, folder, seed), folder / "wbc-labs/images"
    table = pd.read_csv(folder / "wbc-labs/cells.csv").rename(columns={"image": "img_name"})
    scaler = StandardScaler().fit(model.known("train").features[:, : model.encoder.width])
    home, classes = model.encode(model.split("test")), model.schema.target.values
    for lab in LABS:
        roles = table[table.lab == lab].groupby("role")[["img_name", "label"]]
        review, test = roles.get_group("review"), roles.get_group("test")
        features = [scaler.transform(model.features(own, images=images)) for own in (review, test)]

        def figures(model, test=test):
            labels, probabilities = predicted(model, test, images)
            wrong = labels != test.label
            return [
                1 - wrong.mean(),
                balanced_accuracy_score(test.label, labels),
                (wrong & (probabilities >= 0.95)).mean(),
            ]

        found = [[*figures(model), figures(model)[0], np.nan]]
        for count in COUNTS:
            draws = []
            for rng in map(np.random.default_rng, range(DRAWS)):
                rows = rng.permutation(len(review))[:count]
                given = review.iloc[rows]
                others = [rng.choice([name for name in classes if name != label]) for label in given.label]
                spoilt = given.assign(label=np.where(rng.random(count) < 0.1, others, given.label))
                updated, misled = (coachable.update(model, cases=own, images=images) for own in (given, spoilt))
                regression = (test.label == given.label.iloc[0]).mean()
                if given.label.nunique() > 1:
                    regression = LogisticRegression().fit(features[0][rows], given.label).score(features[1], test.label)
                draws.append([*figures(updated), figures(misled)[0], regression])
            found.append(np.mean(draws, 0))
        titles = ("accuracy", "balanced accuracy", "wrong at 95% or more", "a tenth of the labels wrong")
        for title, values in zip((*titles, "logistic regression on the labels"), np.transpose(found), strict=True):
            yield f"{lab}: {title}", [None if np.isnan(value) else value for value in values]
        yield f"{lab}: flagged as unfamiliar", [np.mean([own.unfamiliar for own in model.predict(test, images=images)])]
        yield f"{lab}: the commonest class", [test.label.value_counts(normalize=True).max()]
        yield f"{lab}: home's test cells", [home_accuracy(model, home), *[None] * 4, home_accuracy(updated, home)]


def without(folder, seed, species):
    """A model of birds that has never seen these species."""
    table = pd.read_csv(folder / "cub100/birds.csv")
    return coachable.train(
        data_sets.birds(folder, table[~table.species.isin(species)]), coachable.Settings(seed=seed)
    ), table


def learnt_classes(model, given, test, images):
    """The new classes' recall, and the others' accuracy before and after."""
    target = model.schema.target.name
    updated = coachable.update(model, cases=given, images=images, new_classes=given[target].unique())
    is_new = test[target].isin(given[target])
    before, after = (predicted(own, test, images)[0] == test[target] for own in (model, updated))
    return [after[is_new].mean(), before[~is_new].mean(), after[~is_new].mean()]


@study(in_order("Recall", "The others before", "The others after"), decimals=1)
def new_classes(folder, seed):
    """Each is learnt from the labels of ten cases, in five draws."""
    name, draws = ("Monocyte", "Eosinophil", "Basophil")[seed], range(5)
    splits = {split: pd.read_csv(folder / f"wbcatt/{split}.csv") for split in ("train", "val", "test")}
    model = coachable.train(data_sets.cells(folder, **{split: own[own.label != name] for split, own in splits.items()}))
    pool, images = splits["train"].query("label == @name")[["img_name", "label"]], folder / "wbcatt/images"
    found = [learnt_classes(model, pool.sample(10, random_state=draw), splits["test"], images) for draw in draws]
    yield "A type of cell: monocytes, then eosinophils, then basophils, by seed", np.mean(found, 0)

    species = data_sets.birds(folder).schema.target.values[seed::10]
    model, table = without(folder, seed, species)
    pool = table.query("species in @species and split == 'train'")[["image", "species"]].groupby("species")
    test, images = table.query("split == 'test'"), folder / "cub100/images"
    found = [learnt_classes(model, pool.sample(10, random_state=draw), test, images) for draw in draws]
    yield "Ten species of birds", np.mean(found, 0)


@study(in_order("Sure of a known species", "Called none of these", "Questions a case"), scale=1, decimals=3)
def unknown_class(folder, seed):
    """Every fifth species is held out. True answers come until a species, or none of them, is 95% sure."""
    species = data_sets.birds(folder).schema.target.values[seed::5]
    model, table = without(folder, seed, species)
    yield from none_of_these(model, table.query("split == 'test'"), folder / "cub100/images", species)


def none_of_these(model, test, images, species):
    cases = EncodedCases.unlabelled(
        list(test.image), model.schema, model.encoder.features(many_inputs(test, model.layout, images)[1])
    )
    cases = replace(cases, answers=model.ratings(test).slots)
    found = trace(model.network, model.belief(), model.policy("information"), cases)
    is_over = np.maximum(found.confidence, found.none_of_these) >= 0.95
    steps, rows = np.where(is_over.any(1), is_over.argmax(1), is_over.shape[1] - 1), np.arange(len(test))
    figures = np.c_[found.confidence[rows, steps] >= 0.95, found.none_of_these[rows, steps] >= 0.5, steps]
    is_unknown = test.species.isin(species).to_numpy()
    yield "Unknown species", figures[is_unknown].mean(0)
    yield "Known species", figures[~is_unknown].mean(0)
    plain = found.confidence / (1 - found.none_of_these).clip(1e-9) >= 0.95
    yield "Known species, ignoring none of these", [None, None, plain[~is_unknown].argmax(1).mean()]


def draw(out, path):
    from matplotlib.figure import Figure

    figure, found = Figure((7.5, 3.2), layout="constrained"), results(Path(out), "labs")
    for axes, lab in zip(figure.subplots(1, 2, sharey=True), LABS, strict=True):
        for title, name, style in (
            ("accuracy", "coachable", "o-"),
            ("logistic regression on the labels", "Logistic regression", "s--"),
        ):
            values = np.array([own[f"{lab}: {title}"] for own in found], dtype=float).mean(0)
            axes.plot((0, *COUNTS), 100 * values, style, label=name, markersize=4)
        axes.set(title=f"Lab {lab}", xlabel="Decided cases", ylim=(0, 100))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Accuracy on other cases, %")
    figure.axes[1].legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    draw(*sys.argv[1:]) if sys.argv[-1].endswith(".png") else run(__name__)
