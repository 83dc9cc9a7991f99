"""Working out the kind and the values of one concept, or of the target, from a table's cells."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from coachable._utils import limits
from coachable._utils.console import log
from coachable._utils.spelling import TICKS, cased_key, folded, is_yes_or_no, no_and_yes, number, truth, value_key
from coachable.data.labels import parse_ticks
from coachable.data.lists import holds_lists, joined_values, split_cell
from coachable.data.outliers import outliers
from coachable.errors import InputError, listed
from coachable.options import MOST_LEVELS, MOST_VALUES, ConceptOptions
from coachable.schema import NOT_APPLICABLE, Concept, Kind, Scale
from coachable.tables.nested import nested_contents
from coachable.tables.table import Column, Table

_NAMES_AN_ID = re.compile(r"(?i:(^|[\W_])(id|index)$)|[a-z]I[dD]$")


class NotAConcept(InputError):
    """The column cannot be asked about. The message says why."""


def infer_concept(tables: Sequence[Table], name: str, options: ConceptOptions, train: Table | None = None) -> Concept:
    """The concept in a column, or in a group of `name::value` columns.

    Its kind and values come from all `tables`, and its statistics from `train`, which by default is the first of them.
    """
    train = tables[0] if train is None else train
    if not train.has(name):
        return _from_ticks(train, tables, name, options)
    if held := nested_contents(train, name):
        raise NotAConcept(f"it holds {held}")
    having = [table for table in tables if table.has(name)]
    written = Column.concatenate([table.present(name) for table in having])
    kind = options.kind or ("multilabel" if holds_lists(name, written) else None)
    column = written if kind == "multilabel" else Column.concatenate([table.values(name) for table in having])
    values = _distinct(column, train.key(name))
    if len(options.values or values) < 2 and (kind != "multilabel" or not (options.values or values)):
        remedy = f'. If a blank means no, add --blank-is-no "{name}"' if column.is_blank().any() else ""
        if len(spellings := _distinct(column, cased_key)) > 1 and truth(spellings[0]) is None:
            raise NotAConcept(f'{listed(spellings)} count as one value. To keep them apart, add --keep-case "{name}"')
        raise NotAConcept(f"it is constant, only ever {values[0]!r}{remedy}" if values else "it is empty")
    if train.values(name).is_blank().all() and not options.values:
        raise NotAConcept("it is empty in the training rows")
    rows = max(int((~column.is_blank()).sum()), 2 * len(options.values or ()))
    if NOT_APPLICABLE in values and kind != "multilabel":
        return _with_not_applicable(train, name, values, options)
    if not kind and name in train.categories and len(values) <= MOST_VALUES:
        options = _with_frame_categories(train, name, values, options)
        kind = options.kind
    if not kind:
        kind = _concept_kind(name, options.values or values, rows)
        if kind == "ordinal" and not options.values and outliers(column.amounts).any():
            kind = "continuous"  # Otherwise the expert would be offered a mistyped number as a level.
    return _described(train, name, kind, values, options)


def _with_frame_categories(train: Table, name: str, values: Sequence[str], options: ConceptOptions) -> ConceptOptions:
    """With the kind and the order of a frame's categories."""
    key = train.key(name)
    spelt = {key(value): value for value in values}
    levels = replace(train, columns={name: Column.of(train.categories[name])}).values(name).texts
    order = tuple({key(level): spelt.get(key(level), level) for level in levels if level}.values())
    order = options.values or (order if spelt.keys() <= set(map(key, order)) else ())
    is_binary = len(order or values) == 2 or is_yes_or_no(order or values)
    kind = "binary" if is_binary else "ordinal" if order and train.categories[name] else "categorical"
    return options.model_copy(update={"kind": kind, "values": order or None})


def _with_not_applicable(train: Table, name: str, values: Sequence[str], options: ConceptOptions) -> Concept:
    """Categorical, with "does not apply" last. If the concept is declared ordinal, that is its lowest level."""
    others = tuple(value for value in options.values or values if value != NOT_APPLICABLE)
    if options.kind == "continuous" or (not options.kind and len(_numbers(others)) > MOST_LEVELS):
        raise InputError(f"{name!r} is a number, which cannot be {NOT_APPLICABLE!r}. Leave those cells blank.")
    kind: Kind = "ordinal" if options.kind == "ordinal" else "categorical" if len(others) > 1 else "binary"
    others = others if options.values else _ordered(name, kind, others)
    ordered = (*others, NOT_APPLICABLE) if kind == "categorical" else (NOT_APPLICABLE, *others)
    ordered = options.values if options.values and NOT_APPLICABLE in options.values else ordered
    return _described(train, name, kind, ordered, options.model_copy(update={"values": ordered}))


