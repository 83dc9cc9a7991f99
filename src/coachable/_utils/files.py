"""Writes that either happen whole or leave what was there before."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coachable.errors import InputError


def cache_folder() -> Path:
    if chosen := os.environ.get("COACHABLE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "coachable"


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write a file or folder to. On success it takes the place of `path`."""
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
    # A folder cannot be renamed over another, so the old one steps aside until the new one is in place.
    old = path.replace(scratch.with_suffix(".old"))
    try:
        scratch.replace(path)
    except BaseException:
        old.replace(path)
        raise
    shutil.rmtree(old)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
