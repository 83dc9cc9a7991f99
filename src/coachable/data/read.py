"""`read_table`: from files to a data set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.data import splits
from coachable.data.ambiguities import column_ambiguities, require_unambiguous, row_ambiguity
from coachable.data.cases import Cases, Data
from coachable.data.checks import warn_of_findings
from coachable.data.columns import read_schema, with_declared_columns
from coachable.data.join import join_key, joined
from coachable.data.labels import concept_slots, has_concept, targets
from coachable.data.reshape import as_trained, first_reading
from coachable.data.rows import named_rows, normalised, rows_with_target, with_kept_rows
from coachable.data.textbook import Textbook
from coachable.errors import InputError, did_you_mean, listed
from coachable.inputs.kinds import SKIP_REMEDY, file_column, image_column, input_parts, kind_of, readable_rows
from coachable.inputs.paths import image_folder
from coachable.options import DataOptions, InputKind, Mark
from coachable.schema import Kind, Schema
from coachable.tables.edge_rows import edge_rows
from coachable.tables.layout import Layout, Reading
from coachable.tables.load import TableSource, load_table
from coachable.tables.table import Table

HELD_OUT = 0.15
"""The probability that a training row is drawn for the validation or test split, where one is not given."""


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
    class_concepts: TableSource | None = None,
    join: TableSource | list[TableSource] | None = None,
    split_codes: Mapping[Any, str] | None = None,
    split_seed: int = 0,
    group: str | None = None,
    id: str | None = None,
    missing: str | Sequence[str] = (),
    decimal: Mark | None = None,
    blank_is_no: str | Sequence[str] = (),
    not_applicable: str | Sequence[str] = (),
    keep_case: str | Sequence[str] = (),
    recode: str | Sequence[str] = (),
    as_written: str | Sequence[str] = (),
    skip_rows: int | str | Sequence[int | str] = (),
    keep_rows: str | Sequence[str] = (),
    unfilled: str | Sequence[str] = (),
    pool: Mapping[str, str | Sequence[str]] | None = None,
    skip_unreadable: bool = False,
    describe: Mapping[str, Kind | InputKind | Mapping[str, Any]] | None = None,
    panels: Mapping[str, Mapping[str, Any]] | None = None,
) -> Data:
    """Read a table with one row per case.

    Args:
        table: A file (`book.xlsx#Sheet` names a sheet), a frame, a mapping from column names to lists or arrays,
            or a torch dataset whose items are such mappings or (input, concepts, target) tuples.
        target: The column to predict: a class or a number. A class may also be ticked over several columns: give
            their group, their heading, or their names with commas between.
        input: Any columns of images, texts and measurements, or one of arrays. Column lists take globs.
        input_kind: By default, inferred from the cells.
        images: The folder of the image files. By default, each table's own.
        concepts: By default, every column that has no other role.
        ignore: Columns that are not concepts.
        split: A column that says train, val or test. Splits that neither it nor `val` and `test` give are
            drawn from the training rows by each case's content and `split_seed`, so added rows move no others.
        val: A table of the validation cases.
        test: A table of the test cases.
        calibration: A table of the cases that set a stopping rule. By default, drawn when one is asked for.
        class_concepts: A textbook: a table with a row per class and a column per concept, whose cells hold the usual
            value, several allowed ones, or nothing. It is prior knowledge, which ratings refine.
        join: Tables with further columns, each matched on a column that it shares with the first.
        split_codes: What the cells of `split` mean, such as `{0: "train", 1: "val", 2: "test"}`.
        split_seed: Another seed draws other splits.
        group: A column, such as the patient, whose rows stay in one split.
        id: A column that names each case. By default, the image's name or the row's number.
        missing: Further texts that mean "no value": in every column, or as `COLUMN=TEXT` in one.
        decimal: The decimal mark, for a file that leaves open what 1,234 is.
        blank_is_no: Columns in which a blank means no, zero or none.
        not_applicable: Columns in which a blank is the value "does not apply", or `COLUMN=CODE` where a code is.
        keep_case: Columns in which values that differ in letter case are different values.
        recode: `COLUMN:CODE=VALUE` reads a code as another value.
        as_written: Columns that mean what they say: their codes are values, and they are concepts whatever their name.
        skip_rows: The numbers of the rows that are no cases, or "none". By default, those at the top and the bottom
            that do not fit their columns.
        keep_rows: `COLUMN=VALUE,…` keeps only the labels of the rows with such a value.
        unfilled: The columns of a form, with commas between, or its REDCap status column. A row with nothing but
            blanks and zeros there is not rated.
        pool: For a concept with a column per rater, those columns. The majority or the median counts.
        skip_unreadable: Leave out the rows whose image is absent or damaged, and list them.
        describe: For a concept or the target: its kind, or any of `kind`, `values`, `question`, `cost` and
            `reliability`. A name with `values` and no column declares a concept that nobody has rated yet. An input
            can be described as "image" or "text".
        panels: By name, the `concepts` that are answered together, and their one `cost`.

    Returns:
        The schema, and the cases of each split.

    Raises:
        InputError: If a table cannot be read, a column is unknown, a cell does not fit its column, an image is
            absent, or the table is ambiguous. The message then gives the option for each reading.

    Example:
        >>> import coachable
        >>> coachable.read_table(frame, input="x*", target="label", ignore=["sick", "amount"]).schema.names
        ['round', 'colour', 'marks', 'grade', 'weight']
    """
    fields = {name: value for name, value in locals().items() if name != "table" and value is not None}
    data = read_described(load_table(table), fields)
    require_unambiguous(data.ambiguities)
    warn_of_findings(data)
    return data


def read_described(table: Table, fields: Mapping[str, Any], check_files: bool = True) -> Data:
    """`fields` are the keys of a config's `[data]` table. What is ambiguous is recorded, and does not stop this."""
    options = DataOptions.parse(fields, "Data options")
    given = {"val": options.val, "test": options.test, "calibration": options.calibration}
    others = {name: load_table(source, options.missing) for name, source in given.items() if source is not None}
    book = None if options.class_concepts is None else load_table(options.class_concepts, options.missing)
    textbook = None if book is None else Textbook.of(replace(book, decimal=options.decimal), options.target)
    table = replace(table, missing=options.missing, decimal=options.decimal)
    for source in options.join:
        other = load_table(source, options.missing)
        key = join_key(table, other, [*filter(None, (options.id, *options.input[:1], options.group, options.target))])
        log.info("Joined %s on %r.", other.name, key)
        table, others = joined(table, other, key), {name: joined(own, other, key) for name, own in others.items()}
    return _assembled(table, options, others, textbook, check_files)


