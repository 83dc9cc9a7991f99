"""Figures as text, with their significant digits at any scale."""

import math
from collections.abc import Sequence

from coachable.scoring.metrics import Metric


def format_metric(metric: Metric, value: float) -> str:
    if math.isnan(value):
        return "–"
    return format(value, _rmse_format(value)) if metric == "rmse" else f"{value:.1%}"


def share(value: float | None) -> str:
    return format_metric("accuracy", math.nan if value is None else value)


def format_price(amount: float) -> str:
    return f"{amount:,.0f}" if 1000 <= amount < 1e9 else f"{amount:.4g}" if amount >= 10 else f"{amount:.3g}"


def format_interval(metric: Metric, interval: Sequence[float]) -> str:
    low, high = (format_metric(metric, end) for end in interval)
    if math.isnan(interval[0]):
        return "–"
    return f"{low} to {high}" if metric == "rmse" else f"{low.removesuffix('%')}–{high}"


def format_change(metric: Metric, change: float, start: float) -> str:
    """With its sign: in points of a share, or as precisely as the RMSE that it starts from."""
    text = format(change, f"+z{_rmse_format(start)}") if metric == "rmse" else f"{100 * change:+z.1f}"
    return f"−{text[1:]}" if text.startswith("-") else text


def format_amount(value: float, std: float) -> str:
    """A value of a target or concept, with enough digits to tell it from others of that standard deviation."""
    shared_digits = int(math.log10(max(abs(value) / std, 1)))
    return f"{value:.{min(4 + shared_digits, 15)}g}"


def _rmse_format(size: float) -> str:
    if size == 0 or 0.1 <= size < 1000:
        return ".3f"
    if 0.001 <= size < 0.1:
        return ".4f" if size >= 0.01 else ".5f"
    return ",.0f" if 1000 <= size < 1e6 else ".3e"
