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
    def of(cls, found: Map, concept: str, guess: str) -> "Card":
        columns = zip(found.parts, found.strength(concept).round(2).tolist(), strict=False)
        strongest = sorted(columns, key=lambda part: -part[1])[:_MOST_COLUMNS] if found.kind == "measurements" else []
        return cls(concept, guess, found.drawn(concept), [own for own in strongest if own[1] > 0], found.peak(concept))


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
        sections.append("\n".join([self.likeness, *(f"{own.id} ({own.label})" for own in self.similar)]))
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


def shown(found: "Explanation", hide_guesses: bool = False) -> Presentation:
    """With `hide_guesses`, it tells nothing of the concepts that have no answer, other than their joint share."""
    held = found.prediction.concepts
    names = [name for name in found.contributions if not hide_guesses or (name in held and held[name].answered)]
    rows = _rows(found, names)
    return Presentation(
        summary=wording.summary(found, hide_guesses),
        headline=found.prediction.headline,
        warnings=found.warnings,
        lead=wording.lead(found),
        rows=rows,
        widest=max(abs(row.share) for row in rows) or 1.0,
        change=wording.change(found) if len(names) == len(found.contributions) else "",
        decks=[_deck(found, own, names) for own in found.maps if names],
        likeness=wording.likeness(found),
        similar=found.similar,
    )


def _rows(found: "Explanation", names: list[str]) -> list[Row]:
    rest, shares = found.unexplained - found.baseline, found.contributions
    digits = max(2 - math.floor(math.log10(max(map(abs, [rest, *shares.values()])) or 1)), 0)

    def row(name: str, share: float, value: str | None = None) -> Row:
        text = f"{100 * share:+z.1f}" if found.rival else f"{share:+z,.{digits}f}"
        return Row(name, value or "", share, text, is_concept=value is not None)

    rows = [row(name, shares[name], str(found.prediction.concepts.get(name, ""))) for name in names]
    if hidden := [share for name, share in shares.items() if name not in names]:
        rows.append(row("The model's guesses, which are hidden", sum(hidden)))
    average = row("An average case", found.baseline)
    average = average if found.rival else replace(average, share=0.0)  # A mean would dwarf the other bars.
    return [*rows, row("Not explained by the concepts", rest), *[average] * bool(shares or found.baseline)]


def _deck(found: "Explanation", own: Map, names: list[str]) -> Deck:
    """Maps of the concepts whose shares are at least a tenth of the largest."""
    names = [name for name in names if name in own.heat][:_MOST_CARDS]
    names = [name for name in names if abs(found.contributions[name]) >= abs(found.contributions[names[0]]) / 10]
    cards = [Card.of(own, name, wording.caption(found, name)) for name in names]
    passages = [
        (text, [name for name in names if own.heat[name].argmax() == place and own.heat[name][place] > 0])
        for place, text in enumerate(own.parts if own.kind == "text" else ())
    ]
    title, legend = _HEADINGS[own.kind]
    which = f" (column {own.input})" * (sum(other.kind == own.kind for other in found.maps) > 1)
    return Deck(own.input, own.kind, title + which, f"{legend} {own.note}", cards, passages)


def _peaks(deck: Deck) -> list[list[str]]:
    return [[f"{card.concept}: {card.guess}", card.peak] for card in deck.cards]
