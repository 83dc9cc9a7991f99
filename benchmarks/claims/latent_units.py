"""Gao and Ah Chuen's claims, as differences of RMSE that are positive where they favour the claim."""

from dataclasses import dataclass

import numpy as np

from benchmarks.claims import published
from benchmarks.claims.runs import Runs, cell, difference_cell, show, verdict

TASKS = {"mnist-score": "MNIST-Score", "nodules": "Nodules", "reviews": "Reviews"}
TRAININGS = {"joint": "latent-cbm", "sequential": "latent-cbm-sequential"}
PENALTIES = (0.005, 0.05, 0.5)
WIDTHS = (0, 1, 2, 4, 8, 16, 32, 64)


def curves(runs, model):
    return runs.curves(model, "influence", "true, as evidence")


@dataclass
class Task:
    """The runs on all concepts, and those with some hidden."""

    complete: Runs
    incomplete: Runs

    def latent(self, training, penalty=PENALTIES[0]):
        """The row's name, which holds λ only where the config varies it."""
        model = TRAININGS[training]
        return model if model in self.incomplete.rows else f"{model} (latent_penalty={penalty})"

    @property
    def varies_penalty(self):
        return "latent-cbm" not in self.incomplete.rows

    def curves(self, model):
        return curves(self.incomplete, model)

    def concept_error(self, model):
        return self.incomplete.figure(model, "concept_rmse")

    def claims(self):
        """Each claim's difference, and the margin that it must exceed."""
        plain = self.curves("cbm")
        yield "Hiding concepts costs a plain CBM accuracy", plain[:, 0] - curves(self.complete, "cbm")[:, 0], 0
        for training in TRAININGS:
            yield f"Latent units lower the error: {training}", plain[:, 0] - self.curves(self.latent(training))[:, 0], 0
        for training in TRAININGS:
            gain = self.concept_error("cbm") - self.concept_error(self.latent(training))
            if np.isfinite(gain).all():
                yield f"They improve the concepts: {training}", gain, 0
        for training in TRAININGS:
            found = self.curves(self.latent(training))
            yield f"Answers stay effective: {training}", found[:, 0] - found[:, -1], 0
        if self.varies_penalty:
            starts = {t: np.array([self.curves(self.latent(t, p))[:, 0] for p in PENALTIES]) for t in TRAININGS}
            for training, by_penalty in starts.items():
                yield f"A larger λ costs accuracy: {training}", by_penalty[-1] - by_penalty[0], 0
            yield "Sequential varies less with λ", np.ptp(starts["joint"], 0) - np.ptp(starts["sequential"], 0), 0

        rivals = [self.curves(model) for model in self.incomplete.rows if model.startswith(("latent-cbm", "width"))]
        start, end = (min((rival[:, step] for rival in rivals), key=np.mean) for step in (0, -1))
        default = self.curves("default")
        yield "Our default starts as well as the best of them", start - default[:, 0], -0.02 * start.mean()
        yield "It ends below all of them", end - default[:, -1], 0


def verdicts(tasks):
    def judged(task):
        folds = task.incomplete.folds
        return {c: f"{verdict(d, folds, margin)}: {difference_cell(d, folds, 3)}" for c, d, margin in task.claims()}

    found = [judged(task) for task in tasks.values()]
    rows = [[claim, *(of.get(claim, "") for of in found)] for claim in max(found, key=len)]
    show("The claims for latent units", [["Claim", *tasks], *rows])


def errors(tasks):
    """Each model's error without answers and with all."""
    rows = [["RMSE", *(f"{name}, {answers}" for name in tasks for answers in ("none", "all"))]]
    lines = {
        "All concepts: plain CBM": lambda task: curves(task.complete, "cbm"),
        "All concepts: default": lambda task: curves(task.complete, "default"),
        "Plain CBM": lambda task: task.curves("cbm"),
        "Latent units, joint": lambda task: task.curves(task.latent("joint")),
        "Latent units, sequential": lambda task: task.curves(task.latent("sequential")),
        "Default": lambda task: task.curves("default"),
    }
    for title, of in lines.items():
        rows.append([title, *(cell(of(task)[:, step], 3) for task in tasks.values() for step in (0, -1))])
    show("Latent units recover what is lost", rows)


def _figures(runs, model):
    figures = (runs.figure(model, name) for name in ("concept_rmse", "side_channel_share"))
    return [cell(values, 3) for values in (*curves(runs, model).T[[0, -1]], *figures)]


def penalties(task):
    """The paper's Tables III to V."""
    models = {"Plain CBM, all concepts": (task.complete, "cbm"), "Plain CBM": (task.incomplete, "cbm")}
    for training in TRAININGS:
        models |= {f"{training.title()}, λ = {p}": (task.incomplete, task.latent(training, p)) for p in PENALTIES}
    rows = [[title, *_figures(*which), published.KNEES[title]] for title, which in models.items()]
    show("The penalty", [["", "No answers", "All", "C RMSE", "Reliance", "The paper's Y and C RMSE"], *rows])


def widths(task):
    names = {width: f"width (latent_units={width})" for width in WIDTHS} | {0: "cbm", 4: task.latent("joint")}
    rows = [[str(width), *_figures(task.incomplete, name)] for width, name in names.items()]
    show("The width", [["Units", "No answers", "All", "C RMSE", "Reliance"], *rows])
