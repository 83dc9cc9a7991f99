"""The figures of docs/results.md: `python -m benchmarks.spend DATA OUT [STUDY]...`"""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import coachable
from benchmarks.priced_tasks import KINDS, task
from benchmarks.studies import in_order, run, study
from coachable.scoring.spend import stop_by_price

TESTS = ["TSH", "T3", "TT4", "T4U", "FTI"]
PRICES = {"TSH": 22.78, "T3": 11.41, "thyroxine": 25.92}
BUDGET = 25.5
THYROID_COSTS = [500, 1000, 1500, 2000, 2500, 3000, 4000, 5000]
TASK_COSTS = [10.0, 30.0, 100.0, 300.0]


def best_within_budget(spends, accuracies):
    """The position of the setting that spends most within the budget. A few hundred cases cannot rank accuracies."""
    return max(np.flatnonzero(np.array(spends) <= BUDGET), key=lambda index: (spends[index], accuracies[index]))


@study(in_order("Accuracy (%)", "Mean spend", "Setting"), scale=1)
def priced_tests(folder, seed):
    """Each setting is chosen on the validation cases, and scored on the publishers' test cases."""
    frame = pd.read_csv(folder / "thyroid/patients.csv")
    describe = {name: {"reliability": 1, "cost": PRICES.get(name, 1)} for name in TESTS}
    panels = {"thyroxine": {"concepts": TESTS[2:], "cost": PRICES["thyroxine"]}}
    options = {"input": list(frame.columns[:16]), "split": "split", "split_seed": seed}
    data = coachable.read_table(
        folder / "thyroid/patients.csv", target="label", describe=describe, panels=panels, **options
    )
    model = coachable.train(data, coachable.Settings(seed=seed))

    def by_price(cases, costs):
        encoded = model.encode(cases)
        ended = stop_by_price(model.belief(None), model.fitted.copula, encoded, costs)
        return ended.spend.mean(0), (ended.labels == encoded.target[:, None]).mean(0)

    cost = THYROID_COSTS[best_within_budget(*by_price(data.val, THYROID_COSTS))]
    (spend,), (accuracy,) = by_price(data.test, [cost])
    yield "Stopping by price", [100 * accuracy, spend, cost]
    everything = coachable.evaluate(model, policies=["information"]).curves["information"][-1]
    yield "All tests", [100 * everything, sum(PRICES.values()), None]

    train, val, test = (frame.iloc[cases.table.positions] for cases in (data.train, data.val, data.test))
    ask = cascade(train, list(frame.columns[:16]), seed)
    thresholds = [(first, second) for first in (0.98, 0.99, 0.999, 2) for second in (0.9, 0.95, 0.99, 0.999)]
    chosen = thresholds[best_within_budget(*zip(*(ask(val, own) for own in thresholds), strict=True))]
    spend, accuracy = ask(test, chosen)
    yield "A cascade of boosted trees", [100 * accuracy, spend, chosen[1]]


def cascade(train, history, seed):
    """One model for each stage: the history, then TSH, then the panel. A case goes on while it is under a threshold."""
    stages = [history, [*history, "TSH"], [*history, "TSH", *TESTS[2:]]]
    models = [HistGradientBoostingClassifier(random_state=seed).fit(train[own], train.label) for own in stages]

    def ask(cases, thresholds):
        found = np.stack([model.predict_proba(cases[own]) for model, own in zip(models, stages, strict=True)])
        stage = np.cumprod(found[:2].max(2) < np.array(thresholds)[:, None], 0).sum(0)
        labels = models[0].classes_[found[stage, np.arange(len(cases))].argmax(1)]
        return np.cumsum([0, PRICES["TSH"], PRICES["thyroxine"]])[stage].mean(), (labels == cases.label).mean()

    return ask


@study(in_order(*(f"A mistake costs {cost:g}" for cost in TASK_COSTS)), decimals=1)
def enumerated(_, seed):
    """The expected total cost above the best policy's, in percent. That policy knows the true probabilities."""
    for kind in KINDS:
        own = task(kind, seed)
        model = coachable.train(own.data(5000, seed), coachable.Settings(seed=seed, epochs=4))
        yield kind, own.model_costs(model, TASK_COSTS) / [own.best_cost(cost) for cost in TASK_COSTS] - 1


if __name__ == "__main__":
    run(__name__)
