"""What every kind of input does. Code outside this package uses only what is declared here."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from coachable.errors import InputError
from coachable.options import InputKind
from coachable.schema import Record
from coachable.tables.layout import Layout
from coachable.tables.table import Rows, Table

Digests: TypeAlias = NDArray[np.uint64]


@dataclass(frozen=True)
class View:
    """What a person is shown of one input."""

    picture: Image.Image | None = None
    text: str | None = None
    values: dict[str, str] | None = None
    note: str = ""


class Augmentation(Protocol):
    """Random changes to pictures, each of which is [channels, height, width]."""

    @property
    def crops(self) -> bool: ...
    def crop(self, pictures: Iterable[NDArray[Any]], size: int, interpolation: str) -> list[NDArray[Any]]: ...
    def shift(self, batch: NDArray[Any]) -> NDArray[Any]: ...


Load: TypeAlias = Callable[[Rows, Augmentation | None], NDArray[Any]]
"""Gives the backbone's batch for some rows."""


class Preprocessing(Record):
    """From inputs to the arrays that a backbone takes. It is saved with the model, and keys the feature cache."""

    kind: InputKind

    if TYPE_CHECKING:  # A subclass has this as a property or as a field.

        @property
        def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def loader(self, inputs: "Inputs") -> Load: ...

    def warning(self, inputs: "Inputs") -> str | None:
        """A warning, if the backbone does not get all of some input."""
        return None


class Inputs(ABC):
    """The inputs of some cases, before any preprocessing. A kind of input is a subclass that `kinds.KINDS` lists."""

    kind: ClassVar[InputKind]
    preprocessing: ClassVar[type[Preprocessing]]
    wanted: ClassVar[str]
    """What one input is in Python, for messages. `{columns}` stands for the input columns."""
    suffixes: ClassVar[tuple[str, ...]] = ()
    """The extensions of files that hold one input each."""
    are_files: ClassVar[bool] = False
    """Whether a table's cells name files. These names are then the cases' default ids."""
    are_values: ClassVar[bool] = False
    """Whether the input is any number of columns, whose cells are read as numbers or categories."""
    is_costly: ClassVar[bool] = False
    """Whether a frozen backbone's features are worth caching."""
    needs_transformer: ClassVar[bool] = False
    is_reviewable: ClassVar[bool] = True

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Rows) -> Self: ...

    def split_up(self, column: str = "") -> Iterator[tuple[str, Rows, "Inputs"]]:
        """Each input's column, the cases that have it, and their inputs. `column` is that of a single one."""
        yield column, np.arange(len(self)), self

    # Reading

    @classmethod
    @abstractmethod
    def from_table(cls, table: Table, layout: Layout) -> Self:
        """The inputs in the layout's columns. Whether files exist is not checked here."""

    @classmethod
    @abstractmethod
    def from_value(cls, value: Any, layout: Layout) -> Self | None:
        """One input from Python, or None if the value is not one."""

    @classmethod
    def from_values(cls, values: Any) -> Self | None:
        """Several inputs from Python, or None if the values are not such."""
        return None

    @classmethod
    def is_input_file(cls, path: Path, layout: Layout) -> bool:
        """Whether the file is one input rather than a table."""
        return path.suffix.lower() in cls.suffixes

    @classmethod
    def is_found_in_folders(cls, path: str) -> bool:
        return path.lower().endswith(cls.suffixes)

    @classmethod
    def from_files(cls, paths: Sequence[Path]) -> Self:
        """One input per file. Only a kind with `suffixes` needs this."""
        raise NotImplementedError

    # Checking and hashing

    def absent(self) -> list[int]:
        """The rows whose file does not exist."""
        return []

    def problems(self) -> dict[int, str]:
        """By row, why an input cannot be read. This may read every file."""
        return {}

    def describe_columns(self, held_out: Iterable[Table]) -> list[dict[str, Any]]:
        """What `inspect` says of each input column."""
        return []

    @abstractmethod
    def digests(self) -> Digests:
        """A hash of each input. Models store them, so the way they are made never changes."""

    def links(self) -> list[NDArray[Any]]:
        """Further keys per case. Cases that agree in one stay in the same split."""
        return []

    def contents(self) -> Iterator[bytes]:
        """For a costly kind, bytes that change whenever an input does. They key the feature cache."""
        raise NotImplementedError

    # Preprocessing

    @property
    def default_backbone(self) -> str:
        return "mlp"

    @abstractmethod
    def fit(self, config: Mapping[str, Any], image_size: int | None, whole_picture: bool = False) -> Preprocessing:
        """The preprocessing for these training inputs. `config` is a pretrained backbone's own, or empty."""

    def batching(self, rows: Rows, shape: Sequence[int]) -> tuple[Rows, int]:
        """The positions in `rows` in the order in which to encode them, and the batch size on a CPU."""
        return np.arange(len(rows)), max(1, 2**21 // int(np.prod(shape)))

    # Showing and reviewing. A review store keeps one text per case, and its paths start at the store's folder.

    @abstractmethod
    def view(self, row: int) -> View: ...

    def stored(self, store: Path) -> Sequence[str]:
        """Each case's text in a review store, which `restored` reads."""
        raise NotImplementedError

    @classmethod
    def stored_files(cls, stored: str, digest: str | None) -> list[tuple[str, str | None]]:
        """The files of a case with this hash, each with the hash of its own content."""
        return [(stored, digest)] if cls.are_files else []

    @classmethod
    def restored(cls, stored: Sequence[str], layout: Layout, store: Path) -> Self:
        raise NotImplementedError

    @classmethod
    def from_upload(cls, body: bytes, layout: Layout, store: Path) -> tuple[str, str]:
        """The case's id and stored text. The id comes from the content, so that a repeated upload counts once."""
        raise NotImplementedError

    @classmethod
    def stored_view(cls, stored: str, layout: Layout) -> View:
        """What can be shown without opening a file."""
        return View()

    @classmethod
    def stored_cells(cls, stored: str, layout: Layout, store: Path) -> Sequence[str]:
        """The input columns of an exported table."""
        return [stored]


_Kind = TypeVar("_Kind", bound=Inputs)


def require_kind(inputs: Inputs, kind: type[_Kind]) -> _Kind:
    if not isinstance(inputs, kind):
        raise InputError(f"This model takes {kind.kind} inputs, but these cases have {inputs.kind} inputs.")
    return inputs


def digests_of(contents: Iterable[bytes]) -> Digests:
    return np.frombuffer(b"".join(hashlib.sha256(data).digest()[:8] for data in contents), dtype="<u8")
