"""Notices and progress bars. Both go to standard error, which leaves standard output to results."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

log = logging.getLogger("coachable")

_SECONDS_BETWEEN_LOG_LINES = 20


@contextmanager
def progress(title: str, total: int, shown: bool = True) -> Iterator[Callable[[int, str], None]]:
    """Yield a function of (work done, status): a bar on a terminal, an occasional log line elsewhere."""
    console = Console(stderr=True)
    visible = console.is_terminal or console.is_jupyter
    columns = (TextColumn(title), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    bar = Progress(*columns, TextColumn("{task.description}"), console=console, refresh_per_second=2)
    task = bar.add_task("", total=total)
    logged = time.monotonic()

    def update(done: int, status: str) -> None:
        nonlocal logged
        bar.update(task, completed=done, description=status)
        if shown and not visible and time.monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
            log.info("%s: %.0f%% %s", title, 100 * done / total, status)
            logged = time.monotonic()

    if shown and visible:
        with bar:
            yield update
    else:
        yield update
