"""What a user can say about a table. The command's flags and a config's `[data]` table are made from `DataOptions`."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, ConfigDict, Field, PositiveFloat, model_validator

from coachable._utils.spelling import folded
from coachable.schema import Kind, Record

InputKind: TypeAlias = Literal["image", "text", "measurements", "array", "mixed"]
Mark: TypeAlias = Literal[".", ","]

MOST_LEVELS = 11
"""Whole numbers with more distinct values than this (a scale from 0 to 10) are continuous."""
MOST_VALUES = 100
"""Text with more distinct values than this is no concept, unless the user gives its kind."""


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
Tables: TypeAlias = Annotated[tuple[Any, ...], BeforeValidator(lambda x: x if isinstance(x, list | tuple) else [x])]
Folder: TypeAlias = Annotated[str | None, BeforeValidator(lambda path: path and str(path))]
Code: TypeAlias = Annotated[str, BeforeValidator(str)]


@dataclass(frozen=True)
class Flag:
    """How the command line takes an option. If `metavar` ends in `,…`, commas separate its entries."""

    metavar: str
    help: str
    adds: bool = False
    """Whether it adds to a config's list, so that settling one ambiguity keeps the others settled."""


class DataOptions(Record):
    """`read_table` explains each. A further table is a path, or in Python anything that `load_table` takes."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    target: Annotated[str, Flag("COL", "The column to predict.")]
    input: Annotated[Texts, Field(min_length=1), Flag("COL,…", "Any columns of images, texts and measurements.")]
    input_kind: Annotated[InputKind | None, Flag("KIND", "image, text or measurements, if unclear.")] = None
    images: Annotated[Folder, Flag("DIR", "The folder of the image files.")] = None
    concepts: Annotated[Texts, Flag("NAME,…", "By default, every remaining column.")] = ()
    ignore: Annotated[Texts, Flag("COL,…", "Columns that are no concepts.")] = ()
    split: Annotated[str | None, Flag("COL", "A column that says train, val or test.")] = None
    val: Annotated[Any, Flag("TABLE", "The validation cases.")] = None
    test: Annotated[Any, Flag("TABLE", "The test cases.")] = None
    calibration: Annotated[Any, Flag("TABLE", "The cases that set a stopping rule.")] = None
    class_concepts: Annotated[Any, Flag("TABLE", "A textbook: each class's usual concept values.")] = None
    join: Annotated[Tables, Flag("TABLE", "Further columns, matched on a shared one. Repeatable.")] = ()
    split_codes: Annotated[dict[Code, str], Flag("CODE=SPLIT,…", "What the split column's codes mean.")] = {}
    split_seed: Annotated[int, Field(ge=0), Flag("N", "The seed of splits that are not given.")] = 0
    group: Annotated[str | None, Flag("COL", "Rows that share this value stay in one split.")] = None
    id: Annotated[str | None, Flag("COL", "By default the file name, else the row number.")] = None
    missing: Annotated[Texts, Flag("[COL=]TOKEN", "A text that means no value. Repeatable.", adds=True)] = ()
    decimal: Annotated[Mark | None, Flag("MARK", "The decimal mark, where 1,234 is ambiguous.")] = None
    blank_is_no: Annotated[Texts, Flag("COL,…", "Columns in which a blank means no.")] = ()
    not_applicable: Annotated[Texts, Flag("COL[=CODE],…", 'Where a blank, or this code, is "does not apply".')] = ()
    keep_case: Annotated[Texts, Flag("COL,…", "Columns in which Rr is not rr.")] = ()
    recode: Annotated[Texts, Flag("COL:CODE=VALUE", "Read a code as another value. Repeatable.", adds=True)] = ()
    as_written: Annotated[Texts, Flag("COL,…", "Columns that mean what they say, however they look.", adds=True)] = ()
    skip_rows: Annotated[Texts, Flag("N,…", "The rows that are no cases, or none. By default, any odd ones.")] = ()
    keep_rows: Annotated[Texts, Flag("COL=VALUE[,…]", "Only the labels of these rows count. Repeatable.")] = ()
    unfilled: Annotated[Texts, Flag("FORM", "Columns where all zeros mean no rating. Repeatable.", adds=True)] = ()
    pool: Annotated[dict[str, Texts], Flag("NAME=COL[,…]", "One concept from a column per rater. Repeatable.")] = {}
    skip_unreadable: Annotated[bool, Flag("", "Leave out absent or damaged images.")] = False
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

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        return {key: own for key, field in cls.model_fields.items() for own in field.metadata if isinstance(own, Flag)}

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
