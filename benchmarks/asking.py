"""The figures of docs/results.md: `python -m benchmarks.asking DATA OUT [STUDY]...`

DATA holds the folders that the page describes. Finished seeds are kept in OUT and not run again.
"""

import io
import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance, ImageFilter
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeCV
from sklearn.metrics import accuracy_score, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import coachable
from benchmarks import data_sets, generated
from benchmarks.data_sets import default_model
from benchmarks.studies import in_order, run, steps, study
from coachable import Guarantee, Settings
from coachable.belief.members import MEMBERS
from coachable.data.folds import folds
from coachable.evaluation.replaying import replayed
from coachable.inputs.images import Images
from coachable.scoring.trace import trace


def curve(model, policy=None, cases=None, **options):
    """Unless real answers are replayed, the model is told the true reliability."""
    policy, told = (
        policy or model.default_policy(),
        {} if "answers" in options else {"reliability": 1 - options.get("wrong", 0)},
    )
    options = told | options
    return coachable.evaluate(model, cases, policies=[policy], draws=1, **options).curves[policy]


def traced(model, encoded, belief=None, questions=None):
    return trace(model.network, belief or model.belief(), model.policy(model.default_policy()), encoded, questions)


def papers_and_default(model, wrong, title):
    yield f"{title}: the papers' IntCEM", curve(model, "learned", wrong=wrong, evidence=False)
    yield f"{title}: **default**", curve(model, wrong=wrong)


