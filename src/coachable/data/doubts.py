"""Columns and values that are read as they are written, but may mean something else. Each doubt names its option."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

import numpy as np
from rapidfuzz.distance import OSA

from coachable._utils.spelling import cased_key, folded, number, truth, value_key
from coachable.data.labels import joined_values
from coachable.errors import listed
from coachable.schema import NOT_APPLICABLE, Concept
from coachable.tables.table import Column, Table

_MOST_COMPARED = 300
"""Comparing all pairs of spellings takes too long for more values than this."""
_NEGATIONS = ("a", "an", "ab", "un", "in", "im", "ir", "non", "not", "no", "dis", "dys")
_SPLIT = re.compile(r"(data ?)?(split|partition|subset|set|fold)( \d+| id)?|(is|in) (train|test|val)\w*|holdout")
_BOOKKEEPING = re.compile(
    r"(annotator|rater|reader|reviewer|labell?er|worker|user|coder|grader)( name| id)?"
    r"|(created|updated|rated) (at|by|on)|(lead|work|submit) time.*|date|timestamp|batch|url|path|file ?name|version"
)
_REMARKS = re.compile(r"(.* )?(comments?|notes?|remarks?)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?[./]\d\d?[./]\d{4}")
_PER_RATER = re.compile(r"(.+?) ?(rater|reader|annotator|coder|grader|r)? ?\d{1,2}")
_CODES = (-1, -9, -99, -999, -9999, 9, 77, 88, 98, 99, 777, 888, 998, 999, 9999)


def doubt_of_column(table: Table, concept: Concept) -> str | None:
    """Why a column that the user has not named as a concept may be none."""
    name, words = concept.name, _words(concept.name)
    if _SPLIT.fullmatch(words) and all(number(v) is not None or truth(v) is not None for v in concept.values):
        codes = ",".join(f"{value}=…" for value in concept.values[:3])
        return (
            f"{name!r} is taken for a concept, but sounds like the splits. If so, add --split {name} "
            f"--split-codes {codes} with train, val or test for each. Otherwise --ignore it, or name it in --concepts."
        )
    are_dates = bool(concept.values) and all(map(_DATE.fullmatch, concept.values))
    what = (
        "remarks" if _REMARKS.fullmatch(words) else "bookkeeping" if are_dates or _BOOKKEEPING.fullmatch(words) else ""
    )
    remedy = "Leave it out with --ignore, or name it in --concepts."
    return f"{name!r} looks like {what}, but an expert would be asked about it. {remedy}" if what else None


def _words(name: str) -> str:
    return folded(re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name))


def doubts_of_values(concept: Concept, tables: Sequence[Table]) -> Iterator[str]:
    yield from _odd_spellings(concept)
    if concept.kind == "categorical" and (value := next(iter(joined_values(concept.values)), None)):
        remedy = f"If it lists several, add --kind {concept.name}=multilabel."
        yield f"{concept.name!r} has {value!r} as a value of its own. {remedy}"
    if concept.kind in ("binary", "categorical") and (counts := _counts(concept.name, tables)):
        yield from _merged_by_case(concept, counts)
        yield from _strays(concept, counts)


def _counts(name: str, tables: Sequence[Table]) -> Counter[str]:
    """How many rows hold each text."""
    counts = Counter[str]()
    for column in (table.values(name) for table in tables if table.has(name)):
        counts.update(dict(zip(column.texts, np.bincount(column.codes).tolist(), strict=True)))
    del counts[""]
    return counts


def _odd_spellings(concept: Concept) -> Iterator[str]:
    words = [value for value in concept.values if number(value) is None and value != NOT_APPLICABLE]
    if 0 < 2 * len(words) <= len(concept.values) - len(words) and concept.kind == "categorical":
        yield (
            f"{concept.name!r} holds numbers, and also {listed(words)}, so each is a class of its own. "
            f'If that means no value, add --missing "{words[0]}".'
        )
    for first, second in combinations([(w, folded(w)) for w in words] if len(words) <= _MOST_COMPARED else (), 2):
        if first[1] != second[1] and _nearly_the_same(first[1], second[1]):
            yield f"{concept.name!r} has both {first[0]!r} and {second[0]!r}. If they are one value, spell it one way."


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


def _merged_by_case(concept: Concept, counts: Counter[str]) -> Iterator[str]:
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
            f'To keep them apart, add --keep-case "{concept.name}".'
        )


def _strays(concept: Concept, counts: Counter[str]) -> Iterator[str]:
    """One or two rows of a value, where every other value has five times as many and at least eight."""
    rows = Counter[str]()
    for text, count in counts.items():
        rows[concept.values[concept.position(text)]] += count
    rare, usual = {v: n for v, n in rows.items() if n <= 2}, [n for n in rows.values() if n > 2]
    if rare and len(usual) > 1 and min(usual) >= max(8, 5 * max(rare.values())):
        yield (
            f"{concept.name!r} has {listed(rare, 5)} in only one or two rows. If that is a slip, correct it. "
            f'If it means no value, add --missing "{next(iter(rare))}".'
        )


def doubts_of_codes(names: Sequence[str], tables: Sequence[Table]) -> Iterator[str]:
    """Numbers such as -1 and 99 that stand apart from the rest of their column often mean "unknown"."""
    found, with_blanks = defaultdict[int, list[str]](list), set[str]()
    for name in names:
        if not (columns := [table.values(name) for table in tables if table.has(name)]):
            continue
        if (code := _code_in(column := Column.concatenate(columns))) is not None:
            found[code].append(name)
            with_blanks |= {name} if "" in column.texts and len(column.texts) <= 4 else set()
    for code, columns_with_it in found.items():
        blank = " If a blank means no, add --blank-is-no with these columns." * bool(with_blanks & {*columns_with_it})
        yield (
            f"{code} counts as a value in {listed(columns_with_it, 5)}. "
            f'If it is a code for "unknown" or "unsure", add --missing {code}.{blank}'
        )


def _code_in(column: Column) -> int | None:
    if not {text.partition(".")[0] for text in column.texts} & set(map(str, _CODES)):
        return None
    amounts = {number(text) for text in column.texts if text}
    if None in amounts or len(amounts) < 2 or (amounts == {-1, 1} and "" not in column.texts):
        return None
    lowest, *_, highest = ordered = sorted(amount or 0.0 for amount in amounts)
    if lowest in _CODES and lowest < 0 and (ordered[1] >= 0 or (lowest < -9 and ordered[1] > lowest / 5)):
        return int(lowest)
    is_apart = 0 <= ordered[-2] < 0.6 * highest and (highest > 9 or all(amount.is_integer() for amount in ordered))
    return int(highest) if highest in _CODES and highest > 0 and is_apart else None


def doubts_of_raters(concepts: Sequence[Concept], table: Table) -> Iterator[str]:
    """Columns that differ in a number, and either name raters or agree far more often than chance has it."""
    alike, parts = (
        defaultdict[tuple[str, bool, str], list[str]](list),
        {name for own in table.parts.values() for name in own},
    )
    for concept in concepts:
        if (
            table.has(concept.name)
            and concept.name not in parts
            and (match := _PER_RATER.fullmatch(_words(concept.name)))
        ):
            alike[match[1], len(match[2] or "") > 1, concept.kind].append(concept.name)
    for (stem, names_raters, _), names in alike.items():
        if 1 < len(names) <= 20 and (names_raters or _agreement(table, names) > 0.3):
            yield (
                f"{listed(names, 3)} may be several raters of one concept, which an expert would be asked each time. "
                f'If so, add --pool "{stem}={",".join(names)}".'
            )


def _agreement(table: Table, names: Sequence[str]) -> float:
    """Cohen's kappa of neighbouring columns, over the rows that both have."""
    cells = [[text and value_key(text) for text in table.values(name).cells()[:2000]] for name in names]
    pairs = [pair for first, second in pairwise(cells) for pair in zip(first, second, strict=True) if all(pair)]
    if len(pairs) < 20:
        return 0.0
    firsts, seconds = (Counter(side) for side in zip(*pairs, strict=True))
    chance = sum(count * seconds[value] for value, count in firsts.items()) / len(pairs) ** 2
    return float((sum(first == second for first, second in pairs) / len(pairs) - chance) / max(1 - chance, 1e-9))
