"""An image model under mild blur, tint and noise: `python -m benchmarks.robustness MODEL`"""

import sys
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

import coachable
from coachable._utils.text import markdown_table
from coachable.belief.decision import CONFIDENT
from coachable.scoring.trace import trace

MOST_CASES = 600
_QUESTIONS = 3
_TINT = np.array([0.85, 1.05, 1.15])[:, None, None]

CHANGES = {
    "unchanged": lambda picture, _: picture,
    "blur": lambda picture, _: gaussian_filter(picture, 0.01 * picture.shape[-1], axes=(1, 2)),
    "tint": lambda picture, _: picture * _TINT,
    "noise": lambda picture, rng: picture + rng.normal(0, 12 / 255, picture.shape),
}
"""Of a picture as the backbone sees it, [3, height, width], with black at 0 and white at 1."""


def robustness(model):
    """By change, the trace of a sample of the test cases over the first questions. The backbone runs again for each."""
    cases, preprocessing = model.split("test"), model.encoder.preprocessing
    cases = cases.take(np.sort(np.argsort(cases.digests, kind="stable")[:MOST_CASES]))
    encoded, load, found = model.encode(cases), preprocessing.loader(cases.inputs), {}
    mean, std = (np.array(values)[:, None, None] for values in (preprocessing.mean, preprocessing.std))
    for name, change in CHANGES.items():

        def changed(batch, _, change=change):
            pictures, rng = load(batch, None) * std + mean, np.random.default_rng(batch[0])
            # A deep image may reach beyond black and white, and keeps what it has there.
            altered = [change(picture, rng).clip(min(picture.min(), 0), max(picture.max(), 1)) for picture in pictures]
            return np.asarray((np.stack(altered) - mean) / std, dtype=np.float32)

        altered = replace(encoded, features=model.encoder.encoded(cases.inputs, changed, np.arange(len(cases))))
        found[name] = trace(
            model.network, model.belief(None), model.policy(model.default_policy()), altered, _QUESTIONS
        )
    return found


if __name__ == "__main__":
    model, rows = coachable.load(sys.argv[1]), [["Change", "Unfamiliar", "Sure and wrong", "After 0, 1, … questions"]]
    for name, traced in robustness(model).items():
        is_wrong = (traced.confidence[:, 0] >= CONFIDENT) & (traced.labels[:, 0] != traced.truth)
        wrong = "" if model.schema.target.is_numeric else f"{is_wrong.mean():.1%}"
        curve = ", ".join(f"{value:.3f}" for value in traced.curve(model.schema.target))
        rows.append([name, f"{traced.unfamiliar.mean():.1%}", wrong, curve])
    print(markdown_table(rows))
