"""The registry of input kinds, and telling which kind a table holds."""

from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image

from coachable._utils.spelling import folded, number
from coachable.errors import InputError, listed
from coachable.inputs.arrays import Arrays
from coachable.inputs.base import Digests, Inputs
from coachable.inputs.images import Images, names_images
from coachable.inputs.measurements import Measurements, holds_dates, holds_numbers
from coachable.inputs.mixed import Mixed
from coachable.inputs.paths import Finder, image_folder
from coachable.inputs.text import Texts, is_prose
from coachable.tables.nested import nested_contents
from coachable.tables.options import DataOptions, InputKind, Layout, Part
from coachable.tables.table import Table

__all__ = ["Arrays", "Digests", "Images", "Inputs", "Measurements", "Texts"]

KINDS: dict[InputKind, type[Inputs]] = {kind.kind: kind for kind in (Images, Texts, Measurements, Arrays, Mixed)}

SKIP_REMEDY = "Repair these, or leave them out with --skip-unreadable when you train or predict."


def kind_of(layout: Layout) -> type[Inputs]:
    return KINDS[layout.input_kind]


def file_column(layout: Layout) -> str | None:
    """The column whose cells name the input files, if the inputs are files."""
    return layout.input[0] if kind_of(layout).are_files else None


def image_column(layout: Layout) -> str | None:
    """The first column of images, also among several inputs."""
    return next(filter(None, map(file_column, layout.split_up)), None)


def input_parts(table: Table, columns: Sequence[str], options: DataOptions) -> list[Part]:
    """A part for each column of images or texts, and one for all of the measurements."""
    stated = {table.find(name): kind for name, kind in options.input_kinds.items()}
    if others := stated.keys() - set(columns):
        raise InputError(f"{min(others)!r} is described as {stated[min(others)]}, but is not among the inputs.")
    described = set(map(folded, options.describe))
    kinds: dict[str, InputKind] = {}
    for name in columns:
        if kind := stated.get(name) or (options.input_kind if options.input_kind != "mixed" else None):
            kinds[name] = kind
        elif len(columns) == 1:
            kinds[name] = _kind_alone(table, name, options.images)
        elif folded(name) in described:
            kinds[name] = "measurements"
        else:
            kinds[name] = _kind_among_others(table, name, options.images)
    if len(columns) > 1 and "array" in kinds.values():
        raise InputError(f"An input of kind 'array' comes from one column, not from {listed(columns)}.")
    measured = tuple(name for name, kind in kinds.items() if kind == "measurements")
    parts = [Part(kind=kind, columns=(name,)) for name, kind in kinds.items() if kind != "measurements"]
    return [*parts, Part(kind="measurements", columns=measured)] if measured else parts


def _evident_kind(table: Table, column: str) -> InputKind | None:
    if (objects := table.objects.get(folded(column))) is not None:
        first = objects[int(table.positions[np.argmin(table.text(column).is_blank())])]
        return "image" if isinstance(first, Image.Image | bytes) else "array"
    if not table.text(column).words:
        return None
    if held := nested_contents(table, column):
        raise InputError(f"The input column {column!r} holds {held}. To read them as prose, add --input-kind text.")
    return "image" if names_images(table, column) else None


def _kind_among_others(table: Table, column: str, images: str | None) -> InputKind:
    """A few phrases that repeat are categories. A column of numbers is never taken for the names of files."""
    if kind := _evident_kind(table, column):
        return kind
    cells = table.present(column)
    if not cells.words or holds_dates(cells):
        return "measurements"
    texts = [text for text in cells.texts[:200] if text]
    are_unique = len(texts) >= 10 and 2 * (np.bincount(cells.codes) == 1).sum() > len(cells.texts)
    if are_unique and is_prose(texts):
        return "text"
    are_categories = len(texts) <= min(100, (~cells.is_blank()).sum() / 2)
    if are_categories or any(number(text.replace(",", ".")) is not None for text in texts[:5]):
        return "measurements"
    return _prose_or_files(table, column, texts, images) or "measurements"


def _prose_or_files(table: Table, column: str, texts: list[str], images: str | None) -> InputKind | None:
    if is_prose(texts):
        return "text"
    return "image" if 2 * Finder(image_folder(table, column, images)).count(texts[:20]) > len(texts[:20]) else None


def _kind_alone(table: Table, column: str, images: str | None) -> InputKind:
    if kind := _evident_kind(table, column) or ("image" if images is not None else None):
        return kind
    texts = [text for text in table.present(column).texts[:200] if text]
    if not texts:
        raise InputError(f"The input column {column!r} of {table.name} is empty.")
    if holds_dates(table.present(column)):
        return "measurements"
    if kind := _prose_or_files(table, column, texts, None):
        return kind
    if holds_numbers(table.values(column)):
        return "measurements"
    raise InputError(
        f"It is not clear what the input column {column!r} holds. For file names, give their folder with "
        "--images. Otherwise add --input-kind text or --input-kind measurements."
    )


def require_readable(inputs: Iterable[Inputs]) -> None:
    """Read every file now, so that a bad file stops a run at its start. All bad files are named at once."""
    if found := [problem for part in inputs for problem in part.problems().values()]:
        raise InputError("\n".join([*dict.fromkeys(found), SKIP_REMEDY]))
