"""`train`: from a data set to a finished model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike

import numpy as np
import torch
from torch import nn

from coachable._utils.console import log
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.stopping import Guarantee
from coachable.data.cases import Data
from coachable.data.checks import NO_CONCEPT
from coachable.data.labels import targets
from coachable.errors import InputError
from coachable.explain.covering import map_ratios
from coachable.inputs.kinds import require_readable
from coachable.learning.costs import require_one_way_to_stop, require_positives, stated_costs
from coachable.learning.figures import UNAIDED, with_figures
from coachable.learning.pipeline import first_fitted, with_belief, with_policies, with_promises
from coachable.model.model import Model
from coachable.model.provenance import origins
from coachable.model.records import Known, Records, Reports
from coachable.nn.bottlenecks import LogitBottleneck, bottleneck_named
from coachable.scoring.guarantee import check_calibration
from coachable.scoring.intervals import small_split_warning
from coachable.scoring.metrics import METRIC_NAMES, metric_of
from coachable.scoring.numbers import format_metric
from coachable.settings import Settings
from coachable.training.checkpoints import Checkpoint, open_checkpoint
from coachable.training.defaults import schema_for
from coachable.training.effort.adapting import has_pretrained
from coachable.training.effort.best import with_effort
from coachable.training.weights import fit_weights, preset_for, untrained

_NEARLY_PERFECT = 0.99


def train(
    data: Data,
    settings: Settings | None = None,
    *,
    backbone: nn.Module | None = None,
    guarantee: Guarantee | None = None,
    checkpoint: str | PathLike[str] | None = None,
) -> Model:
    """Train a model, then fit its policies and how answers count. The same seed gives the same model.

    Args:
        data: From `read_table` or `read_task`.
        settings: By default, an IntCEM on a backbone that suits the inputs.
        backbone: Your own module from a batch of inputs to features. A copy of it is trained, unless none
            of its parameters requires a gradient.
        guarantee: Also set a stopping rule, on a calibration split that training never sees.
        checkpoint: A file that keeps the run's progress. If it exists, the run goes on from it.

    Returns:
        The model. If it does no better than its baselines on the validation cases, a warning is logged.

    Raises:
        InputError: If the settings do not fit the data, an input cannot be read, the calibration cases are too few
            for the guarantee, the checkpoint is another run's, or training diverges.

    Example:
        >>> import coachable
        >>> coachable.train(data, coachable.Settings(model="cbm", epochs=2)).settings.bottleneck
        'probability'
    """
    given = settings or Settings()
    settings = given.resolved(preset_for(data, backbone))
    bottleneck_named(settings.bottleneck)  # A wrong name is refused before any slow work.
    if not data.schema.concepts and settings.bottleneck != "none":
        raise InputError(NO_CONCEPT.format(data.train.table.name))
    data, run = open_checkpoint(checkpoint, data, given, backbone is not None, calibration=guarantee is not None)
    schema = schema_for(data, settings)
    if guarantee:
        check_calibration(data, guarantee, settings.positive)
    elif data.calibration is not None:
        log.warning("The calibration split is not used, because no --max-error is given.")
    stated_costs(schema, settings)  # Mistakes show before any slow work.
    require_one_way_to_stop(settings, guarantee)
    if settings.min_sensitivity and settings.positive:
        labels = np.concatenate([targets(cases.table, schema.target) for cases in (data.train, data.val)])
        require_positives(
            settings.min_sensitivity,
            settings.positive,
            int((labels == schema.target.position(settings.positive)).sum()),
        )
    if len(data.train) < 2 * settings.devices * settings.nodes:
        raise InputError(f"{len(data.train)} training cases are too few: each device needs at least two.")

    with _naming_all_bad_files(data, settings):
        model, _ = with_effort(_fit, data, given, backbone, run)
    records = model.full_records
    held_out = {
        name: cases for name, cases in data.splits.items() if name == "test" or (name == "calibration" and guarantee)
    }
    known = {name: model.as_known(cases, data.coarse, name != "test") for name, cases in held_out.items()}
    model = with_figures(
        with_promises(replace(model, records=replace(records, known=records.known | known)), None, guarantee)
    )
    if not model.is_replica:
        if warning := small_split_warning(data.test, data.group):
            log.warning("%s", warning)
        could_tune = backbone is None and has_pretrained(data, settings)
        _advise(model, could_tune and settings.effort == "quick" and settings.finetune is None)
    return model


@contextmanager
def _naming_all_bad_files(data: Data, settings: Settings) -> Iterator[None]:
    """Files that training will not decode are checked now. So are all, if a bad one would leave other ranks waiting."""
    unused = [cases.inputs for name, cases in data.splits.items() if name not in ("train", "val")]
    every = [cases.inputs for cases in data.splits.values()]
    if any(inputs.absent() for inputs in every) or settings.devices * settings.nodes > 1:
        require_readable(every)
    try:
        require_readable(unused)
        yield
    except InputError:
        require_readable(every)
        raise


def _fit(
    data: Data, given: Settings, backbone: nn.Module | None, checkpoint: Checkpoint | None
) -> tuple[Model, EncodedCases]:
    """The model, and its validation cases."""
    given = checkpoint.settings_for(given) if checkpoint else given
    with untrained(data, given, backbone) as (network, splits, settings):
        encoder, device = splits.encoder, splits.encoder.device
        history, rank = fit_weights(network, splits, settings, checkpoint)
        network.to(device).eval().requires_grad_(False)
        if isinstance(network.bottleneck, LogitBottleneck):
            chunks = splits.encoded_splits[0].chunks(network)
            network.bottleneck.set_anchors(torch.cat([chunk.encoding(network).scores for chunk in chunks]))
        schema, each = network.schema, zip(("train", "val"), splits.encoded_splits, strict=True)
        known = {name: Known.of(data.splits[name], schema, own.features, data.group, data.coarse) for name, own in each}
        nothing = Reports.unlabelled(np.zeros(0, dtype=np.intp), known["train"].encoded.answers[:0])
        records = Records(
            origins(data), nothing, known, None if encoder.passthrough else splits.seen_by_encoder, splits.copies
        )
        fitted = first_fitted(encoder, network, records)
        model = Model(settings, data.layout, encoder, network, fitted, history, records, data.splits, rank > 0)
        model, _ = with_belief(model, settings.evidence and bool(schema.concepts))
        fitted = with_policies(model).fitted
        ratios = map_ratios(fitted.belief(), encoder, data.val.inputs, known["val"].encoded, data.layout.input)
    ratios = {name: {c: r for c, r in own.items() if c not in fitted.unknown_concepts} for name, own in ratios.items()}
    return replace(model, fitted=fitted.with_choices(map_ratios=ratios)), known["val"].encoded


def _advise(model: Model, could_try_harder: bool) -> None:
    held_out, metric = model.fitted.choices.held_out, metric_of(model.schema.target)
    assert held_out
    model.warn_of_unknown_concepts()
    for warning in held_out.warnings:
        log.warning("%s", warning)
    unaided = held_out.figures.get(UNAIDED)
    if could_try_harder and unaided is not None and (metric == "rmse" or unaided < _NEARLY_PERFECT):
        found = f"{METRIC_NAMES[metric]} without answers is {format_metric(metric, unaided)} on validation cases"
        log.info("%s. --effort best looks worth it: it tries stronger models, in several times as long.", found)
