"""Names, kinds and values of the concepts and the target, and how a value becomes slots."""

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping, Set
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from coachable._utils.spelling import cased_key, folded, no_and_yes, number, truth, value_key
from coachable.errors import InputError, invalid, suggestion, unknown

Kind: TypeAlias = Literal["binary", "categorical", "multilabel", "ordinal", "continuous"]

Value: TypeAlias = str | bool | float | Collection[str] | Mapping[str, bool]
"""What can be said of a concept.

One value or number; for a multilabel concept, the values that apply. A mapping from values to yes or no is
a partial answer, and so are several values of a concept that takes only one ("one of these").
"""

NOT_APPLICABLE = "does not apply"
"""The value that a blank or a code becomes where the user declares so."""

_MOST_POINTS = 101


class Record(BaseModel):
    """Immutable data that is stored as JSON or TOML, where an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, fields: Mapping[str, Any], where: str | None = None) -> Self:
        """From a user's keys and values, with a plain message where they are wrong."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise invalid(error, where or cls.__name__, cls.model_fields) from None

    def identity(self, without: Set[str] = frozenset()) -> str:
        """The text to hash for this record. Defaults are left out, so adding a field does not change it."""
        return json.dumps(self.model_dump(mode="json", exclude_defaults=True, exclude={*without}), sort_keys=True)


class Scale(Record):
    """The numbers that a continuous concept or target takes in the training data."""

    lowest: float
    highest: float
    step: float | None = Field(None, gt=0)
    """Where the numbers are ratings, such as whole or half points."""
    estimated: bool = False
    """True where the range is not known, and follows from the mean and the deviation."""
    declared: bool = False
    """True where the user gave the range. A table may then hold no number outside it."""

    @classmethod
    def of(cls, numbers: Iterable[float]) -> Self:
        """It has a step if the numbers fill at least half of an even grid. Else its ends are rounded outwards."""
        numbers = list(numbers)
        texts = {f"{amount:.12g}" for amount in set(numbers)}  # 0.1 + 0.2 is 0.3.
        lowest, highest = Fraction(min(texts, key=float)), Fraction(max(texts, key=float))
        if lowest < highest and len(texts) <= _MOST_POINTS:
            seen = set(map(Fraction, texts))
            unit = math.lcm(*(amount.denominator for amount in seen))
            step = Fraction(math.gcd(*(int((amount - lowest) * unit) for amount in seen)), unit)
            if (highest - lowest) / step + 1 <= min(2 * len(seen), _MOST_POINTS):
                return cls(lowest=float(lowest), highest=float(highest), step=float(step))
        digit = Fraction(10) ** (math.floor(math.log10(highest - lowest or 1)) - 2)
        whole = [amount for amount in numbers if amount % 1 == 0]
        if 3 <= len(set(whole)) <= len(texts) / 2 and len(whole) >= len(numbers) / 10:
            digit = max(digit, Fraction(1))  # These are means of whole ratings, so the ends are whole too.
        return cls(lowest=float(math.floor(lowest / digit) * digit), highest=float(math.ceil(highest / digit) * digit))

    def holds(self, amount: float) -> bool:
        """Whether the number is in the range and on a step, but for rounding."""
        slack = 1e-6 * (self.highest - self.lowest)
        off_step = math.remainder(amount - self.lowest, self.step) if self.step else 0
        return self.lowest - slack <= amount <= self.highest + slack and abs(off_step) <= slack

    def __str__(self) -> str:
        steps = f" in steps of {self.step:.12g}" if self.step else ""
        return f"{'roughly ' * self.estimated}{self.lowest:.12g} to {self.highest:.12g}{steps}"


