"""From a table as it was saved to one with a column per input, concept and target, in plain values.

`first_reading` makes the choices from the training table. `reshaped` applies them, to that table and to later ones.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from coachable._utils.console import log
from coachable._utils.spelling import cased_key, folded, meaning_key, number, truth, value_key, word_for_no
from coachable.data.forms import form_of, with_form_unrated
from coachable.data.labels import is_ticks, parse_ticks
from coachable.data.lists import holds_lists, is_bracketed, split_cell
from coachable.data.rows import kept_values, row_key, tidied, with_kept_rows
from coachable.data.splits import SPLIT_NAMES
from coachable.errors import InputError, listed, unknown
from coachable.options import MOST_LEVELS, ConceptOptions, DataOptions, flag
from coachable.schema import NOT_APPLICABLE
from coachable.tables.layout import Layout, Pool, Reading
from coachable.tables.nested import holds_vectors, with_records_expanded, with_vectors_expanded
from coachable.tables.numerals import split_unit
from coachable.tables.table import NO_TICKS, Column, Table, as_text


def as_trained(table: Table, layout: Layout, are_answers: bool = False) -> Table:
    """The table under the options that its model was trained with. A blank among answers is no answer."""
    reading = layout.reading.model_copy(update={"blanks": {}}) if are_answers else layout.reading
    table = reshaped(replace(table, decimal=layout.decimal), reading, (*layout.input, *layout.unused))
    return with_kept_rows(table, reading.kept_rows) if are_answers else table


def reshaped(table: Table, reading: Reading, kept: Sequence[str]) -> Table:
    """Apply the reading. Records and arrays in the `kept` columns are not expanded. A second call changes nothing."""
    table = _with_class_names(with_records_expanded(tidied(table, reading), kept), reading.named)
    table = replace(with_vectors_expanded(table, reading.vectors, kept), cased=frozenset(map(folded, reading.cased)))
    for form in reading.forms:
        table = with_form_unrated(table, form)
    for name in filter(table.has, reading.bracketed):
        table = table.with_column(name, table.text(name).mapped(_unbracketed))
    table = table.recoded(reading.codes).without_units(reading.units)
    table = table.recoded({name: {"": no} for name, no in reading.blanks.items()})
    for name, pool in reading.pooled.items():
        if not table.has(name) and (raters := [rater for rater in pool.columns if table.has(rater)]):
            table = table.with_column(name, _pooled(table, raters, pool))
    for name, ticks in reading.ticked.items():
        if not table.has(name) and all(map(table.has, ticks.values())):
            table = table.with_column(name, _ticked_value(table, ticks))
    return table


def _kept_whole(table: Table, options: DataOptions) -> list[str]:
    """The columns not to expand: an input of arrays, inputs stated to be images or texts, and ignored columns."""
    are_texts, is_alone = options.input_kind == "text", len(options.input) == 1
    return [
        *options.ignore,
        *options.input_kinds,
        *(name for name in options.input if are_texts or (is_alone and folded(name) in table.objects)),
    ]


def first_reading(table: Table, options: DataOptions, skipped: Sequence[int]) -> tuple[Table, Reading, str]:
    """The training table reshaped, how that was done, and the name of the target's column.

    Each choice is made on the table as the earlier ones left it. `skipped` are the rows that are no cases.
    """
    kept, keys = _kept_whole(table, options), tuple(row_key(table, row) for row in skipped)
    reading = Reading(tidies=True, skipped=keys, named=tuple(table.class_names))

    def choose(**choices: object) -> None:
        """Record these fields of the reading, and apply them to the table."""
        nonlocal table, reading
        reading = reading.model_copy(update=choices)
        table = reshaped(table, reading, kept) if any(choices.values()) else table

    choose(tidies=True)
    stated = {folded(name) for name, own in options.describe.items() if own.kind} | set(map(folded, kept))
    choose(vectors=tuple(name for name in table.columns if folded(name) not in stated and holds_vectors(table, name)))

    target, ticked = _target(table, options.target)
    inputs, kept_rows = table.select(options.input), kept_values(table, options.keep_rows)
    names = [name for name in (options.id, options.group, options.split) if name]
    are_files = len(inputs) == 1 and (options.images is not None or options.input_kind == "image")
    fixed = set(table.select([*names, *kept, *kept_rows, *options.as_written, *(inputs if are_files else ())]))
    free = [name for name, column in table.columns.items() if column.words and name not in fixed]
    forms = [form_of(table, [e] if table.has(e) else e.split(","), [*inputs, target]) for e in options.unfilled]
    choose(forms=tuple(forms), bracketed=tuple(n for n in free if n not in inputs and _holds_one_in_brackets(table, n)))

    codes, blanks = _codes(table, options)
    choose(codes=codes)
    units = {name: unit for name in free if (unit := _unit(table, name, options, folded(name) == folded(target)))}
    if units:
        shown = [f"{name} ({unit})" for name, unit in units.items()]
        log.info("Read as numbers, without their units: %s.", listed(shown, 5))
    choose(units=units)

    if found := sorted(table.checkboxes - {options.target, *kept}):
        log.info("Took it that nothing is ticked where an annotation lacks %s.", listed(found))
    for name in (*found, *table.select(options.blank_is_no)):
        blanks[name], yes = _no_and_yes(table, name)
        codes = codes | ({name: codes.get(name, {}) | yes} if yes else {})
    choose(codes=codes, blanks=blanks)

    made = {*map(folded, options.pool)}
    cased = [name for name, own in options.describe.items() if _differ_by_case(own.values or ())]
    cased += [n for name in options.keep_case for n in ([name] if folded(name) in made else table.select([name]))]
    pooled = {name: _pool(table, name, options) for name in options.pool}
    choose(pooled=pooled, ticked={target: ticked} if ticked else {}, cased=tuple(cased))
    return table, reading.model_copy(update={"finds_rows": not options.skip_rows, "kept_rows": kept_rows}), target


def _unbracketed(text: str) -> str:
    return values[0] if is_bracketed(text) and len(values := split_cell(text)) == 1 else text


def _holds_one_in_brackets(table: Table, name: str) -> bool:
    if not any(map(is_bracketed, table.text(name).texts[:20])):
        return False
    return all(_unbracketed(text) != text for text in table.without_gaps(name).counts)


def _unit(table: Table, name: str, options: DataOptions, is_target: bool) -> str | None:
    """The unit that the column's numbers carry, unless they are the names of a few categories."""
    described = options.description(name) or ConceptOptions()
    is_stated = described.kind in ("continuous", "ordinal")
    if (described.kind and not is_stated) or (described.values and number(described.values[0]) is None):
        return None
    if table.categories.get(name) is not None or not any(split_unit(text)[1] for text in table.text(name).texts[:200]):
        return None
    counts, units, plain, words = table.without_gaps(name).counts, Counter[str](), list[float](), 0
    for text, rows in counts.items():
        if unit := split_unit(text)[1]:
            units[unit] += rows
        elif (amount := number(text.replace(",", "."))) is not None:
            plain.append(amount)
        else:
            words += 1
    if not units or (units.keys() == {"%"} and any(0 < amount < 1 for amount in plain)):  # 0.5 may be 50%.
        return None
    is_evident = 2 * units.total() > sum(counts.values()) and (
        len(counts) > MOST_LEVELS or (len(counts) > 2 and len(units) == 1 and not words and not is_target)
    )
    if is_evident and len(units) > 1 and any(" " in text for text in counts):
        problem = f"{name!r} holds numbers in several units: {listed(units, 4)}. Convert them to one"
        if name in table.select(options.input) or is_target:
            raise InputError(f"{problem}, or add {flag('--kind', f'{name}=categorical')}.")
        log.warning("Warning: %s.", problem)
    is_evident &= len(units) == 1
    return max(units, key=units.__getitem__) if is_evident or is_stated else None


