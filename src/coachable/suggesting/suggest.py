"""`suggest`: search the features, keep the directions that gain on held-out cases, and describe them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import stats

from coachable._utils.console import log
from coachable._utils.text import counted
from coachable.data.cases import Cases
from coachable.errors import InputError
from coachable.explain.wording import joined
from coachable.model.model import Model
from coachable.suggesting.pairs import pairs_of, rating_order
from coachable.suggesting.ridge import Floats, Ridge
from coachable.suggesting.sample import RatedCases, rated_cases
from coachable.suggesting.search import Direction, Search, out_of_fold
from coachable.suggesting.shortcuts import shortcuts_and_remarks
from coachable.suggesting.suggestion import Finding, Suggestion, Suggestions
from coachable.tables.table import Rows

_DIRECTIONS, _UNITS, _TO_RATE = 3, 4, 200
_SIGNIFICANCE = 0.025
_FEW_CASES = 30
_SAME = 0.5
"""A direction that correlates more with an earlier suggestion only refines that one."""
_LEAST_GAIN = 0.025
"""As a share of the variance of the number, or of the direction's class. Less is not worth a question."""


def suggest(model: Model) -> Suggestions:
    """Find what the features tell about the target beyond what the true concepts say.

    Args:
        model: From `train` or `load`. Its training and validation cases are used, never its test cases.

    Returns:
        Up to three suggestions, the most telling first. There are none where the concepts suffice or the rest is noise.

    Raises:
        InputError: If the training cases are not at hand, or fewer than 20 of them are rated.

    Example:
        >>> import coachable
        >>> len(coachable.suggest(model))  # Its concepts determine the label.
        0
    """
    known, target = rated_cases(model), model.schema.target
    measured = known.sample.take(known.is_measured)
    predictions = out_of_fold(known.sample, _DIRECTIONS)[:, known.is_measured]
    errors = np.square(predictions - measured.target).sum(2)  # [1 + directions, N]
    accuracies = (predictions.argmax(2) == measured.target.argmax(1)).mean(1)
    figures = np.sqrt(errors.mean(1)) * target.std if target.is_numeric else accuracies
    describer = _Describer(model, known, Search(known.sample, _DIRECTIONS), _training_cases(model))
    # What is wrongly given to one class is missing from another, so a class's errors count twice.
    variances, found = known.sample.target.var(0) * (1 if target.is_numeric else 2), list[Suggestion]()
    correlations, kept = describer.search.correlations(), list[int]()
    for step, direction in enumerate(describer.search.directions):
        gains, is_new = errors[step] - errors[step + 1], (correlations[step, kept] < _SAME).all()
        if is_new and _is_clear_gain(gains, measured.groups, _LEAST_GAIN * variances[direction.contrast.argmax()]):
            kept.append(step)
            gain, before, after = map(float, (gains.mean() / errors[0].mean(), figures[step], figures[step + 1]))
            found.append(describer.suggestion(len(found) + 1, direction, gain, before, after))

    start = f"an RMSE of {figures[0]:.3g}" if target.is_numeric else f"an accuracy of {figures[0]:.1%}"
    held_out = counted(errors.shape[1], "held-out case")
    summary = f"The true concepts alone predict {target.name} with {start}, on {held_out}. "
    if found:
        summary += f"The inputs tell more, in {counted(len(found), 'way')}. What differs within each pair of cases?"
    elif errors.shape[1] < _FEW_CASES:
        summary += "These are too few to show whether the inputs tell more. Rate more cases, and try again."
    else:
        summary += "Nothing in the inputs clearly tells more, so there is no suggestion."
    return Suggestions(found, summary, describer.latent_units(found))


def _is_clear_gain(gains: Floats, groups: Rows, least: float) -> bool:
    """By a one-sided t-test over the groups."""
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], gains)
    return bool(gains.mean() > least and stats.ttest_1samp(totals, 0, alternative="greater").pvalue < _SIGNIFICANCE)


def _training_cases(model: Model) -> Cases | None:
    try:
        return model.split("train")
    except InputError as problem:
        log.warning("There are no pairs to show. %s", problem.args[0])
        return None


