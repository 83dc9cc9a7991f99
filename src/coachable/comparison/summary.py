"""Runs gathered into rows with mean and spread, and written as tables."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from coachable._utils.files import write_text
from coachable._utils.text import as_csv, markdown_table
from coachable.comparison.grid import Run
from coachable.comparison.runs import Result
from coachable.scoring.metrics import METRIC_NAMES, Metric, area

_NOT_SHARES = {"concept_rmse": "#.4g", "epochs": ".0f", "training_seconds": ".0f"}
"""With their formats. Every other figure is shown in percent."""


@dataclass(frozen=True)
class Row:
    name: str
    chosen: str
    """The searched settings that did best on validation data. Where folds chose differently, all their choices."""
    validation: dict[str, list[float]]
    """Each seed's or fold's validation gain under every searched combination, the losers too."""
    seeds: list[int]
    folds: list[int | None]
    results: list[Result]
    """`seeds` and `folds` give each result's own."""

    def curves(self, expert: str) -> dict[str, np.ndarray]:
        """By policy, [seeds or folds, questions + 1]."""
        policies = self.results[0].curves[expert]
        return {p: _by_fold(self.folds, [result.curves[expert][p] for result in self.results]) for p in policies}

    def figure(self, name: str) -> np.ndarray:
        """By seed or fold, where the figure was measured."""
        having = [i for i, result in enumerate(self.results) if name in result.figures]
        return _by_fold([self.folds[i] for i in having], [self.results[i].figures[name] for i in having])


def _by_fold(folds: Sequence[int | None], values: Sequence[Any]) -> np.ndarray:
    """Each fold's mean over its seeds. Without folds, the values as they are."""
    if None in folds:
        return np.array(values)
    return np.array([np.array(values)[np.array(folds) == fold].mean(0) for fold in dict.fromkeys(folds)])


def rows_of(finished: Sequence[tuple[Run, Result]]) -> list[Row]:
    names = dict.fromkeys(run.row for run, _ in finished)
    return [_row(name, [(run, result) for run, result in finished if run.row == name]) for name in names]


def _row(name: str, finished: Sequence[tuple[Run, Result]]) -> Row:
    """Each fold makes its own choice, because its test cases are validation cases of other folds."""
    gains: dict[int | None, dict[str, list[float]]] = {}
    for run, result in finished:
        gains.setdefault(run.fold, {}).setdefault(run.searched, []).append(result.validation_gain)
    chosen = {fold: max(found, key=lambda key: float(np.mean(gains[fold][key]))) for fold, found in gains.items()}
    validation: dict[str, list[float]] = {}
    for fold, found in gains.items():
        for searched, by_seed in found.items():
            validation.setdefault(searched, []).extend(_by_fold([fold] * len(by_seed), by_seed).tolist())
    kept = [(run, result) for run, result in finished if run.searched == chosen[run.fold]]
    return Row(
        name=name,
        chosen="; ".join(dict.fromkeys(chosen.values())),
        validation=validation,
        seeds=[run.settings.seed for run, _ in kept],
        folds=[run.fold for run, _ in kept],
        results=[result for _, result in kept],
    )


