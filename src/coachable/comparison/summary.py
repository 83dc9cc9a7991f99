"""Runs gathered into rows with mean and spread, and written as tables."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coachable._utils.files import write_text
from coachable._utils.text import as_csv, markdown_table
from coachable.comparison.grid import Run
from coachable.comparison.runs import Result
from coachable.scoring.metrics import METRIC_NAMES, Metric, area

_NOT_SHARES = {"concept_rmse": 3, "epochs": 0, "training_seconds": 0}
"""With their decimals. Every other figure is shown in percent."""


@dataclass(frozen=True)
class Row:
    name: str
    chosen: str
    """The searched settings that did best on validation data."""
    validation: dict[str, list[float]]
    """Each seed's validation gain under every searched combination, the losers too."""
    seeds: list[int]
    results: list[Result]

    def curves(self, expert: str) -> dict[str, np.ndarray]:
        """By policy, [seeds, questions + 1]."""
        return {p: np.array([r.curves[expert][p] for r in self.results]) for p in self.results[0].curves[expert]}


def rows_of(finished: Sequence[tuple[Run, Result]]) -> list[Row]:
    grouped: dict[str, dict[str, dict[int, Result]]] = {}
    for run, result in finished:
        grouped.setdefault(run.row, {}).setdefault(run.searched, {})[run.settings.seed] = result
    rows = []
    for name, searches in grouped.items():
        gains = {key: [result.validation_gain for result in by_seed.values()] for key, by_seed in searches.items()}
        chosen = max(gains, key=lambda key: float(np.mean(gains[key])))
        rows.append(Row(name, chosen, gains, list(searches[chosen]), list(searches[chosen].values())))
    return rows


def mean_and_std(values: np.ndarray | list[float]) -> tuple[Any, Any]:
    """The mean over seeds and their sample standard deviation, which one seed does not have."""
    return np.mean(values, 0).tolist(), np.std(values, 0, ddof=1).tolist() if len(values) > 1 else None


@dataclass(frozen=True, repr=False)
class Comparison:
    metric: Metric
    questions: list[int]
    """Where the Markdown table reads each curve."""
    rows: list[Row]
    failed: list[str]
    pending: list[str]
    """Runs that other jobs have yet to finish."""

    @property
    def experts(self) -> list[str]:
        return list(self.rows[0].results[0].curves) if self.rows else []

    def write(self, folder: Path) -> None:
        write_text(folder / "results.md", f"{self}\n")
        write_text(folder / "results.csv", as_csv(self._records()))
        write_text(folder / "results.json", json.dumps(self.to_dict()))

    def to_dict(self) -> dict[str, Any]:
        def described(row: Row) -> dict[str, Any]:
            curves = {
                expert: {
                    p: dict(zip(("mean", "std"), mean_and_std(c), strict=True)) for p, c in row.curves(expert).items()
                }
                for expert in self.experts
            }
            return asdict(row) | {"results": [result.model_dump() for result in row.results], "curves": curves}

        rows = [described(row) for row in self.rows]
        return {"metric": self.metric, "rows": rows, "failed": self.failed, "pending": self.pending}

    def __repr__(self) -> str:
        parts = [part for expert in self.experts for part in self._curve_table(expert)]
        parts += [*self._figure_table(), *self._validation_table()] if self.rows else []
        for title, runs in (("Failed", self.failed), ("Not finished yet", self.pending)):
            parts += [f"{title}: {'; '.join(runs)}."] if runs else []
        return "\n\n".join(parts)

    @property
    def _decimals(self) -> int | None:
        return 3 if self.metric == "rmse" else None

    def _records(self) -> Iterator[list[object]]:
        yield ["model", "chosen", "seeds", "expert", "policy", "questions", "metric", "mean", "std"]
        for row in self.rows:
            for expert in self.experts:
                for policy, curves in row.curves(expert).items():
                    for count, values in enumerate(curves.T):
                        yield [
                            row.name,
                            row.chosen,
                            len(values),
                            expert,
                            policy,
                            count,
                            self.metric,
                            *mean_and_std(values),
                        ]

    def _curve_table(self, expert: str) -> list[str]:
        lines = [["Model", "Policy", *map(str, self.questions), "Area"]]
        for row in self.rows:
            for policy, curves in row.curves(expert).items():
                columns = [*curves.T[self.questions], [area(curve) for curve in curves]]
                lines.append([row.name, policy, *(_cell(values, self._decimals) for values in columns)])
        unit = "" if self._decimals else " (%)"
        return [
            f"Test {METRIC_NAMES[self.metric]}{unit} by number of questions. Answers: {expert}.",
            markdown_table(lines),
        ]

    def _figure_table(self) -> list[str]:
        names = list(dict.fromkeys(name for row in self.rows for name in row.results[0].figures))
        lines = [["Model", "Seeds", *(name.replace("_", " ") for name in names)]]
        for row in self.rows:
            columns = [[r.figures[name] for r in row.results if name in r.figures] for name in names]
            cells = (_cell(values, _NOT_SHARES.get(name)) for name, values in zip(names, columns, strict=True))
            lines.append([row.name, str(len(row.seeds)), *cells])
        return [
            "Further figures. Shares are in percent, and ± is the standard deviation over seeds.",
            markdown_table(lines),
        ]

    def _validation_table(self) -> list[str]:
        lines = [["Model", "Searched", "Area"]]
        for row in self.rows:
            for searched, gains in row.validation.items():
                mark = " (chosen)" if searched and searched == row.chosen else ""
                lines.append([row.name, searched + mark, _cell(np.abs(gains), self._decimals)])
        return ["The area under the validation curve of each run's default policy.", markdown_table(lines)]


def _cell(values: np.ndarray | list[float], decimals: int | None) -> str:
    """Without `decimals`, in percent."""
    scale, decimals = (100, 2) if decimals is None else (1, decimals)
    figures = mean_and_std(values) if len(values) else ()
    return " ± ".join(f"{scale * figure:.{decimals}f}" for figure in figures if figure is not None)
