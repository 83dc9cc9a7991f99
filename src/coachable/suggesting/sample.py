"""A model's training and validation cases, as the arrays that the search takes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from coachable.asking.encoded_cases import EncodedCases
from coachable.errors import InputError
from coachable.model.model import Model
from coachable.suggesting.ridge import Floats, Ridge
from coachable.suggesting.search import Sample
from coachable.tables.table import Rows

_MOST_CASES, _MOST_COMPONENTS = 8000, 512
_FEWEST_GROUPS, _FEWEST_RATED, _ENOUGH_RATED = 5, 20, 50
_REMEDY = "Rate some with `coachable serve DIR --rate`, then run `coachable update`."
_FARTHEST = 6
"""In standard deviations. A feature is clipped there, so that one mistyped number makes no direction."""


@dataclass(frozen=True)
class RatedCases:
    sample: Sample
    cases: EncodedCases
    rows: Rows
    """Their positions in the training and validation splits, one after the other."""
    is_training: NDArray[np.bool_]
    is_measured: NDArray[np.bool_]
    """The cases on which a gain is measured. Their labels had no part in making their features."""
    project: Callable[[Floats], Floats]
    """From the encoder's features to the sample's."""


def rated_cases(model: Model) -> RatedCases:
    schema, rng = model.schema, np.random.default_rng(0)
    if not schema.concepts:
        raise InputError("A suggestion is what the concepts leave out, and this model has no concepts.")
    train = model.known("train")
    cases = EncodedCases.joined([train, model.known("val")]).with_textbook(schema)
    training, groups = len(train), cases.group_numbers.numpy()
    # The features tell something of a concept that was left blank, which would pass for a missing one.
    counts = np.isfinite(cases.answers).sum(1)
    is_rated = counts >= max(np.sort(counts)[-_ENOUGH_RATED:][0], 1)
    is_measured = ~np.pad(model.is_seen, (0, len(cases) - training))
    if is_rated.sum() < _FEWEST_RATED:
        raise InputError(f"A suggestion needs {_FEWEST_RATED} rated cases, and there are {is_rated.sum()}. {_REMEDY}")
    if (count := len(np.unique(groups[is_rated & is_measured]))) < _FEWEST_GROUPS:
        where = "" if is_measured.all() else " that the features were not learnt from"
        needed = f"{_FEWEST_GROUPS} independent rated cases or groups{where}"
        raise InputError(f"A suggestion needs {needed}, and there are {count}. {_REMEDY}")
    rows, others = (
        np.sort(rng.permutation(np.flatnonzero(among))[:_MOST_CASES])
        for among in (is_rated, ~np.isin(groups, groups[is_rated]))
    )
    one_hot = cases.target[:, None] if schema.target.is_numeric else np.eye(schema.outputs)[cases.target.astype(int)]
    target = one_hot.astype(np.float32)
    project = _reduction(model, cases.features[np.concatenate([rows, others])])
    if len(others) > len(rows):
        project = _with_probes(project, cases.features[others], target[others], groups[others])

    rated = cases.take(rows)
    concepts = rated.answers
    if np.isnan(concepts).any():
        concepts = np.where(np.isnan(concepts), rated.guesses(model.belief()).slots.numpy(), concepts)
    sample = Sample(project(rated.features), StandardScaler().fit_transform(concepts), target[rows], groups[rows])
    return RatedCases(sample, rated, rows, rows < training, is_measured[rows], project)


def _reduction(model: Model, features: Floats) -> Callable[[Floats], Floats]:
    """Standardised features, or their leading components. Measurements are read as they are, not through the MLP."""
    width, raw = model.encoder.width, model.encoder.passthrough
    columns = slice(width, width + raw) if raw else slice(width)
    scaler = StandardScaler().fit(features[:, columns])

    def standardised(rows: Floats) -> Floats:
        return np.asarray(scaler.transform(rows[:, columns]).clip(-_FARTHEST, _FARTHEST))

    if scaler.n_features_in_ <= _MOST_COMPONENTS:
        return standardised
    solver = "covariance_eigh" if scaler.n_features_in_ < len(features) else "randomized"
    pca = PCA(min(_MOST_COMPONENTS, len(features)), svd_solver=solver, random_state=0).fit(standardised(features))
    return lambda rows: pca.transform(standardised(rows))


def _with_probes(
    project: Callable[[Floats], Floats], features: Floats, target: Floats, groups: Rows
) -> Callable[[Floats], Floats]:
    """Adds the target as predicted from the unrated cases, weighted like all other features together.

    A few rated cases can then find a direction that they could not have learnt alone.
    """
    reduced = project(features)
    probes = Ridge(reduced, groups).fit(target)[0]
    weight = float(np.sqrt(reduced.var(0).sum() / max(probes(reduced).var(0).sum(), 1e-9)))
    return lambda rows: np.hstack([own := project(rows), weight * probes(own)])
