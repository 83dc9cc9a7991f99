"""An explanation as it is shown. The terminal, a notebook, the pages and the app all draw these same parts."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from coachable._utils.notebook import Block, Pictures, as_html
from coachable._utils.text import aligned
from coachable.explain import wording
from coachable.explain.gallery import Example
from coachable.explain.maps import Map

if TYPE_CHECKING:
    from coachable.explain.explanation import Explanation

_MOST_CARDS, _MOST_COLUMNS = 4, 5
_HEADINGS = {
    "image": ("Where the model looked", "What speaks for each guess is bright."),
    "text": ("Which passages the model went by", "A marked passage speaks most for the guesses named after it."),
    "measurements": ("Which measurements the model went by", "The more orange, the more it speaks for the guess."),
}


@dataclass(frozen=True)
class Row:
    """One part of the prediction."""

    name: str
    value: str
    share: float
    text: str
    is_concept: bool = True


@dataclass(frozen=True)
class Card:
    """One concept's map: a picture as a data URL, or columns with strengths from 0 to 1, and its peak in words."""

    concept: str
    guess: str
    picture: str
    parts: list[tuple[str, float]]
    peak: str

    @classmethod
    def of(cls, heat_map: Map, concept: str, guess: str) -> "Card":
        columns = zip(heat_map.parts, heat_map.strength(concept).round(2).tolist(), strict=False)
        strongest = sorted((column for column in columns if column[1] > 0), key=lambda column: -column[1])
        parts = strongest[:_MOST_COLUMNS] if heat_map.kind == "measurements" else []
        return cls(concept, guess, heat_map.drawn(concept), parts, heat_map.peak(concept))


@dataclass(frozen=True)
class Deck:
    """The maps of one input."""

    input: str
    kind: str
    title: str
    note: str
    cards: list[Card]
    passages: list[tuple[str, list[str]]]
    """A text, once: each passage with the concepts whose maps peak there."""


@dataclass(frozen=True)
class Presentation:
    summary: str
    headline: str
    warnings: list[str]
    lead: str
    rows: list[Row]
    widest: float
    """The share that fills a bar."""
    change: str
    decks: list[Deck]
    likeness: str
    similar: list[Example]

    def as_text(self) -> str:
        parts = aligned([[row.name, row.value, row.text] for row in self.rows], (0, 1))
        sections = ["\n".join([self.summary, self.headline, *self.warnings]), f"{self.lead}\n{parts}", self.change]
        sections += [f"{deck.title}:\n{aligned(_peaks(deck), (0, 1))}" for deck in self.decks if deck.cards]
        sections.append("\n".join([self.likeness, *(f"{case.id} ({case.label})" for case in self.similar)]))
        return "\n\n".join(filter(None, sections))

    def as_html(self) -> str:
        parts = [["Part", "Value", "Share"], *([row.name, row.value, row.text] for row in self.rows)]
        blocks: list[Block] = [self.summary, self.headline, *self.warnings, self.lead, parts, self.change]
        for deck in self.decks:
            drawn = Pictures({f"{card.concept}: {card.guess}": card.picture for card in deck.cards if card.picture})
            blocks += [deck.title, drawn or [["Guess", "Comes most from"], *_peaks(deck)], deck.note * bool(drawn)]
        similar = {f"{example.id}: {example.label}": example.preview.picture for example in self.similar}
        listed = [["Case"], *([caption] for caption in similar)]
        return as_html([*blocks, self.likeness, Pictures(similar) if all(similar.values()) else listed])


def shown(explanation: "Explanation", hide_guesses: bool = False) -> Presentation:
    """With `hide_guesses`, the concepts that have no answer appear only as one combined share."""
    answered = {name for name, value in explanation.prediction.concepts.items() if value.answered}
    names = [name for name in explanation.contributions if not hide_guesses or name in answered]
    rows = _rows(explanation, names)
    return Presentation(
        summary=wording.summary(explanation, hide_guesses),
        headline=explanation.prediction.headline,
        warnings=explanation.warnings,
        lead=wording.lead(explanation),
        rows=rows,
        widest=max(abs(row.share) for row in rows) or 1.0,
        change=wording.change(explanation) if len(names) == len(explanation.contributions) else "",
        decks=[_deck(explanation, heat_map, names) for heat_map in explanation.maps if names],
        likeness=wording.likeness(explanation),
        similar=explanation.similar,
    )


def _rows(explanation: "Explanation", names: list[str]) -> list[Row]:
    rest, shares = explanation.unexplained - explanation.baseline, explanation.contributions
    digits = max(2 - math.floor(math.log10(max(map(abs, [rest, *shares.values()])) or 1)), 0)

    def row(name: str, share: float, value: str | None = None) -> Row:
        text = f"{100 * share:+z.1f}" if explanation.rival else f"{share:+z,.{digits}f}"
        return Row(name, value or "", share, text, is_concept=value is not None)

    rows = [row(name, shares[name], str(explanation.prediction.concepts.get(name, ""))) for name in names]
    if hidden := [share for name, share in shares.items() if name not in names]:
        rows.append(row("The model's guesses, which are hidden", sum(hidden)))
    average = row("An average case", explanation.baseline)
    average = average if explanation.rival else replace(average, share=0.0)  # A mean would dwarf the other bars.
    return [*rows, row("Not explained by the concepts", rest), *[average] * bool(shares or explanation.baseline)]


def _deck(explanation: "Explanation", heat_map: Map, names: list[str]) -> Deck:
    """Maps of the concepts whose shares are at least a tenth of the largest."""
    names = [name for name in names if name in heat_map.heat][:_MOST_CARDS]
    shares = explanation.contributions
    names = [name for name in names if abs(shares[name]) >= abs(shares[names[0]]) / 10]
    cards = [Card.of(heat_map, name, wording.caption(explanation, name)) for name in names]
    passages = [
        (text, [name for name in names if heat_map.heat[name].argmax() == place and heat_map.heat[name][place] > 0])
        for place, text in enumerate(heat_map.parts if heat_map.kind == "text" else ())
    ]
    title, legend = _HEADINGS[heat_map.kind]
    which = f" (column {heat_map.input})" * (sum(other.kind == heat_map.kind for other in explanation.maps) > 1)
    return Deck(heat_map.input, heat_map.kind, title + which, f"{legend} {heat_map.note}", cards, passages)


def _peaks(deck: Deck) -> list[list[str]]:
    return [[f"{card.concept}: {card.guess}", card.peak] for card in deck.cards]
