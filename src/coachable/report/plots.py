"""An evaluation's plots. All but the first follow one policy: the default, or else the first that was evaluated."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from coachable._utils.text import counted
from coachable.asking.questions import is_priced, question_of
from coachable.asking.rollout import Oracle
from coachable.errors import InputError
from coachable.evaluation import diagnostics
from coachable.evaluation.answer_effects import AnswerEffects
from coachable.evaluation.diagnostics import MOST_DOTS, Calibration, WrongAnswers, leading_trace
from coachable.evaluation.results import Evaluation
from coachable.evaluation.spending import advised_point
from coachable.report.drawing import (
    BEFORE,
    COLOURS,
    GREY,
    INK,
    LEAD,
    SHADES,
    SIGNED,
    SOME,
    as_shares,
    canvas,
    count_questions,
    is_narrow,
    lines_of,
    name_ticks,
    short,
    show_metric,
)
from coachable.schema import Concept
from coachable.scoring.numbers import format_price
from coachable.scoring.stopping import StoppingOutcome
from coachable.scoring.trace import Trace

MOST_CLASSES = 12
"""With more, a confusion matrix gives way to the commonest confusions."""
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
            colour = LEAD if name == lead else INK if is_oracle else GREY if name == "random" else COLOURS[index % 9]
            look: dict[str, Any] = {"linewidth": 2.6, "marker": "o", "zorder": 3} if name == lead else {}
            lines += panel.plot(curve, color=colour, linestyle=":" if is_oracle else "-", **look)
        low, high = np.transpose(evaluation.intervals[lead])
        band = panel.fill_between(range(len(low)), low, high, color=LEAD, alpha=0.12, linewidth=0)
        names = [short(name) + " (default)" * (name == evaluation.default_policy) for name in evaluation.curves]
        if evaluation.linear is not None:
            lines.append(panel.axhline(evaluation.linear, color=INK, linestyle="--", linewidth=1))
            names.append("Linear model")
        count_questions(panel)
        show_metric(panel, evaluation)
        place: dict[str, Any] = (
            {"loc": "outside lower center", "ncols": 2} if is_narrow() else {"loc": "outside right upper"}
        )
        figure.legend([*lines, band], [*names, "95% interval"], **place)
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
    schema, spends, own = (
        evaluation.schema,
        [point.spend for point in points],
        evaluation.experiment.model.settings.mistake_cost,
    )
    prices = np.array([question_of(schema, concept).cost for concept in range(len(schema.concepts))])
    with canvas(3.9) as (figure, (panel,)):
        panel.plot(
            spends, [point.value for point in points], "o-", color=LEAD, lw=2.6, label="Stopping by price", zorder=3
        )
        panel.fill_between(spends, *np.transpose([point.interval for point in points]), color=LEAD, alpha=0.12, lw=0)
        fixed = np.r_[0, prices[leading_trace(evaluation).order].mean(0).cumsum()]
        curve = evaluation.curves[evaluation.experiment.policy]
        panel.plot(fixed, curve, "o-", color=GREY, label="The same number of questions for all")
        if advised := advised_point(points, own, evaluation.metric == "rmse"):
            label = f"Where a mistake costs {format_price(advised.mistake_cost)}"
            panel.plot(advised.spend, advised.value, "*", color=INK, ms=13, label=label, zorder=4)
        panel.set_xlabel("Mean spend on a case" if is_priced(schema) else "Questions a case, on average")
        show_metric(panel, evaluation)
        figure.legend(loc="outside lower center", ncols=1 if is_narrow() else 3)
    return figure


def plot_wrong_answers(evaluation: Evaluation) -> Figure:
    """The metric when simulated answers are wrong at several rates. This questions every case again for each.

    Args:
        evaluation: From `coachable.evaluate`.

    Returns:
        A figure of the first questions by error rate, and of the last step with the model told and not told.
    """
    return draw_wrong_answers(evaluation, WrongAnswers.of(evaluation))


def draw_wrong_answers(evaluation: Evaluation, found: WrongAnswers) -> Figure:
    own, steps = evaluation.curves[evaluation.experiment.policy], len(found.curves[0.0])
    with canvas(3.9, 2) as (figure, (stepwise, final)):
        colours = colormaps["plasma"](np.linspace(0.05, 0.82, len(found.curves)))
        for colour, (rate, curve) in zip(colours, found.curves.items(), strict=True):
            stepwise.plot(curve, color=colour, label=f"{100 * rate:.3g}% wrong")
        if evaluation.experiment.stated_error is None:
            stepwise.plot(own[:steps], color=INK, linestyle="--", label="As evaluated")
        stepwise.set_title("Question by question" if steps == len(own) else f"The first {steps - 1} questions")
        count_questions(stepwise)
        for (label, ends), colour in zip(found.rows.items(), (LEAD, GREY), strict=False):
            final.plot(list(ends), list(ends.values()), "o-", color=colour, label=label)
        final.set(title=f"After {counted(len(own) - 1, 'question')}", xlabel="Answers that are wrong")
        as_shares(final.xaxis)
        for panel, label, columns in ((stepwise, "", 3), (final, "Not asking", 1)):
            panel.axhline(own[0], color=GREY, linestyle=":", linewidth=1.2, label=label)
            show_metric(panel, evaluation)
            panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=columns, fontsize=9, columnspacing=1)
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
    trace = _class_trace(evaluation, "Stopping")
    questions = trace.order.shape[1]
    with canvas(3.7, 2, sharey=True) as (figure, (referrals, effort)):

        def draw(outcomes: list[StoppingOutcome], label: str, look: dict[str, Any]) -> None:
            errors = np.array([outcome.error for outcome in outcomes])
            referrals.plot([1 - outcome.share_decided for outcome in outcomes], errors, label=label, **look)
            if any(effort_spent := [outcome.mean_questions for outcome in outcomes]):
                effort.plot(effort_spent, errors, **look)

        for budget, swept in diagnostics.stopping_sweeps(trace).items():
            draw(
                [outcome for outcome in swept if outcome.decided >= FEWEST_IN_A_POINT],
                f"Up to {counted(budget, 'question')}" if budget else "No questions",
                {"color": LEAD, "lw": 3.2} if budget == questions else {"color": SOME if budget else BEFORE},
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
        A figure with a reliability diagram, and the means of both after each question.

    Raises:
        InputError: If the target is a number.
    """
    trace = _class_trace(evaluation, "Calibration")
    with canvas(3.7, 2) as (figure, (binned, stepwise)):
        for (step, title), colour in zip(_ends(trace).items(), (BEFORE, LEAD), strict=False):
            bins = Calibration.of(trace, step)
            shown = bins.cases >= FEWEST_IN_A_POINT
            binned.plot(bins.stated[shown], bins.right[shown], color=colour, label=title if shown.any() else None)
            sizes = 12 + 130 * bins.cases[shown] / len(trace.truth)
            binned.scatter(bins.stated[shown], bins.right[shown], sizes, color=colour, zorder=3)
        binned.axline((1, 1), slope=1, color=GREY, linestyle=":", linewidth=1.2, label="Calibrated")
        binned.set(title="How often the label is right", xlabel="Its stated probability")
        for (low, _), limit in ((binned.get_xlim(), binned.set_xlim), (binned.get_ylim(), binned.set_ylim)):
            limit(min(low, 0.75), 1.02)
        accuracy, confidence = diagnostics.accuracy_and_confidence(trace)
        stepwise.plot(accuracy, "o-", color=LEAD, label="Right")
        stepwise.plot(confidence, "--", color=INK, label="Stated probability")
        stepwise.set_title("On average, question by question")
        count_questions(stepwise)
        as_shares(binned.xaxis, binned.yaxis, stepwise.yaxis)
        for panel in (binned, stepwise):
            panel.legend()
    return figure


