"""The tables, verdicts and plots of docs/reproduction.md: `python -m benchmarks.claims RUNS [PICTURES]`

RUNS holds one `coachable compare` folder for each config, under the config's name.
"""

import json
import sys
from dataclasses import dataclass
from itertools import product, zip_longest
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from benchmarks import published
from coachable._utils.text import markdown_table
from coachable.asking.policies import NAMES

CLASS_TASKS = ("mnist-add", "mnist-add-incomplete", "cells", "birds", "birds-incomplete")
NODULES = {"nodules": "Six concepts", "nodules-incomplete": "Three concepts"}
PENALTIES = (0.005, 0.05, 0.5)


@dataclass
class Runs:
    """One comparison's figures. Each has an entry per seed, so differences are paired."""

    rows: dict
    scale: int

    @classmethod
    def read(cls, folder):
        results = json.loads((folder / "results.json").read_text())
        assert not results["pending"] and not results["failed"], f"{folder} is not finished."
        return cls({row["name"]: row for row in results["rows"]}, 1 if results["metric"] == "rmse" else 100)

    def has(self, model, policy="random", expert="true"):
        return model in self.rows and policy in self.rows[model]["curves"].get(expert, ())

    def curves(self, model, policy="random", expert="true"):
        return self.scale * np.array([result["curves"][expert][policy] for result in self.rows[model]["results"]])

    def at(self, share, *which):
        curves = self.curves(*which)
        return curves[:, int(share * (curves.shape[1] - 1))]

    def area(self, *which):
        curves = self.curves(*which)
        return (curves[:, 1:] + curves[:, :-1]).mean(1) / 2

    def gain(self, *which):
        return self.at(1, *which) - self.at(0, *which)

    def figure(self, model, name):
        return self.scale * np.array([result["figures"].get(name, np.nan) for result in self.rows[model]["results"]])

    def validation(self, model, searched=""):
        return self.scale * np.abs(self.rows[model]["validation"][searched])


def cell(values, decimals=2, sign=""):
    if np.isnan(values).any():
        return ""
    spread = f" ± {np.std(values, ddof=1):.{decimals}f}" if len(values) > 1 else ""
    return f"{np.mean(values):{sign}z.{decimals}f}{spread}".replace("-", "−")


def verdict(differences, decimals=2, margin=0):
    """A claim says that the difference is above the margin. It is judged seed by seed."""
    agree = differences > margin
    return f"{'yes' if agree.all() else 'unclear' if agree.any() else 'no'}: {cell(differences, decimals, '+')}"


def show(rows):
    print(markdown_table(rows).replace("\\", ""), end="\n\n")


def beside(cells, theirs):
    return [f"{ours} ({figure:.2f})" if figure else ours for ours, figure in zip_longest(cells, theirs)]


def models_table(name, runs):
    rows = [[name, "No answers", "25%", "50%", "All", "Concepts", "OIS"]]
    for model in runs.rows:
        figures = [runs.figure(model, figure) for figure in ("concept_balanced_accuracy", "impurity")]
        values = [*(runs.at(share, model) for share in (0, 0.25, 0.5, 1)), *figures]
        rows.append([model, *beside(map(cell, values), published.MODELS.get(name, {}).get(model, ()))])
    show(rows)


def policies_table(name, runs):
    columns = list(product(("intcem", "cem"), (0.25, 0.5)))
    rows = [[name, *(f"{model}, {share:.0%}" for model, share in columns)]]
    for policy in (policy for policy in NAMES if policy != "random"):
        cells = [cell(runs.at(share, model, policy)) if runs.has(model, policy) else "" for model, share in columns]
        if any(cells):
            rows.append([policy, *beside(cells, published.POLICIES.get(name, {}).get(policy, ()))])
    show(rows)


def intcem_claims(runs):
    """Each claim's difference in points, and the margin that it must exceed."""
    learned = runs.area("intcem", "learned")
    yield "Gains more from answers than CEM", runs.gain("intcem") - runs.gain("cem"), 0
    yield "Loses nothing without answers", runs.at(0, "intcem") - runs.at(0, "cem"), -1
    yield "The learnt policy matches CooP", learned - runs.area("intcem", "coop"), -0.5
    yield "End to end beats cloning", learned - runs.area("intcem", "cloned-skyline"), 0
    yield "Random overtakes CEM's Skyline", runs.at(1, "intcem") - runs.curves("cem", "skyline").max(1), 0
    if runs.has("intcem-no-policy"):
        yield "Training with ψ helps random questions", runs.area("intcem") - runs.area("intcem-no-policy"), 0
    yield "Leaks more than CEM", runs.figure("intcem", "impurity") - runs.figure("cem", "impurity"), 0
    for expert, title in (("30% wrong", "30% wrong answers"), ("adversary", "an adversary")):
        if runs.has("cem", "random", expert):
            losses = [runs.at(1, model) - runs.at(1, model, "random", expert) for model in ("intcem", "cem")]
            yield f"Suffers more from {title}", np.subtract(*losses), 0


def intcem_table(tasks):
    found = [{claim: verdict(d, margin=margin) for claim, d, margin in intcem_claims(runs)} for runs in tasks.values()]
    show([["Claim", *tasks], *([claim, *(of.get(claim, "") for of in found)] for claim in max(found, key=len))])