def _assembled(
    table: Table, options: DataOptions, others: Mapping[str, Table], textbook: Textbook | None, check_files: bool
) -> Data:
    """`others` holds the splits that came in tables of their own."""
    table = normalised(table)
    skipped, unsure = (named_rows(table, options.skip_rows), []) if options.skip_rows else edge_rows(table)
    ambiguities = [row_ambiguity(table, skipped, unsure)] if unsure else []
    table, reading, target = first_reading(table, options, [*skipped, *unsure])
    textbook = textbook and replace(textbook, concepts=textbook.concepts.without_units(reading.units))
    options = options.model_copy(update={"input": table.select(options.input), "target": target})
    table = with_declared_columns(table, options, textbook)
    layout = _layout(table, options, reading, may_name_splits=not others)
    read = {"train": _labelled(table, layout, target)}
    for name, other in others.items():
        other = as_trained(other, layout.model_copy(update={"unused": options.ignore}))
        read[name] = _labelled(other, with_images_of(other, layout, options.images), target)
    read = dict(zip(read, _checked([*read.values()], layout, options.skip_unreadable, check_files), strict=True))
    whole, cases = list(read.values()), read.pop("train")
    parts = {"train": cases}
    if layout.split:
        parts = {name: cases.take(rows) for name, rows in splits.by_column(cases.table, layout.split).items()}
    if clash := parts.keys() & others.keys():
        raise InputError(f"Column {layout.split!r} and a table of its own both give the {clash.pop()} split.")
    data = complete(parts | read, layout, options, textbook)
    return replace(data, ambiguities=(*ambiguities, *column_ambiguities(data, whole, options)))


def complete(given: dict[str, Cases], layout: Layout, options: DataOptions, textbook: Textbook | None = None) -> Data:
    """Draw the splits that are not given, infer the schema, and check every label against it."""
    if "train" not in given:
        raise InputError(f"Column {layout.split!r} marks no row as train.")
    parts, coarse = given, given["train"].is_coarse()
    if lacking := {name: HELD_OUT for name in ("val", "test") if name not in given}:
        parts = given | given["train"].carve(lacking, options.target, options.group, options.split_seed, coarse)
        log.info("Took a %s split out of the training rows.", " and ".join(lacking))
        before, after = (own["train"].table.values(options.target).texts for own in (given, parts))
        if len(after) == 1 < len(before):
            raise InputError(
                f"Only rows with {after[0]!r} in {options.target!r} were drawn for training. "
                "Add rows with other values, try another --split-seed, or name the splits with --split."
            )
    schema, unused = read_schema(parts["train"].table, [c.table for c in given.values()], layout, options, textbook)
    layout, source = layout.model_copy(update={"unused": unused}), (given, options) if lacking else None
    parts = {name: cases.without(unused) for name, cases in parts.items()}
    train, val, test, calibration = parts["train"], parts["val"], parts["test"], parts.get("calibration")
    data = Data(schema, layout, train, val, test, calibration, options.split_seed, coarse, source)
    for table in data.given_tables:
        for name in _without_column(table, schema):
            table.find(name)  # It raises, with the nearest name.
        check_labels(table, schema)
    return data