def plot_confusions(evaluation: Evaluation) -> Figure:
    """The prediction against the truth, before the first question and after the last.

    Args:
        evaluation: From `coachable.evaluate`.

    Returns:
        A figure of confusion matrices; of the commonest confusions for over 12 classes; or of dots for a number.
    """
    trace, target = leading_trace(evaluation), evaluation.schema.target
    if len(target.values) > MOST_CLASSES and not target.is_numeric:
        return _commonest_confusions(trace, target)
    ends = _ends(trace)
    with canvas(3.9 if target.is_numeric else 2.5 + 0.28 * len(target.values), len(ends), sharey=True) as drawn:
        figure, panels = drawn
        for panel, (step, title) in zip(panels, ends.items(), strict=True):
            (_scatter if target.is_numeric else _matrix)(panel, trace, step, target)
            panel.set_title(title)
        if target.is_numeric and len(panels) > 1:
            panels[1].sharex(panels[0])
            panels[0].autoscale()
        panels[0].set_ylabel(f"True {short(target.name)}")
        for panel in panels:
            panel.set_xlabel(f"Predicted {short(target.name)}")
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
    if not evaluation.asked[evaluation.experiment.policy]:
        raise InputError("This evaluation asked no questions. Evaluate with at least one.")
    asked = diagnostics.asked_shares(evaluation)
    names = list(asked)[:MOST_CONCEPTS]
    shares = np.array([asked[name][: 11 if is_narrow() else MOST_CONCEPTS] for name in names])
    names = [short(name) for name in names]
    with canvas(0.9 + len(names) * max(0.34 if len(names) <= 15 else 0.23, 0.18 * lines_of(names))) as (
        figure,
        (panel,),
    ):
        texts = [[f"{100 * share:.0f}" if share >= 0.02 else "" for share in row] for row in shares]
        _heat(panel, shares**0.7, texts, size=9.5 if shares.shape[1] <= (6 if is_narrow() else 15) else 8)
        name_ticks(panel.yaxis, names)
        name_ticks(panel.xaxis, [str(step + 1) for step in range(shares.shape[1])])
        panel.set_xlabel("Question (cells: % of cases)")
    return figure