def infer_target(tables: Sequence[Table], name: str, options: ConceptOptions, train: Table) -> Concept:
    if held := nested_contents(train, name):
        raise InputError(f"The target {name!r} holds {held}. It must be one class or one number.")
    column = Column.concatenate([table.values(name) for table in tables])
    values, seen = (_distinct(cells, train.key(name)) for cells in (column, train.values(name)))
    if len(seen) < 2:
        raise InputError(
            f"The target {name!r} is {seen[0]!r} in every training row, so there is nothing to learn. "
            "It needs at least two values."
        )
    if options.kind == "multilabel":
        raise InputError(f"The target {name!r} is one class or one number, so it cannot be multilabel.")
    if not options.kind and name in train.categories:
        options = _with_frame_categories(train, name, values, options)
    kind = options.kind or _target_kind(name, values, len(column.codes))
    if kind != "continuous":
        limits.CLASSES.check(len(values), f"The target {name!r}")
    return _described(train, name, kind, values, options)


def _distinct(column: Column, key_of: Callable[[str], str] = value_key) -> list[str]:
    """Each value once, in its most frequent spelling."""
    spellings: dict[str, str] = {}
    for _, text in sorted((-rows, text) for text, rows in column.counts.items()):
        key = key_of(text)
        spellings.setdefault(key, text if number(text) is None or _is_padded(text) else key)
    return list(spellings.values())


def _is_padded(text: str) -> bool:
    return len(text) > 1 and text.isdigit() and text.startswith("0")


def _numbers(values: Sequence[str]) -> list[float]:
    return [amount for value in values if (amount := number(value)) is not None]


def _concept_kind(name: str, values: Sequence[str], rows: int) -> Kind:
    numbers = _numbers(values)
    whole = all(amount.is_integer() for amount in numbers)
    if is_yes_or_no(values):
        return "binary"
    if len(values) > MOST_LEVELS and len(numbers) > 0.8 * len(values):
        counting = len(numbers) == rows and max(numbers) - min(numbers) < 2 * rows
        if whole and (counting or _NAMES_AN_ID.search(name) or any(_is_padded(value) for value in values)):
            raise NotAConcept("it looks like an id. Name it with --id, --group or --ignore")
        return "continuous"  # A stray word among the numbers is reported with its row.
    if len(numbers) == len(values):
        return "binary" if len(values) == 2 else "ordinal" if whole else "continuous"
    if len(values) > MOST_VALUES or len(values) > max(MOST_LEVELS, rows / 2):
        raise NotAConcept(f"it has {len(values):,} different values in {rows:,} rows, like an id or free text")
    return "binary" if len(values) == 2 else "categorical"


def _target_kind(name: str, values: Sequence[str], rows: int) -> Kind:
    numbers = _numbers(values)
    if len(values) == 2 or is_yes_or_no(values):
        return "binary"
    if len(numbers) > 0.8 * len(values) and not all(amount.is_integer() for amount in numbers):
        return "continuous"
    if len(numbers) == len(values) > 20:
        raise InputError(
            f"The target {name!r} holds {len(values):,} different whole numbers, which could be classes or "
            f"amounts. Say which with --kind {name}=categorical or --kind {name}=continuous."
        )
    if len(values) > max(MOST_LEVELS, 0.9 * rows):
        raise InputError(f"The target {name!r} differs in nearly every row, so it cannot be a class.")
    return "categorical"