def reopened(model):
    """As a user would deploy it."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        return coachable.load(folder)


@study(in_order("Figure"), decimals=1)
def cells_encoder(folder, seed):
    """With no answers."""
    model = default_model(data_sets.cells, folder, seed)
    yield "Concepts guessed right", [guesses(model)[2]]
    yield (
        "Test cells flagged as unfamiliar",
        [traced(model, model.encode(model.split("test")), questions=0).unfamiliar.mean()],
    )
    yield "The network's weight in the start", [model.fitted.joint.start[MEMBERS.index("network")]]


@study(steps(1, 2, 3, 11))
def cells(folder, seed):
    model = default_model(data_sets.cells, folder, seed)
    yield "Logistic regression", [coachable.evaluate(model, policies=["cvi"], questions=0).linear]
    yield from papers_and_default(model, 0.0, "True")
    yield from papers_and_default(model, 0.3, "30% wrong")
    yield "True, not told", curve(model, reliability=None)
    yield "30% wrong, not told", curve(model, wrong=0.3, reliability=0.9)
    yield "30% wrong, told that none is", curve(model, wrong=0.3, reliability=1.0)
    second, test = folder / "wbcatt" / "second_rating.csv", model.split("test")
    rated_twice = test.take(np.flatnonzero(np.isin(test.ids, pd.read_csv(second).img_name)))
    yield "Rated twice: first rating", curve(model, cases=rated_twice)
    yield "Rated twice: second rating, the papers' IntCEM", curve(model, "learned", answers=second, evidence=False)
    yield "Rated twice: second rating, **default**", curve(model, answers=second)


def guesses(model, evidence=True):
    """The accuracy after one question; and of guesses at unasked concepts, before that question and after it."""
    outcomes, policy, counts = model.fitted.outcomes, model.policy(model.default_policy(evidence)), np.zeros((2, 2))
    for state, answers, _ in model.encode(model.split("test")).batches(model.belief(1.0, evidence)):
        true = outcomes.padded(outcomes.certain(answers)).argmax(2)
        first = policy(state).expand(state.asked.shape).argmax(1)
        for row, now in zip(counts, (state, state.after(first, state.impact(answers))), strict=True):
            unasked = ~now.asked[:, outcomes.concept_of]
            row += int((outcomes.padded(now.guesses.outcomes).argmax(2) == true)[unasked].sum()), int(unasked.sum())
    label = curve(model, model.default_policy(evidence), questions=1, evidence=evidence)
    return [*label, *(counts[:, 0] / counts[:, 1]).tolist()]


@study(in_order("Label", "Label after 1", "Concepts", "Unasked concepts after 1"))
def few_ratings(folder, seed):
    yield "All rated: the papers' rule", guesses(default_model(data_sets.cells, folder, seed), evidence=False)
    yield "All rated: **default**", guesses(default_model(data_sets.cells, folder, seed))
    train, val = (pd.read_csv(folder / f"wbcatt/{split}.csv").astype(object) for split in ("train", "val"))
    concepts = train.columns.difference(["img_name", "label", "path"])
    train.loc[~train.index.isin(train.sample(50, random_state=seed).index), concepts] = None
    val[concepts] = None
    model = coachable.train(data_sets.cells(folder, train=train, val=val), Settings(seed=seed))
    yield "50 rated: the papers' rule", guesses(model, evidence=False)
    yield "50 rated: **default**", guesses(model)


def as_jpeg(picture, _):
    picture.save(file := io.BytesIO(), "jpeg", quality=15)
    return Image.open(file)


def from_pixels(pixels):
    return Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8))


CHANGES = {
    "Unchanged": lambda picture, _: picture,
    "Blur of radius 1.5": lambda picture, _: picture.filter(ImageFilter.GaussianBlur(1.5)),
    "Tint": lambda picture, _: from_pixels(np.asarray(picture) * [0.85, 1.05, 1.15]),
    "Noise of 12 in 255": lambda picture, rng: from_pixels(picture + rng.normal(0, 12, np.shape(picture))),
    "JPEG of quality 15": as_jpeg,
    "Contrast × 0.7": lambda picture, _: ImageEnhance.Contrast(picture).enhance(0.7),
    "Gamma of 1.4": lambda picture, _: from_pixels(255 * (np.asarray(picture) / 255) ** 1.4),
    "Saturation × 0.6": lambda picture, _: ImageEnhance.Color(picture).enhance(0.6),
    "Zoom by 1.25": lambda picture, _: picture.crop((16, 16, 144, 144)),
}


@study(in_order("Flagged", "Sure and wrong", "No answers", "1", "2", "Logistic regression"), decimals=1)
def unfamiliar(folder, seed):
    model, rng = default_model(data_sets.cells, folder, seed), np.random.default_rng(0)
    test = model.split("test")
    sample = test.take(np.sort(rng.choice(len(test), 600, replace=False)))
    pictures, encoded = [Image.open(path).convert("RGB") for path in sample.inputs.sources], model.encode(sample)
    train = model.encode(model.split("train"))
    linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(train.features, train.target)
    for name, change in CHANGES.items():
        features = model.encoder.features(Images([change(picture, rng) for picture in pictures]))
        found = traced(model, replace(encoded, features=features), questions=2)
        sure_and_wrong = (found.confidence[:, 0] >= 0.95) & (found.labels[:, 0] != found.truth)
        baseline = linear.score(features, encoded.target)
        yield name, [found.unfamiliar.mean(), sure_and_wrong.mean(), *found.curve(model.schema.target), baseline]
    blanks = [Image.new("RGB", (160, 160), shade) for shade in ("black", "grey", "white", "pink")]
    others = [*blanks, *sorted((folder / "cub100/images").rglob("*.jpg"))[::60]]
    yield "Birds and blank pictures", [np.mean([model.open(other).prediction.unfamiliar for other in others])]
    everyone = model.encode(test)
    found = traced(model, everyone, questions=2)
    yield "All test cells", [found.unfamiliar.mean(), None, *found.curve(model.schema.target)]
    found = traced(model, everyone, replace(model.belief(), novelty=None), questions=2)
    yield "The same without the detector", [None, None, *found.curve(model.schema.target)]


@study(in_order("Decided", "Wrong among them", "Questions a case"))
def stopping(folder, seed):
    model = coachable.train(data_sets.cells(folder), Settings(seed=seed), guarantee=Guarantee(max_error=0.03))
    outcome = coachable.evaluate(model, policies=["ucp"], questions=0).stopping
    yield "Cells at 3% error", [outcome.share_decided, outcome.error, outcome.mean_questions / 100]


@study(steps(1, 2, 7, 28))
def birds(folder, seed):
    model, crowd = default_model(data_sets.birds, folder, seed), folder / "cub100/crowd_answers.csv"
    yield "Logistic regression", [coachable.evaluate(model, policies=["cvi"], questions=0).linear]
    yield from papers_and_default(model, 0.0, "True")
    yield from papers_and_default(model, 0.1, "10% wrong")
    yield "Crowd: the papers' IntCEM", curve(model, "learned", answers=crowd, evidence=False, reliability=1.0)
    updated = reopened(coachable.update(model, crowd))
    ratings = updated.ratings(crowd)
    val, test = (
        traced(updated, replayed(updated, updated.split(split), ratings)[1], updated.belief(None)).curve(
            model.schema.target
        )
        for split in ("val", "test")
    )
    yield "Crowd: **after `update`**", test.tolist()
    yield "Crowd: at the budget chosen on validation rows", [test[val.argmax()]]


@study(in_order("No answers", "All true", "5% wrong", "10% wrong", "20% wrong", "30% wrong"))
def better_experts(folder, seed):
    """With every question asked and the error rate told, as the mean of three draws."""
    for name, read in (("Demo", data_sets.demo), ("Cells", data_sets.cells), ("Birds", data_sets.birds)):
        model = default_model(read, folder, seed)
        test, ends = model.encode(model.split("test")), []
        for wrong in (0.0, 0.05, 0.1, 0.2, 0.3):
            right = [
                state.after_all(state.impact(answers)).decision[0] == target
                for draw in range(3 if wrong else 1)
                for state, answers, target in test.drawn(str(draw), wrong, model.schema).batches(
                    model.belief(1 - wrong)
                )
            ]
            ends.append(np.concatenate(right).mean())
        yield name, [traced(model, test, questions=0).curve(model.schema.target)[0], *ends]


def nodule_folds(folder, table, seed, **settings):
    for data in folds(data_sets.nodules(folder, table, split_seed=seed), 5):
        yield coachable.train(data, Settings(seed=seed, **settings)), data.test


def pooled_rmse(curves):
    sizes, values = zip(*curves, strict=True)
    return np.sqrt(np.average(np.square(values), 0, sizes)).tolist()


@study(steps(1, 3, 6), scale=1, decimals=3)
def nodules(folder, seed):
    """Five folds by patient. Where one radiologist answers, the target is the mean of the others."""
    readers = pd.read_csv(folder / "lidc/readers.csv").drop(columns="reading")
    by_nodule = readers.groupby("image").malignancy
    others = ((by_nodule.transform("sum") - readers.malignancy) / (by_nodule.transform("count") - 1)).to_numpy()
    readers, others, rows, covered = readers[np.isfinite(others)], others[np.isfinite(others)], {}, []
    for model, test in nodule_folds(folder, folder / "lidc/nodules.csv", seed):
        target, updated = model.schema.target, coachable.update(model, readers)
        ratings = updated.ratings(readers)
        standardised = ((others[ratings.join(test.ids)[1]] - target.mean) / target.std).astype(np.float32)
        single = replace(replayed(updated, test, ratings)[1], target=standardised)
        papers = trace(model.network, model.belief(evidence=False), model.policy("learned"), single)
        for name, values in {
            "Ridge regression": [coachable.evaluate(model, test, policies=["cvi"], questions=0).linear],
            "Mean ratings: the papers' IntCEM": curve(model, "learned", test, evidence=False),
            "Mean ratings: **default**": curve(model, cases=test),
            "One radiologist: the papers' IntCEM": papers.curve(target),
            "One radiologist: **after `update`**": traced(updated, single, updated.belief(None)).curve(target),
        }.items():
            rows.setdefault(name, []).append((len(test), values))
        covered.append(intervals(model, test))
    yield from ((name, pooled_rmse(curves)) for name, curves in rows.items())
    yield from zip(("Share within the 90% interval", "Half its width"), np.concatenate(covered, 1).mean(1), strict=True)


def intervals(model, cases):
    """Whether each case lies within its interval after each question, and half that interval's width, [2, N, T + 1]."""
    state, answers, truth = model.encode(cases).opened(model.belief())
    impact, policy, found = state.impact(answers), model.policy(model.default_policy()), []
    for _ in range(len(model.schema.concepts) + 1):
        margin = state.posterior.margin(state.sums)
        found.append([(state.outputs[:, 0] - truth).abs() < margin, margin * model.schema.target.std])
        state = state.after((policy(state) - 1e9 * state.asked).argmax(1), impact)
    return np.moveaxis(np.array([[part.numpy() for part in step] for step in found], dtype=float), 0, 2)


