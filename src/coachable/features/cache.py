"""A frozen backbone's features on disk, keyed by the encoder and by each input's content.

A folder per encoder holds shards of (key, features) records. A shard is written whole and named after its
checksum, so writers need no lock, a killed run keeps what it finished, and damage is noticed and redone.
"""

import hashlib
import tempfile
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coachable._utils.console import log, progress
from coachable._utils.files import atomically, cache_folder, sha256
from coachable.errors import InputError
from coachable.tables.table import Rows

FORMAT_VERSION = 1
"""It also rises when a file comes to be decoded differently."""
SHARD_ROWS = 256


def scratch_array(rows: int, width: int) -> NDArray[np.float32]:
    """An array in a nameless file, which the system pages in and out as memory allows."""
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype=np.float32, shape=(max(rows, 1), width)))[:rows]


def cached_features(
    encoder_id: str, contents: Iterator[bytes], width: int, encode: Callable[[Rows], NDArray[np.float32]]
) -> NDArray[np.float32]:
    """The features of each content, calling `encode` only for rows that no earlier run has met."""
    encoder = hashlib.sha256(encoder_id.encode()).hexdigest()[:32]
    folder = cache_folder() / f"features-v{FORMAT_VERSION}" / encoder
    keys = [hashlib.sha256(content).hexdigest()[:32].encode() for content in contents]
    features = scratch_array(len(keys), width)
    wanted: dict[bytes, list[int]] = {}
    for row, key in enumerate(keys):
        wanted.setdefault(key, []).append(row)

    def fill(records: NDArray[Any]) -> None:
        for key, vector in zip(records["key"].tolist(), records["features"], strict=True):
            features[wanted.pop(key, [])] = vector

    record = np.dtype([("key", "S32"), ("features", "<f4", (width,))])
    for shard in _shards_with(folder, record, wanted):
        fill(shard)

    missing = np.array([rows[0] for rows in wanted.values()], dtype=np.intp)
    with progress("Extracting features", len(missing), shown=len(missing) > SHARD_ROWS) as update:
        for start in range(0, len(missing), SHARD_ROWS):
            rows = missing[start : start + SHARD_ROWS]
            shard = np.empty(len(rows), dtype=record)
            shard["key"], shard["features"] = [keys[row] for row in rows], encode(rows)
            _store(folder, shard)
            fill(shard)
            update(start + len(rows), "")
    return features


def _shards_with(folder: Path, record: np.dtype[Any], wanted: Container[bytes]) -> Iterator[NDArray[Any]]:
    """The sound shards that hold a key which is still wanted."""
    for path in sorted(folder.glob("*.shard")):
        try:
            shard = np.memmap(path, dtype=record, mode="r")
            if not any(key in wanted for key in shard["key"].tolist()):
                continue
            if sha256(path) == path.stem:
                yield np.asarray(shard)
                continue
        except OSError:  # Another process has just removed it, or it is not ours to read.
            continue
        except ValueError:  # Its length is no whole number of records.
            pass
        log.warning("Rebuilding a damaged entry of the feature cache: %s", path)
        path.unlink(missing_ok=True)


def _store(folder: Path, shard: NDArray[Any]) -> None:
    data = shard.tobytes()
    try:
        with atomically(folder / f"{hashlib.sha256(data).hexdigest()}.shard") as scratch:
            scratch.write_bytes(data)
    except InputError as error:
        log.warning("Going on without caching these features. %s", error)
