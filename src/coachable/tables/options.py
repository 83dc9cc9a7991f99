"""What a user can say about a table: which column is what, and how to read it."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, ConfigDict, Field, PositiveFloat, model_validator

from coachable._utils.spelling import folded
from coachable.schema import Kind, Record
from coachable.tables.numerals import Mark

InputKind: TypeAlias = Literal["image", "text", "measurements", "array", "mixed"]

MOST_LEVELS = 11
"""Whole numbers with more distinct values than this (a scale from 0 to 10) are continuous."""
MOST_VALUES = 100
"""Text with more distinct values than this is no concept, unless the user gives its kind."""

REVIEWER_COLUMN, UPLOAD_COLUMN, RATER_COLUMN = "reviewed by", "uploaded as", "rated by"
REVIEW_COLUMNS = (REVIEWER_COLUMN, UPLOAD_COLUMN, "final label", "settled by", "unsure answers", "could not tell")
NOTE_COLUMNS = (*REVIEW_COLUMNS, RATER_COLUMN)
"""Exported reviews have these columns. They are concepts only where the user names them so."""


class ConceptOptions(Record):
    """Overrides what would be inferred for one concept, or for the target."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: Kind | None = None
    values: tuple[str, ...] | None = None
    question: str | None = None
    cost: PositiveFloat = 1.0
    reliability: float | None = Field(None, gt=0, le=1)


class PanelOptions(Record):
    """Concepts that come together, for one price."""

    concepts: tuple[str, ...] = Field(min_length=1)
    cost: PositiveFloat


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str | int | float) else given


Texts: TypeAlias = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
"""A list of texts. A single text counts as a list of one."""


class DataOptions(Record):
    """The data options of the command line, which are also the `[data]` table of a config."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    target: str
    input: Annotated[Texts, Field(min_length=1)]
    input_kind: InputKind | None = None
    images: Annotated[str | None, BeforeValidator(lambda path: path and str(path))] = None
    concepts: Texts = ()
    ignore: Texts = ()
    split: str | None = None
    split_codes: dict[Annotated[str, BeforeValidator(str)], str] = {}
    split_seed: int = Field(0, ge=0)
    group: str | None = None
    id: str | None = None
    missing: Texts = ()
    decimal: Mark | None = None
    blank_is_no: Texts = ()
    not_applicable: Texts = ()
    keep_case: Texts = ()
    recode: Texts = ()
    as_written: Texts = ()
    skip_rows: Texts = ()
    keep_rows: Texts = ()
    unfilled: Texts = ()
    pool: dict[str, Texts] = {}
    skip_unreadable: bool = False
    describe: dict[str, ConceptOptions] = {}
    panels: dict[str, PanelOptions] = {}
    input_kinds: dict[str, Literal["image", "text"]] = {}
    """The kinds of input columns. Users give them in `describe`, from where the validator moves them here."""

    @model_validator(mode="before")
    @classmethod
    def _kinds_as_descriptions(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(described := fields.get("describe"), Mapping):
            return fields
        described = {name: {"kind": own} if isinstance(own, str) else own for name, own in described.items()}
        kinds = {n: own["kind"] for n, own in described.items() if own in ({"kind": "image"}, {"kind": "text"})}
        described = {name: own for name, own in described.items() if name not in kinds}
        return fields | {"input_kinds": {**fields.get("input_kinds", {}), **kinds}, "describe": described}

    def description(self, name: str) -> ConceptOptions | None:
        return next((own for described, own in self.describe.items() if folded(described) == folded(name)), None)


def flag(option: str, value: str) -> str:
    """An option with its value, as it can be pasted into a shell."""
    return f"{option} {shlex.quote(value)}"


@dataclass(frozen=True)
class Ambiguity:
    """Something in a table that can be read in several ways, with the options that choose each."""

    problem: str
    readings: Mapping[str, Sequence[tuple[str, str]]]
    """For each meaning, its options: their names in a config, and their values."""
    columns: tuple[str, ...] = ()

    def flags(self, meaning: str) -> str:
        return " ".join(flag(f"--{key.replace('_', '-')}", value) for key, value in self.readings[meaning])

    def __str__(self) -> str:
        return "\n".join([self.problem, *(f"    {meaning}: {self.flags(meaning)}" for meaning in self.readings)])


class Form(Record):
    """Columns that are filled in together. A row in which all are blank or unticked is not rated."""

    ticks: tuple[str, ...]
    others: tuple[str, ...]


class Pool(Record):
    """One concept that has a column per rater."""

    columns: tuple[str, ...]
    are_amounts: bool
    are_lists: bool


class Reading(Record):
    """The steps that turn a table's columns into the model's. Each default means that the step is skipped."""

    tidies: bool = False
    """Whether Excel's escapes are undone, and accents are composed."""
    finds_rows: bool = False
    """Whether rows at the top and the bottom that do not fit their columns are left out."""
    skipped: tuple[str, ...] = ()
    """A hash of each row that was left out of the training table, with its number."""
    kept_rows: dict[str, tuple[str, ...]] = {}
    """By column, the values of the rows whose labels count."""
    forms: tuple[Form, ...] = ()
    units: dict[str, str] = {}
    """By column, the unit that is taken off its numbers."""
    bracketed: tuple[str, ...] = ()
    """The columns that hold one value in brackets."""
    named: tuple[str, ...] = ()
    """The columns whose codes stand for the class names that a file has beside them."""
    vectors: tuple[str, ...] = ()
    codes: dict[str, dict[str, str]] = {}
    """By column, the value of each code."""
    blanks: dict[str, str] = {}
    """By column, the value of a blank."""
    pooled: dict[str, Pool] = {}
    ticked: dict[str, dict[str, str]] = {}
    """For a target that is ticked over several columns, each class's column."""
    cased: tuple[str, ...] = ()
    """The columns in which letter case tells values apart."""

    @property
    def sources(self) -> list[str]:
        """The columns that others are made from."""
        ticks = [column for columns in self.ticked.values() for column in columns.values()]
        return [*ticks, *(column for pool in self.pooled.values() for column in pool.columns)]


class Part(Record):
    """One of several inputs: a column of images, a column of texts, or all of the measurements."""

    kind: InputKind
    columns: tuple[str, ...]


class Layout(Record):
    """What a model remembers of its training table, so that it can read further ones like it."""

    input_kind: InputKind
    input: tuple[str, ...] = ()
    images: str | None = None
    id: str | None = None
    split: str | None = None
    missing: tuple[str, ...] = ()
    decimal: Mark | None = None
    kinds: dict[str, Kind] = {}
    """Of the measurement columns whose kind was given."""
    unused: tuple[str, ...] = ()
    """Columns that were left out or set aside. Further tables may hold them too."""
    group: str | None = None
    reading: Reading = Reading()
    searches_images: bool = False
    """Whether the user named the folder of images, so that a file may be anywhere under it."""
    parts: tuple[Part, ...] = ()
    """Only a mixed input has any."""

    def of_part(self, part: Part) -> "Layout":
        return self.model_copy(update={"input_kind": part.kind, "input": part.columns, "parts": ()})

    @property
    def split_up(self) -> list["Layout"]:
        """A layout for each input, of which most models have one."""
        return [self.of_part(part) for part in self.parts] or [self]
