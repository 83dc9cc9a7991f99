"""`read_table`: from files to a data set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from coachable.data.assembly import assemble
from coachable.data.cases import Data
from coachable.data.findings import warn_of_findings
from coachable.data.formats import TableSource, load_table
from coachable.data.numerals import Mark
from coachable.data.options import DataOptions, InputKind
from coachable.data.table import Table
from coachable.schema import Kind


def read_table(
    table: TableSource,
    *,
    target: str,
    input: str | Sequence[str],
    input_kind: InputKind | None = None,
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
    decimal: Mark | None = None,
    skip_unreadable: bool = False,
    describe: Mapping[str, Kind | Mapping[str, Any]] | None = None,
) -> Data:
    """Read a table with one row per case.

    Args:
        table: A file (`book.xlsx#Sheet` names a sheet), a frame, a mapping from column names to lists or arrays,
            or a torch dataset whose items are such mappings or (input, concepts, target) tuples.
        input: The column of image files, texts or arrays, or the columns of measurements. Column lists take globs.
        input_kind: By default, inferred from the cells.
        images: The folder of the image files. By default, the table's own.
        concepts: By default, every column that has no other role.
        split: A column that says train, val or test. Splits that neither it nor `val` and `test` give are
            taken out of the training rows, stratified and seeded.
        group: A column, such as the patient, whose rows stay in one split.
        missing: Further texts that mean "no value".
        decimal: The decimal mark, for a file that leaves open what 1,234 is.
        skip_unreadable: Leave out the rows whose image is absent or damaged, and list them.
        describe: For a concept or the target: its kind, or any of `kind`, `values`, `question` and `cost`.
    """
    roles = {"target": target, "input": input, "concepts": concepts, "ignore": ignore, "group": group, "id": id}
    splits = {"split": split, "split_seed": split_seed, "val": val, "test": test, "calibration": calibration}
    cells = {"missing": missing, "decimal": decimal, "describe": describe or {}}
    inputs = {"input_kind": input_kind, "images": images and str(images), "skip_unreadable": skip_unreadable}
    data = read_described(load_table(table), {**roles, **splits, **cells, **inputs})
    warn_of_findings(data)
    return data


def read_described(table: Table, fields: Mapping[str, Any], check_files: bool = True) -> Data:
    """`fields` are the keys of a config's `[data]` table, where one name may stand for a list of names."""
    fields = dict(fields)
    sources = {name: fields.pop(name, None) for name in ("val", "test", "calibration")}
    for key in fields.keys() & {"input", "concepts", "ignore", "missing"}:
        fields[key] = [fields[key]] if isinstance(fields[key], str | int | float) else fields[key]
    if isinstance(described := fields.get("describe"), Mapping):
        fields["describe"] = {name: {"kind": d} if isinstance(d, str) else d for name, d in described.items()}
    options = DataOptions.parse(fields, "Data options")
    others = {name: load_table(source, options.missing) for name, source in sources.items() if source is not None}
    return assemble(replace(table, missing=options.missing), options, others, check_files)
