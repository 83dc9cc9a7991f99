"""Writes that either happen whole or leave what was there before."""

import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coachable.errors import InputError

PENDING = ".pending"
"""Inside a folder that is being replaced, this subfolder holds the new files that are not yet in place."""


def cache_folder() -> Path:
    if chosen := os.environ.get("COACHABLE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "coachable"


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_writable(file: Path) -> None:
    """Refuse a file that could not be written. Call it before the work whose result goes there."""
    try:
        if file.is_dir():
            raise InputError(f"{file} is a folder. Give the name of a file.")
        folder = next(parent for parent in file.resolve().parents if parent.exists())
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Choose another place.") from error
    if not folder.is_dir():
        raise InputError(f"Cannot write to {file.parent}, because {folder} is a file. Choose another place.")
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"0")  # A full disk may still create an empty file.
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another place.") from error


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write a file or folder to. On success it takes the place of `path`.

    A folder that exists already has its files replaced, all at one moment for a reader who uses `current`.
    """
    path = path.resolve()
    scratch = path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        for file in scratch.iterdir() if scratch.is_dir() else [scratch]:
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        _replace(scratch, path)
    except OSError as error:
        raise InputError(f"Could not write {path}: {error.strerror or error}.") from error
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        elif scratch.exists():
            scratch.unlink()


def _replace(scratch: Path, path: Path) -> None:
    if not (scratch.is_dir() and path.is_dir()):
        scratch.replace(path)
        return
    # A folder cannot be renamed over another. One rename puts the new one inside the old, and its files then move up.
    _move_up_pending(path)  # An earlier process may have been killed before it finished.
    scratch.replace(path / PENDING)
    _move_up_pending(path)


def _move_up_pending(folder: Path) -> None:
    if (pending := folder / PENDING).is_dir():
        for file in list(pending.iterdir()):
            file.replace(folder / file.name)
        pending.rmdir()


def current(folder: Path, name: str) -> Path:
    """The newest version of a file in a folder that `atomically` wrote, even if that was interrupted."""
    pending = folder / PENDING / name
    return pending if pending.exists() else folder / name


def write_text(path: Path, text: str) -> None:
    with atomically(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
