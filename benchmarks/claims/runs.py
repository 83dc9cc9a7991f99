"""One comparison's figures, and the paired intervals that judge a claim."""

import json
from dataclasses import dataclass

import numpy as np
from scipy import stats

from coachable._utils.text import markdown_table


@dataclass
class Runs:
    """Each figure has an entry per seed or fold, so differences are paired."""

    rows: dict
    scale: int
    folds: int | None

    @classmethod
    def read(cls, folder):
        results = json.loads((folder / "results.json").read_text())
        assert not results["pending"] and not results["failed"], f"{folder} is not finished."
        rows = {row["name"]: row for row in results["rows"]}
        return cls(rows, 1 if results["metric"] == "rmse" else 100, results["folds"])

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

    def figure(self, model, name):
        return self.scale * np.array([result["figures"].get(name, np.nan) for result in self.rows[model]["results"]])

    def validation(self, model, searched=""):
        return self.scale * np.abs(self.rows[model]["validation"][searched])


def interval(differences, folds=None):
    """Student's 95% interval of the mean. Folds share training cases, so theirs is wider (Nadeau and Bengio, 2003)."""
    count = len(differences)
    error = np.std(differences, ddof=1) * np.sqrt(1 / count + (1 / (folds - 1) if folds else 0))
    return np.mean(differences) + stats.t.ppf([0.025, 0.975], count - 1) * error


def verdict(differences, folds=None, margin=0):
    """On the claim that the difference is above the margin."""
    low, high = interval(differences, folds)
    return "yes" if low > margin else "no" if high < margin else "unclear"


def number(value, decimals, sign=""):
    return f"{value:{sign}z.{decimals}f}".replace("-", "−")


def cell(values, decimals=2):
    """The mean and the standard deviation."""
    if np.isnan(values).any():
        return ""
    spread = f" ± {np.std(values, ddof=1):.{decimals}f}" if len(values) > 1 else ""
    return number(np.mean(values), decimals) + spread


def difference_cell(differences, folds=None, decimals=2):
    """The mean and its interval."""
    low, high = (number(end, decimals) for end in interval(differences, folds))
    return f"{number(np.mean(differences), decimals, '+')} [{low}, {high}]"


def show(title, rows):
    print(title, markdown_table(rows).replace("\\", ""), sep="\n\n", end="\n\n")
