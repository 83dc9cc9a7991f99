"""The sentences of an explanation. With `hide_guesses`, none of them gives away a guess at an unanswered concept."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from coachable._utils.spelling import truth
from coachable.asking.prediction import Shown, in_words, percent
from coachable.explain.counterfactual import MOST_ANSWERS
from coachable.schema import Concept

if TYPE_CHECKING:
    from coachable.explain.explanation import Explanation

_MOST_REASONS = 3
_SURE = 0.9
"""A guess with a lower probability is given as "probably"."""


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def summary(found: "Explanation", hide_guesses: bool = False) -> str:
    prediction, label = found.prediction, in_words(found.prediction.label)
    if found.rival is None:
        side = "above" if found.total > found.baseline else "below"
        label += f", {side} the average of {in_words(found.baseline)}"
    reasons = _reasons(found, hide_guesses)
    if found.threshold is not None:
        return (
            f"{label}, to be safe. {found.rival} is likelier, but missing {label} costs more, so the model gives it "
            f"from a probability of {100 * found.threshold:.2g}% on. Here it has {percent(prediction.probability or 0)}"
            + (f", mainly because {reasons}." if reasons else ".")
        )
    if found.unexplained_share > 0.5:
        also = f", and partly because {reasons}" if reasons else ""
        return f"{label}, mainly for reasons that no concept names{also}."
    return f"{label}, mainly because {reasons}." if reasons else f"{label}. No concept speaks much for it."


def _reasons(found: "Explanation", hide_guesses: bool) -> str:
    """The few concepts that speak most for the label, or that move a number the way that it went."""
    sign = -1 if found.rival is None and found.total < found.baseline else 1
    least = max([abs(found.unexplained - found.baseline), *map(abs, found.contributions.values())]) / 3
    names = [name for name, share in found.contributions.items() if sign * share > least][:_MOST_REASONS]
    held, clauses = found.prediction.concepts, []
    for name in filter(held.__contains__, names):
        is_sure = held[name].answered or (held[name].probability or 1) >= _SURE
        if held[name].answered or not hide_guesses:
            clauses.append(_clause(found.schema.concepts[found.schema.index(name)], held[name].value, is_sure))
    return joined(clauses + ["of what the model guesses of the input"] * (len(clauses) < len(names)))


def _clause(concept: Concept, value: Shown, is_sure: bool = True) -> str:
    """Such as "granule colour is pink"."""
    words = (joined(value) or "none") if isinstance(value, tuple) else in_words(value)
    if isinstance(value, float):
        level = (value - concept.mean) / concept.std
        words = f"{'high' if level > 0 else 'low'} ({words})" if abs(level) > 0.5 else words
    elif concept.kind == "binary" and truth(words) is not None:
        words = f"“{words}”"
    return f"{concept.name.replace('_', ' ').removeprefix('has ')} is {'probably ' * (not is_sure)}{words}"


def lead(found: "Explanation") -> str:
    """What the parts add up to."""
    label, points = found.prediction.label, f"{100 * abs(found.total):.1f} points of probability"
    if found.rival is None:
        return f"The parts add up to the predicted {in_words(found.total)}."
    ahead, behind = (label, found.rival) if found.total >= 0 else (found.rival, label)
    return f"{ahead} is ahead of {behind} by {points}. The parts add up to that, and a plus speaks for {label}."


def change(found: "Explanation") -> str:
    """What would change the label."""
    if found.rival is None or not found.contributions:
        return ""
    if (other := found.counterfactual or found.overrides) is None:
        return f"No plausible answers were found that give another label, among sets of up to {MOST_ANSWERS}."
    confirmed, said = [], []
    for name, value in other.answers.items():
        clause = _clause(found.schema.concepts[found.schema.index(name)], value)
        held = found.prediction.concepts.get(name)
        if held and held.value == value:
            confirmed.append(clause if held.answered else f"{clause} (so far only a guess)")
        else:
            said.append(f"{clause} (not {in_words(held.value)})" if held else clause)
    steps = [f"{verb} that {joined(own)}" for verb, own in (("confirmed", confirmed), ("said", said)) if own]
    outcome = f"{other.label} ({percent(other.probability)}{', to be safe' * other.to_be_safe})"
    if found.overrides:
        return f"No plain answers outweigh the model. It would be {outcome} if, as an override, you {joined(steps)}."
    return f"It would be {outcome} if you {', and '.join(steps)}."


def caption(found: "Explanation", concept: str) -> str:
    """Of a map, which is always of the first guess."""
    first, held = found.first_guesses[concept], found.prediction.concepts[concept]
    if (now := in_words(held.value)) == first:
        return f"guessed {first}" + "; you agreed" * held.answered
    return f"first guessed {first}; {'you said' if held.answered else 'now guesses'} {now}"


def likeness(found: "Explanation") -> str:
    """How the similar cases' labels compare with the prediction."""
    if not found.similar:
        return ""
    label, count = found.prediction.label, len(found.similar)
    source = "These training cases look most like this one to the model. They did not decide the prediction."
    if found.rival is None or (others := sum(example.label != label for example in found.similar)) == 0:
        return source
    doubt = " That is a reason to check the label." * (2 * others > count)
    return f"{source} Alike as they look, {others} of the {count} {'is' if others == 1 else 'are'} not {label}.{doubt}"