@study(steps(1, 3, 6), decimals=1)
def sensitivity(folder, seed):
    """Malignancy above 3 is the positive class. The five folds' test cases are pooled."""
    table = pd.read_csv(folder / "lidc/nodules.csv").dropna(subset="malignancy")
    table["malignancy"], rows = np.where(table.malignancy > 3, "high", "low"), {}
    for model, test in nodule_folds(folder, table, seed, positive="high"):
        for title, each in (("Equal costs", model), ("95% asked", coachable.update(model, min_sensitivity=0.95))):
            found, positive = traced(each, each.encode(test)), each.fitted.positive
            rows.setdefault(f"{title}: sensitivity", []).append(found.labels[found.truth == positive] == positive)
            rows.setdefault(f"{title}: specificity", []).append(found.labels[found.truth != positive] != positive)
    yield from ((name, np.concatenate(hits).mean(0)) for name, hits in rows.items())


@study(in_order("Figure"), scale=1, decimals=3)
def reviews(folder, seed):
    model, votes = default_model(data_sets.reviews, folder, seed), pd.read_csv(folder / "cebab/votes.csv")
    yield from zip(
        ("Accuracy, no answers", "Accuracy, the majority's four answers"), np.c_[curve(model)[::4]], strict=True
    )
    mash = ["".join(np.random.default_rng(size).choice(list("asdfghjkl;qwerty  "), size)) for size in range(8, 108)]
    yield "Keyboard mash that is flagged", [np.mean([found.unfamiliar for found in model.predict(mash)])]

    # Held out: how often a worker agrees with the others' majority, on reviews that `update` did not see.
    single = votes.melt(["row", "rater"]).dropna()
    counts = single.groupby(["row", "variable", "value"]).rater.transform("count") - 1
    single["agrees"] = 2 * counts > single.groupby(["row", "variable"]).rater.transform("count") - 1
    is_seen = single.row.astype(str).isin(model.split("train").ids)
    agreement = single[~is_seen].groupby("rater").agrees.agg(["mean", "count"])
    often = agreement[
        (agreement["count"] >= 100) & (single[is_seen].rater.value_counts().reindex(agreement.index) >= 100)
    ]
    seen = votes[votes.row.astype(str).isin(model.split("train").ids)]
    learnt = reopened(coachable.update(model, seen, rater="rater"))
    yield "Correlation of estimated and held-out reliability", [often["mean"].corr(pd.Series(learnt.raters))]

    worst = votes[
        votes.rater.isin(agreement[agreement["count"] >= 20]["mean"].pipe(lambda m: m[m <= m.quantile(0.1)]).index)
    ]
    for name, options in (("told they are right", {"reliability": 1.0}), ("after `update`", {})):
        values = curve(learnt, answers=worst, **options)
        yield f"The worst tenth's answers, {name}: change of accuracy", [values[-1] - values[0]]


