"""The figures of docs/results.md: `python -m benchmarks.explaining DATA OUT [STUDY]...`"""

import time

import numpy as np

from benchmarks import data_sets
from benchmarks.data_sets import default_model
from benchmarks.studies import in_order, run, study
from coachable.explain.covering import map_ratios
from coachable.tasks.digits import PLACES


def opened(model, count):
    cases = model.split("test")
    for row in np.argsort(model.encode(cases).seeds)[:count]:
        yield model.case(cases.inputs.take(np.array([row])))


@study(in_order("Peak in its own quadrant"), decimals=1)
def quadrants(folder, seed):
    """A case is clear if the model gives its guess at that digit 90% or more."""
    hits = {place: [] for place in PLACES}
    for case in opened(default_model(data_sets.demo, folder, seed), 300):
        (found,) = case.explain().maps
        for quadrant, place in enumerate(PLACES):
            if case.prediction.concepts[place].probability >= 0.9:
                heat = found.heat[place]
                row, column = 2 * np.array(np.unravel_index(heat.argmax(), heat.shape)) // len(heat)
                hits[place].append(2 * row + column == quadrant)
    for place, own in hits.items():
        yield f"`{place}`", [np.mean(own)]


@study(in_order("Validation, which decides", "200 test cells"), scale=1)
def covering(folder, seed):
    model = default_model(data_sets.cells, folder, seed)
    test, (decided,) = model.split("test"), model.fitted.choices.map_ratios.values()
    (tested,) = map_ratios(
        model.belief(), model.encoder, test.inputs, model.encode(test), model.layout.input, 200
    ).values()
    for name in decided:
        yield f"`{name}`", [decided[name], tested[name]]


@study(
    in_order(
        "Unexplained, median %", "Answers change it, %", "How many", "Only overrides do, %", "Median ms", "Slowest ms"
    ),
    1,
    1,
)
def explanations(folder, seed):
    for name, model in (
        ("Demo", default_model(data_sets.demo, folder, seed)),
        ("Cells", default_model(data_sets.cells, folder, seed)),
    ):
        found, times = [], []
        for case in opened(model, 100):
            start = time.perf_counter()
            found.append(case.explain())
            times.append(1000 * (time.perf_counter() - start))
        lengths = [len(own.counterfactual.answers) for own in found if own.counterfactual]
        unexplained = 100 * np.median([own.unexplained_share for own in found])
        overridden = 100 * np.mean([own.overrides is not None for own in found])
        changes = [100 * len(lengths) / len(found), np.mean(lengths), overridden]
        yield name, [unexplained, *changes, np.median(times), max(times)]


if __name__ == "__main__":
    run(__name__)
