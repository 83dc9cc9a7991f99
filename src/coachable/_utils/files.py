"""Writes that either happen whole or leave what was there before.

A new file or folder is written under a hidden name beside its place, and then renamed. A folder cannot be renamed over
another, so it is renamed into the old one, and passes through these names there:

    .staged     It waits for the first folder of `atomically_together`, and counts only while that has an `.incoming`.
    .incoming   It holds all the new files. The old ones beside it are being deleted.
    .pending    Its files are moving up.

So a folder never shows old and new files together. After a kill, `current` finds the files that count, and the next
write completes the steps.
"""

import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from coachable.errors import InputError

_STAGED, _INCOMING, PENDING = ".staged", ".incoming", ".pending"
_SCRATCH = re.compile(r"(\..*\.[0-9a-f]{8})\.(partial|lock)")
_Result = TypeVar("_Result")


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
    probe = _hidden(folder / "probe", uuid.uuid4().hex[:8], "partial")
    try:  # On Windows, `tempfile` would try other names almost for ever.
        probe.write_bytes(b"0")  # A full disk may still create an empty file.
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another place.") from error
    finally:
        with suppress(OSError):
            probe.unlink()


def write_text(path: Path, text: str) -> None:
    with atomically(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write a file or folder to. On success it takes the place of `path` and all it holds."""
    path = path.resolve()
    with _scratch_for(path) as scratch:
        yield scratch
        _flush(scratch)
        if scratch.is_dir() and path.is_dir():
            _replace_folders([scratch], [path])
        else:
            scratch.replace(path)


@contextmanager
def atomically_together(*folders: Path) -> Iterator[list[Path]]:
    """Yield an empty scratch folder for each. On success all take their places at one moment.

    The first folder can be read alone. The others are read with `current(folder, name, first)`.
    """
    places = [folder.resolve() for folder in folders]
    with ExitStack() as stack:
        scratches = [stack.enter_context(_scratch_for(place)) for place in places]
        for scratch in scratches:
            scratch.mkdir()
        yield scratches
        for scratch in scratches:
            _flush(scratch)
        _replace_folders(scratches, places)


def current(folder: Path, name: str, first: Path | None = None) -> Path:
    """Where the file of this name is, even if a write was interrupted. `first` is the folder it was saved with."""
    if first is not None and (folder / _STAGED).is_dir() and (first / _INCOMING).is_dir():
        return folder / _STAGED / name
    if (folder / _INCOMING).is_dir():
        return folder / _INCOMING / name
    pending = folder / PENDING / name
    return pending if pending.exists() else folder / name


def contents(folder: Path) -> set[str]:
    """The names in a folder that may not exist, without what an interrupted write has left."""
    names = {entry.name for entry in folder.iterdir()} if folder.exists() else set()
    return {name for name in names - {_STAGED, _INCOMING, PENDING} if not _SCRATCH.fullmatch(name)}


def read_together(read: Callable[[], _Result], *folders: Path) -> _Result:
    """Call `read`, and again if another process changed the folders meanwhile. It needs no right to write."""
    while True:
        before = _state(folders)
        try:
            result = read()
        except Exception:
            if _state(folders) == before:
                raise
        else:
            if _state(folders) == before:
                return result


def _state(folders: Sequence[Path]) -> set[tuple[str, int, int]]:
    found = set()
    for place in (folder / step for folder in folders for step in ("", _STAGED, _INCOMING, PENDING)):
        with suppress(OSError), os.scandir(place) as entries:
            found |= {(entry.path, entry.inode(), entry.stat().st_mtime_ns) for entry in entries}
    return found


def _replace_folders(scratches: Sequence[Path], folders: Sequence[Path]) -> None:
    first, *others = folders
    with _locked(_hidden(first, "0" * 8, "lock")):
        _complete(first, others)  # An earlier process may have been killed before it finished.
        for folder in folders:
            folder.mkdir(exist_ok=True)
        try:
            for scratch, folder in zip(scratches[1:], others, strict=True):
                scratch.replace(folder / _STAGED)
            scratches[0].replace(first / _INCOMING)  # From here on, the new files count.
        finally:
            _complete(first, others)


def _complete(first: Path, others: Sequence[Path]) -> None:
    for folder in others:
        if (first / _INCOMING).is_dir() and (folder / _STAGED).is_dir():
            (folder / _STAGED).replace(folder / _INCOMING)
        _remove(folder / _STAGED)
    for folder in (*others, first):
        if (folder / _INCOMING).is_dir():
            for old in set(folder.iterdir()) - {folder / _INCOMING}:
                _remove(old)
            (folder / _INCOMING).replace(folder / PENDING)
        if (folder / PENDING).is_dir():
            for new in list((folder / PENDING).iterdir()):
                new.replace(folder / new.name)
            (folder / PENDING).rmdir()


@contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    """A hidden path beside this one. Its lock, which ends with the process, tells others that it is in use."""
    token = uuid.uuid4().hex[:8]
    scratch = _hidden(path, token, "partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(path.parent, int(time.monotonic()))
        with _locked(_hidden(path, token, "lock")):
            try:
                yield scratch
            finally:
                _remove(scratch)
    except OSError as error:
        raise InputError(f"Could not write {path}: {error.strerror or error}.") from error


@lru_cache(maxsize=64)
def _remove_abandoned(folder: Path, second: int) -> None:
    """Delete the scratch of killed processes. The cache spares a folder of many files a listing for each write."""
    with suppress(OSError), os.scandir(folder) as entries:
        for stem in {found[1] for entry in entries if (found := _SCRATCH.fullmatch(entry.name))}:
            with suppress(OSError), _locked(folder / f"{stem}.lock", wait=False):  # filelock's Timeout is an OSError.
                _remove(folder / f"{stem}.partial")


@contextmanager
def _locked(path: Path, wait: bool = True) -> Iterator[None]:
    with FileLock(path, timeout=-1 if wait else 0):
        try:
            yield
        finally:
            with suppress(OSError):  # On Windows, filelock deletes it.
                path.unlink()


def _hidden(path: Path, token: str, suffix: str) -> Path:
    return path.with_name(f".{path.name[:50]}.{token}.{suffix}")


def _flush(path: Path) -> None:
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("rb+") as written:
            os.fsync(written.fileno())


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