def _with_class_names(table: Table, named: Iterable[str]) -> Table:
    """Hugging Face writes each class as its position among the names, and -1 for none."""
    for name in set(named) & table.class_names.keys() & table.columns.keys():
        names = {"-1": ""} | {str(code): label for code, label in enumerate(table.class_names[name])}
        column = table.text(name)
        texts = ["; ".join(names.get(code, code) for code in text.split("; ")) for text in column.texts]
        table = table.with_column(name, Column(texts, column.codes))
    return replace(table, class_names={}) if table.class_names else table


def _codes(table: Table, options: DataOptions) -> tuple[dict[str, dict[str, str]], dict[str, str]]:
    """By column, what to write for each code, and what to write in the blanks."""
    codes, blanks = defaultdict[str, dict[str, str]](dict), {}
    if options.split_codes and not options.split:
        raise InputError("--split-codes says what the cells of a column mean. Name that column with --split.")
    for code, meaning in options.split_codes.items():
        if folded(meaning) not in SPLIT_NAMES:
            raise unknown("split", meaning, dict.fromkeys(SPLIT_NAMES.values()))
        codes[table.find(options.split or "")][code] = meaning
    for entry in options.recode:
        pattern, change = table.split_option(entry, ":")
        code, sign, value = (change or "").rpartition("=")
        if not sign or not code:
            raise InputError(f"--recode takes COL:CODE=VALUE, not {entry!r}.")
        for name in table.select([pattern]):
            codes[name][code] = value.strip()
    for entry in options.not_applicable:
        pattern, stated = table.split_option(entry, "=")
        for name in table.select([pattern]):
            if stated:
                codes[name][stated] = NOT_APPLICABLE
            else:
                blanks[name] = NOT_APPLICABLE
    for name, own in codes.items():  # A table is recoded more than once, so no value may be a code.
        for code, value in own.items():
            if value_key(value) in {*map(value_key, own)} - {value_key(code)} and own.get(value) != value:
                raise InputError(f"In {name!r}, {value!r} is both a code and the value of one. Recode to new values.")
    return dict(codes), blanks