@dataclass(frozen=True)
class _Describer:
    model: Model
    known: RatedCases
    search: Search
    cases: Cases | None

    def suggestion(self, number: int, direction: Direction, gain: float, before: float, after: float) -> Suggestion:
        known, schema, target = self.known, self.model.schema, self.model.schema.target
        linear, contrast, slot = direction.score, direction.contrast, direction.partner
        if target.is_numeric:  # What is missing is an amount, so the part that the concepts predict is taken out.
            residual = self.search.unexplained(linear(known.sample.features))
            linear = Ridge(known.sample.features, known.sample.groups).fit(residual)[0]
        ranked = np.argsort(contrast)  # The last is the high end, and the first are the classes that it is told from.
        ends = [ranked[-1], *(own for own in ranked[:-1][:3] if contrast[own] <= contrast.min() / 5)]
        classes = () if target.is_numeric else tuple(target.values[own] for own in ends)
        partner = None if slot is None else schema.names[sum(span.stop <= slot for span in schema.spans)]

        if classes:
            title = f"tells {classes[0]} from {joined(classes[1:])}"
            change = f"accuracy from {before:.1%} to {after:.1%}"
        else:
            title = f"{'raises' if slot is None else 'moves'} {target.name}"
            change = f"RMSE from {before:.3g} to {after:.3g}"
        title = f"Suggestion {number}: what {title}" + f", depending on {partner}" * bool(partner)
        remark = f"It takes the {change}, and removes {gain:.0%} of the squared error that the concepts leave."
        finding = self._finding(title, [remark], lambda features: linear(known.project(features))[:, 0])

        training = known.cases.take(np.flatnonzero(known.is_training))
        labels = training.target.astype(np.intp) * bool(classes)
        order = rating_order(finding.of_features(training.features), labels, np.isin(range(schema.outputs), ends))
        to_rate = [self.cases.ids[row] for row in known.rows[order[:_TO_RATE]]] if self.cases else []
        return Suggestion(
            **vars(finding), classes=classes, gain=gain, before=before, after=after, depends_on=partner, to_rate=to_rate
        )

    def latent_units(self, found: list[Suggestion]) -> list[Finding]:
        network, features = self.model.network, self.known.cases.features
        if network.latent is None:
            return []

        @torch.no_grad()
        def activations(rows: Floats) -> Floats:
            return network.encode(torch.tensor(rows, device=network.device)).latent.cpu().numpy()

        def unit(index: int) -> Finding:
            own = residual[:, index]
            remarks = [f"The concepts leave {min(own.var() / spread[index], 1):.0%} of its variance unexplained."]
            for number, suggestion in enumerate(found, 1):
                other = self.search.unexplained(suggestion.of_features(features)[:, None])[:, 0]
                correlation = np.corrcoef(own, other)[0, 1]
                remarks.append(f"That rest has a correlation of {correlation:z.2f} with suggestion {number}.")
            return self._finding(f"Latent unit {index + 1}", remarks, lambda rows: activations(rows)[:, index])

        spread, residual = activations(features).var(0), self.search.unexplained(activations(features))
        return [unit(index) for index in np.argsort(-residual.var(0))[:_UNITS].tolist() if spread[index] > 1e-10]

    def _finding(self, title: str, remarks: list[str], raw: Callable[[Floats], Floats]) -> Finding:
        """`raw` gives scores from the encoder's features."""
        known, scores = self.known, raw(self.known.cases.features)
        mean, std = scores.mean(), max(scores.std(), 1e-9)

        def score(features: Floats) -> Floats:
            return np.asarray((raw(features) - mean) / std)

        shortcuts, pairs, residual = list[str](), [], self.search.unexplained(scores[:, None])[:, 0]
        if self.cases and (own := known.is_training).any():
            shortcuts, notes = shortcuts_and_remarks(
                self.model, self.cases.take(known.rows[own]), scores[own], residual[own]
            )
            remarks, pairs = remarks + notes, pairs_of(self.model, known, self.cases, score, residual)
        return Finding(title, remarks, shortcuts, pairs, score, self.model)
