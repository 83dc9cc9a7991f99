"""What concerns single cases or people. It is saved beside the model folder, so that the folder can be passed on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from coachable._utils.spelling import folded
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.seeds import content_seeds
from coachable.belief.answers import consensus
from coachable.data.cases import Cases
from coachable.data.labels import with_blanks_filled
from coachable.inputs.base import Digests
from coachable.model.provenance import Origin
from coachable.schema import Schema
from coachable.tables.table import Rows

LEARNT_SPLITS = ("train", "val", "new")
"""Those that ratings may teach. "new" holds the cases that came through `update`."""


@dataclass(frozen=True)
class Known:
    """A split as the model met it, so that fitting again needs neither the table nor the inputs."""

    encoded: EncodedCases
    """With the table's own ratings. The test split has no features."""
    ids: list[str]
    digests: Digests
    rated_by: list[str]
    """Whose exported answers each row of the table holds, joined by semicolons."""

    @classmethod
    def of(cls, cases: Cases, schema: Schema, features: NDArray[np.float32], group: str | None, coarse: bool) -> Self:
        groups = cases.group_keys(schema.target.name, group, coarse)
        encoded = replace(EncodedCases.of(cases, schema, features), seeds=content_seeds(cases.digests), groups=groups)
        return cls(encoded, cases.ids, cases.digests, cases.rated_by)

    def __len__(self) -> int:
        return len(self.ids)

    def joined(self, other: Self) -> Self:
        encoded, digests = EncodedCases.joined([self.encoded, other.encoded]), np.r_[self.digests, other.digests]
        return type(self)(encoded, self.ids + other.ids, digests, self.rated_by + other.rated_by)