def mean_and_std(values: np.ndarray | list[float]) -> tuple[Any, Any]:
    """The mean and the sample standard deviation, which a single value does not have."""
    return np.mean(values, 0).tolist(), np.std(values, 0, ddof=1).tolist() if len(values) > 1 else None


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. It prints as tables. `failed` and `pending` name the runs that have no result."""

    metric: Metric
    questions: list[int]
    """Where the Markdown table reads each curve."""
    rows: list[Row]
    failed: list[str]
    pending: list[str]
    """Runs that other jobs have yet to finish."""
    folds: int | None = None

    @property
    def spread_over(self) -> str:
        return "folds" if self.folds else "seeds"

    @property
    def experts(self) -> list[str]:
        return list(self.rows[0].results[0].curves) if self.rows else []

    def write(self, folder: Path) -> None:
        write_text(folder / "results.md", f"{self}\n")
        write_text(folder / "results.csv", as_csv(self._records()))
        write_text(folder / "results.json", json.dumps(self.to_dict()))

    def to_dict(self) -> dict[str, Any]:
        """The figures as results.json holds them.

        Returns:
            Plain data, ready for JSON.
        """

        def described(row: Row) -> dict[str, Any]:
            curves = {
                expert: {
                    p: dict(zip(("mean", "std"), mean_and_std(c), strict=True)) for p, c in row.curves(expert).items()
                }
                for expert in self.experts
            }
            return asdict(row) | {"results": [result.model_dump() for result in row.results], "curves": curves}

        rows = [described(row) for row in self.rows]
        spread = {"folds": self.folds, "spread_over": self.spread_over}
        return {"metric": self.metric, **spread, "rows": rows, "failed": self.failed, "pending": self.pending}

    def __repr__(self) -> str:
        parts = [part for expert in self.experts for part in self._curve_table(expert)]
        parts += [*self._figure_table(), *self._validation_table()] if self.rows else []
        for title, runs in (("Failed", self.failed), ("Not finished yet", self.pending)):
            parts += [f"{title}: {'; '.join(runs)}."] if runs else []
        return "\n\n".join(parts)

    @property
    def _format(self) -> str | None:
        return "#.4g" if self.metric == "rmse" else None

    @property
    def _spread(self) -> str:
        over = "folds, each averaged over its seeds" if self.folds else "seeds, all on the same cases"
        return f"± is the standard deviation over {over}."

    def _records(self) -> Iterator[list[object]]:
        header: list[object] = ["model", "chosen", "seeds", "expert", "policy", "questions", "metric", "mean", "std"]
        yield [*header, "folds", "spread_over"] if self.folds else header
        for row, expert in product(self.rows, self.experts):
            model = [row.name, row.chosen, len(set(row.seeds))]
            spread = [len(set(row.folds)), self.spread_over] if self.folds else []
            for policy, curves in row.curves(expert).items():
                for count, values in enumerate(curves.T):
                    yield [*model, expert, policy, count, self.metric, *mean_and_std(values), *spread]

    def _curve_table(self, expert: str) -> list[str]:
        lines = [["Model", "Policy", *map(str, self.questions), "Area"]]
        for row in self.rows:
            for policy, curves in row.curves(expert).items():
                columns = [*curves.T[self.questions], [area(curve) for curve in curves]]
                lines.append([row.name, policy, *(_cell(values, self._format) for values in columns)])
        unit = "" if self._format else " (%)"
        return [
            f"Test {METRIC_NAMES[self.metric]}{unit} by number of questions. Answers: {expert}. {self._spread}",
            markdown_table(lines),
        ]

    def _figure_table(self) -> list[str]:
        names = list(dict.fromkeys(name for row in self.rows for name in row.results[0].figures))
        counted = ["Seeds", "Folds"] if self.folds else ["Seeds"]
        lines = [["Model", *counted, *(name.replace("_", " ") for name in names)]]
        for row in self.rows:
            counts = {"Seeds": len(set(row.seeds)), "Folds": len(set(row.folds))}
            cells = (_cell(row.figure(name), _NOT_SHARES.get(name)) for name in names)
            lines.append([row.name, *(str(counts[what]) for what in counted), *cells])
        return [f"Further figures. Shares are in percent, and {self._spread}", markdown_table(lines)]

    def _validation_table(self) -> list[str]:
        lines = [["Model", "Searched", "Area"]]
        for row in self.rows:
            for searched, gains in row.validation.items():
                mark = " (chosen)" if searched and searched in row.chosen.split("; ") else ""
                lines.append([row.name, searched + mark, _cell(np.abs(gains), self._format)])
        return ["The area under the validation curve of each run's default policy.", markdown_table(lines)]


def _cell(values: np.ndarray | list[float], spec: str | None) -> str:
    """The mean and the spread in this format. Without one, in percent."""
    scale, spec = (100, ".2f") if spec is None else (1, spec)
    figures = mean_and_std(values) if len(values) else ()
    return " ± ".join(format(scale * figure, spec).removesuffix(".") for figure in figures if figure is not None)
