"""Choosing the cases to score. One that the model was fitted on is left out, or else warned of."""

from contextlib import suppress
from os import PathLike

import numpy as np

from coachable._utils.console import log
from coachable.data import splits
from coachable.data.cases import Cases
from coachable.data.new_cases import layout_for
from coachable.data.read import check_labels, labelled_cases
from coachable.data.reshape import as_trained
from coachable.errors import InputError
from coachable.model.model import Model
from coachable.model.provenance import Origin, packed, unpacked, with_own_joins
from coachable.tables.load import TableSource, load_table

_SEEN = "that the model was trained, validated, calibrated or updated on"


def held_out_cases(
    model: Model, source: Cases | TableSource | None, images: str | PathLike[str] | None = None
) -> tuple[Cases, list[str]]:
    """The cases to score, and sentences that warn of what was left out or flatters the figures.

    Cases that the model has seen are left out, unless they belong to a test split or no others are left.
    """
    cases, is_test_split = _requested(model, source, images)
    check_labels(cases.table, model.schema)
    used = ["train", "val", *(["calibration"] if model.fitted.choices.stopping else [])]
    used += ["update"] if "update" in model.origins else []
    origins = {name: _recovered(model, name) for name in used}
    warnings = []
    if unknown := [name for name, origin in origins.items() if origin.digests is None]:
        why = "since it came without its records." if model.records is None else "and they cannot be read again."
        warnings.append(
            f"Whether these cases are new to the model cannot be checked: it keeps no record of its "
            f"{' and '.join(unknown)} cases, {why}"
        )

    seen = np.any([origin.holds(cases) for origin in origins.values()], axis=0)
    count = f"{seen.sum():,} of the {len(cases):,} cases"
    if seen.all():
        warnings.append(f"All {len(cases):,} cases are ones {_SEEN}, so these figures say nothing about new cases.")
    elif seen.any() and (is_test_split or _is_own_test_split(model, cases)):
        warnings.append(f"{count} of this test split repeat inputs {_SEEN}, which flatters the figures.")
    elif seen.any():
        warnings.append(f"Left out {count}, because they are ones {_SEEN}.")
        cases, seen = cases.take(np.flatnonzero(~seen)), seen[~seen]

    inputs = np.concatenate([unpacked(origin.digests) for origin in origins.values()])
    alike = (np.isin(cases.digests, inputs) & ~seen).sum()
    if alike and not (is_test_split or _is_own_test_split(model, cases)):  # `inspect` says it of the training table.
        what = "measurements" if cases.inputs.are_values else "input"
        warnings.append(
            f"{alike:,} of the {len(cases):,} cases have the same {what} as cases {_SEEN}. With so few "
            "different values that happens by chance, so they are scored. Any that are copies flatter the figures."
        )
    groups = np.concatenate([unpacked(origin.groups) for origin in origins.values()])
    if related := (cases.in_groups(model.layout.group, groups) & ~seen).sum():
        warnings.append(
            f"{related:,} of the {len(cases):,} cases share their {model.layout.group!r} with cases {_SEEN}, "
            "so the figures may be better than for new groups."
        )
    return cases, warnings


def _requested(
    model: Model, source: Cases | TableSource | None, images: str | PathLike[str] | None
) -> tuple[Cases, bool]:
    """The cases, and whether they are named as a test split."""
    if isinstance(source, Cases):
        return source, False
    if source is None:
        if images is not None and "test" not in model.splits_at_hand and "test" in model.origins:
            return model.origins["test"].read("test", model.layout, str(images)), True
        return model.split("test"), True
    table, column = with_own_joins(load_table(source, model.layout.missing), model.origins), model.layout.split
    table = as_trained(table, model.layout)
    parts = splits.by_column(table, column) if column and table.has(column) else {}
    if "test" in parts and len(parts) > 1:
        log.warning("Using the %s test rows of %s.", f"{len(parts['test']):,}", table.name)
        table = table.take(parts["test"])
    cases = labelled_cases(table, layout_for(table, model.layout, images), model.schema.target.name)
    return cases, "test" in parts


def _is_own_test_split(model: Model, cases: Cases) -> bool:
    test = _recovered(model, "test")
    return test.digests == packed(cases.digests) and bool(test.holds(cases).all())


def _recovered(model: Model, split: str) -> Origin:
    """Where the records have no digests, they are taken from the table if that is still there."""
    origin = model.origins.get(split, Origin())
    if origin.digests is None:
        with suppress(InputError):
            cases = model.split(split)
            return origin.model_copy(update={"digests": packed(cases.digests), "coarse": cases.is_coarse()})
    return origin
