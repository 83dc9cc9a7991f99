"""A frozen backbone's features on disk, keyed by the encoder and by each input's content.

A folder per encoder holds shards of (key, features) records. A shard is written whole and named after its
checksum, so writers need no lock, a killed run keeps what it finished, and damage is noticed and redone.
"""

import hashlib
import io
import tempfile
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from coachable._utils.console import log, progress
from coachable._utils.files import atomically, cache_folder
from coachable.errors import InputError
from coachable.tables.table import Rows

FORMAT_VERSION = 1
"""It also rises when a file comes to be decoded differently."""
SHARD_ROWS = 256
_MEMORY_BYTES = 2**24


def scratch_array(rows: int, width: int) -> NDArray[np.float32]:
    """An array of zeros. A large one lies in a temporary file, which the system pages in and out as memory allows."""
    size = 4 * rows * width
    if size <= _MEMORY_BYTES:
        return np.zeros((rows, width), dtype=np.float32)
    try:
        with tempfile.TemporaryFile() as file:
            # Writing claims the space now. A mapped file that finds the disk full later ends in a bus error.
            for start in range(0, size, _MEMORY_BYTES):
                file.write(bytes(min(_MEMORY_BYTES, size - start)))
            file.flush()
            return np.asarray(np.memmap(file, dtype=np.float32, shape=(rows, width)))
    except OSError as error:
        raise InputError(
            f"The features need {size / 1e6:,.0f} MB in the temporary folder: {error.strerror}. "
            "Free some space, or set TMPDIR to a folder that has it."
        ) from error


def cached_features(
    encoder_id: str,
    contents: Iterator[bytes],
    width: int,
    encode: Callable[[list[Rows]], Iterator[NDArray[np.float32]]],
    order: Rows | None = None,
) -> NDArray[np.float32]:
    """The features of each content. `encode` gets the rows that no earlier run has met, in shards, in this order."""
    folder, record, keys = _folder(encoder_id), _record(width), [_hash(content) for content in contents]
    features = scratch_array(len(keys), width)
    wanted: dict[bytes, list[int]] = {}
    for row, key in enumerate(keys):
        wanted.setdefault(key, []).append(row)

    def fill(records: NDArray[Any]) -> None:
        for key, vector in zip(records["key"].tolist(), records["features"], strict=True):
            features[wanted.pop(key, [])] = vector

    for shard in _shards_with(folder, record, wanted):
        fill(shard)

    missing = np.array([rows[0] for rows in wanted.values()], dtype=np.intp)
    missing = missing if order is None else order[np.isin(order, missing)]
    with progress("Extracting features", len(missing), shown=len(missing) > SHARD_ROWS) as update:
        starts = range(0, len(missing), SHARD_ROWS)
        groups = [missing[start : start + SHARD_ROWS] for start in starts]
        for start, rows, encoded in zip(starts, groups, encode(groups), strict=True):
            shard = np.empty(len(rows), dtype=record)
            shard["key"], shard["features"] = [keys[row] for row in rows], encoded
            data = shard.tobytes()
            _store(folder / f"{hashlib.sha256(data).hexdigest()}.shard", data)
            fill(shard)
            update(start + len(rows), "")
    return features


def is_cached(encoder_id: str, content: bytes, width: int) -> bool:
    return any(True for _ in _shards_with(_folder(encoder_id), _record(width), {_hash(content)}))


def remembered(key: bytes, compute: Callable[[], dict[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    """The arrays that `compute` gives, from the cache if an earlier run had this key."""
    path = cache_folder() / f"fitted-v{FORMAT_VERSION}" / f"{_hash(key).decode()}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile), path.open("rb") as stored:
        return dict(np.load(stored))
    arrays = compute()
    np.savez(file := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    _store(path, file.getvalue())
    return arrays


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest()[:32].encode()


def _folder(encoder_id: str) -> Path:
    return cache_folder() / f"features-v{FORMAT_VERSION}" / _hash(encoder_id.encode()).decode()


def _record(width: int) -> np.dtype[Any]:
    return np.dtype([("key", "S32"), ("features", "<f4", (width,))])


def _shards_with(folder: Path, record: np.dtype[Any], wanted: Container[bytes]) -> Iterator[NDArray[Any]]:
    """The intact shards that hold a wanted key. They are read, not mapped, so that any process may remove them."""
    for path in sorted(folder.glob("*.shard")):
        try:
            data = path.read_bytes()
        except OSError:  # Another process has just removed it, or it belongs to another user.
            continue
        shard = np.frombuffer(data, dtype=record, count=len(data) // record.itemsize)
        is_whole = 0 < shard.nbytes == len(data)
        if is_whole and not any(key in wanted for key in shard["key"].tolist()):
            continue
        if is_whole and hashlib.sha256(data).hexdigest() == path.stem:
            yield shard
        else:
            log.warning("Rebuilding a damaged entry of the feature cache: %s", path)
            with suppress(OSError):
                path.unlink()


def _store(path: Path, data: bytes) -> None:
    try:
        with atomically(path) as scratch:
            scratch.write_bytes(data)
    except InputError as error:
        log.warning("Going on without caching these features. %s", error)