class Concept(Record):
    """One thing an expert can be asked. The target is described the same way."""

    name: str
    kind: Kind
    values: tuple[str, ...] = ()
    """Binary: no, then yes. Ordinal: lowest first. Continuous: none."""
    mean: float = 0.0
    std: float = Field(1.0, gt=0)
    """With `mean`, standardises the concept where it is treated as a number."""
    as_number: bool = False
    """Gives an ordinal concept one standardised slot in place of its thresholds."""
    question: str | None = None
    cost: float = Field(1.0, gt=0)
    reliability: float | None = Field(None, gt=0, le=1)
    """The share of its answers that are right, whoever gives them. An instrument has 1. None leaves it to the rater."""
    scale: Scale | None = None
    """Only a continuous concept has one."""
    is_sparse: bool = False
    """Whether most training cases have no rating of it. Other tables may then lack its column."""
    by_class: tuple[tuple[float | None, ...], ...] = ()
    """What a textbook says of each class: nothing, a number, or for each value 1 (it occurs), 0 or None (open)."""

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        count = len(self.values)
        fits = {"binary": count == 2, "continuous": count == 0, "multilabel": count >= 1}
        if not fits.get(self.kind, count >= 2):
            raise ValueError(f"{self.name!r} cannot be {self.kind} with {count} values")
        if len(set(map(cased_key, self.values))) < count:
            raise ValueError(f"{self.name!r} has the same value twice")
        return self

    @property
    def is_numeric(self) -> bool:
        return self.kind == "continuous" or (self.kind == "ordinal" and self.as_number)

    @property
    def slots(self) -> int:
        if self.is_numeric or self.kind == "binary":
            return 1
        return len(self.values) - (self.kind == "ordinal")

    @property
    def slot_names(self) -> list[str]:
        if self.is_numeric or self.kind == "binary":
            return [self.name]
        if self.kind == "ordinal":
            return [f"{self.name}≥{value}" for value in self.values[1:]]
        return [f"{self.name}::{value}" for value in self.values]

    @property
    def wording(self) -> str:
        """The question in plain words."""
        if self.question:
            return self.question
        subject = self.name.replace("_", " ").removeprefix("has ")
        if re.match(r"[a-zà-ÿ]+(\s|$)", subject):  # Not in pH or p53.
            subject = subject[0].upper() + subject[1:]
        if subject.endswith("?"):
            return subject
        if self.kind == "binary":
            is_yes = truth(self.values[1]) or folded(self.values[1]) in ("checked", "ticked", "selected")
            return f"{subject}: {'yes or no' if is_yes else ' or '.join(self.values).replace('_', ' ')}?"
        endings = {"multilabel": "which apply", "categorical": "which one", "ordinal": "which level"}
        return f"{subject}: {endings.get(self.kind, 'what value')}?"

    def is_off_scale(self, value: object) -> bool:
        """Whether this is a number outside the range of the training data, or between its steps."""
        amount = number(str(value))
        return self.scale is not None and amount is not None and not self.scale.holds(amount)

    @property
    def levels(self) -> list[float]:
        """The number behind each value: the value itself where all are numbers, else its rank."""
        numbers = [level for value in self.values if (level := number(value)) is not None]
        return numbers if len(numbers) == len(self.values) else [float(i) for i in range(len(self.values))]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {self.key(value): position for position, value in enumerate(self.values)}

    @cached_property
    def _keeps_case(self) -> bool:
        return len(set(map(value_key, self.values))) < len(self.values)

    def key(self, text: str) -> str:
        """Equal for two spellings of one value. Letter case counts only if values differ in nothing else."""
        return cased_key(text) if self._keeps_case else value_key(text)

    def position(self, value: str | bool | float) -> int:
        """Where a value stands in `values`, however it is spelt."""
        text = str(value)
        if (position := self._positions.get(self.key(text))) is not None:
            return position
        sides, said = no_and_yes(self.values), truth(text)
        # Beside -1 and 1, a 0 may well mean "unsure".
        if sides and said is not None and not (value_key(sides[0]) == "-1" and number(text) == 0):
            return self.values.index(sides[said])
        raise InputError(f"{text!r} is not a value of {self.name!r}. {suggestion(text, self.values)}")

    def encode(self, value: Value) -> list[float]:
        """The slots of an answer or label, with NaN in those that it leaves open."""
        if isinstance(value, Mapping) and None in (truth(str(ticked)) for ticked in value.values()):
            raise InputError(
                f"An answer to {self.name!r} cannot give probabilities: a mapping takes only True and False. "
                "Give one value, a list of the possible values, or the likeliest value with unsure=True."
            )
        if self.kind == "multilabel":
            return self._encode_ticks(value)
        if self.kind == "continuous":
            if (amount := number(str(value))) is None:
                raise InputError(f"{self.name!r} is continuous, but {value!r} is not a number.")
            return [(amount - self.mean) / self.std]
        # A slot is known if all the values that are still possible agree in it.
        candidates = [self.encode_position(position) for position in self._possible(value)]
        return [slot[0] if len(set(slot)) == 1 else math.nan for slot in zip(*candidates, strict=True)]

    def encode_position(self, position: int) -> list[float]:
        """The slots of one value of a binary, categorical or ordinal concept."""
        if self.is_numeric:
            return [(self.levels[position] - self.mean) / self.std]
        if self.kind == "categorical":
            return [float(position == slot) for slot in range(self.slots)]
        return [float(position > slot) for slot in range(self.slots)]

    def _encode_ticks(self, value: Value) -> list[float]:
        if isinstance(value, Mapping):
            said = {self.position(name): float(bool(truth(str(ticked)))) for name, ticked in value.items()}
            return [said.get(slot, math.nan) for slot in range(self.slots)]
        ticks = {self.position(name) for name in _as_list(value)}
        return [float(slot in ticks) for slot in range(self.slots)]

    def _possible(self, value: Value) -> set[int]:
        if isinstance(value, Mapping):
            said = {self.position(name): truth(str(ticked)) for name, ticked in value.items()}
            ticked = {position for position, is_ticked in said.items() if is_ticked}
            possible = ticked or set(range(len(self.values))) - set(said)
        else:
            possible = {self.position(name) for name in _as_list(value)}
        if not possible:
            raise InputError(f"{self.name!r} takes one value, but all of them are ruled out.")
        return possible


