"""The concepts and classes in a store's answers, across all models that were served on it."""

import json
from collections.abc import Iterator, Mapping, Sequence

from pydantic import ValidationError

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.errors import InputError, listed, unknown
from coachable.review.store import journal
from coachable.review.store.database import Store, StoreFailure
from coachable.review.store.names import NONE_OF_THESE, Names
from coachable.review.store.reviews import reviewed
from coachable.schema import Concept, Schema
from coachable.tables.layout import Layout

_Rename = tuple[str | None, str, str]
"""The concept, if one of its values is meant; the old name; and the new one."""


def stored_model(store: Store) -> tuple[Schema, Layout]:
    """The schema and layout of the model that was served last, with any further concepts that have answers."""
    found = store.rows("SELECT schema, layout FROM model")
    if not found:
        raise InputError(f"{store.folder} holds no reviews.")
    try:
        schema, layout = Schema.model_validate_json(found[0][0]), Layout.model_validate_json(found[0][1])
    except ValidationError as error:
        raise StoreFailure(f"{store.path} is damaged: its description of the model cannot be read.") from error
    names = Names(store)
    answered = {names.concept(name) for (name,) in store.rows("SELECT DISTINCT name FROM actions")}
    return with_concepts(schema, [c for c in _concepts(store, "true") if c.name in answered]), layout


def with_concepts(schema: Schema, concepts: Sequence[Concept]) -> Schema:
    more = [concept for concept in concepts if folded(concept.name) not in map(folded, schema.names)]
    return Schema.model_validate(schema.model_dump() | {"concepts": (*schema.concepts, *more)})


def _concepts(store: Store, condition: str) -> list[Concept]:
    rows = store.rows(f"SELECT definition FROM concepts WHERE {condition} ORDER BY rowid")
    return [Concept.model_validate_json(definition) for (definition,) in rows]


def named_concepts(store: Store) -> list[Concept]:
    """Those that people have named on the rating page."""
    renamed = Names(store).concepts
    return [concept for concept in _concepts(store, "named_by IS NOT NULL") if concept.name not in renamed]


def name_concept(store: Store, concept: Concept, reviewer: str, rate_first: Sequence[str]) -> None:
    with store.transaction() as database:
        row = (concept.name, concept.model_dump_json(), reviewer, json.dumps(rate_first))
        database.execute("INSERT OR REPLACE INTO concepts VALUES (?, ?, ?, ?)", row)
        database.execute("DELETE FROM claims WHERE reviewer = ?", (reviewer,))  # They start on these cases at once.


def withdraw_concept(store: Store, name: str) -> None:
    with store.transaction() as database:
        database.execute("UPDATE concepts SET named_by = NULL WHERE name = ?", (name,))


def rate_first(store: Store) -> list[str]:
    """The digests of the cases that teach most about the concept that was named last."""
    rows = store.rows("SELECT rate_first FROM concepts WHERE named_by IS NOT NULL ORDER BY rowid DESC LIMIT 1")
    return [digest for (digests,) in rows for digest in json.loads(digests)]


def named_classes(store: Store, target: Concept) -> list[str]:
    """The classes that people have named and the model lacks, under their present names."""
    names = Names(store)
    named = (str(names.value(target.name, name)) for (name,) in store.rows("SELECT name FROM classes ORDER BY rowid"))
    return [name for name in dict.fromkeys(named) if name not in (*target.values, NONE_OF_THESE)]


def set_model(store: Store, fingerprint: str, schema: Schema, layout: Layout, renamed: Mapping[str, str]) -> None:
    """Make this the store's model. If another was served before, the answers are kept and the queue is ranked again.

    `renamed` gives the model's name for a stored concept, or for a stored `concept::value`.
    """
    if (known := store.rows("SELECT fingerprint FROM model")) == [(fingerprint,)] and not renamed:
        return
    with store.exclusive():
        with store.transaction() as database:
            for concept, old, new in _renames(store, schema, renamed):
                journal.insert(database, "renames", {"concept": concept, "old": old, "new": new})
            if known:
                require_compatible(store, schema, layout)
            database.execute("DELETE FROM model")
            row = (fingerprint, schema.model_dump_json(), layout.model_dump_json())
            database.execute("INSERT INTO model VALUES (?, ?, ?)", row)
            database.executemany(
                """INSERT INTO concepts (name, definition) VALUES (?, ?)
                ON CONFLICT (name) DO UPDATE SET definition = excluded.definition""",
                [(concept.name, concept.model_dump_json()) for concept in schema.concepts],
            )
            database.execute("UPDATE cases SET priority = NULL")
        known_here = {*schema.names, *(concept.name for concept in named_concepts(store))}
        if unused := [name for name in stored_model(store)[0].names if name not in known_here]:
            log.warning(
                "This model lacks %s. The answers about that are kept and exported. If it has another name now, "
                "serve the model once with --renamed OLD=NEW.",
                listed(unused, 5),
            )


def _renames(store: Store, schema: Schema, renamed: Mapping[str, str]) -> Iterator[_Rename]:
    """The renames that the user asked for, and the reversal of earlier ones whose old name this model still uses.

    The caller stores each one before the next is computed.
    """
    concepts = {concept.name: concept for concept in (*schema.concepts, schema.target)}
    stored = [name for (name,) in store.rows("SELECT name FROM concepts UNION SELECT name FROM actions") if name]
    for old, new in Names(store).concepts.items():
        if old in concepts:
            yield None, old if new in concepts else new, old
    for given, new in sorted(renamed.items(), key=lambda pair: "::" in pair[0]):
        old, _, value = given.partition("::")
        if old not in stored:
            raise unknown("stored concept", old, stored)
        if (name := Names(store).concept(old) if value else new) not in concepts:
            raise unknown("concept", name, concepts)
        if (value in concepts[name].values) if value else (old in concepts):
            raise InputError(f"This model still has {given!r}, so that cannot be renamed.")
        concept = concepts[name]
        yield (name, value, concept.values[concept.position(new)]) if value else (None, old, new)
    for name, concept in concepts.items():
        for old, new in Names(store).values[name].items():
            if old in concept.values:
                yield name, old if new in concept.values else new, old


def require_compatible(store: Store, schema: Schema, layout: Layout) -> None:
    if lacking := _first_mismatch(store, schema, layout):
        raise InputError(
            f"The reviews in {store.folder} have {lacking}, and this model does not. If it was only renamed, "
            "serve the model once with --renamed OLD=NEW. Otherwise choose another folder with --store."
        )


def _first_mismatch(store: Store, schema: Schema, layout: Layout) -> str | None:
    """The first input, target or value in the answers that the model would misread. A missing concept is allowed."""
    if ((old := stored_model(store)[1]).input_kind, old.input) != (layout.input_kind, layout.input):
        return f"the {old.input_kind} input {', '.join(old.input)}"
    concepts = {concept.name: concept for concept in schema.concepts}
    classes = (*named_classes(store, schema.target), NONE_OF_THESE)
    for case in reviewed(store):
        for action in (action for said in case.by_reviewer.values() for action in said.values()):
            if action.kind == "decision" and action.name != schema.target.name:
                return f"the target {action.name!r}"
            concept = schema.target if action.kind == "decision" else concepts.get(action.name)
            if concept and not journal.is_valid(concept, action.value) and action.value not in classes:
                return f"the value {action.value!r} of {action.name!r}"
    return None