@dataclass(frozen=True)
class Reports:
    """What people have told `update`: a row per case and person."""

    case: Rows  # [N] positions in `LEARNT_SPLITS`, one after the other
    slots: NDArray[np.float32]  # [N, S] NaN where nothing was said
    label: NDArray[np.float32]  # [N] a class's position, or a standardised number; else NaN
    weight: NDArray[np.float32]  # [N] of the label
    rater: NDArray[np.str_]  # [N] empty for an unnamed person
    store: NDArray[np.str_]  # [N] the id of the store that the row came from; else empty

    @classmethod
    def unlabelled(cls, case: Rows, slots: NDArray[np.float32], raters: list[str] | None = None) -> Self:
        nothing, blank = np.full(len(case), np.nan, dtype=np.float32), np.full(len(case), "")
        return cls(case, slots, nothing, np.ones_like(nothing), np.array(raters, dtype=str) if raters else blank, blank)

    def __len__(self) -> int:
        return len(self.case)

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def joined(self, other: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True)
class Records:
    origins: dict[str, Origin]
    reports: Reports
    known: dict[str, Known] = field(default_factory=dict)
    """Empty until they are first needed, in a model whose folder came without them."""
    is_seen: NDArray[np.bool_] | None = None
    """Which training cases the features have learnt from."""
    copies: tuple[Rows, NDArray[np.float32]] | None = None
    """Some training cases, and the features of changed copies of their inputs."""
    error_scales: dict[str, float] = field(default_factory=dict)
    """Each measured person's errors, as a multiple of the group's."""
    batches: Rows = field(default_factory=lambda: np.zeros(0, dtype=np.intp))
    """New cases that came together have one number."""

    @property
    def is_coarse(self) -> bool:
        """Whether different cases often have equal inputs by chance."""
        return any(origin.coarse for origin in self.origins.values())

    def start(self, split: str) -> int:
        """Of this split among the positions of `Reports.case`."""
        return sum(len(self.known[name]) for name in LEARNT_SPLITS[: LEARNT_SPLITS.index(split)])

    def taught(self, split: str, schema: Schema) -> EncodedCases:
        """A split whose blanks are filled with what the reports agree on."""
        cases = self.known[split].encoded
        if split not in LEARNT_SPLITS or not len(self.reports):
            return cases
        rows = self.reports.case - self.start(split)
        is_here = (rows >= 0) & (rows < len(cases))
        said = consensus(schema, self.reports.slots[is_here], rows[is_here], len(cases))
        return replace(cases, answers=with_blanks_filled(schema, cases.answers, said))

    def decided(self, schema: Schema) -> tuple[EncodedCases, NDArray[np.float32]]:
        """The new cases with the labels that their reports agree on, and the labels' weights: 0 without one."""
        train, reports = self.known["train"].encoded, self.reports
        cases = self.taught("new", schema) if "new" in self.known else train.take(slice(0))
        reports = reports.take((reports.case >= self.start("new")) & np.isfinite(reports.label))
        rows = reports.case - self.start("new")
        if schema.target.is_numeric:
            weights = np.bincount(rows, reports.weight, len(cases)).astype(float)
            target: NDArray[Any] = np.bincount(rows, reports.weight * reports.label, len(cases)) / weights.clip(1e-9)
        else:
            votes = np.zeros((len(cases), schema.outputs))
            np.add.at(votes, (rows, reports.label.astype(np.intp)), reports.weight)
            target, weights = votes.argmax(1), np.diff(np.sort(votes)[:, -2:])[:, 0]
        return replace(cases, target=target.astype(cases.target.dtype)), weights.clip(0, 1).astype(np.float32)

    def rated_new_cases(self, schema: Schema) -> EncodedCases:
        """Those that can teach the concepts: they have ratings, and a label of a class that training has."""
        train, (cases, weights) = self.known["train"].encoded, self.decided(schema)
        return cases.take(
            np.flatnonzero((weights > 0) & (schema.target.is_numeric | np.isin(cases.target, train.target)))
        ).rated()

    def stored(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """As plain data and as arrays."""
        reports = vars(self.reports)
        arrays = {f"reports.{name}": own for name, own in reports.items() if own.dtype.kind != "U"}
        for split, known in self.known.items():
            columns = vars(known.encoded) | {"digests": known.digests}
            arrays |= {f"{split}.{name}": own for name, own in columns.items() if own is not None}
        arrays["batches"] = self.batches
        arrays |= {} if self.is_seen is None else {"is_seen": self.is_seen}
        arrays |= dict(zip(("copies.rows", "copies.features"), self.copies or (), strict=False))
        document = {
            "origins": {split: origin.model_dump(mode="json") for split, origin in self.origins.items()},
            "known": {split: {"ids": known.ids, "rated_by": known.rated_by} for split, known in self.known.items()},
            "reports": {name: own.tolist() for name, own in reports.items() if own.dtype.kind == "U"},
            "error_scales": self.error_scales,
        }
        return document, arrays

    @classmethod
    def restored(cls, document: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Self:
        def known(split: str, ids: list[str], rated_by: list[str]) -> Known:
            columns: list[Any] = [arrays.get(f"{split}.{field.name}") for field in fields(EncodedCases)]
            return Known(EncodedCases(*columns), ids, arrays[f"{split}.digests"], rated_by)

        texts = {f"reports.{name}": np.array(own, dtype=str) for name, own in document["reports"].items()}
        return cls(
            {split: Origin.model_validate(origin) for split, origin in document["origins"].items()},
            Reports(*({**arrays, **texts}[f"reports.{field.name}"] for field in fields(Reports))),
            {split: known(split, **own) for split, own in document["known"].items()},
            arrays.get("is_seen"),
            (arrays["copies.rows"], arrays["copies.features"]) if "copies.rows" in arrays else None,
            dict(document["error_scales"]),
            arrays["batches"],
        )


def scales_of(error_scales: Mapping[str, float], names: Sequence[str]) -> NDArray[np.float32]:
    """These people's multiples of the group's errors. One who is not known errs as the group does."""
    known = {folded(name): scale for name, scale in error_scales.items()}
    return np.array([known.get(folded(name), 1) for name in names], dtype=np.float32)
