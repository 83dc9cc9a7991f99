"""Curves by number of questions, with a band of one standard deviation."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from benchmarks.claims.latent_units import PENALTIES, TRAININGS, curves

INTCEM_LINES = {
    "IntCEM, learned": ("intcem", "learned"),
    "IntCEM, random": ("intcem", "random"),
    "CEM, random": ("cem", "random"),
    "CEM, Skyline": ("cem", "skyline"),
    "Joint CBM, random": ("cbm", "random"),
}


def intcem(tasks, file):
    panels = {
        (name, "AUC (%)"): {line: runs.curves(*which) for line, which in INTCEM_LINES.items()}
        for name, runs in tasks.items()
    }
    _plot(panels, file)


def latent_units(tasks, file):
    """The paper's Figures 2 and 3, at its first λ. The others' curves lie on top of it."""
    panels = {
        (name, "RMSE"): {
            "Plain CBM, all concepts": curves(task.complete, "cbm"),
            "Plain CBM": task.curves("cbm"),
            **{f"Latent units, {t}": task.curves(task.latent(t, PENALTIES[0])) for t in TRAININGS},
            "Default": task.curves("default"),
        }
        for name, task in tasks.items()
    }
    _plot(panels, file)


def _plot(panels, file):
    names = list(dict.fromkeys(name for lines in panels.values() for name in lines))
    figure, drawn = Figure(figsize=(10.3, 3.6), layout="constrained"), {}
    for place, ((title, label), lines) in enumerate(panels.items(), 1):
        panel = figure.add_subplot(1, len(panels), place, title=title, xlabel="Questions", ylabel=label)
        for name, values in lines.items():
            mean, spread = values.mean(0), values.std(0, ddof=1) if len(values) > 1 else 0
            colour = f"C{names.index(name)}"
            (drawn[name],) = panel.plot(mean, ":" if "Skyline" in name else "-", color=colour)
            panel.fill_between(range(len(mean)), mean - spread, mean + spread, color=colour, alpha=0.15, lw=0)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    figure.legend(drawn.values(), drawn, loc="outside lower center", ncols=len(drawn), frameon=False)
    figure.savefig(file, dpi=110)
