"""Hashes of files, and finding the file that still has a hash."""

from pathlib import Path

from coachable._utils.files import sha256
from coachable.inputs.base import Digests


def as_hex(digests: Digests) -> list[str]:
    """The hashes in the form that a review store keeps."""
    return digests.astype("<u8").tobytes().hex(" ", 8).split()


def file_digest(path: Path) -> str | None:
    """One file's hash in that form, or None if it cannot be read."""
    try:
        return sha256(path)[:16]
    except OSError:
        return None


def file_version(path: Path) -> str | None:
    """Changes whenever the file is written or replaced, and is quick to get. None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def copy_of(store: Path, input: str, digest: str | None) -> Path:
    return store / "kept" / f"{digest}{Path(input).suffix.lower()}"


def own_copy(store: Path, input: str, digest: str | None) -> Path | None:
    """The copy that the store made when the case was answered, if there is one."""
    copy = copy_of(store, input, digest)
    return copy if copy.is_file() else None


def find(store: Path, input: str, digest: str | None, version: str | None) -> Path | None:
    """A file that has this content now: the one that was served, or else the store's copy."""
    if version and file_version(store / input) == version:
        return store / input
    files = filter(None, (store / input, own_copy(store, input, digest)))
    return next((file for file in files if digest and file_digest(file) == digest), None)
