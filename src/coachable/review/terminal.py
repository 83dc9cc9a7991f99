"""The review of one case as a dialogue in the terminal."""

import re
import sys

from coachable._utils.spelling import folded, value_key
from coachable._utils.text import printable
from coachable.asking.prediction import in_words
from coachable.belief.decision import NONE_OF_THESE as LIKELY_NONE
from coachable.data.lists import split_cell
from coachable.errors import InputError
from coachable.review import views
from coachable.review.keys import keys_of
from coachable.review.service import ReviewService
from coachable.review.store.journal import Action
from coachable.review.store.names import NONE_OF_THESE, StoredValue
from coachable.schema import Concept
from coachable.tables.table import NO_TICKS

HELP = """Type a value, or the number in front of it. Separate several with commas.
  VALUE?         unsure                 NAME = VALUE   correct any concept
  ? or nothing   can't tell             /concepts      list them
  /undo          take back              /accept        accept the prediction
  /quit          leave it undecided     /label LABEL   decide otherwise
  /none          none of the classes    /new NAME      name a new class"""

HEADINGS = {"enough": "Enough heard.", "refer": "This case needs your own decision."}


def _say(text: str) -> None:
    print(printable(text), flush=True)


def _read(prompt: str) -> str | None:
    try:
        line = input(prompt).strip()
    except (EOFError, KeyboardInterrupt):
        return None
    if not sys.stdin.isatty():
        _say(line)
    return line


def _confirm_if_off_scale(concept: Concept, value: StoredValue) -> None:
    if concept.is_off_scale(value):
        _say(f"{_in_words(value)} is off the scale: in the training data, {concept.name} is {concept.scale}.")
        if folded(_read("Type yes to use it all the same. > ") or "") not in ("yes", "y"):
            raise InputError("It was not used.")


class Conversation:
    def __init__(self, service: ReviewService, case_number: int, reviewer: str, guesses: bool) -> None:
        self.service, self.schema, self.guesses = service, service.model.schema, guesses
        self.review = service.look(case_number, reviewer)
        self.pending: dict[str, Action] = {}
        """The answers about a panel, until all are there."""

    def run(self) -> None:
        """Until the reviewer decides or leaves, or the input ends."""
        values = ", ".join(f"{name} {value or 'not given'}" for name, value in (self.review.measurements or {}).items())
        _say("\n".join(filter(None, (self.review.name, values, self.review.text))) + "\n")
        _say(f"{HELP}\n\n{self._prediction()}")
        if self.review.prediction.interval:
            _say("In 9 of 10 cases like this one, the true value lies in such a range.")
        if self.review.is_second_opinion:
            _say("This is a second opinion. The first reviewer's answers are hidden.")
        if self.review.final is not None:
            _say(f"{self.review.settled_by} has made the final decision: {_in_words(self.review.final)}.")
        if self.review.decision is not None:
            _say(f"You decided on {_in_words(self.review.decision)}. Type /undo to change that.")
        while (line := self._prompt()) not in (None, "/quit"):
            try:
                changed = self._handle(str(line))
            except InputError as error:
                print(printable(str(error)), file=sys.stderr)
                continue
            if changed and changed.decision is not None:
                return _say(f"Decided: {_in_words(changed.decision)}")
            if changed:
                self.review = changed
                self._report()
        if self.pending:
            self.review = self._send()
        return _say(f"\nLeft at: {self.review.prediction.headline}")

    def _prompt(self) -> str | None:
        advice, question, concept = self.review.advice, self.review.question, self._asked()
        if not self.pending:
            if advice.status != "ask":
                other = ", /none or /new NAME" if self.review.prediction.none_of_these >= LIKELY_NONE else ""
                _say(f"{HEADINGS[advice.status]} {advice.text}\nType /accept, or /label LABEL{other}.")
            elif self.review.prediction.warnings:
                _say(advice.text)
            if question and len(question.together) > 1:
                _say(f"\n{question.panel} has {len(question.together)} results: {', '.join(question.together)}.")
            if question and self.service.info.is_priced:
                _say(f"The next question has the price {question.cost:g}.")
        if concept:
            guess = self.review.prediction.concepts.get(concept.name) if self.guesses else None
            lead = "" if advice.status == "ask" or self.pending else "Optional: "
            shown = f"  The model's guess: {guess}" if guess else ""
            _say(f"\n{lead}{concept.wording}{shown}\n  {_choices(concept)}")
        return _read("> ")

    @property
    def _together(self) -> tuple[str, ...]:
        return self.review.question.together if self.review.question else ()

    def _asked(self) -> Concept | None:
        return next((self._concept(name) for name in self._together if name not in self.pending), None)

    def _send(self) -> views.Review:
        review, answers, self.pending = self.review, [*self.pending.values()], {}
        return self.service.answer_together(review.number, review.reviewer, review.revision, answers)

    def _handle(self, line: str) -> views.Review | None:
        review, target = self.review, self.schema.target
        turn, (command, _, argument) = (review.number, review.reviewer, review.revision), line.partition(" ")
        if self.pending and command == "/undo":
            self.pending.popitem()
            return None
        if command == "/undo":
            return self.service.undo(*turn)
        if command in ("/accept", "/label", "/new", "/none"):
            if self.pending:
                raise InputError("Give the panel's other results first, or ? for each that you lack.")
            fixed = {"/accept": review.proposal, "/none": NONE_OF_THESE}
            label = fixed[command] if command in fixed else _with_decimal_point(target, argument.strip())
            _confirm_if_off_scale(target, label)
            return self.service.decide(*turn, label, command == "/new", saw_labels=review.final is not None)
        if command in ("/concepts", "/help"):
            _say(HELP if command == "/help" else self._concepts())
            return None
        concept, said = self._concept_and_text(line)
        unsure = said.endswith("?") and said != "?" and not _is_value(concept, said)
        value = _value(concept, said.removesuffix("?").strip() if unsure else said)
        _confirm_if_off_scale(concept, value)
        self.pending[concept.name] = self.service.answer_of(concept.name, value, unsure, saw_guess=self.guesses)
        return None if concept.name in self._together and self._asked() else self._send()

    def _concept_and_text(self, line: str) -> tuple[Concept, str]:
        """The concept that a line is about, and what it says."""
        asked = self._asked()
        if asked and _is_value(asked, line.removesuffix("?")):
            return asked, line
        if line.startswith("/"):
            raise InputError(f"There is no command {line.split()[0]!r}. Type /help.")
        for sign in re.finditer("=", line):
            if folded(line[: sign.start()]) in map(folded, self.schema.names):
                return self._concept(line[: sign.start()]), line[sign.end() :].strip()
        if asked is None:
            raise InputError("No question is left. Type /accept, /label LABEL, or NAME = VALUE.")
        if "=" in line and not any("=" in value for value in asked.values):
            self._concept(line.partition("=")[0].strip())  # It offers the nearest name.
        return asked, line

    def _concept(self, name: str) -> Concept:
        return self.schema.concepts[self.schema.index(name)]

    def _prediction(self) -> str:
        prediction = self.review.prediction
        none = prediction.none_of_these
        others = [(name, p * (1 - none)) for name, p in prediction.probabilities.items() if name != prediction.label]
        others = sorted([*others, *[("none of these", none)] * (none < LIKELY_NONE)], key=lambda pair: -pair[1])
        rivals = ", ".join(f"{name} {p:.0%}" for name, p in others[:2] if p >= 0.01)
        return f"{self.schema.target.name}: {prediction.headline}" + (f", or {rivals}" if rivals else "")

    def _report(self) -> None:
        _say(self._prediction())
        for answer in self.review.answers:
            if answer.doubtful and not self._concept(answer.concept).is_off_scale(answer.value):
                said = f"{answer.concept} = {_in_words(answer.value)}"
                _say(f"Please check {said}: it conflicts with the input and the other answers.")

    def _concepts(self) -> str:
        said = {answer.concept: f"{_in_words(answer.value)} (answered)" for answer in self.review.answers}
        guessed = self.review.prediction.concepts if self.guesses else {}
        width = max(map(len, self.schema.names))
        return "\n".join(f"  {n:<{width}}  {said.get(n, guessed.get(n, ''))}".rstrip() for n in self.schema.names)


