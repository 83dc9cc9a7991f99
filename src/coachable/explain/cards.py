"""An explanation as a page shows it. The app and the HTML pages draw these same parts."""

from dataclasses import dataclass

from coachable.explain.explanation import Explanation, Row
from coachable.explain.gallery import Example
from coachable.explain.maps import Map

_MOST_COLUMNS = 5


@dataclass(frozen=True)
class Card:
    """One concept's map: a picture as a data URL, or else parts with strengths from 0 to 1."""

    concept: str
    guess: str
    picture: str
    parts: list[tuple[str, float]]


@dataclass(frozen=True)
class Deck:
    input: str
    kind: str
    note: str
    cards: list[Card]


@dataclass(frozen=True)
class Shown:
    headline: str
    warnings: list[str]
    lead: str
    rows: list[Row]
    widest: float
    """The share that fills a bar."""
    change: str
    decks: list[Deck]
    similar: list[Example]


def shown(explanation: Explanation, most_cards: int | None = None) -> Shown:
    """The maps come in the order of their concepts' shares."""
    rows, decks = explanation.rows, []
    for own in explanation.maps:
        names = [name for name in explanation.contributions if name in own.heat][:most_cards]
        decks.append(Deck(own.input, own.kind, own.note, [_card(explanation, own, name) for name in names]))
    widest = max(abs(row.share) for row in rows) or 1.0
    words = explanation.prediction.headline, explanation.warnings, explanation.lead
    return Shown(*words, rows, widest, explanation.change, decks, explanation.similar)


def _card(explanation: Explanation, found: Map, concept: str) -> Card:
    strength, guess = found.strength(concept), explanation.guesses[concept]
    if found.box:
        return Card(concept, guess, explanation.picture(found, concept), [])
    parts = list(zip(found.parts, strength.round(2).tolist(), strict=True))
    if found.kind == "measurements":
        parts = [part for part in sorted(parts, key=lambda part: -part[1])[:_MOST_COLUMNS] if part[1] > 0]
    return Card(concept, guess, "", parts)
