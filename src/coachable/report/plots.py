"""An evaluation's plots. All but the first follow one policy: the default, or else the first that was evaluated."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from coachable._utils.text import counted
from coachable.asking.questions import is_priced, question_of, questions_of
from coachable.asking.rollout import Oracle
from coachable.errors import InputError
from coachable.evaluation.answer_effects import AnswerEffects
from coachable.evaluation.page_figures import PageFigures
from coachable.evaluation.results import Evaluation
from coachable.evaluation.spending import advised_point
from coachable.evaluation.wrong_answers import WrongAnswers
from coachable.report import drawing
from coachable.report.drawing import BEFORE, GREY, INK, LEAD, as_shares, canvas, is_narrow, name_ticks, short
from coachable.scoring.numbers import format_price
from coachable.scoring.stopping import StoppingOutcome

MOST_CLASSES = 12
"""With more, the commonest confusions are drawn in place of a matrix."""
MOST_CONCEPTS = 30
FEWEST_IN_A_POINT = 10
"""A share of fewer cases is not drawn."""


def plot_curves(evaluation: Evaluation) -> Figure:
    """The metric after each question under each policy, beside the linear baseline.

    Args:
        evaluation: From `coachable.evaluate`.

    Returns:
        A figure with a line per policy, and a band for the leading policy's 95% interval.
    """
    lead = evaluation.experiment.policy
    with canvas(3.9) as (figure, (panel,)):
        lines = []
        for index, (name, curve) in enumerate(evaluation.curves.items()):
            is_oracle = isinstance(evaluation.experiment.policies[name], Oracle)
            colour = (
                LEAD if name == lead else INK if is_oracle else GREY if name == "random" else drawing.COLOURS[index % 9]
            )
            look: dict[str, Any] = {"linewidth": 2.6, "marker": "o", "zorder": 3} if name == lead else {}
            lines += panel.plot(curve, color=colour, linestyle=":" if is_oracle else "-", **look)
        low, high = np.transpose(evaluation.intervals[lead])
        band = panel.fill_between(range(len(low)), low, high, color=LEAD, alpha=0.12, linewidth=0)
        names = [short(name) + " (default)" * (name == evaluation.default_policy) for name in evaluation.curves]
        if evaluation.linear is not None:
            lines.append(panel.axhline(evaluation.linear, color=INK, linestyle="--", linewidth=1))
            names.append("Linear model")
        drawing.count_questions(panel)
        drawing.show_metric(panel, evaluation)
        place: Any = "outside lower center" if is_narrow() else "outside right upper"
        figure.legend([*lines, band], [*names, "95% interval"], loc=place, ncols=2 if is_narrow() else 1)
    return figure


def plot_spend(evaluation: Evaluation) -> Figure:
    """The metric against mean spend, when each case is asked about while a question is worth its price.

    Args:
        evaluation: From `coachable.evaluate`.

    Returns:
        A figure with a point for each cost of a mistake, beside a fixed number of questions for every case.

    Raises:
        InputError: If the evaluation asked no questions.
    """
    if not (points := sorted(evaluation.spend, key=lambda point: point.spend)):
        raise InputError("This evaluation asked no questions. Evaluate with at least one.")
    schema, own_cost = evaluation.schema, evaluation.experiment.model.settings.mistake_cost
    spends, values = [point.spend for point in points], [point.value for point in points]
    prices = np.array([question_of(schema, concept).cost for concept in range(len(schema.concepts))])
    with canvas(3.9) as (figure, (panel,)):
        panel.plot(spends, values, "o-", color=LEAD, lw=2.6, label="Stopping by price", zorder=3)
        panel.fill_between(spends, *np.transpose([point.interval for point in points]), color=LEAD, alpha=0.12, lw=0)
        fixed = np.r_[0, prices[evaluation.leading_trace.order].mean(0).cumsum()]
        curve = evaluation.curves[evaluation.experiment.policy]
        panel.plot(fixed, curve, "o-", color=GREY, label="The same number of questions for all")
        if advised := advised_point(points, own_cost, evaluation.metric == "rmse"):
            label = f"Where a mistake costs {format_price(advised.mistake_cost)}"
            panel.plot(advised.spend, advised.value, "*", color=INK, ms=13, label=label, zorder=4)
        panel.set_xlabel("Mean spend on a case" if is_priced(schema) else "Questions a case, on average")
        drawing.show_metric(panel, evaluation)
        figure.legend(loc="outside lower center", ncols=1 if is_narrow() else 3)
    return figure


def plot_wrong_answers(evaluation: Evaluation) -> Figure:
    """The metric when simulated answers are wrong at several rates. This questions every case again for each.

    Args:
        evaluation: From `coachable.evaluate`.

    Returns:
        A figure of the metric after the last question, with the model told the rate and not told.
    """
    return draw_wrong_answers(evaluation, WrongAnswers.of(evaluation))


def draw_wrong_answers(evaluation: Evaluation, found: WrongAnswers) -> Figure:
    with canvas(3.4) as (figure, (panel,)):
        for (label, ends), colour in zip(found.rows.items(), (LEAD, BEFORE), strict=False):
            panel.plot(list(ends), list(ends.values()), "o-", color=colour, label=label)
        unaided = evaluation.curves[evaluation.experiment.policy][0]
        panel.axhline(unaided, color=GREY, linestyle=":", linewidth=1.2, label="Not asking")
        panel.set(title=_after(evaluation.questions), xlabel="Answers that are wrong")
        as_shares(panel.xaxis)
        drawing.show_metric(panel, evaluation)
        figure.legend(loc="outside lower center", ncols=1 if is_narrow() else 3)
    return figure


def plot_stopping(evaluation: Evaluation) -> Figure:
    """What stopping at a probability does to these cases. A star marks the model's own rule.

    Args:
        evaluation: From `coachable.evaluate`.

    Returns:
        A figure of the errors against referrals and against questions, as the threshold varies.

    Raises:
        InputError: If the target is a number.
    """
    found = _class_figures(evaluation, "Stopping")
    with canvas(3.7, 2, sharey=True) as (figure, (referrals, effort)):

        def draw(outcomes: list[StoppingOutcome], label: str, look: dict[str, Any]) -> None:
            errors = np.array([outcome.error for outcome in outcomes])
            referrals.plot([1 - outcome.share_decided for outcome in outcomes], errors, label=label, **look)
            if any(effort_spent := [outcome.mean_questions for outcome in outcomes]):
                effort.plot(effort_spent, errors, **look)

        for budget, swept in found.stopping_sweeps.items():
            draw(
                [outcome for outcome in swept if outcome.decided >= FEWEST_IN_A_POINT],
                f"Up to {counted(budget, 'question')}" if budget else "No questions",
                {"color": LEAD, "lw": 3.2}
                if budget == found.questions
                else {"color": drawing.SOME if budget else BEFORE},
            )
        if evaluation.stopping and evaluation.stopping.decided:
            draw([evaluation.stopping], "The model's own rule", {"color": INK, "marker": "*", "ms": 12, "ls": ""})
        referrals.set(title="Errors against referrals", xlabel="Cases referred to a person")
        referrals.set_ylabel("Wrong among the decided cases")
        effort.set(title="Errors against questions", xlabel="Questions a case, on average")
        as_shares(referrals.xaxis, referrals.yaxis)
        figure.legend(*referrals.get_legend_handles_labels(), loc="outside lower center", ncols=2 if is_narrow() else 4)
    return figure


def plot_calibration(evaluation: Evaluation) -> Figure:
    """The stated probability of the label against how often it is right.

    Args:
        evaluation: From `coachable.evaluate`.

    Returns:
        A reliability diagram, before the first question and after the last.

    Raises:
        InputError: If the target is a number.
    """
    found = _class_figures(evaluation, "Calibration")
    with canvas(3.7) as (figure, (panel,)):
        for step, bins, colour in zip(found.ends, found.calibration, (BEFORE, LEAD), strict=False):
            shown = bins.cases >= FEWEST_IN_A_POINT
            panel.plot(bins.stated[shown], bins.right[shown], color=colour, label=_after(step) if shown.any() else None)
            sizes = 12 + 130 * bins.cases[shown] / evaluation.cases
            panel.scatter(bins.stated[shown], bins.right[shown], sizes, color=colour, zorder=3)
        panel.axline((1, 1), slope=1, color=GREY, linestyle=":", linewidth=1.2, label="Calibrated")
        panel.set(xlabel="The label's stated probability", ylabel="How often it is right")
        panel.set(xlim=(min(panel.get_xlim()[0], 0.75), 1.02), ylim=(min(panel.get_ylim()[0], 0.75), 1.02))
        as_shares(panel.xaxis, panel.yaxis)
        panel.legend()
    return figure


def plot_confusions(evaluation: Evaluation) -> Figure:
    """The prediction against the truth, before the first question and after the last.

    Args:
        evaluation: From `coachable.evaluate`.

    Returns:
        A figure of confusion matrices; of the commonest confusions for over 12 classes; or of dots for a number.
    """
    found, target = PageFigures(evaluation), evaluation.schema.target
    if len(target.values) > MOST_CLASSES and not target.is_numeric:
        return _commonest_confusions(found)
    height = 3.9 if target.is_numeric else 2.5 + 0.28 * len(target.values)
    with canvas(height, len(found.ends), sharey=True) as (figure, panels):
        for end, (panel, step) in enumerate(zip(panels, found.ends, strict=True)):
            if target.is_numeric:
                predicted, true = found.predicted_and_true[end]
                panel.scatter(predicted, true, 16, color=LEAD if step else BEFORE, alpha=0.5, linewidths=0)
                panel.axline((target.mean, target.mean), slope=1, color=GREY, linestyle=":", linewidth=1.2)
            else:
                _matrix(panel, found.confusion_matrices[end], target.values)
            panel.set(title=_after(step), xlabel=f"Predicted {short(target.name)}")
        if target.is_numeric and len(panels) > 1:
            panels[1].sharex(panels[0])
            panels[0].autoscale()
        panels[0].set_ylabel(f"True {short(target.name)}")
    return figure


def plot_questions(evaluation: Evaluation) -> Figure:
    """The share of cases in which each concept is asked at each step, the earliest concepts first.

    Args:
        evaluation: From `coachable.evaluate`.

    Returns:
        A heat map of at most 30 concepts and steps.

    Raises:
        InputError: If the evaluation asked no questions.
    """
    if not (steps := evaluation.asked[evaluation.experiment.policy]):
        raise InputError("This evaluation asked no questions. Evaluate with at least one.")
    asked = {q.name: [step.get(q.name, 0.0) for step in steps] for q in questions_of(evaluation.schema)}
    earliest = sorted(asked, key=lambda name: -np.cumsum(asked[name]).sum())[:MOST_CONCEPTS]
    shares = np.array([asked[name][: 11 if is_narrow() else MOST_CONCEPTS] for name in earliest])
    names = [short(name) for name in earliest]
    row_height = max(0.34 if len(names) <= 15 else 0.23, 0.18 * drawing.lines_of(names))
    with canvas(0.9 + len(names) * row_height) as (figure, (panel,)):
        texts = [[f"{100 * share:.0f}" if share >= 0.02 else "" for share in row] for row in shares]
        drawing.heat_map(panel, shares**0.7, texts, size=9.5 if shares.shape[1] <= (6 if is_narrow() else 15) else 8)
        name_ticks(panel.yaxis, names)
        name_ticks(panel.xaxis, [str(step + 1) for step in range(shares.shape[1])])
        panel.set_xlabel("Question (cells: % of cases)")
    return figure


def draw_effects(evaluation: Evaluation, found: AnswerEffects) -> Figure:
    effects, is_number = np.array(found.effects), evaluation.schema.target.is_numeric
    largest, is_crowded = np.abs(effects).max() or 1.0, is_narrow() and len(found.classes) > 5
    values = [short(name, 40) for name in found.values]

    def text(effect: float) -> str:
        if is_crowded or (not is_number and abs(effect) < 0.01):
            return ""
        return f"{effect:+.2g}" if is_number else f"{100 * effect:+.0f}"

    with canvas(1.3 + (0.09 + 0.16 * drawing.lines_of(values)) * len(values)) as (figure, (panel,)):
        texts = [[text(effect) for effect in row] for row in found.effects]
        drawing.heat_map(panel, effects / largest, texts, 8.5, is_signed=True)
        name_ticks(panel.yaxis, values)
        names = [short(name, 24) for name in found.classes]
        name_ticks(panel.xaxis, names, slanted=len(names) * max(map(len, names)) > (20 if is_narrow() else 70))
        panel.tick_params(labelsize=9)
    return figure


def _class_figures(evaluation: Evaluation, subject: str) -> PageFigures:
    if (target := evaluation.schema.target).is_numeric:
        raise InputError(f"{subject} needs the probability of a class, but {target.name!r} is a number.")
    return PageFigures(evaluation)


def _after(questions: int) -> str:
    return f"After {counted(questions, 'question')}" if questions else "Before asking"


def _matrix(panel: Axes, counts: NDArray[np.intp], classes: tuple[str, ...]) -> None:
    shades = np.sqrt(counts / np.maximum(counts.sum(1, keepdims=True), 1))  # The root lets rare errors show.
    texts = [[f"{n:,}" if n else "" for n in row] for row in counts]
    drawing.heat_map(panel, shades, texts, 10 if len(counts) <= 7 else 8)
    names = [short(name, 22) for name in classes]
    name_ticks(panel.yaxis, names)
    name_ticks(panel.xaxis, names, slanted=len(names) * max(map(len, names)) > (24 if is_narrow() else 40))


def _commonest_confusions(found: PageFigures) -> Figure:
    pairs, arrow = found.confusions[:MOST_CLASSES], "\n→ " if is_narrow() else " → "
    labels = [f"{short(pair['true'], 40)}{arrow}{short(pair['predicted'], 40)}" for pair in pairs]
    with canvas(1.4 + (0.14 + 0.16 * drawing.lines_of(labels)) * len(pairs)) as (figure, (panel,)):
        for end, (step, colour, offset) in enumerate(zip(found.ends, (BEFORE, LEAD), (-0.19, 0.19), strict=False)):
            cases = [pair["cases"][end] for pair in pairs]
            bars = panel.barh(np.arange(len(pairs)) + offset, cases, 0.36, color=colour, label=_after(step))
            panel.bar_label(bars, padding=3, size=8, color=colour)
        name_ticks(panel.yaxis, labels)
        panel.invert_yaxis()
        panel.grid(False, axis="y")
        panel.locator_params("x", integer=True)
        panel.set(title="True → predicted class" if pairs else "No case is confused", xlabel="Cases")
        figure.legend(loc="outside lower right", ncols=2)
    return figure