def check_labels(table: Table, schema: Schema) -> None:
    """Raise an error that names the first cell which does not fit the schema. A concept needs no column."""
    lacking = _without_column(table, schema)
    if lacking and any(has_concept(table, concept) for concept in schema.concepts):
        hint = did_you_mean(lacking[0], table.without(schema.names).columns)
        log.warning("%s has no column for %s, so that counts as not rated. %s", table.name, listed(lacking, 5), hint)
    concept_slots(table, schema)
    targets(table, schema.target)


def _without_column(table: Table, schema: Schema) -> list[str]:
    return [concept.name for concept in schema.concepts if not has_concept(table, concept) and not concept.is_sparse]


def id_column(table: Table, layout: Layout) -> str | None:
    """The column that was given as the id, else that of the file names."""
    return layout.id or (None if folded(file_column(layout) or "") in table.objects else file_column(layout))


def case_ids(table: Table, column: str | None) -> list[str]:
    """The column's cells, or without one each row's number among the data rows."""
    return table.text(column).cells() if column else [str(position + 1) for position in table.positions.tolist()]


def require_ids(table: Table, column: str | None) -> None:
    if column:
        table.require_filled(column, table.text(column), "it is blank, but every case needs one.")


def read_cases(table: Table, layout: Layout, skip_unreadable: bool = False) -> Cases:
    """Every row of a table, read as a model's training table was."""
    return _checked([unchecked_cases(as_trained(table, layout), layout)], layout, skip_unreadable)[0]


def labelled_cases(table: Table, layout: Layout, target: str) -> Cases:
    """As `read_cases`, but only the rows whose target counts."""
    return _checked([_labelled(as_trained(table, layout), layout, target)], layout, skip_unreadable=False)[0]


def with_images_of(table: Table, layout: Layout, images: str | PathLike[str] | None) -> Layout:
    """The layout with the folder of this table's images: the one that is given, else where they are found."""
    if (column := image_column(layout)) is None or not table.has(column):
        return layout
    folder = image_folder(table, column, None if images is None else str(images), layout).resolve()
    searches = images is not None or (layout.searches_images and str(folder) == layout.images)
    return layout.model_copy(update={"images": str(folder), "searches_images": searches})


def _labelled(table: Table, layout: Layout, target: str) -> Cases:
    table = with_kept_rows(table, layout.reading.kept_rows)
    rows = rows_with_target(table, target)
    return unchecked_cases(table if len(rows) == len(table) else table.take(rows), layout)


def unchecked_cases(table: Table, layout: Layout) -> Cases:
    """Whether the files and the ids are there is not checked."""
    inputs = kind_of(layout).from_table(table, layout)
    return Cases(table, inputs, case_ids(table, id_column(table, layout)), layout.images).without(layout.unused)


def _checked(parts: list[Cases], layout: Layout, skip_unreadable: bool, check_files: bool = True) -> list[Cases]:
    """Leave out the unreadable cases, or refuse absent files. The refusal lists damaged files too."""
    if skip_unreadable:
        parts = [cases.take(readable_rows(cases.problems(layout.input[0]), len(cases))) for cases in parts]
    elif check_files and any(cases.inputs.absent() for cases in parts):
        problems = [line for cases in parts for line in cases.problems(layout.input[0]).values()]
        raise InputError("\n".join([*problems, SKIP_REMEDY]))
    for cases in parts:
        require_ids(cases.table, id_column(cases.table, layout))
    return parts


def _layout(table: Table, options: DataOptions, reading: Reading, may_name_splits: bool) -> Layout:
    for name in filter(None, (options.target, options.split, options.group, options.id)):
        table.find(name)
    inputs = table.select(options.input)
    if table.find(options.target) in inputs:
        raise InputError(f"{options.target!r} cannot be both the target and an input.")
    split = options.split
    if split is None and may_name_splits:
        taken = {*inputs, *table.select([options.target, *options.ignore, *options.concepts])}
        split = next((n for n, c in table.columns.items() if n not in taken and splits.names_splits(c)), None)
        if split:
            log.info("Took the splits from column %r.", split)
    parts = input_parts(table, inputs, options)
    kinds = {table.find(name): own.kind for name, own in options.describe.items() if table.has(name)}
    layout = Layout(
        input_kind=parts[0].kind if len(parts) == 1 else "mixed",
        input=tuple(inputs),
        parts=tuple(parts) if len(parts) > 1 else (),
        reading=reading,
        id=options.id,
        split=split,
        group=options.group,
        missing=options.missing,
        decimal=options.decimal,
        kinds={name: given for name in inputs if (given := kinds.get(name))},
    )
    return with_images_of(table, layout, options.images)
