"""Warnings about the values of one column: misspellings, stray words and outliers. Each names its remedy."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, combinations, islice

import numpy as np
from rapidfuzz.distance import OSA

from coachable._utils.spelling import cased_key, folded, number, truth, unclear_letter
from coachable.data.cases import Data, Mask
from coachable.data.lists import joined_values
from coachable.data.outliers import codes_in, outliers
from coachable.errors import listed
from coachable.inputs.kinds import kind_of
from coachable.options import flag
from coachable.schema import NOT_APPLICABLE, Concept
from coachable.tables.table import Column, Table, numbered

_MOST_REPORTED = 5
_RATING_GAP, _MEASUREMENT_GAP = 2, 20
"""An outlier is reported if it lies this many times further from the other values than those spread."""
_MOST_COMPARED = 300
"""Comparing all pairs of spellings takes too long for more values than this."""
_NEGATIONS = ("a", "an", "ab", "un", "in", "im", "ir", "non", "not", "no", "dis", "dys")


def value_warnings(data: Data, concept: Concept) -> Iterator[str]:
    """For a concept or the target."""
    name, kind = concept.name, concept.kind
    if kind in ("categorical", "ordinal") and data.train.table.has(name) and not concept.is_sparse:
        seen = set(map(concept.position, data.train.table.values(name).counts))
        if unseen := [value for position, value in enumerate(concept.values) if position not in seen]:
            remedy = " Add rows that have it, or try another --split-seed." if data.source else ""
            yield f"No training row has {listed(unseen)} in {name!r}, so that cannot be learnt.{remedy}"
    yield from _odd_spellings(concept)
    joined = joined_values(concept.values) if kind == "categorical" else {}
    if lists := [value for value in joined if not re.fullmatch(r"[\d.]+ ?- ?[\d.]+", value)]:  # That is a range.
        remedy = f"If it lists several, add {flag('--kind', f'{name}=multilabel')}."
        yield f"{name!r} has {lists[0]!r} as a value of its own. {remedy}"
    if not (tables := [table for table in data.given_tables if table.has(name)]):
        return
    column = Column.concatenate([table.values(name) for table in tables])
    if kind in ("continuous", "ordinal"):
        if (far := outliers(column.amounts, _RATING_GAP) | outliers(column.amounts, _MEASUREMENT_GAP, 0.05)).any():
            yield _outlier(name, tables, far)
    elif kind != "multilabel" and (counts := column.counts):
        yield from _merged_by_case(concept, counts)
        yield from islice(chain(_words_among_numbers(concept), _strays(concept, counts)), 1)
        if concept.values == ("0", "yes") and (letter := next((t for t in counts if folded(t) == "x"), None)):
            remedy = f'If it means "not assessed", add {flag("--missing", f"{name}={letter}")}.'
            yield f"Took {letter!r} beside 0 in {name!r} for yes. {remedy}"


def measurement_warnings(data: Data) -> Iterator[str]:
    """Outliers and codes for "unknown" among the inputs. They change no label, so they are no ambiguity."""
    tables, coded, outlying = data.given_tables, defaultdict[float, list[str]](list), {}
    for name in (name for own in data.layout.split_up if kind_of(own).are_values for name in own.input):
        if data.layout.kinds.get(name) == "categorical" or not all(table.has(name) for table in tables):
            continue
        amounts = np.concatenate([table.values(name).amounts for table in tables])
        if (far := outliers(amounts, _MEASUREMENT_GAP, 0.05)).any():
            outlying[name] = far
        else:
            for code in codes_in(amounts):
                coded[code].append(name)
    for code, names in coded.items():
        remedy = f'If it is a code for "unknown", add --missing {code:.0f}, or --missing COL={code:.0f} for one column.'
        yield f"{code:.0f} counts as a value in {listed(names, 5)}. {remedy}"
    yield from (_outlier(name, tables, far) for name, far in islice(outlying.items(), _MOST_REPORTED))
    if len(outlying) > _MOST_REPORTED:
        yield f"{listed(list(outlying)[_MOST_REPORTED:], 5)} have outliers too."


def _outlier(name: str, tables: Sequence[Table], far: Mask) -> str:
    amounts = np.concatenate([table.values(name).amounts for table in tables])
    lines = np.concatenate([table.lines for table in tables])
    files = np.repeat([table.name for table in tables], [len(table) for table in tables])
    places = [f"{file}, row {numbered(sorted(lines[far & (files == file)]))}" for file in dict.fromkeys(files[far])]
    return (
        f"{name!r} has an outlier in {' and '.join(places)}: {amounts[far][lines[far].argmin()]:.12g}, "
        f"where the other values run from {np.nanmin(amounts[~far]):.6g} to {np.nanmax(amounts[~far]):.6g}. "
        "Correct it, or add --missing if it means no value."
    )


def _words_among_numbers(concept: Concept) -> Iterator[str]:
    words = [value for value in concept.values if number(value) is None and value != NOT_APPLICABLE]
    if 0 < 2 * len(words) <= len(concept.values) - len(words) and not unclear_letter(concept.values):
        value = found[0] if (found := re.search(r"\d+", words[0])) else "…"
        yield (
            f"{concept.name!r} holds numbers, and also {listed(words)}, so each is a class of its own, without an "
            f"order. To count it as a number, add {flag('--recode', f'{concept.name}:{words[0]}={value}')}. "
            "For a level of its own, list the values in order in a config. "
            f"If it means no value, add {flag('--missing', f'{concept.name}={words[0]}')}."
        )


def _odd_spellings(concept: Concept) -> Iterator[str]:
    words = [(value, folded(value)) for value in concept.values if number(value) is None]
    pairs = combinations(words if len(words) <= _MOST_COMPARED else (), 2)
    if near := [f"{a!r} and {b!r}" for (a, x), (b, y) in pairs if x != y and _nearly_the_same(x, y)]:
        more = f", and {len(near) - 3:,} more such pairs" if len(near) > 3 else ""
        yield f"{concept.name!r} has both {'; '.join(near[:3])}{more}. If they are one value, spell it one way."


def _nearly_the_same(first: str, second: str) -> bool:
    """They differ only in punctuation, or by one typing error. `type 1` and `type 2` are meant to differ."""
    if abs(len(first) - len(second)) > 2 or re.findall(r"\d+|[<>+≤≥]", first) != re.findall(r"\d+|[<>+≤≥]", second):
        return False
    letters = [re.sub(r"[\W_]", "", text) for text in (first, second)]
    if letters[0] == letters[1]:
        return bool(letters[0])
    if min(map(len, letters)) < 4:
        return False
    if len(first) == len(second) and min(len(first.split()[-1]), len(second.split()[-1])) == 1:
        return False  # Such as `type a` and `type b`.
    for pair in zip(*(re.split(r"[\W_]+", text) for text in (first, second)), strict=False):
        shorter, longer = sorted(pair, key=len)
        if longer.removesuffix(shorter) in _NEGATIONS or {word[:5] for word in pair} == {"micro", "macro"}:
            return False
    return OSA.distance(letters[0], letters[1]) == 1


def _merged_by_case(concept: Concept, counts: Mapping[str, int]) -> Iterator[str]:
    spellings = defaultdict[str, Counter[str]](Counter)
    for text, count in counts.items():
        if truth(text) is None:
            spellings[concept.key(text)][cased_key(text)] += count
    if merged := [own for own in spellings.values() if len(own) > 1]:
        shown = "; ".join(
            " and ".join(f"{text!r} ({rows:,})" for text, rows in own.most_common(4)) for own in merged[:3]
        )
        yield (
            f"In {concept.name!r}, spellings that differ in letter case count as one value, with these rows: {shown}. "
            f"To keep them apart, add {flag('--keep-case', concept.name)}."
        )


def _strays(concept: Concept, counts: Mapping[str, int]) -> Iterator[str]:
    """One or two rows of a value, where every other value has five times as many and at least eight."""
    rows = Counter[str]()
    for text, count in counts.items():
        rows[concept.values[concept.position(text)]] += count
    rare, usual = {v: n for v, n in rows.items() if n <= 2}, [n for n in rows.values() if n > 2]
    if rare and len(usual) > 1 and min(usual) >= max(8, 5 * max(rare.values())):
        yield (
            f"{concept.name!r} has {listed(rare, 5)} in only one or two rows. If that is a slip, correct it. "
            f"If it means no value, add {flag('--missing', f'{concept.name}={next(iter(rare))}')}."
        )
