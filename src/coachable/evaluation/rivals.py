"""What scikit-learn's usual models reach on a table, from the measurements alone and with every answer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coachable.asking.encoded_cases import EncodedCases
from coachable.evaluation.experiment import Experiment, Trial
from coachable.scoring.intervals import Estimate

_TREES, _MOST_CASES = 100, 10_000
RIVALS = {"linear": "A linear model on the same features", "boosting": "Boosted trees", "forest": "A random forest"}


def rivals(experiment: Experiment, with_answers: bool) -> dict[str, Estimate]:
    """By the keys of `RIVALS`. There are none for other inputs, or where the records are not at hand.

    From the measurements alone, the linear model is the one that every model holds, so it is not fitted here.
    """
    records, target = experiment.model.records, experiment.model.schema.target
    if not (experiment.model.encoder.passthrough and (experiment.folds or (records and records.known))):
        return {}
    truth = np.concatenate([trial.labelled.target for trial in experiment.trials])
    found = {}
    for name in [*RIVALS][not with_answers :]:
        values = [_predicted(name, trial, trial.drawn(experiment.wrong), with_answers) for trial in experiment.trials]
        found[name] = Estimate.of(target, np.concatenate(values)[:, None], truth, experiment.groups)
    return found


def _predicted(name: str, trial: Trial, cases: EncodedCases, with_answers: bool) -> NDArray[Any]:
    """Decision values, as a trace has them."""
    encoder, target, train = trial.model.encoder, trial.model.schema.target, trial.model.known("train")
    train = train.sample(_MOST_CASES)
    is_rated = np.isfinite(train.answers).any(0) & with_answers

    def columns(own: EncodedCases) -> NDArray[np.float32]:
        measurements = own.features[:, encoder.width : encoder.width + encoder.passthrough]
        return np.hstack([measurements, own.answers[:, is_rated]])

    fitted = _estimator(name, target.is_numeric).fit(columns(train), train.target)
    if target.is_numeric or len(target.values) > 2:
        return np.asarray(fitted.predict(columns(cases)))
    return np.asarray(fitted.predict_proba(columns(cases))[:, -1])


def _estimator(name: str, is_number: bool) -> Any:
    from sklearn import ensemble, linear_model
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline

    if name == "boosting":
        boosting = ensemble.HistGradientBoostingRegressor if is_number else ensemble.HistGradientBoostingClassifier
        return boosting(max_iter=_TREES, early_stopping=False, random_state=0)
    if name == "forest":
        forest = ensemble.RandomForestRegressor if is_number else ensemble.RandomForestClassifier
        return forest(_TREES, random_state=0)
    linear = (
        linear_model.RidgeCV(np.logspace(-2, 4, 7)) if is_number else linear_model.LogisticRegression(max_iter=1000)
    )
    return make_pipeline(SimpleImputer(), linear)