def _as_list(value: str | bool | float | Collection[str]) -> list[str]:
    return list(value) if isinstance(value, Collection) and not isinstance(value, str) else [str(value)]


class Panel(Record):
    """Several concepts that are answered together, for one price."""

    name: str
    concepts: tuple[str, ...] = Field(min_length=1)
    """Their names, as the schema spells them. Their own costs do not count."""
    cost: float = Field(1.0, gt=0)


class Schema(Record):
    """The concepts and the target. It travels with data and with models."""

    concepts: tuple[Concept, ...]
    target: Concept
    panels: tuple[Panel, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.target.kind == "multilabel":
            raise ValueError("the target is one class or one number, so it cannot be multilabel")
        if len({folded(name) for name in self.names}) < len(self.concepts):
            raise ValueError("two concepts have the same name")
        names, members = set(map(folded, self.names)), set[str]()
        for panel in self.panels:
            if folded(panel.name) in names:
                raise ValueError(f"the panel {panel.name!r} has the name of a concept or of another panel")
            names.add(folded(panel.name))
            for name in panel.concepts:
                if name not in self.names:
                    raise ValueError(f"in the panel {panel.name!r}: {unknown('concept', name, self.names)}")
                if name in members:
                    raise ValueError(f"{name!r} is in a panel twice, but can have only one price")
                members.add(name)
        return self

    def identity(self, without: Set[str] = frozenset()) -> str:
        """Without scales and sparseness, which do not affect training."""
        concepts = tuple(concept.model_copy(update={"scale": None, "is_sparse": False}) for concept in self.concepts)
        bare = Schema(concepts=concepts, target=self.target.model_copy(update={"scale": None}), panels=self.panels)
        return Record.identity(bare, without)

    @property
    def names(self) -> list[str]:
        return [concept.name for concept in self.concepts]

    @cached_property
    def spans(self) -> list[slice]:
        """The slots of each concept."""
        edges = accumulate((concept.slots for concept in self.concepts), initial=0)
        return [slice(start, stop) for start, stop in pairwise(edges)]

    @property
    def slots(self) -> int:
        return sum(concept.slots for concept in self.concepts)

    @property
    def outputs(self) -> int:
        """The width of the head: a logit per class, or one number."""
        return 1 if self.target.is_numeric else len(self.target.values)

    def index(self, name: str) -> int:
        """The position of the concept with this name."""
        for index, concept in enumerate(self.concepts):
            if folded(concept.name) == folded(name):
                return index
        raise unknown("concept", name, self.names)

    def with_ordinals_as_numbers(self) -> "Schema":
        concepts = tuple(c.model_copy(update={"as_number": c.kind == "ordinal"}) for c in self.concepts)
        return Schema(concepts=concepts, target=self.target, panels=self.panels)
