"""The app's learning, with simulated reviewers: `python -m benchmarks.coaching DATA OUT [STUDY]...`

The labs' cells have no ratings, so a reviewer borrows the answers of a `wbcatt/` cell of the same class. That flatters
what an answer is worth.
"""

import shutil
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import data_sets
from benchmarks.studies import in_order, run, study
from coachable.review import lessons
from coachable.review.service import ReviewService

_EVERY = 5
"""The model learns after so many decisions, as if the reviewer outran it."""
WEIGHTS = {
    "Fully": lambda cases, target: {"careful": 1.0, "careless": 1.0},
    "A quarter": lambda cases, target: {"careful": 0.25, "careless": 0.25},
    "Not at all": lambda cases, target: {"careful": 0.0, "careless": 0.0},
    "By reviewer, the default": lessons.acceptance_weights,
}


@contextmanager
def ranked_store(data, cells, seed):
    """The cells' model, and a store whose queue is these cells, so that the backbone runs once for all trials."""
    with tempfile.TemporaryDirectory() as scratch:
        data_sets.default_model(data_sets.cells, data, seed).save(model := Path(scratch, "model"))
        cells[["image"]].set_axis(["img_name"], axis=1).to_csv(table := Path(scratch, "queue.csv"), index=False)
        with closing(ReviewService(model, Path(scratch, "store"))) as service:
            service.fill(table, str(data / "wbc-labs/images"))
            while service.ranker.rank_some():
                pass
        yield model, Path(scratch, "store")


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


def review_rows(folder):
    return pd.read_csv(folder / "wbc-labs/cells.csv").query("role == 'review'").groupby("lab")


@study(in_order("Questions a case, first third", "Second", "Last", "The advised label is right, %"), scale=1)
def queue(folder, seed):
    rated = pd.read_csv(folder / "wbcatt/test.csv")
    for lab, cells in review_rows(folder):
        with ranked_store(folder, cells, seed) as stored:
            for learns in (False, True):
                with fresh(*stored) as service:
                    rows = through_the_queue(service, cells.set_index("image").label, rated, seed, learns)
                questions = [third[:, 0].mean() for third in np.array_split(rows, 3)]
                yield f"{lab}, {'learning' if learns else 'not learning'}", [*questions, 100 * rows[:, 2].mean()]


@study(in_order(*WEIGHTS), decimals=1)
def careless(folder, seed):
    """Of 100 cases in random order, a careless reviewer accepts some whatever is shown. The rest get the true label."""
    for lab, cells in review_rows(folder):
        with ranked_store(folder, cells, seed) as stored:
            for share in (0.75, 0):
                accuracies = []
                for weights in WEIGHTS.values():
                    with fresh(*stored) as service, patch.object(lessons, "acceptance_weights", weights):
                        decided = work(service, cells.set_index("image").label, share, np.random.default_rng(seed))
                        rest = cells[~cells.image.isin(decided)]
                        found = service.learner.current.model.predict(
                            [folder / "wbc-labs/images" / name for name in rest.image]
                        )
                    accuracies.append(np.mean([own.label for own in found] == rest.label))
                yield f"{lab}, {share:.0%} careless", accuracies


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
    run(__name__)
