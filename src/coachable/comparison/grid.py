"""The `[compare]` table of a config, and the runs that it stands for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from coachable.errors import InputError
from coachable.schema import Record
from coachable.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]


class Measures(Record):
    """How each run is evaluated."""

    policies: tuple[str, ...] = ("all",)
    """A model is spared those that have no meaning for it."""
    evidence: tuple[bool, ...] = Field((False,), min_length=1)
    wrong: tuple[Share, ...] = Field((0.0,), min_length=1)
    adversarial: bool = False
    leakage: bool = False
    draws: PositiveInt = 5


_MEASURES = set(Measures.model_fields)


class Plan(Measures):
    seeds: tuple[int, ...] = Field((0, 1, 2), min_length=1)
    folds: int | None = Field(None, ge=2)
    """Cross-validate over all cases, in place of the one test split."""
    budgets: tuple[Share, ...] = (0.0, 0.25, 0.5, 0.75, 1.0)
    """The shares of the concepts, rounded down, at which the table reads each curve."""
    models: dict[str, dict[str, Any]] = Field(min_length=1)


class _Entry(Record):
    """What an entry of `models` may hold besides settings. It inherits the first three."""

    seeds: tuple[int, ...] = Field(min_length=1)
    policies: tuple[str, ...]
    leakage: bool
    vary: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """Each combination gets a row of its own."""
    search: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """The row gets the combination that does best on validation data."""


@dataclass(frozen=True)
class Run:
    row: str
    searched: str
    settings: Settings
    measures: Measures
    fold: int | None = None

    def __str__(self) -> str:
        fold = "" if self.fold is None else f"fold {self.fold + 1}"
        return ", ".join(filter(None, (self.row, self.searched, f"seed {self.settings.seed}", fold)))


def runs_of(plan: Plan, shared: Mapping[str, Any], where: str) -> list[Run]:
    """Seed by seed and fold by fold, so that an unfinished comparison already covers every model."""
    runs = []
    for name, fields in plan.models.items():
        here = f"{where}, [compare.models.{name}]"
        inherited = plan.model_dump(include=set(_Entry.model_fields))
        entry = _Entry.parse(inherited | {k: v for k, v in fields.items() if k in _Entry.model_fields}, here)
        measures = Measures(**(plan.model_dump(include=_MEASURES) | entry.model_dump(include=_MEASURES)))
        own = {"model": shared.get("model", name)} | {k: v for k, v in fields.items() if k not in _Entry.model_fields}
        if "seed" in {*shared, *own, *entry.vary, *entry.search}:
            raise InputError(f"{here}: a comparison takes its seeds from `seeds`, not from `seed`.")
        for varied, searched, seed in product(_combinations(entry.vary), _combinations(entry.search), entry.seeds):
            settings = Settings.parse({**shared, **own, **varied, **searched, "seed": seed}, here)
            settings.resolved({})
            row = f"{name} ({_label(varied)})" if varied else name
            folds = range(plan.folds) if plan.folds else [None]
            runs += [Run(row, _label(searched), settings, measures, fold) for fold in folds]
    return sorted(runs, key=lambda run: (run.settings.seed, run.fold or 0))


def _combinations(options: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(options, values, strict=True)) for values in product(*options.values()))


def _label(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())
