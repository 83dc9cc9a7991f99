"""A comparison's curves, with bands of one standard deviation over seeds or folds."""

import io
from pathlib import Path

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from coachable._utils.files import atomically
from coachable.comparison.summary import Comparison, mean_and_std
from coachable.scoring.metrics import METRIC_NAMES

_COLUMNS = 3


def write_curves(comparison: Comparison, folder: Path) -> None:
    """A file per kind of expert. In it, a panel per policy and a line per model."""
    for expert in comparison.experts:
        name = "-".join("".join(c if c.isalnum() else " " for c in expert).split())
        picture = io.BytesIO()
        with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
            _figure(comparison, expert).savefig(picture, format="png", dpi=110)
        with atomically(folder / f"curves-{name}.png") as scratch:
            scratch.write_bytes(picture.getvalue())


def _figure(comparison: Comparison, expert: str) -> Figure:
    curves = [row.curves(expert) for row in comparison.rows]
    policies = list(dict.fromkeys(policy for by_policy in curves for policy in by_policy))
    columns, rows = min(len(policies), _COLUMNS), -(-len(policies) // _COLUMNS)
    figure = Figure(figsize=(3.4 * columns + 2.8, 2.8 * rows + 0.7), layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    lines = {}
    for panel, policy in zip(panels, policies, strict=False):
        for index, by_policy in enumerate(curves):
            if policy in by_policy:
                mean, deviation = mean_and_std(by_policy[policy])
                colour, dashes = colormaps["tab10"](index % 10), ("-", "--", ":")[index // 10 % 3]
                (lines[index],) = panel.plot(mean, color=colour, linestyle=dashes)
                band = np.subtract(mean, deviation or 0), np.add(mean, deviation or 0)
                panel.fill_between(range(len(mean)), *band, color=colour, alpha=0.18, linewidth=0)
        panel.set_title(policy)
        panel.grid(alpha=0.25)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        if comparison.metric != "rmse":
            panel.yaxis.set_major_formatter(PercentFormatter(1))
    for panel in panels[len(policies) :]:
        panel.set_axis_off()
    figure.supxlabel(
        f"Questions (answers: {expert}). Bands: ± one standard deviation over {comparison.spread_over}.", wrap=True
    )
    figure.supylabel(f"Test {METRIC_NAMES[comparison.metric]}")
    names = [comparison.rows[index].name for index in sorted(lines)]
    figure.legend([lines[index] for index in sorted(lines)], names, loc="outside right center", frameon=False)
    return figure
