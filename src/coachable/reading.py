"""`read_table` and `read_task`: from files to a data set."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from coachable.data.assembly import assemble
from coachable.data.cases import Data
from coachable.data.formats import TableSource, load_table
from coachable.data.options import DataOptions
from coachable.schema import Kind
from coachable.tasks import read_task

__all__ = ["read_table", "read_task"]


def read_table(
    table: TableSource,
    *,
    target: str,
    input: str | Sequence[str],
    images: str | PathLike[str] | None = None,
    concepts: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    split: str | None = None,
    val: TableSource | None = None,
    test: TableSource | None = None,
    calibration: TableSource | None = None,
    split_seed: int = 0,
    group: str | None = None,
    id: str | None = None,
    missing: str | Sequence[str] = (),
    describe: Mapping[str, Kind | Mapping[str, Any]] | None = None,
) -> Data:
    """Read a table with one row per case.

    Args:
        input: The column of image files, or the columns of measurements. Column lists take globs.
        images: The folder of the image files. By default, the table's own.
        concepts: By default, every column that has no other role.
        split: A column that says train, val or test. Splits that neither it nor `val` and `test` give are
            taken out of the training rows, stratified and seeded.
        group: A column, such as the patient, whose rows stay in one split.
        missing: Further texts that mean "no value".
        describe: For a concept or the target: its kind, or any of `kind`, `values`, `question` and `cost`.
    """
    fields = {
        "target": target,
        "input": _names(input),
        "images": None if images is None else str(images),
        "concepts": _names(concepts),
        "ignore": _names(ignore),
        "split": split,
        "split_seed": split_seed,
        "group": group,
        "id": id,
        "missing": _names(missing),
        "describe": {n: {"kind": d} if isinstance(d, str) else d for n, d in (describe or {}).items()},
    }
    options = DataOptions.parse(fields, "Data options")
    sources = {"val": val, "test": test, "calibration": calibration}
    main = load_table(table, options.missing)
    others = {name: load_table(source, options.missing) for name, source in sources.items() if source is not None}
    return assemble(main, options, others)


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