@study(in_order("No answers", "All answered", "scikit-learn"), scale=1, decimals=3)
def known_answers(folder, seed):
    def results(frame):
        data = coachable.read_table(frame, input="x*", target="y", split="split")
        model = coachable.train(data, Settings(seed=seed))
        return (
            model,
            traced(model, model.encode(data.test)),
            frame[frame.split == "train"],
            frame[frame.split == "test"],
        )

    model, found, train, test = results(generated.mean_of_ratings(seed))
    errors = LinearRegression().fit(train.filter(like="c"), train.y).predict(test.filter(like="c")) - test.y
    yield "A mean of six ratings (RMSE)", [*found.curve(model.schema.target)[[0, -1]], np.sqrt((errors**2).mean())]
    for rule in generated.RULES:
        _, found, _, _ = results(generated.joint_rule(rule, seed))
        yield f"The rule “{rule}” (accuracy)", (found.truth == found.labels.T).mean(1)[[0, -1]]
    model, found, train, test = results(generated.rare_class(seed))
    scores = LogisticRegression().fit(train.filter(like="x"), train.y).decision_function(test.filter(like="x"))
    yield "1% positives (AUC)", [*found.curve(model.schema.target)[[0, -1]], roc_auc_score(test.y, scores)]


@study(in_order("No answers", "Linear model", "Random forest", "Gradient boosting"), scale=1, decimals=3)
def non_linear(folder, seed):
    """scikit-learn's models learn from the validation rows too."""
    regressors = (LinearRegression(), RandomForestRegressor(random_state=seed), HistGradientBoostingRegressor())
    logistic = make_pipeline(StandardScaler(), LogisticRegression())
    classifiers = (logistic, RandomForestClassifier(random_state=seed), HistGradientBoostingClassifier())
    for name, title, score, peers in (
        ("curved", "Friedman's first function (RMSE)", root_mean_squared_error, regressors),
        ("skewed", "Log-normal measurements (accuracy)", accuracy_score, classifiers),
        ("thresholds", "A tree of thresholds (accuracy)", accuracy_score, classifiers),
    ):
        frame = generated.non_linear(name, seed)
        model = coachable.train(coachable.read_table(frame, input="x*", target="y", split="split"), Settings(seed=seed))
        inputs, is_test = frame.filter(like="x"), frame.split == "test"
        ours = [float(found.label) for found in model.predict(inputs[is_test])]
        theirs = [peer.fit(inputs[~is_test], frame.y[~is_test]).predict(inputs[is_test]) for peer in peers]
        yield title, [score(frame.y[is_test], predicted) for predicted in (ours, *theirs)]


