"""IntCEM's claims, in points of accuracy or AUC."""

from itertools import starmap, zip_longest

from benchmarks.claims import published
from benchmarks.claims.runs import cell, difference_cell, show, verdict
from coachable.asking.policies import NAMES

MNIST_TASKS = ("mnist-add", "mnist-add-incomplete")
REAL_TASKS = ("cells", "birds", "birds-incomplete")


def claims(runs):
    """Each claim's difference, and the margin that it must exceed."""

    def gain(model):
        return runs.at(1, model) - runs.at(0, model)

    def loss(model, expert):
        return runs.at(1, model) - runs.at(1, model, "random", expert)

    learned = runs.area("intcem", "learned")
    yield "Gains more from answers than CEM", gain("intcem") - gain("cem"), 0
    yield "Loses nothing without answers", runs.at(0, "intcem") - runs.at(0, "cem"), -1
    yield "Random overtakes CEM's Skyline", runs.at(1, "intcem") - runs.curves("cem", "skyline").max(1), 0
    yield "The learnt policy matches CooP", learned - runs.area("intcem", "coop"), -0.5
    yield "End to end beats cloning", learned - runs.area("intcem", "cloned-skyline"), 0
    if runs.has("intcem-no-policy"):
        yield "Training with ψ helps random questions", runs.area("intcem") - runs.area("intcem-no-policy"), 0
    yield "Leaks more than CEM", runs.figure("intcem", "impurity") - runs.figure("cem", "impurity"), 0
    for expert, title in (("30% wrong", "30% wrong answers"), ("adversary", "an adversary")):
        if runs.has("cem", "random", expert):
            yield f"Suffers more from {title}", loss("intcem", expert) - loss("cem", expert), 0


def verdicts(tasks):
    found = [
        {claim: f"{verdict(d, margin=margin)}: {difference_cell(d)}" for claim, d, margin in claims(runs)}
        for runs in tasks.values()
    ]
    rows = [[claim, *(of.get(claim, "") for of in found)] for claim in max(found, key=len)]
    show("IntCEM's claims", [["Claim", *tasks], *rows])


def beside(values, theirs):
    return f"{cell(values)} ({theirs:.2f})" if theirs else cell(values)


def mnist_models(name, runs):
    rows = [[name, "No answers", "25%", "50%", "All", "Concepts", "OIS"]]
    for model in runs.rows:
        figures = [runs.figure(model, figure) for figure in ("concept_balanced_accuracy", "impurity")]
        values = [*(runs.at(share, model) for share in (0, 0.25, 0.5, 1)), *figures]
        rows.append([model, *starmap(beside, zip_longest(values, published.MODELS[name][model]))])
    show("Answers count for more", rows)


def real_models(tasks):
    rows = [["Accuracy", *(f"{name}, {answers}" for name in tasks for answers in ("none", "all"))]]
    for model in tasks["cells"].rows:
        rows.append([model, *(cell(runs.at(share, model)) for runs in tasks.values() for share in (0, 1))])
    show("Answers count for more", rows)


def policies(tasks):
    """After a quarter of the concepts."""

    def entry(name, title):
        runs, theirs = tasks[name], published.POLICIES.get(name, {}).get(title)
        return beside(runs.at(0.25, *lines[title]), theirs) if runs.has(*lines[title]) else ""

    lines = {policy: ("intcem", policy) for policy in NAMES if policy != "random"} | {
        "CEM, skyline": ("cem", "skyline")
    }
    rows = [[title, *(entry(name, title) for name in tasks)] for title in lines]
    show("The learnt policy", [["IntCEM", *tasks], *(row for row in rows if any(row[1:]))])


def defaults(read):
    rows = [["Validation area", "Cells", "Birds"]]
    for mask in ("bernoulli", "growing", "uniform"):
        areas = (read(f"{name}-start-masks").validation("intcem", f"start_mask={mask}") for name in ("cells", "birds"))
        rows.append([f"start_mask = {mask}", *map(cell, areas)])
    tethered = (read(name).validation("intcem-tethered") for name in ("cells", "birds"))
    show("The defaults", [*rows, ["The same with tether = 10", *map(cell, tethered)]])
