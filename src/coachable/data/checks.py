"""Warnings about a data set that can be read but looks wrong: its splits, and how its columns relate."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable._utils.spelling import folded, value_key
from coachable.data.cases import Data
from coachable.data.forms import CHECKBOX
from coachable.data.labels import concept_slots, targets
from coachable.data.roles import words_of
from coachable.data.value_checks import measurement_warnings, value_warnings
from coachable.errors import listed
from coachable.inputs.kinds import Texts, kind_of
from coachable.options import flag
from coachable.schema import Concept
from coachable.tables.table import Rows, Table, numbered

_FEWEST_ROWS = 20
"""In fewer rows, two columns may well agree by chance."""
_RATER_WORD = re.compile(r"rater|reader|annotator|coder|grader|judge|observer|reviewer|worker|expert|assessor")

NO_CONCEPT = (
    "{} has no column left that could be a concept, so only --model blackbox can learn from it. For a model that asks, "
    "give a row per class in --class-concepts, or name each concept in a config: "
    '[data.describe.size] values = ["small", "big"]'
)


def warn_of_findings(data: Data) -> None:
    for finding in findings(data):
        log.warning("Warning: %s", finding)


def findings(data: Data) -> list[str]:
    """A column with an ambiguity gets no warning about its values, and any other gets at most one."""
    ambiguous = {name for ambiguity in data.ambiguities for name in ambiguity.columns}
    labels, slots = [*data.schema.concepts, data.schema.target], concept_slots(data.train.table, data.schema)
    return [
        *filter(None, (" ".join(value_warnings(data, c)) for c in labels if c.name not in ambiguous)),
        *measurement_warnings(data),
        *_one_class(data),
        *_rater_columns(labels, data.train.table),
        *_constants_and_copies(data, slots),
        *_giveaways(data, slots),
        *_leaks(data),
        *_lacking_inputs(data),
    ]


def _one_class(data: Data) -> Iterator[str]:
    target = data.schema.target
    for split in ("val", "test") if not target.is_numeric else ():
        held = {target.position(text) for text in data.splits[split].table.values(target.name).texts}
        if len(held) == 1:
            yield f"Every {split} row has {target.values[held.pop()]!r} in {target.name!r}, so its figures say little."


def equal_measurements(data: Data) -> str | None:
    """Only `inspect` says this, since it holds for every table of a few yes-or-no columns."""
    may_hide_copies = data.coarse and kind_of(data.layout).are_values and not data.group and not data.layout.id
    if may_hide_copies and (equal := int(np.isin(data.test.digests, data.train.digests).sum())):
        return (
            f"{equal:,} test cases equal a training case in all measurements. These take so few values that it may "
            "be chance. If the table repeats cases, name the column that identifies them with --group."
        )
    return None


def _leaks(data: Data) -> Iterator[str]:
    if data.coarse and not kind_of(data.layout).are_values:
        yield "The table repeats five different inputs or fewer, so the figures say nothing about new ones."
    inputs = {"image": "files", "text": "texts"}.get(data.layout.input_kind, "inputs")
    for (first, earlier), (second, cases) in combinations(data.splits.items(), 2):
        share = f"The {first} and {second} splits share"
        if len(rows := np.flatnonzero(cases.repeats(earlier, data.coarse))):
            yield (
                f"{share} {inputs}, which flatters the results: {len(rows):,} of the {len(cases):,} {second} cases, "
                f"in {cases.table.name}, row {numbered(cases.table.lines[rows])}."
            )
        for column in filter(None, (data.group, data.layout.id)):
            if both := sorted(_values(earlier.table, column) & _values(cases.table, column)):
                yield f"{share} values of {column!r}, which flatters the results: {listed(both, 2)}."


def _values(table: Table, column: str) -> set[str]:
    return {folded(text) for text in table.present(column).texts if text} if table.has(column) else set()


def _lacking_inputs(data: Data) -> Iterator[str]:
    splits = data.splits.values()
    if absent := [cases.ids[row] for cases in splits for row in cases.inputs.absent()]:
        yield f"Image files are not in {data.layout.images}: {listed(absent, 5)}. See --images and --skip-unreadable."
    texts = [(cases.ids, cases.inputs.texts) for cases in splits if isinstance(cases.inputs, Texts)]
    if empty := [case for ids, cells in texts for case, text in zip(ids, cells, strict=True) if not text]:
        yield f"The text is empty in the cases {listed(empty, 5)}."


def _constants_and_copies(data: Data, slots: NDArray[np.float32]) -> Iterator[str]:
    """Two concepts are copies if they divide the training rows in the same way, whatever their values are called."""
    schema, table = data.schema, data.train.table
    slots = np.nan_to_num(slots, nan=np.inf)
    column = table.values(schema.target.name)
    target = column.mapped(schema.target.key).codes
    alike = defaultdict[bytes, list[str]](list)
    for concept, span in zip(schema.concepts, schema.spans, strict=True):
        labels = slots[:, span]
        codes, known = _row_codes(labels), np.isfinite(labels).any(1)
        if not known.any() or (concept.is_sparse and known.sum() < _FEWEST_ROWS):
            continue
        if (np.where(np.isfinite(labels), labels, -np.inf).max(0) <= labels.min(0)).all():
            yield f"{concept.name!r} is constant in the training rows, so nothing can be learnt of it."
        elif known.sum() >= _FEWEST_ROWS:
            # Continuous concepts are compared by value, since any two that differ in every row divide the rows alike.
            is_amount = concept.kind == "continuous"
            alike[(labels.round(4) + 0 if is_amount else np.where(known, codes, -1)).tobytes()].append(concept.name)
            if is_amount and schema.target.kind == "continuous":
                amounts = column.amounts[known]
                copies = np.ptp(amounts) > 0 and abs(np.corrcoef(labels[known, 0], amounts)[0, 1]) > 0.9999
            else:
                own, distinct = pd.factorize(codes[known])
                copies = len(distinct) < len(own) and np.array_equal(own, pd.factorize(target[known])[0])
            if copies and not concept.by_class:
                yield f"{concept.name!r} copies the target {schema.target.name!r}. Leave it out with --ignore."
    for names in alike.values():
        if len(names) > 1:
            yield f"The concepts {listed(names)} are duplicates in the training rows. Keep one, and --ignore the rest."


def _row_codes(matrix: np.ndarray) -> Rows:
    """A number per distinct row, in the order in which they first come."""
    codes = pd.factorize(matrix[:, 0])[0]
    for entries in matrix.T[1:]:
        own, distinct = pd.factorize(entries)
        codes = pd.factorize(codes * len(distinct) + own)[0]
    return codes


def _giveaways(data: Data, slots: NDArray[np.float32]) -> Iterator[str]:
    """Concepts that determine the target in training: one that subdivides the classes, or a yes/no for each class."""
    schema = data.schema
    if schema.target.is_numeric:
        return
    target = targets(data.train.table, schema.target)
    remedy, ticks = "Then one answer is the label. Leave out what an expert would not know, with --ignore.", {}
    for concept, span in zip(schema.concepts, schema.spans, strict=True):
        known = np.isfinite(slots[:, span]).all(1)
        if concept.by_class or known.sum() < _FEWEST_ROWS:
            continue
        if concept.kind == "binary" and len(set(target[slots[:, span.start] == 1])) == 1:
            ticks[concept.name] = slots[:, span.start] == 1
        if concept.kind == "categorical":
            codes, classes = _row_codes(slots[known, span]), target[known]
            values, pairs = codes.max() + 1, len(np.unique(codes * schema.outputs + classes))
            if 1 < len(set(classes)) < values == pairs <= known.sum() / 3:
                yield f"{concept.name!r} determines the target {schema.target.name!r}. {remedy}"
    if len(ticks) > 1 and (count := np.sum(list(ticks.values()), 0)).max() == 1 and len(set(target[count == 0])) <= 1:
        yield f"{listed(ticks, 5)} together determine the target {schema.target.name!r}. {remedy}"


def _rater_columns(concepts: Sequence[Concept], table: Table) -> Iterator[str]:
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
