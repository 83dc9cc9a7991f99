"""What a column is for, going by its name and its values: an id, a rater, bookkeeping, the input or the target."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from coachable._utils.console import log
from coachable._utils.spelling import folded, is_yes_or_no, truth
from coachable.data.forms import is_form_status
from coachable.data.splits import names_splits
from coachable.errors import listed
from coachable.inputs.images import names_images
from coachable.inputs.text import is_prose
from coachable.options import MOST_LEVELS
from coachable.tables.edge_rows import edge_rows
from coachable.tables.nested import with_records_expanded
from coachable.tables.numerals import is_date
from coachable.tables.table import Table

_ID = r" ?(u?id|no|nr|num|number|code|name|key)"
_RATER = re.compile(
    r"(assignment )?(annotator|rater|reader|reviewer|labell?er|worker|coder|grader|judge|assessor|panell?ist|taster"
    rf"|observer|examiner|evaluator|scorer|inspector|interviewer|enumerator|radiologist|pathologist)({_ID})?|user{_ID}"
)
_PERSON = re.compile(rf"(patient|participant|respondent|donor|proband|volunteer|mrn|(usubj|subj|pat|p)id)({_ID})?")
_THING = re.compile(
    r"(subject|subj|sample|specimen|case|record|serial|person|individual|customer|client|student|user|animal|mouse|rat"
    rf"|lesion|slide|study|visit|session|household|item|hit|task|speaker|author|child|plot|plant|tree)({_ID})?"
)
_SUBJECTS = ("subject", "subj", "sample", "specimen", "person", "individual", "animal", "mouse", "rat", "speaker")
_ID_ENDING = re.compile(r"(.* )?(id|uid|uuid|guid|no|nr|number)")
_TOOL = re.compile(
    r"(?x)(created|updated|rated|submitted) (at|by|on)|(lead|work|submit|accept|approval|creation) time( in seconds)?"
    r"|assignment status|duration in seconds|redcap .*|ip address|distribution channel|user language|timestamp"
)
_SPLIT = re.compile(r"(data ?)?(split|partition|subset|set|fold)( \d+| id)?|(is|in) (train|test|val)\w*|holdout")
_TARGET_NAMES = ("target", "label", "class", "y", "diagnosis", "outcome")
_DOUBTFUL = {
    "remarks": re.compile(r"(.* )?(comments?|notes?|remarks?)"),
    "bookkeeping": re.compile(
        r"date|batch|url|path|file ?name|version|user|progress|finished|trial|rep(licate)?|session"
    ),
    "the splits": _SPLIT,
}


def words_of(name: str) -> str:
    """`PatientID` and `patient_id` are both `patient id`."""
    return folded(re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=Id$)", " ", name))


def bookkeeping_role(table: Table, name: str) -> str | None:
    """What the column is, if it is surely no concept."""
    words, column = words_of(name), table.without_gaps(name)
    if _RATER.fullmatch(words) and not is_yes_or_no(column.counts):
        return "bookkeeping: the rater"
    if column.words and column.counts and all(map(is_date, column.counts)):
        return "bookkeeping: dates"
    if _TOOL.fullmatch(words.replace(" ", "")) or is_form_status(table, name):
        return "bookkeeping"
    return "an id" if holds_ids(table, name) else None


def holds_ids(table: Table, name: str) -> bool:
    """Whether the column names the patient, sample or the like that a row is about, by its header or its values."""
    words, column = words_of(name), table.without_gaps(name)
    person, thing, ending = (pattern.fullmatch(words) for pattern in (_PERSON, _THING, _ID_ENDING))
    if _RATER.fullmatch(words) or not (column.words or person or thing or ending):
        return False
    values = list(column.counts)
    if len(values) < 3 or is_date(values[0]) or is_yes_or_no(values) or (np.nan_to_num(column.amounts) % 1).any():
        return False
    is_many, are_numbered = len(values) > MOST_LEVELS, len({re.sub(r"\d+$", "0", value) for value in values}) == 1
    if person or thing:
        may_be_grades = not column.words and thing and thing[1] not in _SUBJECTS  # Such as a `lesion` of 0, 1 or 2.
        return bool(person or is_many or (are_numbered and not may_be_grades) or (thing and thing[2]))
    are_keys = len(set(map(len, values))) == 1 and all(re.fullmatch(r"(?=.*\d)[\w-]{5,}", value) for value in values)
    are_keys &= not re.fullmatch(r"\d\d-\d\d", values[0])  # That is a range.
    if np.isfinite(column.amounts).any():
        return bool(is_many and ending and (are_keys or words.endswith("id")))
    return is_many and (are_numbered or are_keys or bool(ending and words.endswith("id")))


def holds_split_codes(table: Table, name: str) -> bool:
    if not _SPLIT.fullmatch(words_of(name)):
        return False
    codes = table.values(name).texts
    return 1 < len(codes) <= 3 and all(code.isdigit() or truth(code) is not None for code in codes)


def name_warning(name: str) -> str | None:
    """Why a column that the user has not named as a concept may be none."""
    what = next((what for what, pattern in _DOUBTFUL.items() if pattern.fullmatch(words_of(name))), None)
    remedy = "Leave it out with --ignore, or name it in --concepts."
    return f"{name!r} looks like {what}, but an expert would be asked about it. {remedy}" if what else None


def guessed_roles(table: Table, fields: Mapping[str, Any]) -> dict[str, Any]:
    """The input and the target, where the options in `fields` lack them."""
    given = [fields[key] for key in ("target", "input", "concepts", "ignore", "split", "group", "id") if key in fields]
    taken = [str(name) for names in given for name in (names if isinstance(names, list) else [names])]
    table = with_records_expanded(table.take(np.setdiff1d(np.arange(len(table)), edge_rows(table)[0])), taken)
    taken = table.select(name for name in taken if table.has(name) or not fields.get("join"))
    others = table.without([*taken, *table.unnamed, *table.bookkeeping]).columns
    free = [name for name, column in others.items() if not names_splits(column)]
    guessed: dict[str, Any] = {}
    if not fields.get("input") and (inputs := _likely_input(table, free)):
        guessed["input"], free = inputs, [name for name in free if name not in inputs]
        log.info("Guessed that the input is %s. Name it with --input.", listed(inputs, 5))
    if not fields.get("target") and (target := _likely_target(table, free)):
        guessed["target"] = target
        log.info("Guessed that the target is %r. Name it with --target.", target)
    return guessed


def _likely_input(table: Table, free: list[str]) -> list[str]:
    """The first column of images, else the longest text, else the columns of fractions."""
    worded = [name for name in (*free, *table.unnamed) if table.text(name).words or folded(name) in table.objects]
    if images := [name for name in worded if names_images(table, name)]:
        return images[:1]
    samples = {name: [text for text in table.present(name).words[:200] if text] for name in free}
    if prose := [name for name, texts in samples.items() if is_prose(texts) and len(texts) > min(len(table) / 2, 100)]:
        return [max(prose, key=lambda name: sum(map(len, samples[name])))]
    return [name for name in free[:-1] if (table.values(name).amounts % 1 > 0).any()]


def _likely_target(table: Table, free: list[str]) -> str | None:
    """The column with a target's usual name, else the last."""
    likeliest_first = [*(name for name in free if folded(name) in _TARGET_NAMES), *free[::-1]]
    return next((name for name in likeliest_first if "::" not in name and len(table.text(name).texts) > 1), None)
