"""Columns and values that are read as they are written, but may mean something else. Each doubt names its option."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, combinations, islice, pairwise

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA

from coachable._utils.spelling import cased_key, folded, number, truth, unclear_letter, value_key
from coachable.data.ambiguity import flag
from coachable.data.bookkeeping import words_of
from coachable.data.forms import CHECKBOX
from coachable.data.lists import joined_values
from coachable.errors import listed
from coachable.schema import NOT_APPLICABLE, Concept
from coachable.tables.table import Column, Table

_MOST_COMPARED = 300
"""Comparing all pairs of spellings takes too long for more values than this."""
_NEGATIONS = ("a", "an", "ab", "un", "in", "im", "ir", "non", "not", "no", "dis", "dys")
_RATER_WORD = re.compile(r"rater|reader|annotator|coder|grader|judge|observer|reviewer|worker|expert|assessor")


def doubts_of_values(concept: Concept, tables: Sequence[Table]) -> Iterator[str]:
    yield from _odd_spellings(concept)
    if concept.kind == "categorical" and (joined := joined_values(concept.values)):
        lists = [value for value in joined if not re.fullmatch(r"[\d.]+ ?- ?[\d.]+", value)]  # That is a range.
        remedy = f"If it lists several, add {flag('--kind', f'{concept.name}=multilabel')}."
        yield from (f"{concept.name!r} has {value!r} as a value of its own. {remedy}" for value in lists[:1])
    columns = [table.values(concept.name) for table in tables if table.has(concept.name)]
    if concept.kind in ("binary", "categorical") and columns and (counts := Column.concatenate(columns).counts):
        yield from _merged_by_case(concept, counts)
        yield from islice(chain(_words_among_numbers(concept), _strays(concept, counts)), 1)
        if concept.values == ("0", "yes") and (letter := next((t for t in counts if folded(t) == "x"), None)):
            remedy = f'If it means "not assessed", add {flag("--missing", f"{concept.name}={letter}")}.'
            yield f"Took {letter!r} beside 0 in {concept.name!r} for yes. {remedy}"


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
    """They differ only in punctuation, or by one slip of the hand. `type 1` and `type 2` are meant to differ."""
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


def doubts_of_raters(concepts: Sequence[Concept], table: Table) -> Iterator[str]:
    """Columns whose names differ in one word, and which either name raters or agree far more often than by chance."""
    alike, parts = defaultdict[tuple[object, ...], list[str]](list), set(chain.from_iterable(table.parts.values()))
    for concept in concepts:
        if table.has(concept.name) and concept.name not in parts and not CHECKBOX.fullmatch(concept.name):
            words = re.findall(r"\d+|[^\W\d]+", words_of(concept.name))
            values = concept.kind in ("ordinal", "continuous") or frozenset(map(value_key, concept.values[:1]))
            for at, word in enumerate(words):
                is_numbering = word.isdigit() or len(word) == 1
                alike[" ".join(words[:at] + words[at + 1 :]), is_numbering, values].append(concept.name)
    hinted: set[str] = set()
    for (stem, is_numbering, _), names in sorted(alike.items(), key=lambda group: -len(group[1])):
        if not 1 < len(names) <= 20 or hinted & set(names):
            continue
        names_raters = _RATER_WORD.search(str(stem))
        if (names_raters and is_numbering) or _agreement(table, names) > (0.3 if is_numbering or names_raters else 0.5):
            hinted |= set(names)
            pooled = _RATER_WORD.sub("", str(stem)).strip().removesuffix(" r") or "rating"
            yield (
                f"{listed(names, 3)} may be several raters of one concept, which an expert would be asked each time. "
                f"If so, add {flag('--pool', pooled + '=' + ','.join(names))}."
            )


def _agreement(table: Table, names: Sequence[str]) -> float:
    """The least Cohen's kappa of neighbouring columns, over the rows that both have. For numbers it is weighted."""
    rows, found = np.arange(min(len(table), 2000)), []
    for first, second in pairwise(table.values(name).take(rows) for name in names):
        both = ~first.is_blank() & ~second.is_blank()
        if both.sum() < 10:
            continue
        x, y = first.amounts[both], second.amounts[both]
        if np.isfinite([x, y]).all():  # A weighted kappa runs higher, so it is squared.
            kappa = 1 - np.mean((x - y) ** 2) / max(x.var() + y.var() + (x.mean() - y.mean()) ** 2, 1e-9)
            found.append(kappa * abs(kappa) if len(set(x)) > 2 else kappa)
            continue
        one, other = (pd.Series([*map(value_key, column.cells())])[both] for column in (first, second))
        chance = (one.value_counts(normalize=True) * other.value_counts(normalize=True)).sum()
        found.append(((one == other).mean() - chance) / max(1 - chance, 1e-9))
    return float(min(found, default=0))
