"""An evaluation as paragraphs and tables. The terminal, a notebook and the report all show these."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from coachable._utils.text import counted
from coachable.asking.questions import is_priced, questions_of
from coachable.evaluation.rivals import RIVALS
from coachable.scoring.intervals import Estimate
from coachable.scoring.metrics import METRIC_NAMES, Metric
from coachable.scoring.numbers import format_interval, format_metric, format_price, share

if TYPE_CHECKING:
    from coachable.evaluation.results import Evaluation

Blocks: TypeAlias = list[str | list[list[str]]]
"""Paragraphs, and tables whose first row is their header. An interval follows its figure in brackets."""

_MOST_CLASSES, _POLICIES_SIDE_BY_SIDE = 15, 3


def sections(evaluation: "Evaluation") -> list[Blocks]:
    title = f"{METRIC_NAMES[evaluation.metric]} of {evaluation.schema.target.name}"
    title += f" on {counted(evaluation.cases, 'case')}"
    title += f", by cross-validation over {counted(len(evaluation.folds), 'fold')}" * bool(evaluation.folds)
    rarest = evaluation.rarest_class
    return [
        [f"Warning: {warning}" for warning in evaluation.warnings],
        [
            f"{title}." + f" {evaluation.expert}" * bool(evaluation.questions),
            f"In brackets are 95% intervals, over {evaluation.sample}.",
            f"The rarest class, {rarest.name}, has {counted(rarest.cases, 'case')}." if rarest else "",
        ],
        *(draw(evaluation) for draw in (curves, baselines, spend, folds, detection, classes, concepts, notes)),
    ]


def shown_steps(questions: int) -> list[int]:
    """The numbers of questions that a table has room for."""
    if questions <= 15:
        return list(range(questions + 1))
    return sorted({*range(8), *(questions * eighths // 8 for eighths in range(2, 9))})


def _with_interval(metric: Metric, value: float, interval: Sequence[float]) -> str:
    return f"{format_metric(metric, value)} ({format_interval(metric, interval)})".removesuffix(" (–)")


def _estimated(estimate: Estimate | None) -> str:
    return _with_interval(estimate.metric, estimate.values.item(), estimate.intervals()[0]) if estimate else ""


def curves(evaluation: "Evaluation") -> Blocks:
    columns, steps = [], shown_steps(evaluation.questions)
    for name, curve in evaluation.curves.items():
        cells = [_with_interval(evaluation.metric, curve[step], evaluation.intervals[name][step]) for step in steps]
        title = f"{name}*" if name == evaluation.default_policy else name
        columns.append([title, *cells, evaluation.figure(evaluation.areas[name])])
    if not evaluation.questions:
        return [f"Without asking: {columns[0][1]}."]
    first, wide = ["Questions", *map(str, steps), "Area"], _POLICIES_SIDE_BY_SIDE
    legend = ["* the model's own policy"] * (evaluation.default_policy in evaluation.curves)
    legend += ["skyline knows the true label, so nobody can use it"] * ("skyline" in evaluation.curves)
    legend += ["a panel is one question"] * bool(evaluation.schema.panels)
    parts = (zip(first, *columns[start : start + wide], strict=True) for start in range(0, len(columns), wide))
    return [*([list(row) for row in part] for part in parts), "; ".join(legend)]


def baselines(evaluation: "Evaluation") -> Blocks:
    alone, answered, curve = evaluation.unanswered_rivals, evaluation.answered_rivals, evaluation.leading_estimate
    constant = f"Always training's {'mean' if evaluation.metric == 'rmse' else 'majority class'}"
    rows = [["Baselines", "Without asking", "With all answers"], [constant, evaluation.figure(evaluation.baseline), ""]]
    rows += [[RIVALS[name], _estimated(alone[name]), _estimated(answered.get(name))] for name in alone]
    if evaluation.rated_cases:
        name = f"True concepts alone, on {counted(evaluation.rated_cases, 'rated case')}"
        rows.append([name, "", evaluation.figure(evaluation.true_concepts)])
    rows.append(["This model", _estimated(curve.at(0)), _estimated(curve.at(-1)) * evaluation.asks_all])
    return [rows if any(row[2] for row in rows[1:]) else [row[:2] for row in rows]]


def spend(evaluation: "Evaluation") -> Blocks:
    if not (points := evaluation.spend):
        return []
    schema, own_cost = evaluation.schema, evaluation.experiment.model.settings.mistake_cost
    has_positive = points[0].sensitivity is not None
    title = "Asking only while a question is worth its price"
    title += f", on a sample of {counted(points[0].cases, 'case')}" * (points[0].cases < evaluation.cases)
    whole = format_price(sum(question.cost for question in questions_of(schema)))
    title += f". All questions together cost {whole}." if is_priced(schema) else ". Each question costs 1."
    header = ["Cost of a squared error of 1" if evaluation.metric == "rmse" else "Cost of a mistake"]
    header += ["Mean spend" if is_priced(schema) else "Questions a case", METRIC_NAMES[evaluation.metric]]
    rows = [
        [
            format_price(point.mistake_cost) + "*" * (point.mistake_cost == own_cost),
            format_price(point.spend) if is_priced(schema) else f"{point.spend:.2f}",
            _with_interval(evaluation.metric, point.value, point.interval),
            *([share(point.sensitivity), share(point.specificity)] if has_positive else []),
        ]
        for point in points
    ]
    header += ["Sensitivity", "Specificity"] if has_positive else []
    legend = "* the model's own" if own_cost else "Set one with `coachable update --mistake-cost`."
    return [title, [header, *rows], legend]


def folds(evaluation: "Evaluation") -> Blocks:
    if not evaluation.folds:
        return []
    by, questions, found = evaluation.experiment.folds, evaluation.questions, evaluation.detection
    steps = {0: "Without asking"} | ({questions: f"After {counted(questions, 'question')}"} if questions else {})
    header = [by if isinstance(by, str) else "Fold", "Cases", *steps.values()]
    header += ["Sensitivity", "Specificity"] if found else []
    rows = [
        [
            fold.name,
            f"{fold.cases:,}",
            *(_with_interval(evaluation.metric, fold.curve[step], fold.intervals[step]) for step in steps),
            *([_change(fold.detection.sensitivity), _change(fold.detection.specificity)] if fold.detection else []),
        ]
        for fold in evaluation.folds
    ]
    return [f"{METRIC_NAMES[evaluation.metric]} in each, by a model that learnt from the others:", [header, *rows]]


def detection(evaluation: "Evaluation") -> Blocks:
    if (found := evaluation.detection) is None:
        return []
    columns = ((found.sensitivity, found.sensitivity_intervals), (found.specificity, found.specificity_intervals))
    rows = [
        [str(step), *(_with_interval("accuracy", values[step], ends[step]) for values, ends in columns)]
        for step in shown_steps(evaluation.questions)
    ]
    return [f"Finding {found.positive}:", [["Questions", "Sensitivity", "Specificity"], *rows]]


def classes(evaluation: "Evaluation") -> Blocks:
    """All that have cases; or where there are many, those with the lowest recall."""
    if not (shown := [score for score in evaluation.classes if score.cases]):
        return []
    title = "By class"
    if len(shown) > _MOST_CLASSES:
        shown = sorted(shown, key=lambda score: score.recall[0])[:_MOST_CLASSES]
        title = f"The {_MOST_CLASSES} classes with the lowest recall"
    title += f", before asking → after {counted(evaluation.questions, 'question')}" * bool(evaluation.questions)
    rows = [[score.name, f"{score.cases:,}", _change(score.recall), _change(score.precision)] for score in shown]
    return [f"{title}:", [["Class", "Cases", "Recall", "Precision"], *rows]]


def _change(shares: Sequence[float]) -> str:
    return share(shares[0]) + f" → {share(shares[-1])}" * (len(shares) > 1)


def concepts(evaluation: "Evaluation") -> Blocks:
    titles = {"accuracy": "Accuracy", "majority": "Majority", "auc": "AUC"}
    titles |= {"balanced_accuracy": "Balanced", "rmse": "RMSE/sd"}
    shown = [m for m in titles if any(getattr(score, m) is not None for score in evaluation.concepts)]

    def cells(values: Sequence[float | None]) -> list[str]:
        pairs = zip(shown, values, strict=True)
        return ["" if v is None else f"{v:.3f}" if m == "rmse" else f"{v:.1%}" for m, v in pairs]

    rows = [[score.name, *cells([getattr(score, m) for m in shown])] for score in evaluation.concepts]
    means = ["Mean over slots", *cells([evaluation.concept_means.get(m) for m in shown])]
    return [[["Concept", *(titles[m] for m in shown)], *rows, means]] if shown else []


def flags(evaluation: "Evaluation") -> list[str]:
    """How many cases are unfamiliar, or are called none of the classes."""
    lines = [f"Unlike the training data: {share(evaluation.unfamiliar)} of the cases."] if evaluation.unfamiliar else []
    if any(counts := evaluation.none_of_these):
        after = f", and {counts[-1]:,} after {counted(evaluation.questions, 'question')}" * bool(evaluation.questions)
        lines.append(f"Called none of these: {counted(counts[0], 'case')} without asking{after}.")
    return lines


def notes(evaluation: "Evaluation") -> Blocks:
    lines, experiment = flags(evaluation), evaluation.experiment
    if evaluation.concepts and evaluation.reliance.share:
        lines.append(f"The network's reliance on embeddings and latent units: {evaluation.reliance.share:.0%}.")
    if evaluation.concepts and experiment.evidence and experiment.model.fitted.bypasses_concepts:
        lines.append("Simple models on the features also contribute to the label. --no-evidence leaves them out.")
    if evaluation.impurity is not None:
        lines.append(f"Oracle Impurity Score: {evaluation.impurity:.1%}.")
    if (outcome := evaluation.stopping) and evaluation.stopping_rule:
        missed = f" It misses {outcome.missed:,} of {outcome.positives:,} positives." if outcome.positives else ""
        lines.append(
            f"Stopping so that {evaluation.stopping_rule.guarantee.bounds}: {outcome.share_decided:.1%} of "
            f"cases decided, {'none' if outcome.error is None else f'{outcome.error:.1%}'} of them wrongly, "
            f"with {outcome.mean_questions:.2f} questions a case.{missed}"
        )
    return [*lines, evaluation.caveat or ""]
