"""What a model remembers of its training table, so that it can read further ones like it."""

from coachable.options import InputKind, Mark
from coachable.schema import Kind, Record

REVIEWER_COLUMN, UPLOAD_COLUMN, RATER_COLUMN = "reviewed by", "uploaded as", "rated by"
REVIEW_COLUMNS = (REVIEWER_COLUMN, UPLOAD_COLUMN, "final label", "settled by", "unsure answers", "could not tell")
NOTE_COLUMNS = (*REVIEW_COLUMNS, RATER_COLUMN)
"""Exported reviews have these columns. They are concepts only where the user names them so."""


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
