"""The registry of input kinds, and telling which kind a table holds."""

from collections.abc import Iterable, Sequence

from PIL import Image

from coachable._utils.spelling import folded, number
from coachable.errors import InputError
from coachable.inputs.arrays import Arrays
from coachable.inputs.base import Digests, Inputs
from coachable.inputs.images import Images, names_images
from coachable.inputs.measurements import Measurements
from coachable.inputs.paths import Finder, image_folder
from coachable.inputs.text import Texts, is_prose
from coachable.tables.options import InputKind, Layout
from coachable.tables.table import Table

__all__ = ["Arrays", "Digests", "Images", "Inputs", "Measurements", "Texts"]

KINDS: dict[InputKind, type[Inputs]] = {kind.kind: kind for kind in (Images, Texts, Measurements, Arrays)}

SKIP_REMEDY = "Repair these, or leave them out with --skip-unreadable when you train or predict."


def kind_of(layout: Layout) -> type[Inputs]:
    return KINDS[layout.input_kind]


def file_column(layout: Layout) -> str | None:
    """The column whose cells name the input files, if the inputs are files."""
    return layout.input[0] if kind_of(layout).are_files else None


def read_inputs(table: Table, layout: Layout) -> Inputs:
    return kind_of(layout).from_table(table, layout)


def input_kind(table: Table, columns: Sequence[str], images: str | None) -> InputKind:
    """The kind that the cells suggest, where the user has named none."""
    if (objects := table.objects.get(folded(columns[0]))) is not None:
        return "image" if isinstance(objects[0], Image.Image) else "array"
    if images is not None or names_images(table, columns[0]):
        return "image"
    if len(columns) > 1:
        return "measurements"
    texts = [text for text in table.present(columns[0]).texts[:200] if text]
    if not texts:
        raise InputError(f"The input column {columns[0]!r} of {table.name} is empty.")
    if is_prose(texts):
        return "text"
    if 2 * Finder(image_folder(table, columns[0], None)).count(texts[:20]) > len(texts[:20]):
        return "image"
    values = [text for text in table.values(columns[0]).texts[:200] if text]
    if 2 * sum(number(text) is not None for text in values) > len(values):
        return "measurements"
    raise InputError(
        f"It is not clear what the input column {columns[0]!r} holds. For file names, give their folder with "
        "--images. Otherwise add --input-kind text or --input-kind measurements."
    )


def absent_files(inputs: Inputs) -> list[int]:
    return inputs.absent()


def problems(inputs: Inputs) -> dict[int, str]:
    return inputs.problems()


def require_readable(inputs: Iterable[Inputs]) -> None:
    """Read every file now, so that a bad file stops a run at its start. All bad files are named at once."""
    if found := [problem for part in inputs for problem in part.problems().values()]:
        raise InputError("\n".join([*dict.fromkeys(found), SKIP_REMEDY]))
