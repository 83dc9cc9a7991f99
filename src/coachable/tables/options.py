"""What a user can say about a table: which column is what, and how to read it."""

from typing import Literal, TypeAlias

from pydantic import ConfigDict, Field, PositiveFloat

from coachable.schema import Kind, Record
from coachable.tables.numerals import Mark

InputKind: TypeAlias = Literal["image", "text", "measurements", "array", "mixed"]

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
    split_codes: dict[str, str] = {}
    split_seed: int = Field(0, ge=0)
    group: str | None = None
    id: str | None = None
    missing: tuple[str, ...] = ()
    decimal: Mark | None = None
    blank_is_no: tuple[str, ...] = ()
    not_applicable: tuple[str, ...] = ()
    keep_case: tuple[str, ...] = ()
    pool: dict[str, tuple[str, ...]] = {}
    skip_unreadable: bool = False
    describe: dict[str, ConceptOptions] = {}
    panels: dict[str, PanelOptions] = {}
    input_kinds: dict[str, Literal["image", "text"]] = {}
    """Of single columns among several inputs. Users give them in `describe`."""


class Pool(Record):
    """One concept that has a column per rater."""

    columns: tuple[str, ...]
    are_amounts: bool
    are_lists: bool


class Reading(Record):
    """How a table's columns become the model's. All of it is by column."""

    named: tuple[str, ...] = ()
    """Those whose codes stand for the class names that a file has beside them."""
    vectors: tuple[str, ...] = ()
    codes: dict[str, dict[str, str]] = {}
    blanks: dict[str, str] = {}
    pooled: dict[str, Pool] = {}
    ticked: dict[str, dict[str, str]] = {}
    """For a target that is ticked over several columns, each class's column."""
    cased: tuple[str, ...] = ()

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
