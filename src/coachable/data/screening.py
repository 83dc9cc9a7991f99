"""Finding every case whose input cannot be read, before any work starts."""

from collections.abc import Mapping

import numpy as np

from coachable.console import log
from coachable.data.cases import Cases
from coachable.data.inputs import SKIP_REMEDY, Images, Inputs, absent_files, problems
from coachable.data.table import Rows
from coachable.errors import InputError


def require_files(parts: Mapping[str, Cases], column: str) -> None:
    """Where a file is absent, say so together with all else that is wrong."""
    if any(absent_files(cases.inputs) for cases in parts.values()):
        found = [line for cases in parts.values() for line in _problems(cases, column).values()]
        raise InputError("\n".join([*found, SKIP_REMEDY]))


def readable(cases: Cases, column: str) -> Cases:
    """The cases that can be read. The others are listed."""
    return cases.take(_others(_problems(cases, column), len(cases)))


def readable_inputs(ids: list[str], inputs: Inputs) -> tuple[list[str], Inputs]:
    rows = _others(problems(inputs), len(ids))
    return [ids[row] for row in rows], inputs.take(rows)


def _others(found: Mapping[int, str], cases: int) -> Rows:
    if len(found) == cases:
        raise InputError(f"No image can be read. The first: {found[0]}")
    if found:
        log.warning("Left out %s cases that cannot be read:\n%s", f"{len(found):,}", "\n".join(found.values()))
    return np.setdiff1d(np.arange(cases), np.array(list(found), dtype=np.intp))


def _problems(cases: Cases, column: str) -> dict[int, str]:
    inputs, table = cases.inputs, cases.table
    if isinstance(inputs, Images) and len(absent_files(inputs)) == len(inputs) > 1:
        problem = f"there is no file {inputs.sources[0]!s}, nor any of the others. Give their folder in --images."
        raise table.error(0, column, problem)
    return {row: str(table.error(row, column, problem)) for row, problem in problems(inputs).items()}
