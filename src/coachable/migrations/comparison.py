"""Comparison runs of format versions 1 and 2, whose files get today's names. Their figures stay as they are."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from coachable.data.cases import Data
from coachable.migrations import runs
from coachable.schema import Record
from coachable.settings import Settings

_SUFFIXES = {1: "", 2: "-v2"}


@dataclass(frozen=True)
class Found:
    data: Data
    """In the splits that the runs were made on."""
    files: dict[Path, int]
    """Results, checkpoints and reports of failures, each with its run's position."""


def earlier_runs(
    folder: Path, data: Data, wanted: Sequence[tuple[Settings, Record]], policies: list[str]
) -> Found | None:
    """The files of those wanted runs, given as settings and measures, that an earlier version made on this data."""
    stored = [path for path in folder.glob("*") if re.fullmatch(r".+-[0-9a-f]{16}(-v2)?", path.stem)]
    if not stored:
        return None
    # Version 2 kept the splits of a comparison that version 1 had begun.
    has_version_1 = any(not path.stem.endswith("-v2") for path in stored)
    for began in filter(None, [runs.in_version_1_splits(data, calibration=False) if has_version_1 else None, data]):
        stems = {stem: i for version in _SUFFIXES for i, stem in enumerate(_stems(began, wanted, policies, version))}
        if files := {path: stems[path.stem] for path in stored if path.stem in stems}:
            return Found(began, files)
    return None


def _stems(data: Data, wanted: Sequence[tuple[Settings, Record]], policies: list[str], version: int) -> Iterator[str]:
    fingerprints = [runs.fingerprint(cases, version) for cases in data.splits.values()]
    for settings, measures in wanted:
        given = json.dumps(settings.model_dump(mode="json", exclude_unset=True), sort_keys=True)
        others = (runs.schema_text(data.schema), fingerprints, measures.identity(), policies)
        yield f"{settings.model}-{hashlib.sha256((given + repr(others)).encode()).hexdigest()[:16]}{_SUFFIXES[version]}"
