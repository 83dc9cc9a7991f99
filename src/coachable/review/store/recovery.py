"""Finding the file of an answered case that has no digest, because it was gone when its store was converted.

The store has the backbone's features of the case, which the same picture gives again.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath

import numpy as np

from coachable._utils.console import log
from coachable._utils.text import counted
from coachable.errors import InputError
from coachable.review.store.database import Store
from coachable.review.store.features import Vector
from coachable.review.store.files import keep_copy
from coachable.review.store.journal import ANSWERED
from coachable.review.store.queue import ENTRY, Entry

_ROUNDING = 1e-4


def rejoin_lost_cases(store: Store, features: Callable[[Entry], Vector]) -> None:
    """Give each such case the file of an unanswered case that has the same file name and the same features."""
    lost = defaultdict[str, dict[int, bytes]](dict)
    query = f"SELECT number, input, vector FROM cases JOIN features USING (number) WHERE digest IS NULL AND {ANSWERED}"
    for number, input, vector in store.rows(query):
        lost[PurePath(input).name][number] = vector
    if not lost:
        return
    found = 0
    unanswered = f"SELECT {ENTRY} FROM cases WHERE queued AND upload IS NULL AND digest IS NOT NULL AND NOT {ANSWERED}"
    for entry in (Entry(*row) for row in store.rows(unanswered)):
        with suppress(InputError):  # An unreadable file is set aside.
            for number, vector in (namesakes := lost[PurePath(entry.input).name]).items():
                old, new = np.frombuffer(vector, dtype="<f4"), features(entry)
                if old.shape == new.shape and np.linalg.norm(old - new) <= _ROUNDING * np.linalg.norm(new):
                    _rejoin(store, number, entry)
                    del namesakes[number]
                    found += 1
                    break
    if found:
        log.info("Found the file again for %s.", counted(found, "answered case"))


def _rejoin(store: Store, lost: int, entry: Entry) -> None:
    keep_copy(store.folder, entry.input, entry.digest)
    columns = "id, input, cells, digest, version, queued, priority, label, probability, problem"
    with store.transaction() as database:
        copy = f"UPDATE cases SET ({columns}) = (SELECT {columns} FROM cases WHERE number = ?) WHERE number = ?"
        database.execute(copy, (entry.number, lost))
        database.execute("UPDATE cases SET queued = 0 WHERE number = ?", (entry.number,))
