"""The figures of docs/results.md: `python -m benchmarks.several_inputs DATA OUT`. DATA is not read.

The label says whether a handwritten digit and a measured dose add up to more than nine.
"""

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import coachable
from benchmarks.studies import in_order, run, study


def table(seed):
    digits, rng = load_digits(), np.random.default_rng(seed)
    dose = rng.uniform(0, 9, len(digits.target)).round(2)
    pictures = [Image.fromarray((15 * pixels).astype(np.uint8)) for pixels in digits.images]
    columns = {"scan": pictures, "dose": dose, "digit": digits.target, "over": digits.target + dose > 9}
    return pd.DataFrame(columns | {"split": rng.choice(["train", "val", "test"], len(dose), p=[0.6, 0.15, 0.25])})


def accuracies(frame, inputs, seed):
    data = coachable.read_table(frame, input=inputs, target="over", concepts="digit", split="split")
    for_pictures = {"backbone": "resnet18.a1_in1k", "image_size": 64} if "scan" in inputs else {}
    model = coachable.train(data, coachable.Settings(seed=seed, **for_pictures))
    evaluation = coachable.evaluate(model, data.test, draws=1)
    train, test = model.encode(data.train), model.encode(data.test)
    linear = make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=5, cv=3, max_iter=300))
    baseline = linear.fit(train.features, train.target).score(test.features, test.target)
    return [*evaluation.curves[evaluation.default_policy], baseline]


@study(in_order("No answers", "The digit answered", "Logistic regression"), decimals=1)
def inputs(_, seed):
    frame = table(seed)
    yield "The picture", accuracies(frame, ["scan"], seed)
    yield "The dose", accuracies(frame, ["dose"], seed)
    yield "Both", accuracies(frame, ["scan", "dose"], seed)
    frame.loc[frame.index % 5 == 0, "scan"] = None
    yield "Both, with a fifth of the pictures missing", accuracies(frame, ["scan", "dose"], seed)


if __name__ == "__main__":
    run(__name__)