def draw_effects(evaluation: Evaluation, found: AnswerEffects) -> Figure:
    effects, is_number = np.array(found.effects), evaluation.schema.target.is_numeric
    largest, is_crowded = np.abs(effects).max() or 1.0, is_narrow() and len(found.classes) > 5
    values = [short(name, 40) for name in found.values]
    with canvas(1.3 + (0.09 + 0.16 * lines_of(values)) * len(values)) as (figure, (panel,)):
        texts = [
            [f"{e:+.2g}" if is_number else f"{100 * e:+.0f}" * (abs(e) >= 0.01) for e in row] for row in found.effects
        ]
        _heat(
            panel, effects / largest, [[""] * len(row) for row in texts] if is_crowded else texts, 8.5, is_signed=True
        )
        name_ticks(panel.yaxis, values)
        names = [short(name, 24) for name in found.classes]
        name_ticks(panel.xaxis, names, slanted=len(names) * max(map(len, names)) > (20 if is_narrow() else 70))
        panel.tick_params(labelsize=9)
    return figure


def _class_trace(evaluation: Evaluation, subject: str) -> Trace:
    if (target := evaluation.schema.target).is_numeric:
        raise InputError(f"{subject} needs the probability of a class, but {target.name!r} is a number.")
    return leading_trace(evaluation)


def _ends(trace: Trace) -> dict[int, str]:
    questions = trace.order.shape[1]
    return {0: "Before asking"} | ({questions: f"After {counted(questions, 'question')}"} if questions else {})


def _heat(panel: Axes, shades: NDArray[Any], texts: list[list[str]], size: float = 10, is_signed: bool = False) -> None:
    down, across = (np.arange(length + 1) - 0.5 for length in shades.shape)
    panel.grid(False)
    panel.pcolormesh(
        across,
        down,
        shades,
        cmap=SIGNED if is_signed else SHADES,
        vmin=-is_signed,
        vmax=1,
        edgecolors="white",
        linewidth=1,
    )
    for (row, column), shade in np.ndenumerate(shades):
        if text := texts[row][column]:
            colour = "white" if abs(shade) > 0.65 else INK
            panel.text(column, row, text, ha="center", va="center", size=size, color=colour, in_layout=False)
    panel.set_ylim(down[-1], down[0])
    panel.spines[:].set_visible(False)
    panel.tick_params(length=0)


def _matrix(panel: Axes, trace: Trace, step: int, target: Concept) -> None:
    counts = diagnostics.confusion_matrix(trace, step, len(target.values))
    shades = np.sqrt(counts / np.maximum(counts.sum(1, keepdims=True), 1))  # The root lets rare errors show.
    _heat(panel, shades, [[f"{n:,}" if n else "" for n in row] for row in counts], 10 if len(counts) <= 7 else 8)
    names = [short(value, 22) for value in target.values]
    name_ticks(panel.yaxis, names)
    name_ticks(panel.xaxis, names, slanted=len(names) * max(map(len, names)) > (24 if is_narrow() else 40))


def _scatter(panel: Axes, trace: Trace, step: int, target: Concept) -> None:
    predicted, true = diagnostics.predicted_and_true(trace, step, target, MOST_DOTS)
    panel.scatter(predicted, true, 16, color=LEAD if step else BEFORE, alpha=0.5, linewidths=0)
    panel.axline((target.mean, target.mean), slope=1, color=GREY, linestyle=":", linewidth=1.2)


def _commonest_confusions(trace: Trace, target: Concept) -> Figure:
    ends = _ends(trace)
    pairs = diagnostics.commonest_confusions(trace, list(ends), len(target.values), MOST_CLASSES)
    names, arrow = [short(value, 40) for value in target.values], "\n→ " if is_narrow() else " → "
    labels = [f"{names[true]}{arrow}{names[predicted]}" for true, predicted in pairs]
    with canvas(1.4 + (0.14 + 0.16 * lines_of(labels)) * len(pairs)) as (figure, (panel,)):
        for end, (title, colour, offset) in enumerate(zip(ends.values(), (BEFORE, LEAD), (-0.19, 0.19), strict=False)):
            cases = [counts[end] for counts in pairs.values()]
            bars = panel.barh(np.arange(len(pairs)) + offset, cases, 0.36, color=colour, label=title)
            panel.bar_label(bars, padding=3, size=8, color=colour)
        name_ticks(panel.yaxis, labels)
        panel.invert_yaxis()
        panel.grid(False, axis="y")
        panel.locator_params("x", integer=True)
        panel.set(title="True → predicted class" if pairs else "No case is confused", xlabel="Cases")
        figure.legend(loc="outside lower right", ncols=2)
    return figure