def _no_and_yes(table: Table, name: str) -> tuple[str, dict[str, str]]:
    """What to write in the column's blanks, and what to write for a word that only means yes."""
    said = [text for text in table.present(name).texts if text]
    if all(truth(text) is not None for text in said):
        return next((text for text in said if not truth(text)), "0" if said and number(said[0]) else "no"), {}
    if all(number(text.replace(",", ".")) is not None for text in said):
        return "0", {}
    if no := word_for_no(said):
        return no, {}
    is_one_word = len(set(map(value_key, said))) == len(split_cell(said[0])) == 1
    return ("no", {said[0]: "yes"}) if is_one_word else (NO_TICKS, {})


def _differ_by_case(values: Sequence[str]) -> bool:
    return len(set(map(value_key, values))) < len(set(map(cased_key, values)))


def _pool(table: Table, name: str, options: DataOptions) -> Pool:
    columns = table.select(options.pool[name])
    if folded(name) in map(folded, columns):
        raise InputError(f"--pool makes a new column, so {name!r} cannot be one of its parts. Choose another name.")
    if table.has(name):
        log.warning("%s has a column %r already. It is used in place of %s.", table.name, name, listed(columns))
    together = Column.concatenate([table.values(column) for column in columns])
    amounts = {number(text) for text in together.texts if text}
    kind = (options.description(name) or ConceptOptions()).kind
    are_amounts = None not in amounts and len(amounts) > 2 and kind in (None, "ordinal", "continuous")
    are_lists = kind == "multilabel" if kind else holds_lists(name, together)
    return Pool(columns=tuple(columns), are_amounts=are_amounts, are_lists=are_lists)


def _pooled(table: Table, raters: Sequence[str], pool: Pool) -> Column:
    """The median of numbers, and otherwise what most of those who rated a case say. A tie is no rating."""
    if pool.are_amounts:
        amounts = np.hstack([table.parsed(name, table.values(name), _amount, 1, float) for name in raters])
        return Column.of_texts(["" if np.isnan(own) else f"{own:.12g}" for own in pd.DataFrame(amounts).median(axis=1)])
    columns = [table.values(name) for name in raters]
    texts = (text for column in columns for text in column.texts)
    lists = pool.are_lists or any(text == NO_TICKS or ";" in text or "|" in text for text in texts)
    rows = ([cell for cell in row if cell] for row in zip(*(column.cells() for column in columns), strict=True))
    return Column.of_texts([_majority(said, lists) if said else "" for said in rows])


def _amount(text: str) -> list[float]:
    if (amount := number(text)) is None:
        raise InputError(f"{text!r} is not a number.")
    return [amount]


def _majority(said: Sequence[str], are_lists: bool) -> str:
    votes = [value for cell in said for value in (dict.fromkeys(split_cell(cell)) if are_lists else [cell])]
    counts, spelling = Counter(map(meaning_key, votes)), {meaning_key(value): value for value in votes}
    if are_lists:
        is_tie = any(2 * count == len(said) for count in counts.values())
        return "" if is_tie else as_text([spelling[value] for value, count in counts.items() if 2 * count > len(said)])
    (first, most), *others = counts.most_common(2)
    return "" if others and others[0][1] == most else spelling[first]


def _target(table: Table, target: str) -> tuple[str, dict[str, str]]:
    """The target's name and, if it is ticked over several columns, each class's column."""
    if table.has(target):
        return target, {}
    if len(own := table.parts.get(folded(target), ())) == 1:
        return own[0], {}
    if len(group := table.tick_groups.get(folded(target), {})) > 1:
        return target, group
    if len(below := [name for name in table.parts.get(folded(target), ()) if is_ticks(table, name)]) > 1:
        return target, {name: name for name in below}
    if len(names := [name.strip() for name in target.split(",")]) > 1:
        return "class" if not table.has("class") else target, {name: name for name in table.select(names)}
    return target, {}


def _ticked_value(table: Table, ticks: Mapping[str, str]) -> Column:
    is_ticked = np.stack([parse_ticks(table, column) == 1 for column in ticks.values()], 1)
    for row in np.flatnonzero(is_ticked.sum(1) > 1)[:1]:
        first, *others = (column for column, tick in zip(ticks.values(), is_ticked[row], strict=True) if tick)
        raise table.error(row, first, f"{listed(others)} is ticked too, but a case has one class.")
    return Column.of_texts([*ticks, ""]).take(np.where(is_ticked.any(1), is_ticked.argmax(1), -1))
