import errno
import io
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest

from coachable import InputError
from coachable.features import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("COACHABLE_CACHE", str(tmp_path))
    return tmp_path


def fetch(numbers, encoder="a", fail_from=np.inf):
    """Features of some numbers, and which of them had to be computed."""
    numbers, computed = np.array(numbers), []

    def encode(rows):
        if numbers[rows].max() >= fail_from:
            raise KeyboardInterrupt
        computed.extend(numbers[rows].tolist())
        return np.stack([numbers[rows], -numbers[rows]], 1).astype(np.float32)

    features = cache.cached_features(encoder, (str(n).encode() for n in numbers), 2, lambda groups: map(encode, groups))
    np.testing.assert_array_equal(features, np.stack([numbers, -numbers], 1))
    return computed


def test_content_and_encoder_are_the_key():
    assert fetch([1, 2, 3, 2]) == [1, 2, 3]
    assert fetch([3, 4, 1]) == [4]
    assert fetch([3], encoder="b") == [3]


def test_an_interrupted_extraction_keeps_what_it_finished():
    with pytest.raises(KeyboardInterrupt):
        fetch(range(600), fail_from=520)
    assert fetch(range(600)) == list(range(512, 600))


@pytest.mark.parametrize("damage", [lambda b: b[:-3], lambda b: b[:-1] + b"\x07", lambda b: b"", lambda b: b[:40]])
def test_a_damaged_entry_is_rebuilt(folder, damage):
    fetch([1, 2])
    (shard,) = folder.rglob("*.shard")
    shard.write_bytes(damage(shard.read_bytes()))
    assert fetch([1, 2]) == [1, 2]
    assert fetch([1, 2]) == []


def test_an_unwritable_cache_costs_only_time(folder, monkeypatch, caplog):
    (folder / "file").touch()
    monkeypatch.setenv("COACHABLE_CACHE", str(folder / "file"))
    assert fetch([1]) == fetch([1]) == [1]
    assert "without caching" in caplog.text


def test_concurrent_writers():
    with ProcessPoolExecutor(3, get_context("fork")) as pool:
        list(pool.map(fetch, [range(start, start + 3000) for start in (0, 0, 100)]))
    assert fetch(range(3100)) == []


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the process's mappings from /proc.")
def test_no_entry_is_mapped_when_it_is_removed(folder, monkeypatch):
    def unlink(path, *_, **__):
        mapped.append(str(path) in Path("/proc/self/maps").read_text())

    fetch([1, 2])
    (shard,), mapped = folder.rglob("*.shard"), []
    shard.write_bytes(shard.read_bytes()[:-1] + b"\x07")
    monkeypatch.setattr(Path, "unlink", unlink)
    fetch([1, 2])
    assert mapped and not any(mapped)


def test_a_full_temporary_folder_is_noticed_before_the_array_is_used(monkeypatch):
    class Full(io.FileIO):
        """Like a full disk, it still lets a file grow by a hole."""

        def write(self, data):
            if len(data) > 1:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    large = cache.scratch_array(5000, 1000)
    assert large.shape == (5000, 1000) and not large.any()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Full(cache.cache_folder() / "scratch", "w+"))
    assert cache.scratch_array(10, 1000).shape == (10, 1000)
    with pytest.raises(InputError, match="20 MB in the temporary folder: No space left.*TMPDIR"):
        cache.scratch_array(5000, 1000)
