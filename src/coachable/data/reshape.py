"""From a table as it was saved to one with a column per input, concept and target, in plain values.

`reading_of` makes the choices from the training table. `reshaped` applies them, to that table and to later ones.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from coachable._utils.console import log
from coachable._utils.spelling import cased_key, folded, number, truth, value_key, word_for_no
from coachable.data.infer_schema import lists_values
from coachable.data.labels import is_ticks, parse_ticks, split_cell
from coachable.data.splits import SPLIT_NAMES
from coachable.errors import InputError, listed, unknown
from coachable.schema import NOT_APPLICABLE
from coachable.tables.nested import holds_vectors, with_records_expanded, with_vectors_expanded
from coachable.tables.options import DataOptions, Layout, Pool, Reading
from coachable.tables.table import NO_TICKS, Column, Table, as_text


def as_trained(table: Table, layout: Layout, are_answers: bool = False) -> Table:
    """The table under the options that its model was trained with. A blank among answers is no answer."""
    reading = layout.reading.model_copy(update={"blanks": {}}) if are_answers else layout.reading
    return reshaped(replace(table, decimal=layout.decimal), reading, (*layout.input, *layout.unused))


def reshaped(table: Table, reading: Reading, kept: Sequence[str]) -> Table:
    """The `kept` columns stay whole, whatever they hold. A second call changes nothing."""
    table = _with_class_names(with_records_expanded(table, kept), reading.named)
    table = replace(with_vectors_expanded(table, reading.vectors, kept), cased=frozenset(map(folded, reading.cased)))
    for name, codes in reading.codes.items():
        table = _recoded(table, name, codes)
    for name, no in reading.blanks.items():
        table = _recoded(table, name, {"": no})
    for name, pool in reading.pooled.items():
        if not table.has(name) and (raters := [rater for rater in pool.columns if table.has(rater)]):
            table = table.with_column(name, _pooled(table, raters, pool))
    for name, ticks in reading.ticked.items():
        if not table.has(name) and all(map(table.has, ticks.values())):
            table = table.with_column(name, _ticked_value(table, ticks))
    return table


def kept_whole(table: Table, options: DataOptions) -> list[str]:
    """Arrays that are the input, texts that only look like records, and what is ignored anyway."""
    are_texts, is_alone = options.input_kind == "text", len(options.input) == 1
    return [
        *options.ignore,
        *options.input_kinds,
        *(name for name in options.input if are_texts or (is_alone and folded(name) in table.objects)),
    ]


def reading_of(table: Table, options: DataOptions) -> tuple[Reading, str]:
    """With the name of the target's column, which is a new one where the target is ticked over several."""
    kept = kept_whole(table, options)
    table = _with_class_names(with_records_expanded(table, kept), named := tuple(table.class_names))
    stated = {folded(name) for name, own in options.describe.items() if own.kind} | set(map(folded, kept))
    vectors = tuple(name for name in table.columns if folded(name) not in stated and holds_vectors(table, name))
    table = with_vectors_expanded(table, vectors, kept)

    target, ticked = _target(table, options.target)
    codes, blanks = _split_codes(table, options), {}
    if found := sorted(table.checkboxes - {options.target, *kept}):
        log.info("Took it that nothing is ticked where an annotation lacks %s.", listed(found))
    for name in (*found, *table.select(options.blank_is_no)):
        blanks[name], codes[name] = _no_and_yes(table, name)
    for entry in options.not_applicable:
        pattern, is_code, code = (entry, "", "") if table.has(entry) else entry.partition("=")
        for name in table.select([pattern]):
            if is_code and code:
                codes[name] = codes.get(name, {}) | {code: NOT_APPLICABLE}
            else:
                blanks[name] = NOT_APPLICABLE
    table = reshaped(table, Reading(codes=codes, blanks=blanks), kept)
    cased = [name for name, own in options.describe.items() if _differ_by_case(own.values or ())]
    made = {*map(folded, options.pool)}
    reading = Reading(
        named=named,
        vectors=vectors,
        codes={name: own for name, own in codes.items() if own},
        blanks=blanks,
        pooled={name: _pool(table, name, options) for name in options.pool},
        ticked={target: ticked} if ticked else {},
        cased=(
            *cased,
            *(n for name in options.keep_case for n in ([name] if folded(name) in made else table.select([name]))),
        ),
    )
    return reading, target


def _with_class_names(table: Table, named: Iterable[str]) -> Table:
    """Hugging Face writes each class as its position among the names, and -1 for none."""
    for name in set(named) & table.class_names.keys() & table.columns.keys():
        names = {"-1": ""} | {str(code): label for code, label in enumerate(table.class_names[name])}
        column = table.text(name)
        texts = ["; ".join(names.get(code, code) for code in text.split("; ")) for text in column.texts]
        table = table.with_column(name, column.respelt(texts))
    return replace(table, class_names={}) if table.class_names else table


def _meaning(text: str) -> object:
    """Equal for two spellings of one value, and for all that mean yes, or no."""
    return value_key(text) if truth(text) is None else truth(text)


def _recoded(table: Table, name: str, codes: Mapping[str, str]) -> Table:
    if not table.has(name):
        return table
    column, meanings = table.text(name), {_meaning(code): meaning for code, meaning in codes.items()}
    return table.with_column(name, column.respelt([meanings.get(_meaning(text), text) for text in column.texts]))


def _split_codes(table: Table, options: DataOptions) -> dict[str, dict[str, str]]:
    if not options.split_codes:
        return {}
    if not options.split:
        raise InputError("--split-codes says what the cells of a column mean. Name that column with --split.")
    for meaning in options.split_codes.values():
        if folded(meaning) not in SPLIT_NAMES:
            raise unknown("split", meaning, dict.fromkeys(SPLIT_NAMES.values()))
    return {table.find(options.split): options.split_codes}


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
    kind = next((own.kind for described, own in options.describe.items() if folded(described) == folded(name)), None)
    are_amounts = None not in amounts and len(amounts) > 2 and kind in (None, "ordinal", "continuous")
    are_lists = kind == "multilabel" if kind else lists_values(name, together)
    return Pool(columns=tuple(columns), are_amounts=are_amounts, are_lists=are_lists)


def _pooled(table: Table, raters: Sequence[str], pool: Pool) -> Column:
    """The median of numbers, and otherwise what most of those who rated a case say. A tie is no rating."""
    if pool.are_amounts:
        amounts = np.hstack([table.parsed(name, table.values(name), _amount, 1, float) for name in raters])
        return Column.of([f"{median(row[known]):.12g}" if (known := np.isfinite(row)).any() else "" for row in amounts])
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
    counts, spelling = Counter(map(_meaning, votes)), {_meaning(value): value for value in votes}
    if are_lists:
        is_tie = any(2 * count == len(said) for count in counts.values())
        return "" if is_tie else as_text([spelling[value] for value, count in counts.items() if 2 * count > len(said)])
    (first, most), *others = counts.most_common(2)
    return "" if others and others[0][1] == most else spelling[first]


def _target(table: Table, target: str) -> tuple[str, dict[str, str]]:
    """Its name, and for a target that is ticked over several columns, each class's column."""
    if table.has(target):
        return target, {}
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
