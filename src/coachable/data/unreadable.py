"""Cases whose files are absent or damaged: refusing them all at once, or leaving them out."""

from collections.abc import Mapping, Sequence

import numpy as np

from coachable._utils.console import log
from coachable._utils.text import counted
from coachable.data.cases import Cases
from coachable.errors import InputError
from coachable.inputs.kinds import SKIP_REMEDY, Images, Inputs
from coachable.tables.table import Rows


def require_files(parts: Sequence[Cases], column: str) -> None:
    """Where a file is absent, say so together with all else that is wrong."""
    if any(cases.inputs.absent() for cases in parts):
        found = [line for cases in parts for line in _problems(cases, column).values()]
        raise InputError("\n".join([*found, SKIP_REMEDY]))


def readable(cases: Cases, column: str) -> Cases:
    """The cases that can be read. The others are listed."""
    return cases.take(_readable_rows(_problems(cases, column), len(cases)))


def readable_inputs(ids: list[str], inputs: Inputs) -> tuple[list[str], Inputs]:
    rows = _readable_rows(inputs.problems(), len(ids))
    return [ids[row] for row in rows], inputs.take(rows)


def _readable_rows(found: Mapping[int, str], cases: int) -> Rows:
    if len(found) == cases:
        raise InputError(f"No image can be read. The first: {found[0]}")
    if found:
        log.warning("Left out %s that cannot be read:\n%s", counted(len(found), "case"), "\n".join(found.values()))
    return np.setdiff1d(np.arange(cases), np.array(list(found), dtype=np.intp))


def _problems(cases: Cases, column: str) -> dict[int, str]:
    table, found = cases.table, dict[int, str]()
    for name, rows, inputs in cases.inputs.split_up(column):
        if isinstance(inputs, Images) and len(inputs.absent()) == len(inputs) > 1:
            problem = f"there is no file {inputs.sources[0]!s}, nor any of the others. Give their folder in --images."
            raise table.error(rows[0], name, problem)
        found |= {int(rows[row]): str(table.error(rows[row], name, text)) for row, text in inputs.problems().items()}
    return found
