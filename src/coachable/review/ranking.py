"""Running the backbone over the queue, once per case, to put the least certain first."""

import hashlib
import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.prediction import labels
from coachable.errors import InputError
from coachable.inputs.base import Inputs
from coachable.inputs.kinds import kind_of
from coachable.model.model import Model
from coachable.review.advice import Adviser
from coachable.review.store.database import StoreFailure
from coachable.review.store.queue import Entry, Queue

_FIRST_BATCH, _BATCH = 16, 128
_RETRY_SECONDS = 30.0
_DRIFT_CASES = 1000


class Ranker:
    def __init__(self, model: Model, fingerprint: str, adviser: Adviser, queue: Queue) -> None:
        self.model, self.fingerprint, self.adviser, self.queue = model, fingerprint, adviser, queue
        self.store = queue.store
        self.drift: str | None = None
        """A warning, if the ranked cases differ from the training data as a whole."""
        self._batches = 0

    def features(self, entry: Entry) -> tuple[NDArray[np.float32], str]:
        """A case's features, and a stamp that changes with its input or the model. Only then are they recomputed."""
        try:
            stamp = self._stamp(entry)
            found = self.store.rows("SELECT vector FROM features WHERE number = ? AND stamp = ?", entry.number, stamp)
            if found and not entry.problem:
                return np.frombuffer(found[0][0], dtype="<f4"), stamp
            return self._rank([entry])[0], stamp
        except InputError as problem:
            self._set_aside(entry, problem)
            raise

    def inputs(self, entries: Sequence[Entry]) -> Inputs:
        layout = self.model.layout
        return kind_of(layout).restored([entry.input for entry in entries], layout, self.store.folder)

    def _stamp(self, entry: Entry) -> str:
        version = kind_of(self.model.layout).stored_version(entry.input, self.store.folder)
        return hashlib.sha256(f"{self.fingerprint} {version}".encode()).hexdigest()[:16]

    def rank_some(self, most: int = _BATCH) -> bool:
        """Rank the next unranked cases, and return whether there were any."""
        entries = self.queue.page("unranked", 0, most)
        if entries:
            self._rank_or_set_aside(entries)
        self._batches += 1
        if not entries or self._batches.bit_count() == 1:  # Ever more seldom, and at the end.
            self._check_drift()
        return bool(entries)

    def _check_drift(self) -> None:
        """On the latest cases, since a change of source would show there."""
        ranked = "SELECT vector FROM cases JOIN features USING (number) WHERE queued AND priority IS NOT NULL"
        vectors = self.store.rows(f"{ranked} ORDER BY number DESC LIMIT {_DRIFT_CASES}")
        features = np.array([np.frombuffer(vector, dtype="<f4") for (vector,) in vectors], dtype=np.float32)
        ids = [str(row) for row in range(len(vectors))]
        earlier, self.drift = self.drift, self.model.drift(EncodedCases.unlabelled(ids, self.model.schema, features))
        if self.drift and not earlier:
            log.warning("Warning: %s", self.drift)

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Rank a few cases now, so that work can start, and the rest while the block runs.

        The calling thread keeps one core, which is all that an answer's small tensors can use.
        """
        self.rank_some(_FIRST_BATCH)
        stop, cores = threading.Event(), torch.get_num_threads()
        torch.set_num_threads(1)

        def work() -> None:
            torch.set_num_threads(max(cores - 1, 1))
            while not stop.is_set():
                try:
                    if not self.rank_some():
                        return
                except StoreFailure as failure:
                    log.warning("Ranking waits. %s", failure)
                    stop.wait(_RETRY_SECONDS)

        thread = threading.Thread(target=work, name="ranking")
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            torch.set_num_threads(cores)

    def _set_aside(self, entry: Entry, problem: InputError) -> None:
        log.warning("Set aside case %r. %s", entry.id, problem)
        with self.store.transaction() as database:
            database.execute("UPDATE cases SET problem = ? WHERE number = ?", (str(problem), entry.number))

    def _rank_or_set_aside(self, entries: Sequence[Entry]) -> None:
        try:
            self._rank(entries)
        except InputError as problem:
            if len(entries) == 1:
                self._set_aside(entries[0], problem)
            else:
                self._rank_or_set_aside(entries[: len(entries) // 2])
                self._rank_or_set_aside(entries[len(entries) // 2 :])

    @torch.no_grad()
    def _rank(self, entries: Sequence[Entry]) -> NDArray[np.float32]:
        model, count = self.model, len(entries)
        stamps = [self._stamp(entry) for entry in entries]
        features = np.array(model.encoder.features(self.inputs(entries), cache=count > 1), dtype="<f4")
        encoded = EncodedCases.unlabelled([entry.id for entry in entries], model.schema, features)
        state, _, _ = encoded.opened(model.belief())
        ranks = zip(self.adviser.certainty(state).tolist(), labels(state), entries, strict=True)
        with self.store.transaction() as database:
            database.executemany(
                "UPDATE cases SET priority = ?, label = ?, probability = ?, problem = NULL WHERE number = ?",
                [(rank, json.dumps(label), probability, entry.number) for rank, (label, probability), entry in ranks],
            )
            database.executemany(
                "INSERT OR REPLACE INTO features VALUES (?, ?, ?)",
                [(e.number, stamp, row.tobytes()) for e, stamp, row in zip(entries, stamps, features, strict=True)],
            )
        return features
