"""An evaluation as one HTML page, and its plots one by one."""

from coachable.report.page import write_report
from coachable.report.plots import (
    plot_calibration,
    plot_confusions,
    plot_curves,
    plot_questions,
    plot_spend,
    plot_stopping,
    plot_wrong_answers,
)

__all__ = [
    "plot_calibration",
    "plot_confusions",
    "plot_curves",
    "plot_questions",
    "plot_spend",
    "plot_stopping",
    "plot_wrong_answers",
    "write_report",
]
