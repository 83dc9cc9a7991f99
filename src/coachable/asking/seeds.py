"""Random numbers that belong to a case, so that its result does not depend on its batch."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from coachable.data.identity import hashes

Seeds: TypeAlias = NDArray[np.uint64]


def content_seeds(digests: NDArray[np.uint64]) -> Seeds:
    """From the inputs' digests. Further copies of an input get other seeds, so that their errors are independent."""
    order = np.argsort(digests, kind="stable")
    earlier_copies = np.empty_like(digests)
    earlier_copies[order] = np.arange(len(digests)) - np.searchsorted(digests[order], digests[order])
    return _mixed(digests + earlier_copies)


def reseeded(seeds: Seeds, purpose: str) -> Seeds:
    """Independent seeds of the same cases, for another draw or another use."""
    return _mixed(seeds ^ hashes([purpose]))


def uniform(seeds: Seeds, width: int) -> NDArray[np.float64]:
    """[cases, width] numbers in [0, 1): the first outputs of SplitMix64 from each case's seed."""
    counters = seeds[:, None] + np.arange(1, width + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (_mixed(counters) >> np.uint64(11)) / 2.0**53


def _mixed(bits: Seeds) -> Seeds:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
