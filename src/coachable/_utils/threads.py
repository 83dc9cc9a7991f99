"""Decoding in threads. Pillow and NumPy let other threads run while they work."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def cores() -> int:
    """Those that this process may use, up to the 8 that are enough to feed an accelerator."""
    return min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def in_threads(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int, overlapped: bool = True
) -> Iterator[_Result]:
    """`map`, with a few results made in advance. Unless `overlapped`, the threads rest while the caller works."""
    if not threads:
        yield from map(work, items)
        return
    pending: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) < 2 * threads:
                continue
            wait(() if overlapped else pending)
            for _ in range(1 if overlapped else len(pending)):
                yield pending.popleft().result()
        wait(() if overlapped else pending)
        yield from (future.result() for future in pending)
