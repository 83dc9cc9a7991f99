"""The bodies and parameters of requests, and the smallest replies."""

from typing import Annotated, Literal, TypeAlias

from fastapi import Path as InPath
from fastapi import Query
from pydantic import BaseModel, Field, StrictBool, StringConstraints

from coachable.review.rating.naming import Choice
from coachable.schema import Record

LARGEST = 2**53
_NO_CONTROLS = r"^[^\x00-\x1f\x7f-\x9f]*$"

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80, pattern=_NO_CONTROLS)]
Reviewer: TypeAlias = Name
Number = Annotated[int, InPath(ge=1, le=LARGEST, description="The case's number in the queue.")]
Size = Annotated[int, Query(ge=16, le=8192)]
Value = Annotated[StrictBool | float | str | list[str] | None, Field(description='null is "can\'t tell".')]
SawGuess = Annotated[bool | None, Field(description="Whether the model's guess had been shown to the reviewer.")]


class AtRevision(Record):
    reviewer: Reviewer
    revision: int = Field(ge=0, description="As you last saw it. A repeated request counts once.")
    digest: str | None = Field(None, description="As you last saw it. If the number is another case's now, 404.")


class NewAnswer(AtRevision):
    concept: str
    value: Value
    unsure: bool = Field(False, description="The answer counts half.")
    override: bool = Field(False, description="The answer is certain, and is not flagged as doubtful.")
    saw_guess: SawGuess = None


class NewRating(AtRevision):
    values: dict[str, Value]
    saw_guess: SawGuess = None


class NewDecision(AtRevision):
    label: StrictBool | float | str
    new_class: bool = Field(False, description="An unknown label names a new class, and is no slip.")
    saw_labels: bool = Field(False, description="Another person's label had been shown, so this one is not blind.")


class Turn(AtRevision):
    what: Literal["answer", "decision"] | None = Field(None, description="Refuse to take back the other kind.")


class Claim(Record):
    reviewer: Reviewer


class NewFinal(AtRevision):
    label: StrictBool | float | str | None = Field(description="null withdraws the final decision.")


class Sharing(Record):
    double_share: float = Field(ge=0, le=1, description="The share of the cases that two reviewers decide, blind.")
    cancel_waiting: bool = Field(False, description="Cases that wait for a second opinion count as done.")


class NewConcept(Claim):
    name: Name
    kind: Choice = "categorical"
    values: list[Name] = Field(max_length=50)
    suggestion: int | None = Field(None, ge=0, description="Its position. The cases that show it best are rated first.")


class Renaming(Claim):
    old: str
    new: str


class Holders(BaseModel):
    holders: tuple[str, ...] = Field(description="The other reviewers who have this case now.")


class NextRequest(Record):
    reviewer: Reviewer
    passing: int | None = Field(None, ge=1, le=LARGEST, description="A case to leave until no other is left.")


class CaseNumber(BaseModel):
    number: int | None


class Refusal(BaseModel):
    detail: str
