"""coachable as scikit-learn estimators. They only convert, and leave the work to `train` and `Model.predict`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from coachable._utils.spelling import folded
from coachable.asking.prediction import Prediction
from coachable.data.read import HELD_OUT, read_described
from coachable.errors import InputError
from coachable.settings import Settings
from coachable.tables.load import load_table
from coachable.tables.table import MISSING
from coachable.training.train import train

_TARGET = "target"


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(self, settings: Mapping[str, Any] | None = None, random_state: Any = 0) -> None:
        self.settings, self.random_state = settings, random_state

    def _inputs(self, X: Any, reset: bool) -> pd.DataFrame:
        X = list(X) if isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype.kind in "OU" else X
        if isinstance(X, list | tuple | pd.Series) and len(X) and not np.issubdtype(type(next(iter(X))), np.number):
            X = X if isinstance(next(iter(X)), list | tuple | np.ndarray) else pd.DataFrame({"input": list(X)})
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = pd.DataFrame(validate_data(self, X, reset=reset, ensure_all_finite="allow-nan", ensure_min_samples=1))
        names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(X.shape[1])])
        return X.set_axis(list(names), axis=1).reset_index(drop=True)  # type: ignore[no-any-return]

    def _fit(self, X: Any, target: NDArray[Any], strata: NDArray[Any], concepts: Any, described: Any) -> Self:
        inputs, rng = self._inputs(X, reset=True), check_random_state(self.random_state)
        ratings = pd.DataFrame(index=inputs.index) if concepts is None else pd.DataFrame(concepts)
        check_consistent_length(inputs, target, ratings)
        if len(inputs) < 4:
            raise InputError(f"Training and validation need at least 4 cases, but n_samples={len(inputs)}.")
        ratings = ratings.reset_index(drop=True).rename(columns=lambda n: n if isinstance(n, str) else f"concept {n}")
        name = _TARGET + "_" * sum(column.lower().startswith(_TARGET) for column in [*inputs, *ratings])
        frame = pd.concat([inputs, ratings, pd.Series(target, name=name)], axis=1)

        # Each stratum's first case is for training. The caller holds the test cases back, so there is no test split.
        order = rng.permutation(len(frame))
        rank = pd.Series(strata[order]).groupby(strata[order]).cumcount().to_numpy()
        is_val = np.isin(np.arange(len(frame)), order[rank % round(1 / HELD_OUT) == 1])
        fields: dict[str, Any] = {"input": list(inputs), "target": name, "concepts": list(ratings)}
        fields |= {"val": frame[is_val], "test": frame[is_val], "skip_rows": "none", "describe": {name: described}}
        data = read_described(load_table(frame[~is_val]), fields)
        data = replace(data, test=data.test.take(np.arange(0)))
        defaults = {"seed": int(rng.randint(2**31))} | ({"model": "blackbox"} if concepts is None else {})
        self.model_ = train(data, Settings.parse(defaults | dict(self.settings or {})))
        return self

    def _predictions(self, X: Any) -> list[Prediction]:
        check_is_fitted(self, "model_")
        return self.model_.predict(self._inputs(X, reset=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class ConceptClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A scikit-learn classifier. After `fit`, `model_` is the `Model`, which can explain and ask.

    Args:
        settings: Fields of `Settings`, as a mapping.
        random_state: It seeds training, and draws the 15% of the cases that are held out for validation.

    Example:
        >>> import coachable
        >>> X, ratings = frame.filter(like="x"), frame[["round", "colour"]]
        >>> fitted = coachable.ConceptClassifier({"epochs": 2}).fit(X[:200], frame.label[:200], concepts=ratings[:200])
        >>> fitted.predict_proba(X[200:205]).shape
        (5, 3)
    """

    def fit(self, X: Any, y: Any, concepts: Any = None) -> Self:
        """Train a model.

        Args:
            X: An array of numbers; a list of image paths, PIL images or texts; or a frame with any such columns.
            y: The classes.
            concepts: A frame or array of ratings, with a row per case and gaps allowed. None gives a black box.

        Returns:
            The estimator.

        Raises:
            InputError: If there are too few cases or classes, or an input or a rating cannot be read.
        """
        check_classification_targets(y := _column(y))
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("A classifier needs at least two classes, but y holds one class.")
        blanks = set(map(folded, MISSING))  # In quotes, a class called NA is not taken for a gap.
        names = [f'"{label}"' if folded(str(label)) in blanks else str(label) for label in self.classes_]
        return self._fit(X, np.array(names)[codes], codes, concepts, {"kind": "categorical", "values": names})

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Predict without answers.

        Args:
            X: As in `fit`.

        Returns:
            The probability of each of `classes_`, with a row per case.
        """
        found = self._predictions(X)
        return np.array([[own.probabilities[name] for name in self.model_.schema.target.values] for own in found])

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict without answers.

        Args:
            X: As in `fit`.

        Returns:
            The labels.
        """
        found = self._predictions(X)
        return np.asarray(self.classes_[[self.model_.schema.target.position(own.label) for own in found]])


class ConceptRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A scikit-learn regressor, with the arguments and the `model_` of `ConceptClassifier`."""

    def fit(self, X: Any, y: Any, concepts: Any = None) -> Self:
        """Train a model.

        Args:
            X: As in `ConceptClassifier.fit`.
            y: The numbers.
            concepts: As in `ConceptClassifier.fit`.

        Returns:
            The estimator.
        """
        y = _column(y).astype(float)
        return self._fit(X, y, np.zeros(len(y), dtype=int), concepts, "continuous")

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predict without answers.

        Args:
            X: As in `fit`.

        Returns:
            The numbers.
        """
        return np.array([own.label for own in self._predictions(X)])


def _column(y: Any) -> NDArray[Any]:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    return np.asarray(column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True))
