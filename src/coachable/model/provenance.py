"""Where a model's splits came from, so that they can be found again."""

from pathlib import Path

import numpy as np

from coachable._utils.files import sha256
from coachable.data.cases import Cases, Data
from coachable.data.read import read_cases
from coachable.errors import InputError
from coachable.schema import Record
from coachable.tables.load import load_table
from coachable.tables.options import Layout
from coachable.tasks import read_task


class Epoch(Record):
    stage: int
    training_loss: float
    validation_loss: float


class Origin(Record):
    path: str
    """A table, or a task's data folder."""
    sha256: str
    rows: tuple[int, ...] = ()
    task: str | None = None
    sheet: str | None = None

    def read(self, split: str, layout: Layout) -> Cases:
        path, remedy = Path(self.path), f"Give a table of cases in place of the {split} split."
        if not path.exists():
            raise InputError(f"The {split} split came from {path}, which is no longer there. {remedy}")
        if self.task and (cases := read_task(self.task, path).splits[split]).fingerprint() == self.sha256:
            return cases
        if self.task or sha256(path) != self.sha256:
            raise InputError(f"The {split} split came from {path}, which has changed since training. {remedy}")
        source = path if self.sheet is None else f"{path}#{self.sheet}"
        table = load_table(source, layout.missing)
        if not self.rows or min(self.rows) < 0 or max(self.rows) >= len(table):
            raise InputError(f"model.json names rows for the {split} split that {path} does not have. {remedy}")
        return read_cases(table.take(np.array(self.rows)), layout)


def origins(data: Data) -> dict[str, Origin]:
    """Of the splits that came from files."""
    if data.task:
        name, folder = data.task
        splits = {"test": data.test, "val": data.val}
        return {split: Origin(path=folder, sha256=cases.fingerprint(), task=name) for split, cases in splits.items()}
    return {
        split: Origin(path=str(path), sha256=sha256(path), rows=cases.table.positions.tolist(), sheet=cases.table.sheet)
        for split, cases in data.splits.items()
        if (path := cases.table.path) and path.is_file()
    }
