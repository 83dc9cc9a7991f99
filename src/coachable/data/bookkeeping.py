"""Columns that record who rated what and when, and so are nothing to ask an expert."""

import re

import numpy as np

from coachable._utils.spelling import folded, is_yes_or_no, truth
from coachable.data.forms import is_form_status
from coachable.tables.numerals import is_date
from coachable.tables.options import MOST_LEVELS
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
_DOUBTFUL = {
    "remarks": re.compile(r"(.* )?(comments?|notes?|remarks?)"),
    "bookkeeping": re.compile(
        r"date|batch|url|path|file ?name|version|user|progress|finished|trial|rep(licate)?|session"
    ),
    "the splits": _SPLIT,
}


def words_of(name: str) -> str:
    return folded(re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=Id$)", " ", name))


def bookkeeping_in(table: Table, name: str) -> str | None:
    """What the column is, if it is surely no concept."""
    words, column = words_of(name), table.without_gaps(name)
    if _RATER.fullmatch(words) and not is_yes_or_no(column.counts):
        return "bookkeeping: the rater"
    if column.words and column.counts and all(map(is_date, column.counts)):
        return "bookkeeping: dates"
    if _TOOL.fullmatch(words.replace(" ", "")) or is_form_status(table, name):
        return "bookkeeping"
    return "an id" if names_a_unit(table, name) else None


def names_a_unit(table: Table, name: str) -> bool:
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


def names_splits_by_code(table: Table, name: str) -> bool:
    if not _SPLIT.fullmatch(words_of(name)):
        return False
    codes = table.values(name).texts
    return 1 < len(codes) <= 3 and all(code.isdigit() or truth(code) is not None for code in codes)


def doubt_of_name(name: str) -> str | None:
    """Why a column that the user has not named as a concept may be none."""
    what = next((what for what, pattern in _DOUBTFUL.items() if pattern.fullmatch(words_of(name))), None)
    remedy = "Leave it out with --ignore, or name it in --concepts."
    return f"{name!r} looks like {what}, but an expert would be asked about it. {remedy}" if what else None
