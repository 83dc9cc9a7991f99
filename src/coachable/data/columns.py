"""A table's schema: which columns are concepts, and which concepts come only from a config or a textbook."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coachable._utils import limits
from coachable._utils.console import log
from coachable._utils.spelling import folded, truth, value_key
from coachable.data import splits
from coachable.data.infer_schema import NotAConcept, infer_concept, infer_target
from coachable.data.labels import is_ticks, slots_of
from coachable.data.roles import bookkeeping_role, holds_split_codes, name_warning
from coachable.data.textbook import Textbook
from coachable.errors import InputError, did_you_mean, listed, unknown
from coachable.options import ConceptOptions, DataOptions
from coachable.schema import Concept, Schema
from coachable.tables.layout import NOTE_COLUMNS, Layout
from coachable.tables.table import Column, Table


def with_declared_columns(table: Table, options: DataOptions, textbook: Textbook | None) -> Table:
    """With an empty column for each concept that only the config or the textbook has."""
    named = [*(textbook.names if textbook else ()), *(name for name, own in options.describe.items() if own.values)]
    roles = (options.target, options.split, options.group, options.id)
    taken = {*map(folded, [*table.columns, *filter(None, roles)]), *table.tick_groups}
    new = {folded(name): name for name in reversed(named) if folded(name) not in taken}
    if not new:
        return table
    unnamed = [*table.without(named).columns, *(table.tick_groups.keys() - set(map(folded, named)))]
    for name in new.values():
        if hint := did_you_mean(name, set(unnamed) - set(options.input), 0.85):
            log.warning("Warning: %s has no column %r, so that concept has no ratings. %s", table.name, name, hint)
    blank = Column([""], np.zeros(len(table), dtype=np.intp))
    return replace(table, columns=table.columns | {name: blank for name in named if name in new.values()})


def read_schema(
    train: Table, tables: Sequence[Table], layout: Layout, options: DataOptions, textbook: Textbook | None
) -> tuple[Schema, tuple[str, ...]]:
    """The schema, and the columns that have no use. `tables` hold the rows of all splits."""
    roles = [train.find(n) for n in (options.target, layout.split, options.group, options.id) if n and train.has(n)]
    roles += filter(train.has, layout.input)
    columns, described = _concept_columns(train, roles, layout, options)
    names = list({folded(n := train.concept_of(name)): n for name in columns}.values())
    limits.SLOTS.check(len(names), train.name)
    for name in options.describe:
        if not train.has(name) and folded(name) not in train.tick_groups:
            raise unknown("concept", name, [*names, roles[0]])

    labels, *tables = (table.without(set(train.columns) - {*columns, roles[0]}) for table in (train, *tables))
    target = infer_target(tables, roles[0], described.get(folded(roles[0]), ConceptOptions()), labels)
    textbook = textbook and textbook.for_classes(target)
    concepts, named = [], {*described, *map(folded, train.select([*options.as_written, *options.concepts]))}
    for name in names:
        try:
            if folded(name) not in named and train.has(name) and (role := bookkeeping_role(train, name)):
                raise NotAConcept(f"it looks like {role}. To ask about it, name it in --as-written")
            concept = _concept(labels, tables, name, described.get(folded(name), ConceptOptions()), textbook)
        except NotAConcept as reason:
            if folded(name) in map(folded, options.concepts):
                raise InputError(f"{name!r} cannot be a concept: {reason}. See --kind.") from None
            log.warning("Set aside column %r: %s.", name, reason)
            continue
        concept = textbook.described(concept, target) if textbook else concept
        question = concept.question or train.questions.get(name) or _wording(concept, layout.reading.units.get(name))
        is_sparse = bool(np.isfinite(slots_of(labels, concept)).any(1).mean() < 0.5)
        concepts.append(concept.model_copy(update={"question": question, "is_sparse": is_sparse}))
        is_ambiguity = train.has(name) and not layout.split and holds_split_codes(train, name)
        if not (options.concepts or folded(name) in named or is_ambiguity) and (warning := name_warning(name)):
            log.warning("Warning: %s", warning)
    limits.SLOTS.check(sum(concept.slots for concept in concepts), train.name)

    panels = [
        {"name": name, "concepts": _members(panel.concepts, concepts), "cost": panel.cost}
        for name, panel in options.panels.items()
    ]
    kept = {folded(concept.name) for concept in concepts}
    used = {*roles, *(name for name in columns if folded(train.concept_of(name)) in kept)}
    schema = Schema.parse({"concepts": concepts, "target": target, "panels": panels}, "Panels")
    return schema, tuple(name for name in train.columns if name not in used)


def _concept_columns(
    train: Table, roles: Sequence[str], layout: Layout, options: DataOptions
) -> tuple[list[str], dict[str, ConceptOptions]]:
    """The columns that may be concepts, and by folded name what is stated of them. `roles` starts with the target."""
    taken = {*roles, *train.select(options.ignore), *layout.reading.sources, *layout.reading.kept_rows}
    if twice := [name for name in options.concepts if train.has(name) and train.find(name) in taken]:
        raise InputError(f"{twice[0]!r} cannot be a concept: it has another role, or is ignored.")
    columns = train.select(options.concepts) or list(train.without([*NOTE_COLUMNS, *train.bookkeeping]).columns)
    columns = [name for name in columns if name not in taken and not splits.names_splits(train.text(name))]
    for name in sorted(train.unnamed.intersection(columns) if not options.concepts else ()):
        log.info("Set aside %s, which has no header, as a saved index has none.", name)
        columns.remove(name)
    if ticked := [name for name in (*columns, roles[0]) if name in train.ticked]:
        log.info("Took the blanks among the ticks to mean no in %s.", listed(ticked, 5))
    described = {folded(name): description for name, description in options.describe.items()}
    for name, ticks in _repeated_as_ticks(train, columns).items():
        log.info("Set aside %s, which repeat the values in %r.", listed(ticks.values(), 3), name)
        columns = [other for other in columns if other not in ticks.values()]
        own = described.get(folded(name), ConceptOptions())
        described[folded(name)] = own.model_copy(update={"kind": "multilabel", "values": own.values or tuple(ticks)})
    return columns, described


def _concept(
    train: Table, tables: Sequence[Table], name: str, options: ConceptOptions, textbook: Textbook | None
) -> Concept:
    """Where no training case is rated, a textbook takes the training table's place."""
    if not textbook or not textbook.has(name):
        return infer_concept(tables, name, options, train)
    written = train.values(name).texts if train.has(name) else []
    book = textbook.one_value_a_row(name, {value_key(text) for text in (options.values or written) if text})
    if any(written) or not train.has(name):
        return infer_concept([*tables, book], name, options, train)
    if book.has(name) and not options.values and {truth(t) for t in book.values(name).texts if t} in ({True}, {False}):
        options = options.model_copy(update={"values": ("no", "yes")})
    return infer_concept([book, *tables], name, options)


def _wording(concept: Concept, unit: str | None) -> str | None:
    """A question that names the unit, if there is one."""
    return unit and re.sub(r"(: [^:]*|\?)$", lambda end: f" ({unit}){end[0]}", concept.wording)


def _repeated_as_ticks(table: Table, names: Sequence[str]) -> dict[str, dict[str, str]]:
    """KoboToolbox and ODK export a list with spaces between its values, and also a column `name/value` for each."""
    found = defaultdict[str, dict[str, str]](dict)
    for name in names:
        parent, _, value = name.rpartition("/")
        if parent and parent in names and is_ticks(table, name):
            found[parent][value] = name
    return {name: own for name, own in found.items() if set(" ".join(table.present(name).texts).split()) <= own.keys()}


def _members(patterns: Sequence[str], concepts: Sequence[Concept]) -> list[str]:
    """The concepts that names or globs mean. A pattern that means none stays, for the schema to refuse."""
    names, members = {folded(concept.name): concept.name for concept in concepts}, list[str]()
    for pattern in patterns:
        keys = [folded(pattern)] if folded(pattern) in names else fnmatch.filter(names, folded(pattern))
        members += [names[key] for key in keys] or [pattern]
    return list(dict.fromkeys(members))
