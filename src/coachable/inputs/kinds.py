"""The registry of input kinds, and telling which kind a table holds."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from PIL import Image

from coachable._utils.console import log
from coachable._utils.spelling import folded, is_yes_or_no, number
from coachable._utils.text import counted
from coachable.errors import InputError, listed
from coachable.inputs.arrays import Arrays
from coachable.inputs.base import Digests, Inputs
from coachable.inputs.images import Images, names_images
from coachable.inputs.measurements import Measurements, holds_dates, holds_numbers
from coachable.inputs.mixed import Mixed
from coachable.inputs.paths import Finder, image_folder
from coachable.inputs.text import Texts, is_prose
from coachable.options import DataOptions, InputKind
from coachable.tables.layout import Layout, Part
from coachable.tables.nested import nested_contents
from coachable.tables.table import Column, Rows, Table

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
        elif len(columns) > 1 and folded(name) in described:
            kinds[name] = "measurements"
        else:
            kinds[name] = _inferred_kind(table, name, options.images, is_alone=len(columns) == 1)
    if len(columns) > 1 and "array" in kinds.values():
        raise InputError(f"An input of kind 'array' comes from one column, not from {listed(columns)}.")
    measured = tuple(name for name, kind in kinds.items() if kind == "measurements")
    parts = [Part(kind=kind, columns=(name,)) for name, kind in kinds.items() if kind != "measurements"]
    return [*parts, Part(kind="measurements", columns=measured)] if measured else parts


def _inferred_kind(table: Table, column: str, images: str | None, is_alone: bool) -> InputKind:
    """Among several inputs, numbers and a few repeated phrases are measurements. Alone, they may name files."""
    if (objects := table.objects.get(folded(column))) is not None:
        first = objects[int(table.positions[np.argmin(table.text(column).is_blank())])]
        return "image" if isinstance(first, Image.Image | bytes) else "array"
    cells = table.present(column)
    if not cells.words and not is_alone:
        return "measurements"
    if held := nested_contents(table, column):
        raise InputError(f"The input column {column!r} holds {held}. To read them as prose, add --input-kind text.")
    if names_images(table, column) or (is_alone and images is not None):
        return "image"
    texts = [text for text in cells.texts[:200] if text]
    if is_alone and not texts:
        raise InputError(f"The input column {column!r} of {table.name} is empty.")
    if (not is_alone and _are_values(cells, texts)) or holds_dates(cells):
        return "measurements"
    if is_prose(texts):
        return "text"
    if 2 * Finder(image_folder(table, column, images)).count(texts[:20]) > len(texts[:20]):
        return "image"
    if not is_alone or holds_numbers(table.values(column)) or is_yes_or_no(texts):
        return "measurements"
    raise InputError(
        f"It is not clear what the input column {column!r} holds. For file names, give their folder with "
        "--images. Otherwise add --input-kind text or --input-kind measurements."
    )


def _are_values(cells: Column, texts: Sequence[str]) -> bool:
    """Whether these are categories or numbers. Sentences that mostly occur once are neither."""
    rows = list(cells.counts.values())
    if len(texts) >= 10 and 2 * rows.count(1) > len(cells.texts) and is_prose(texts):
        return False
    return len(texts) <= min(100, sum(rows) / 2) or any(number(t.replace(",", ".")) is not None for t in texts[:5])


def require_readable(inputs: Iterable[Inputs]) -> None:
    """Read every file now, so that a bad file stops a run at its start. All bad files are named at once."""
    if found := [problem for part in inputs for problem in part.problems().values()]:
        raise InputError("\n".join([*dict.fromkeys(found), SKIP_REMEDY]))


def readable_rows(problems: Mapping[int, str], cases: int) -> Rows:
    """The rows without a problem. The others are listed in a warning."""
    if len(problems) == cases:
        raise InputError(f"No image can be read. The first: {problems[0]}")
    if problems:
        log.warning(
            "Left out %s that cannot be read:\n%s", counted(len(problems), "case"), "\n".join(problems.values())
        )
    return np.delete(np.arange(cases), list(problems))
