"""Where a model's splits came from and which cases they held, so that those are found and recognised again."""

import base64
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from pydantic import field_validator

from coachable._utils.console import log
from coachable._utils.files import sha256
from coachable.data.cases import Cases, Data, Mask
from coachable.data.identity import CaseKey, case_key, case_keys
from coachable.data.join import joined
from coachable.data.read import read_cases
from coachable.data.reshape import as_trained
from coachable.errors import InputError, listed
from coachable.inputs.contents import as_hex
from coachable.inputs.kinds import Digests, kind_of
from coachable.schema import Record
from coachable.tables.layout import Layout
from coachable.tables.load import load_table
from coachable.tables.table import Table
from coachable.tasks import read_task

HELD_OUT = ("val", "calibration", "test")
REMEDY = "Give a table of cases."


class Epoch(Record):
    stage: int
    training_loss: float
    validation_loss: float


def packed(hashes: Digests) -> str:
    """A set of hashes as base64. Equal sets give equal texts."""
    return base64.b64encode(np.unique(hashes).astype("<u8").tobytes()).decode()


def unpacked(text: str | None) -> Digests:
    return np.frombuffer(base64.b64decode(text or "", validate=True), dtype="<u8")


class Join(Record):
    """A table whose columns were added."""

    source: str
    sha256: str
    key: str


class Origin(Record):
    path: str | None = None
    """A table, or a task's data folder. A table in memory has none."""
    sha256: str | None = None
    rows: tuple[int, ...] = ()
    task: str | None = None
    sheet: str | None = None
    joins: tuple[Join, ...] = ()
    images: str | None = None
    """The folder of the images, where it is not that of the training table."""
    digests: str | None = None
    """The hashes of the inputs, packed."""
    groups: str = ""
    """The hashes of the values in the group column, packed."""
    coarse: bool = False
    """Whether different cases often have equal inputs by chance."""

    @field_validator("digests", "groups")
    @classmethod
    def _can_be_unpacked(cls, text: str | None) -> str | None:
        unpacked(text)
        return text

    def holds(self, cases: Cases) -> Mask:
        """Which of these cases were in the split: by input where that identifies them, else by file and row."""
        if self.coarse or self.digests is None:
            return cases.in_rows(self.sha256, self.sheet, np.array(self.rows, dtype=np.intp))
        return np.isin(cases.digests, unpacked(self.digests))

    def read(self, split: str, layout: Layout, images: str | None = None) -> Cases:
        if self.path is None:
            raise InputError(f"This model's {split} split was never in a file.", REMEDY)
        path = Path(self.path)
        if not path.exists():
            raise InputError(f"The {split} split came from {path}, which is no longer there.", REMEDY)
        cases = read_task(self.task, path).splits.get(split) if self.task else None
        if cases and cases.table_fingerprint() == self.sha256:
            return cases
        if self.task or sha256(path) != self.sha256:
            raise InputError(f"The {split} split came from {path}, which has changed since training.", REMEDY)
        source = path if self.sheet is None else f"{path}#{self.sheet}"
        table = as_trained(self.joined(load_table(source, layout.missing), may_differ=False), layout)
        if not self.rows or min(self.rows) < 0 or max(self.rows) >= len(table):
            raise InputError(f"The records name rows for the {split} split that {path} does not have.", REMEDY)
        layout = layout.model_copy(update={"images": images or self.images or layout.images})
        cases = read_cases(table.take(np.array(self.rows)), layout)
        if images is None and cases.inputs.are_files and self.digests and not cases.inputs.absent():
            changed = np.flatnonzero(~np.isin(cases.digests, unpacked(self.digests)))
            if len(changed):
                names = listed([cases.ids[row] for row in changed], 3)
                raise InputError(f"Files of the {split} split have changed since training: {names}.", REMEDY)
        return cases

    def joined(self, table: Table, may_differ: bool) -> Table:
        for join in self.joins:
            other = load_table(join.source, table.missing)
            if other.sha256 != join.sha256 and not may_differ:
                raise InputError(f"{join.source} has changed since training.", REMEDY)
            table = joined(table, other, join.key)
        return table


def is_coarse(origins: Mapping[str, Origin], layout: Layout) -> bool:
    """Whether different cases may have equal inputs by chance. Measurements that were not recorded may."""
    are_values = kind_of(layout).are_values
    return any(origin.coarse or (are_values and origin.digests is None) for origin in origins.values())


def split_by_key(origins: Mapping[str, Origin], layout: Layout, names: Iterable[str]) -> dict[CaseKey, str]:
    """The split of each case in these splits. Where two have it, the one that is named last."""
    found, coarse = dict[CaseKey, str](), is_coarse(origins, layout)
    for name in filter(origins.__contains__, names):
        if origins[name].digests is not None and not coarse:
            found |= {case_key(digest, "", coarse): name for digest in as_hex(unpacked(origins[name].digests))}
            continue
        try:
            cases = origins[name].read(name, layout)
            found |= dict.fromkeys(case_keys(cases.digests, cases.ids, coarse), name)
        except InputError as problem:
            log.warning("Copies of the model's %s cases are not recognised. %s", name, problem.args[0])
    return found


def with_own_joins(table: Table, origins: Mapping[str, Origin]) -> Table:
    """A file that the model was trained from is joined as it was then. Another's ids may mean other cases."""
    own = (origin for origin in origins.values() if origin.path == str(table.path) and not table.joined)
    return next(own, Origin()).joined(table, may_differ=True)


def origins(data: Data) -> dict[str, Origin]:
    return {split: _origin(cases, data) for split, cases in data.splits.items()}


def _origin(cases: Cases, data: Data) -> Origin:
    table, groups = cases.table, cases.group_hashes(data.group)
    place: dict[str, object] = {}
    if data.task:
        place = {"task": data.task[0], "path": data.task[1], "sha256": cases.table_fingerprint()}
    elif table.path and all(other.path for other, _ in table.joined):
        place = {
            "path": str(table.path),
            "sha256": table.sha256,
            "rows": table.positions.tolist(),
            "sheet": table.sheet,
            "images": cases.images if cases.images != data.layout.images else None,
            "joins": [
                {"source": f"{own.path}#{own.sheet}" if own.sheet else str(own.path), "sha256": own.sha256, "key": key}
                for own, key in table.joined
            ],
        }
    content = {"digests": packed(cases.digests), "groups": packed(groups[groups != 0]), "coarse": data.coarse}
    return Origin.model_validate(place | content)