def _numbered(concept: Concept) -> dict[str, str]:
    """Values by the number that stands for them. A value that starts with a number is typed as it is."""
    keyed = [(key, value) for key, value in zip(keys_of(concept.values), concept.values, strict=True) if key]
    numbered = {key: value for key, value in keyed if not value.startswith(key) and not _is_value(concept, key)}
    return dict(sorted(numbered.items(), key=lambda pair: float(pair[0])))


def _is_value(concept: Concept, text: str) -> bool:
    return value_key(text) in map(value_key, concept.values)


def _choices(concept: Concept) -> str:
    if concept.kind == "continuous":
        return f"a number, {concept.scale}"
    numbered = _numbered(concept)
    shown = [f"{key} {value}" for key, value in numbered.items()]
    shown += [value for value in concept.values if value not in numbered.values()]
    return "   ".join([*shown, *([f"or {NO_TICKS}"] if concept.kind == "multilabel" else [])])


def _value(concept: Concept, text: str) -> StoredValue:
    if text in ("", "?"):
        return None
    numbered = _numbered(concept)
    if concept.kind != "multilabel" or _is_value(concept, text):
        return numbered.get(text, _with_decimal_point(concept, text))
    return [] if folded(text) == "none" else [numbered.get(part, part) for part in split_cell(text)]


def _with_decimal_point(concept: Concept, text: str) -> str:
    """3,5 is 3.5. A number such as 1,250 could be either of two."""
    if concept.kind != "continuous":
        return text
    if re.fullmatch(r"[+−-]?[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"{text} could be {text.replace(',', '.')} or {text.replace(',', '')}. Type one of those.")
    return text.replace(",", ".") if re.fullmatch(r"[+−-]?\d*,\d+", text) else text


def _in_words(value: StoredValue) -> str:
    return "can't tell" if value is None else in_words(tuple(value) if isinstance(value, list) else value)
