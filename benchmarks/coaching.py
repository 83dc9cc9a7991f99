"""The app's learning, with simulated reviewers: `python -m benchmarks.coaching queue|careless MODEL DATA`

MODEL is the cells' default model, and DATA holds `wbcatt/` and `wbc-labs/`. The labs' cells have no ratings, so a
reviewer borrows the answers of a `wbcatt/` cell of the same class. That flatters what an answer is worth.
"""

import argparse
import shutil
import tempfile
from contextlib import closing, contextmanager
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from coachable.review import lessons
from coachable.review.service import ReviewService

_EVERY = 5
"""The model learns after so many decisions, as if the reviewer outran it."""
WEIGHTS = {
    "as a checked label": lambda cases, target: {"careful": 1.0, "careless": 1.0},
    "a quarter": lambda cases, target: {"careful": 0.25, "careless": 0.25},
    "nothing": lambda cases, target: {"careful": 0.0, "careless": 0.0},
    "by reviewer (ours)": lessons.acceptance_weights,
}


@contextmanager
def ranked_store(model, data, cells):
    """A store whose queue is these cells, so that the backbone runs once for all draws."""
    with tempfile.TemporaryDirectory() as scratch:
        cells[["image"]].set_axis(["img_name"], axis=1).to_csv(table := Path(scratch, "queue.csv"), index=False)
        with closing(ReviewService(model, Path(scratch, "store"))) as service:
            service.fill(table, str(data / "wbc-labs/images"))
            while service.ranker.rank_some():
                pass
        yield Path(scratch, "store")


@contextmanager
def fresh(model, store):
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(store, copy := Path(scratch, "store"))
        with closing(ReviewService(model, copy)) as service:
            yield service


def learn(service):
    while service.ranker.learn_some():
        pass


def through_the_queue(service, labels, rated, seed, learns):
    """A row per case: the questions, and whether the first guess and the advised label were right.

    The reviewer answers until the page has heard enough, and then decides on the true label.
    """
    rng, rows = np.random.default_rng(seed), []
    while number := service.next("expert"):
        review, truth = service.look(number, "expert"), labels[service.queue[number].id]
        first, answers = review.proposal, rated[rated.label == truth].sample(1, random_state=rng).iloc[0]
        while review.advice.status == "ask":
            concept = review.question.concept
            review = service.answer(number, "expert", review.revision, concept, answers[concept])
        rows.append((review.revision, first == truth, review.proposal == truth))
        service.decide(number, "expert", review.revision, truth)
        if learns and len(rows) % _EVERY == 0:
            learn(service)
    return np.array(rows, dtype=float)


def queue(options, cells):
    rated = pd.read_csv(options.data / "wbcatt/test.csv")
    print("lab, learning: questions per case | first guess right | advised label right, each by third of the queue")
    for lab, own in cells[cells.role == "review"].groupby("lab"):
        with ranked_store(options.model, options.data, own) as store:
            for learns in (False, True):
                runs = []
                for seed in range(options.draws):
                    with fresh(options.model, store) as service:
                        rows = through_the_queue(service, own.set_index("image").label, rated, seed, learns)
                    runs.append([third.mean(0) for third in np.array_split(rows, 3)])
                mean, spread = np.mean(runs, 0).T, np.std(runs, 0).T
                parts = (
                    " ".join(f"{m:.2f}±{s:.2f}" for m, s in zip(*pair, strict=True))
                    for pair in zip(mean, spread, strict=True)
                )
                print(f"{lab}, {'on' if learns else 'off'}: {' | '.join(parts)}", flush=True)


def careless(options, cells):
    """Of 100 cases in random order, a careless reviewer accepts some whatever is shown. The rest get the true label."""
    print("lab, careless share: accuracy on the lab's other cells, by what a mere acceptance counts")
    for lab, own in cells.groupby("lab"):
        labels, scored = own.set_index("image").label, own[own.role == options.score].image
        with ranked_store(options.model, options.data, own[own.role == "review"]) as store:
            for share, (name, weights) in product((0.75, 0), WEIGHTS.items()):
                results = []
                for seed in range(options.draws):
                    with fresh(options.model, store) as service, patch.object(lessons, "acceptance_weights", weights):
                        decided = work(service, labels, share, np.random.default_rng(seed))
                        found = service.learner.current.model.predict(
                            [options.data / "wbc-labs/images" / f for f in scored]
                        )
                    is_right = [p.label == labels[f] for p, f in zip(found, scored, strict=True) if f not in decided]
                    results.append(100 * np.mean(is_right))
                print(f"{lab}, {share:.0%}, {name}: {np.mean(results):.1f} ± {np.std(results):.1f}", flush=True)


def work(service, labels, careless_share, rng):
    entries = sorted(service.queue.page("open", 0, 500), key=lambda entry: entry.number)
    entries = [entries[row] for row in rng.permutation(len(entries))[:100]]
    for count, entry in enumerate(entries, 1):
        reviewer = "careless" if rng.random() < careless_share else "careful"
        label = service.look(entry.number, reviewer).proposal if reviewer == "careless" else labels[entry.id]
        service.decide(entry.number, reviewer, 0, label)
        if count % 20 == 0:
            service.learner.catch_up()
    return {entry.id for entry in entries}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["queue", "careless"])
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--score", choices=["test", "review"], default="test", help="review scores its undecided rest.")
    options = parser.parse_args()
    {"queue": queue, "careless": careless}[options.study](options, pd.read_csv(options.data / "wbc-labs/cells.csv"))