def latent(training, penalty):
    return f"latent-cbm{'-sequential' * (training == 'sequential')} (latent_penalty={penalty})"


def nodules_table(title, runs):
    rows = [[title, "No answers", "One", "All", "C RMSE", "Reliance"]]
    for model in runs.rows:
        curves = runs.curves(model, "influence")
        values = [*curves.T[[0, 1, -1]], runs.figure(model, "concept_rmse"), runs.figure(model, "side_channel_share")]
        rows.append([model.replace("latent_penalty=", "λ = "), *(cell(value, 3) for value in values)])
    show(rows)


def latent_claims(runs, training):
    """Differences of RMSE. Latent units count as the mean over the three λ."""
    models = [latent(training, penalty) for penalty in PENALTIES]
    curves, plain = np.array([runs.curves(model, "influence") for model in models]), runs.curves("cbm", "influence")
    concepts = np.mean([runs.figure(model, "concept_rmse") for model in models], 0)
    yield "Latent units lower the error", plain[:, 0] - curves[..., 0].mean(0)
    yield "They improve C RMSE", runs.figure("cbm", "concept_rmse") - concepts
    yield "They lower it with all answers", plain[:, -1] - curves[..., -1].mean(0)
    yield "Answers stay effective", (curves[..., 0] - curves[..., -1]).mean(0)
    yield "A larger λ costs accuracy", curves[-1, :, 0] - curves[0, :, 0]


def latent_table(sets):
    columns = [(name, training) for name in sets for training in ("joint", "sequential")]
    found = [dict(latent_claims(sets[name], training)) for name, training in columns]
    rows = [[claim, *(verdict(of[claim], 3) for of in found)] for claim in found[0]]
    spreads = [np.std([sets[n].at(0, latent(t, p), "influence") for p in PENALTIES], ddof=1) for n, t in columns]
    header = ["Claim", *(f"{NODULES[name]}, {training}" for name, training in columns)]
    show([header, *rows, ["Deviation over all nine runs", *(f"{spread:.3f}" for spread in spreads)]])


def defaults_table(read):
    rows = [["Validation area", "Cells", "Birds"]]
    for mask in ("bernoulli", "growing", "uniform"):
        areas = (read(f"{name}-start-masks").validation("intcem", f"start_mask={mask}") for name in ("cells", "birds"))
        rows.append([f"start_mask = {mask}", *map(cell, areas)])
    tethered = (read(name).validation("intcem-tethered") for name in ("cells", "birds"))
    show([*rows, ["The same with tether = 10", *map(cell, tethered)]])


def plot(panels, lines, file, label):
    figure = Figure(figsize=(3.3 * min(len(panels), 3) + 0.4, 3.1 * -(-len(panels) // 3) + 0.3), layout="constrained")
    axes, drawn = figure.subplots(-(-len(panels) // 3), min(len(panels), 3), squeeze=False).ravel(), {}
    for panel, (title, runs) in zip(axes, panels.items(), strict=False):
        for index, (name, (model, policy)) in enumerate(lines.items()):
            if runs.has(model, policy):
                curves, style = runs.curves(model, policy), ":" if policy == "skyline" else "-"
                (drawn[name],) = panel.plot(mean := curves.mean(0), style, color=f"C{index}")
                spread = curves.std(0, ddof=1) if len(curves) > 1 else 0
                panel.fill_between(range(len(mean)), mean - spread, mean + spread, color=f"C{index}", alpha=0.15, lw=0)
        panel.set(title=title, xlabel="Questions", ylabel=label(title))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    if len(axes) > len(panels):
        axes[-1].set_axis_off()
        axes[-1].legend(drawn.values(), drawn, loc="center", frameon=False)
    else:
        figure.legend(drawn.values(), drawn, loc="outside lower center", ncols=len(drawn), frameon=False)
    figure.savefig(file, dpi=110)


def main(folder, pictures=None):
    def read(name):
        return Runs.read(Path(folder, name))

    tasks, sets = ({name: read(name) for name in names} for names in (CLASS_TASKS, NODULES))
    intcem_table(tasks)
    for name, runs in (tasks | {"cells-finetuned": read("cells-finetuned")}).items():
        models_table(name, runs)
        policies_table(name, runs)
    latent_table(sets)
    for name, title in (NODULES | {"nodules-latent-width": "Frozen features"}).items():
        nodules_table(title, read(name))
    defaults_table(read)
    if pictures:
        lines = {"IntCEM, learned": ("intcem", "learned"), "IntCEM, random": ("intcem", "random")}
        lines |= {"CEM, random": ("cem", "random"), "CEM, Skyline": ("cem", "skyline")}
        lines |= {"Joint CBM, random": ("cbm", "random"), "Tethered IntCEM, random": ("intcem-tethered", "random")}
        plot(tasks, lines, Path(pictures, "intcem.png"), lambda name: "AUC (%)" if "mnist" in name else "Accuracy (%)")
        lines = {f"Latent units, {t}": (latent(t, PENALTIES[0]), "influence") for t in ("joint", "sequential")}
        panels = {NODULES[name]: runs for name, runs in sets.items()}
        plot(panels, {"Plain CBM": ("cbm", "influence")} | lines, Path(pictures, "latent.png"), lambda _: "RMSE")


if __name__ == "__main__":
    main(*sys.argv[1:])
