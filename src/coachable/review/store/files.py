"""The store keeps a copy of each answered file, so that the answers survive a move or an overwrite of the original."""

import shutil
from pathlib import Path

from coachable._utils.files import atomically
from coachable.inputs import contents
from coachable.review.store.refusals import Conflict


def keep_copy(store: Path, file: str, digest: str | None) -> None:
    """Copy the file unless the store has it. An upload has a relative path, and lies in the store already."""
    if Path(file).is_absolute() and not contents.own_copy(store, file, digest):
        with atomically(contents.copy_of(store, file, digest)) as scratch:
            shutil.copyfile(file, scratch)
            if contents.file_digest(scratch) != digest:
                raise Conflict(f"{file} has just changed, so nothing was saved. Look at the case again.")
