"""A copy of each file that has been answered, so that its answers outlast a move or an overwrite."""

import shutil
from pathlib import Path

from coachable._utils.files import atomically
from coachable.inputs import contents
from coachable.inputs.base import Inputs
from coachable.review.store.refusals import Conflict


def keep_files(store: Path, kind: type[Inputs], input: str, digest: str | None) -> None:
    """Those of one case."""
    for file, own in kind.stored_files(input, digest):
        keep(store, file, own)


def keep(store: Path, file: str, digest: str | None) -> None:
    """An upload is in the store already."""
    if Path(file).is_absolute() and not contents.own_copy(store, file, digest):
        with atomically(contents.copy_of(store, file, digest)) as scratch:
            shutil.copyfile(file, scratch)
            if contents.file_digest(scratch) != digest:
                raise Conflict(f"{file} has just changed, so nothing was saved. Look at the case again.")