@study(steps(1, 2, 5), decimals=1)
def thyroid(folder, seed):
    table = pd.read_csv(folder / "thyroid/patients.csv")
    yield "**default**", curve(default_model(data_sets.thyroid, folder, seed))
    train, test = (table[table.split == split].drop(columns="split") for split in ("train", "test"))
    boosting = HistGradientBoostingClassifier(random_state=seed).fit(train.drop(columns="label"), train.label)
    yield "Gradient boosting", [*[None] * 5, boosting.score(test.drop(columns="label"), test.label)]


@study(steps(1, 2, 8), scale=1, decimals=3)
def rubric(folder, seed):
    """The judges' own answers. The poor rater gives those of another dialogue half of the time."""
    table, model = pd.read_csv(folder / "rubric/ratings.csv"), default_model(data_sets.rubric, folder, seed)
    good = table.filter(regex="^Q[1-8]").assign(id=table.index + 1, who="good")
    poor = pd.concat([good[::2], good[1::2].assign(id=np.roll(good.id[1::2], 9))]).assign(who="poor")
    yield "Told that answers are true", curve(model)
    yield "Learning that from the answers", curve(model, answers=good.drop(columns="who"))
    yield (
        "After `update` with a poor rater too",
        curve(coachable.update(model, pd.concat([good, poor]), rater="who"), answers=good),
    )
    answers, is_train = table.filter(regex="^Q[1-8]"), table.split == "train"
    for name, inputs in (
        ("numbers", answers.fillna(answers.mean())),
        ("categories", pd.get_dummies(answers.astype(str))),
    ):
        ridge, train = RidgeCV(np.logspace(-1, 4, 11)), (inputs[is_train], table.Q0[is_train])
        held_out = cross_val_predict(ridge, *train, groups=table.text_id[is_train], cv=GroupKFold(5))
        error = root_mean_squared_error(table.Q0[~is_train], ridge.fit(*train).predict(inputs[~is_train]))
        yield f"Ridge regression on the answers as {name}", [*[None] * 8, error]
        yield (
            f"The same within the training rows, as {name}",
            [*[None] * 8, root_mean_squared_error(train[1], held_out)],
        )


@study(steps(1, 3, 6, 12))
def mnist(folder, seed):
    model = default_model(data_sets.mnist, folder, seed)
    test = model.encode(model.split("test"))
    for name, policy, evidence in (
        ("The papers' IntCEM", "learned", False),
        ("`--no-evidence`", model.default_policy(False), False),
        ("**default**", model.default_policy(), True),
    ):
        yield (
            name,
            trace(model.network, model.belief(1.0, evidence), model.policy(policy), test).curve(model.schema.target),
        )


if __name__ == "__main__":
    run(__name__)
