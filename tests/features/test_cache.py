from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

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

    features = cache.cached_features(encoder, (str(n).encode() for n in numbers), 2, encode)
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
