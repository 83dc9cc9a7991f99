"""`train`: from a data set to a finished model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

import torch
from torch import nn

from coachable._utils.console import log
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Tried
from coachable.asking.stopping import Guarantee
from coachable.data.cases import Data
from coachable.data.checks import NO_CONCEPT
from coachable.data.labels import targets
from coachable.errors import InputError
from coachable.explain.covering import map_ratios
from coachable.features.devices import best_device
from coachable.inputs.kinds import require_readable
from coachable.learning.costs import stated_costs
from coachable.learning.figures import UNAIDED, with_figures
from coachable.learning.guarantee import calibration_cases, fit_stopping_rule
from coachable.learning.pipeline import fit_posthoc
from coachable.model.model import Model
from coachable.model.provenance import origins
from coachable.nn.bottlenecks import LogitBottleneck, bottleneck_named
from coachable.scoring.intervals import independent_groups
from coachable.scoring.metrics import METRIC_NAMES, metric_of
from coachable.scoring.numbers import format_metric
from coachable.settings import Settings
from coachable.training.defaults import schema_for
from coachable.training.effort.candidates import best_candidates, can_choose, quick_candidates
from coachable.training.effort.race import cheapest_that_will_do, race
from coachable.training.effort.trials import squared_errors
from coachable.training.weights import data_to_resume, fit_weights, preset_for, untrained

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
    data = data_to_resume(data, checkpoint, calibration=guarantee is not None)
    schema = schema_for(data, settings)
    if guarantee:
        data = data.with_calibration()
        calibration_cases(data, guarantee, settings.positive)
    elif data.calibration is not None:
        log.warning("The calibration split is not used, because no --max-error is given.")
    stated_costs(schema, settings, targets(data.val.table, schema.target))  # Mistakes show before any slow work.
    if len(data.train) < 2 * settings.devices * settings.nodes:
        raise InputError(f"{len(data.train)} training cases are too few: each device needs at least two.")

    has_choice = backbone is None and not data.is_legacy and can_choose(data, settings)
    with _naming_all_bad_files(data, settings):
        if has_choice and settings.effort == "best":
            model, val = _best(data, given, checkpoint)
        else:
            if settings.effort == "best":
                log.warning("The effort `best` has nothing to try: it needs one input, with a pretrained backbone.")
            if has_choice and (sizes := quick_candidates(data, settings)):
                on_one_device = given.model_copy(update={"devices": 1, "nodes": 1})
                given = cheapest_that_will_do(sizes, data, on_one_device).applied(given)
            model, val = _fit(data, given, backbone, checkpoint)
    if guarantee:
        calibration = model.encode(calibration_cases(data, guarantee, settings.positive))
        rule = fit_stopping_rule(model.fitted, val, calibration, guarantee)
        model = replace(model, fitted=model.fitted.with_choices(stopping=rule))
    model = with_figures(model, val, {name: len(cases) for name, cases in data.splits.items() if len(cases)})
    if not model.is_replica:
        _advise(model, has_choice and settings.effort == "quick" and settings.finetune is None)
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


def _best(data: Data, given: Settings, checkpoint: str | PathLike[str] | None) -> tuple[Model, EncodedCases]:
    """The race's finalists learn from all cases. The last, which is the slow one, has the checkpoint."""
    settings = given.resolved(data.preset)
    if settings.devices * settings.nodes > 1:
        raise InputError("The effort `best` runs on one device. Give what it chooses to a run on several.")
    candidates = best_candidates(data, settings, on_cpu=best_device(settings.accelerator).type == "cpu")
    finalists, tried = race(candidates, data, given)
    finished = []
    for candidate in finalists:
        log.info("\nTraining on all cases: %s.", candidate)
        model, val = _fit(data, candidate.applied(given), None, checkpoint if candidate is finalists[-1] else None)
        with torch.no_grad():
            outputs = torch.cat([state.outputs.cpu() for state, _, _ in val.batches(model.belief())])
        loss = float(squared_errors(outputs, torch.tensor(val.target)).mean())
        log.info("Its validation loss is %.4f.", loss)
        tried.append(Tried(candidate=str(candidate), cases=len(data.train), loss=loss))
        finished.append((loss, candidate, model, val))
    _, winner, model, val = min(finished, key=lambda entry: entry[0])
    log.info("The best is %s.", winner)
    return replace(model, fitted=model.fitted.with_choices(tried=tuple(tried))), val


def _fit(
    data: Data, given: Settings, backbone: nn.Module | None, checkpoint: str | PathLike[str] | None
) -> tuple[Model, EncodedCases]:
    """The model, and its validation cases."""
    with untrained(data, given, backbone) as (network, splits, settings):
        encoder, device = splits.encoder, splits.encoder.device
        history, rank = fit_weights(network, splits, settings, None if checkpoint is None else Path(checkpoint))
        network.to(device).eval().requires_grad_(False)
        if isinstance(network.bottleneck, LogitBottleneck):
            chunks = splits.encoded_splits[0].chunks(network)
            network.bottleneck.set_anchors(torch.cat([chunk.encoding(network).scores for chunk in chunks]))
        torch.manual_seed(settings.seed)
        seen, val = splits.encoded_splits
        val = replace(val, groups=independent_groups(data.val, data.group))
        fitted = fit_posthoc(encoder, network, settings, seen, val)
        ratios = map_ratios(fitted.belief(), encoder, data.val.inputs, val, data.layout.input)
        known = {
            name: {c: r for c, r in own.items() if c not in fitted.unknown_concepts} for name, own in ratios.items()
        }
        fitted = fitted.with_choices(map_ratios=known)
    return Model(settings, data.layout, encoder, network, fitted, history, origins(data), data.splits, rank > 0), val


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
