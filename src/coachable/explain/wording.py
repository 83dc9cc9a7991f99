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
    """The label, its main cause (the concepts, the unexplained rest or the prior), and any concept against it."""
    label, sign, prior = in_words(found.prediction.label), 1, found.baseline
    if found.rival is None:
        sign, prior = 1 if found.total > found.baseline else -1, 0
        label += f", {'above' if sign > 0 else 'below'} the average of {in_words(found.baseline)}"
    shares = {name: sign * share for name, share in found.contributions.items()}
    rest, support = sign * (found.unexplained - found.baseline), sum(max(share, 0) for share in shares.values())
    least = max([rest / 2, prior / 2, *map(abs, shares.values())]) / 3
    reasons = _clauses(found, [name for name in shares if shares[name] > least][:_MOST_REASONS], hide_guesses)
    against = "" if hide_guesses else _clauses(found, [name for name in shares if shares[name] < -least][:1], False)
    if found.threshold is not None:
        return (
            f"{label}, to be safe. {found.rival} is likelier, but missing {label} costs more, so the model gives it "
            f"from a probability of {100 * found.threshold:.2g}% on. Here it has "
            f"{percent(found.prediction.probability or 0)}{f', mainly because {reasons}' * bool(reasons)}."
        )
    if support >= max(rest, prior):
        cause = f"mainly because {reasons}" if reasons else "for several small reasons"
    else:
        main = "for reasons that no concept names" if rest > prior else "because it is the commoner class"
        cause = f"mainly {main}" + f", and partly because {reasons}" * bool(reasons)
    return f"{label}, {cause}{f', although {against}' * bool(against)}."


def _clauses(found: "Explanation", names: list[str], hide_guesses: bool) -> str:
    held, clauses = found.prediction.concepts, []
    for name in names:
        if name in held and (held[name].answered or not hide_guesses):
            concept, value = found.schema.concepts[found.schema.index(name)], held[name].value
            if isinstance(value, float) and abs(value - concept.mean) > concept.std / 2:
                value = f"{'high' if value > concept.mean else 'low'} ({in_words(value)})"
            clauses.append(_clause(concept, value, held[name].answered or (held[name].probability or 1) >= _SURE))
    return joined(clauses + ["the model's own guesses say so"] * (len(clauses) < len(names)))


def _clause(concept: Concept, value: Shown, is_sure: bool = True) -> str:
    """Such as "granule colour is pink"."""
    name = concept.name.replace("_", " ").removeprefix("has ")
    return f"{name} is {'probably ' * (not is_sure)}{_value_in_words(concept, value)}"


def _value_in_words(concept: Concept, value: Shown) -> str:
    words = (joined(value) or "none") if isinstance(value, tuple) else in_words(value)
    return f"“{words}”" if concept.kind == "binary" and truth(words) is not None else words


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
        concept, held = found.schema.concepts[found.schema.index(name)], found.prediction.concepts.get(name)
        clause = _clause(concept, value)
        if held and held.value == value:
            confirmed.append(clause if held.answered else f"{clause} (so far only a guess)")
        else:
            said.append(f"{clause} (not {_value_in_words(concept, held.value)})" if held else clause)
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
    return f"{source} {others} of the {count} {'is' if others == 1 else 'are'} not {label}.{doubt}"
