"""What a user can say about a table: which column is what, and how to read it."""

from typing import Literal, TypeAlias

from pydantic import ConfigDict, Field, PositiveFloat

from coachable.schema import Kind, Record
from coachable.tables.numerals import Mark

InputKind: TypeAlias = Literal["image", "text", "measurements", "array"]

REVIEWER_COLUMN, UPLOAD_COLUMN = NOTE_COLUMNS = ("reviewed by", "uploaded as")
"""Exported reviews have these columns. They are concepts only where the user names them so."""


class ConceptOptions(Record):
    """Overrides what would be inferred for one concept, or for the target."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: Kind | None = None
    values: tuple[str, ...] | None = None
    question: str | None = None
    cost: PositiveFloat = 1.0


class DataOptions(Record):
    """The data options of the command line, which are also the `[data]` table of a config."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    target: str
    input: tuple[str, ...] = Field(min_length=1)
    input_kind: InputKind | None = None
    images: str | None = None
    concepts: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    split: str | None = None
    split_seed: int = Field(0, ge=0)
    group: str | None = None
    id: str | None = None
    missing: tuple[str, ...] = ()
    decimal: Mark | None = None
    skip_unreadable: bool = False
    describe: dict[str, ConceptOptions] = {}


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
