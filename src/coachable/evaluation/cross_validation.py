"""Training a model's recipe again on each fold of its cases."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

import numpy as np

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.data.cases import Cases, Data
from coachable.data.folds import folds
from coachable.data.new_cases import layout_for
from coachable.data.read import check_labels, labelled_cases
from coachable.data.reshape import as_trained
from coachable.errors import InputError
from coachable.model.model import NO_RECORDS, Model
from coachable.model.provenance import with_own_joins
from coachable.tables.layout import Layout
from coachable.tables.load import TableSource, load_table
from coachable.training.train import train


def fold_models(
    model: Model, source: Cases | TableSource | None, images: str | PathLike[str] | None, by: int | str
) -> Iterator[tuple[Model, Cases]]:
    """Each fold's model, with the cases that it has not seen. The folds are those that `compare` would make."""
    if isinstance(by, int) and by < 2:
        raise InputError(f"Cross-validation takes at least 2 folds, or the name of a column, not {by}.")
    if model.encoder.backbone.architecture.family == "custom":
        raise InputError("Your own backbone has learnt from these cases. Cross-validate it with `coachable.compare`.")
    each, rule = folds(_data(model, source, images, by), by), model.fitted.choices.stopping
    settings = model.settings.model_copy(update={"logger": None, "accelerator": model.network.device.type})
    for number, data in enumerate(each, 1):
        log.info("Fold %d of %d", number, len(each))
        with without_warnings():  # The pooled cases are judged instead.
            trained = train(data, settings, guarantee=rule.guarantee if rule else None)
        yield trained, data.test


@contextmanager
def without_warnings() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def _data(model: Model, source: Cases | TableSource | None, images: str | PathLike[str] | None, by: int | str) -> Data:
    """A column of folds is kept, though training left it out."""
    layout = model.layout
    layout = layout.model_copy(update={"unused": tuple(n for n in layout.unused if folded(n) != folded(str(by)))})
    if source is None:
        parts = _own_splits(model, layout, images)
    elif isinstance(source, Cases):
        parts = [source]
    else:
        table = as_trained(with_own_joins(load_table(source, layout.missing), model.origins), layout)
        layout = layout_for(table, layout, images)
        parts = [labelled_cases(table, layout, model.schema.target.name)]
    check_labels(parts[0].table, model.schema)
    if isinstance(by, str) and source is None and not parts[0].table.has(by):
        raise InputError(f"The model's own cases have no column {by!r}. Give a table that has it.")
    if len(parts) == 1:  # Any division will do, since the folds pool it again.
        parts = [parts[0].take(rows) for rows in np.array_split(np.arange(len(parts[0])), 3)]
    coarse = any(origin.coarse for origin in model.origins.values()) if source is None else parts[0].is_coarse()
    return Data(model.schema, layout.model_copy(update={"images": parts[0].images}), *parts, coarse=coarse)  # type: ignore[arg-type, misc]


def _own_splits(model: Model, layout: Layout, images: str | PathLike[str] | None) -> list[Cases]:
    """Those of one file are read as one, so that their rows keep their numbers."""
    if model.records is None:
        raise InputError(f"{NO_RECORDS} Give the table of all cases.")
    origins = {name: model.origins[name] for name in ("train", "val", "test", "calibration") if name in model.origins}
    if origins["train"].task:
        raise InputError("A task has its paper's splits, so it cannot be divided into folds.")
    if not all(origin.path for origin in origins.values()):
        return [model.split(name) for name in origins]
    if len({(origin.path, origin.sheet) for origin in origins.values()}) == 1:
        rows = tuple(sorted(row for origin in origins.values() for row in origin.rows))
        origins = {"train": origins["train"].model_copy(update={"rows": rows, "digests": None})}
    return [origin.read(name, layout, None if images is None else str(images)) for name, origin in origins.items()]