def _ordered(name: str, kind: Kind, values: Sequence[str]) -> tuple[str, ...]:
    if kind == "continuous":
        return ()
    if kind == "multilabel":
        cells = [split_cell(value) for value in values]
        values, is_split = _distinct(Column.of(chain.from_iterable(cells))), any(len(cell) != 1 for cell in cells)
        joined = joined_values(values, is_list=not is_split)
        if is_split:  # Where commas or semicolons separate, a space or a hyphen is part of a value.
            joined = {value: own for value, own in joined.items() if re.search("[&+/]| and ", value)}
        elif not joined:
            log.warning("Warning: No cell of %r lists several values. Separate them with ; or |.", name)
        values = _distinct(Column.of(piece for value in values for piece in joined.get(value, [value])))
    if kind == "binary" and is_yes_or_no(values):
        no, yes = (next(value for value in values if truth(value) is side) for side in (False, True))
        return no, "yes" if folded(yes) in TICKS else yes  # In an export, a column of x would make blanks mean no.
    if kind == "binary" and (sides := no_and_yes(values)):
        return sides
    if len(_numbers(values)) == len(values):
        return tuple(sorted(values, key=lambda value: number(value) or 0))
    if kind == "ordinal":
        raise InputError(
            f"{name!r} is ordinal, but its values are words, so their order is unknown. List them, lowest "
            f'first, in a config: [data.describe."{name}"] values = {sorted(values)[:12]}'
        )
    return tuple(sorted(values, key=lambda value: (folded(value), value)))


def _described(train: Table, name: str, kind: Kind, values: Sequence[str], options: ConceptOptions) -> Concept:
    given = None if kind == "continuous" else options.values
    concept = _concept(name, kind, given or _ordered(name, kind, values), options)
    return _with_statistics(train, concept, options) if kind in ("continuous", "ordinal") else concept


def _with_statistics(train: Table, concept: Concept, options: ConceptOptions) -> Concept:
    """With the mean, deviation and scale of the training rows, or of its stated values if no row is rated."""
    name, kind = concept.name, concept.kind
    limits.SLOTS.check(concept.slots, f"Column {name!r}")
    # With mean 0 and deviation 1, a numeric slot holds the plain number.
    amounts = train.parsed(name, train.values(name), concept.model_copy(update={"as_number": True}).encode, 1, float)
    if (np.abs(amounts) > 1e100).any():
        raise train.error(int(np.nanargmax(np.abs(amounts))), name, "the number is too large. See --missing.")
    stated = sorted(set(_numbers(options.values or ())))
    if kind == "continuous" and len(stated) < 2:
        amounts = amounts[~outliers(amounts[:, 0])]
    known = amounts[np.isfinite(amounts)].tolist() or stated
    if kind == "continuous" and not known:
        raise InputError(f"{name!r} is continuous and has no ratings. Give its range: values = [lowest, highest].")
    if np.isnan(amounts).all():
        amounts = np.array(concept.levels or np.linspace(known[0], known[-1], MOST_LEVELS))
    spread = float(np.nanstd(amounts, dtype=np.float64, ddof=1)) if np.isfinite(amounts).sum() > 1 else 0.0
    mean, scale = float(np.nanmean(amounts, dtype=np.float64)), None
    if kind == "continuous":
        scale = Scale(lowest=stated[0], highest=stated[1]) if len(stated) == 2 else Scale.of([*known, *stated])
        if len(stated) > 1:
            scale = scale.model_copy(update={"lowest": stated[0], "highest": stated[-1], "declared": True})
    return concept.model_copy(update={"mean": mean, "std": spread or 1.0, "scale": scale})


def _from_ticks(train: Table, tables: Sequence[Table], name: str, options: ConceptOptions) -> Concept:
    columns = train.tick_groups[folded(name)]
    limits.SLOTS.check(len(columns), f"The group {name!r}")
    complete = [table for table in tables if all(table.has(column) for column in columns.values())]
    ticks = np.concatenate([np.stack([parse_ticks(t, c) for c in columns.values()], 1) for t in complete])
    counts = ticks.sum(1)[np.isfinite(ticks).all(1)]
    one_each = len(columns) > 1 and len(counts) > 0 and (counts == 1).all() and np.nansum(ticks, 1).max() == 1
    kind = options.kind or ("categorical" if one_each else "multilabel")
    return _concept(name, kind, options.values or tuple(columns), options)


def _concept(name: str, kind: Kind, values: tuple[str, ...], options: ConceptOptions) -> Concept:
    fields = options.model_dump() | {"name": name, "kind": kind, "values": values}
    return Concept.parse(fields, f"Column {name!r}")
