"""Putting the least certain cases first. The backbone runs once per case, and the ranks follow what is learnt."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import torch

from coachable._utils.console import log
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.prediction import labels
from coachable.errors import InputError
from coachable.inputs.base import Inputs
from coachable.inputs.kinds import kind_of
from coachable.review.advice import priority
from coachable.review.learner import Learner
from coachable.review.store.database import StoreFailure
from coachable.review.store.features import Rank, Vector
from coachable.review.store.intake import Intake
from coachable.review.store.queue import Entry
from coachable.review.store.refusals import NotFound

_FIRST_BATCH, _BATCH = 16, 128
_RETRY_SECONDS, _POLL_SECONDS = 30.0, 1.0
_SHORTEST_REST_SECONDS = 0.1
_REST = 4
"""Learning rests this many times as long as it has worked, since it slows the answers while it runs."""
_DRIFT_CASES = 1000


class Ranker:
    """The store holds each case's features. The feature cache is not used, as it hashes the backbone for each batch."""

    def __init__(self, learner: Learner, intake: Intake) -> None:
        self.learner, self.model, self.intake = learner, learner.model, intake
        self.queue, self.store, self.stored = intake.queue, intake.store, learner.features.stored
        self._stale = 0
        """How many open cases were ranked by an earlier model."""
        self._after = 0
        """The last case number that was ranked again."""
        self.drift: str | None = None
        """A warning, if the ranked cases differ from the training data as a whole."""
        self._batches = 0

    def verified(self, number: int) -> Entry:
        """As `Intake.verified`. A case whose file cannot be read is set aside."""
        entry = self.queue[number]
        with self._setting_aside(entry):
            return self.intake.verified(entry)

    def features(self, entry: Entry) -> Vector:
        """Of a queued case, which is ranked now if need be."""
        if entry.priority is not None and not entry.problem and (stored := self.stored.get(entry.number)) is not None:
            return stored
        with self._setting_aside(entry):
            return self._rank([entry])[entry.number]

    def inputs(self, entries: Sequence[Entry]) -> Inputs:
        layout = self.model.layout
        return kind_of(layout).restored([entry.input for entry in entries], layout, self.store.folder)

    def rank_some(self, most: int = _BATCH) -> bool:
        """Rank the next unranked cases, and return whether there were any."""
        entries = self.queue.page("unranked", 0, most)
        if entries:
            self._rank_or_set_aside(entries)
        self._batches += 1
        if not entries or self._batches.bit_count() == 1:  # After 1, 2, 4, 8, … batches, and at the end.
            self.learner.queue_changed()
            self._check_drift()
        return bool(entries)

    def learn_some(self) -> bool:
        """Learn from any new decisions, rank some of the open cases again, and return whether there was any work."""
        if self.learner.catch_up():
            self._stale = self.queue.tally()["open"]
        if self._stale <= 0:
            return False
        vectors = self.stored.undecided(self._after, _BATCH) or self.stored.undecided(0, _BATCH)
        if vectors:
            self.stored.save({}, self._ranks(vectors))
        self._after, self._stale = max(vectors, default=0), self._stale - len(vectors) if vectors else 0
        if self._stale <= 0 and self.drift:
            self._check_drift()
        return True

    def _check_drift(self) -> None:
        """On the latest cases, since a change of source would show there."""
        drift = self.learner.current.model.drift(self._as_cases(self.stored.latest(_DRIFT_CASES)))
        if drift and not self.drift:
            log.warning("Warning: %s", drift)
        self.drift = drift

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Rank a few cases now, so that work can start, and the rest while the block runs. Learn meanwhile.

        The calling thread keeps one core, which is all that an answer's small tensors can use.
        """
        self.rank_some(_FIRST_BATCH)
        stop, cores = threading.Event(), torch.get_num_threads()
        torch.set_num_threads(1)

        def rank() -> None:
            torch.set_num_threads(max(cores - 1, 1))
            if not self.rank_some():  # Overwritten files and `ask` may add cases later.
                while not stop.wait(_POLL_SECONDS) and not self.queue.tally()["unranked"]:
                    pass

        def learn() -> None:
            start = time.thread_time()
            self.learn_some()
            stop.wait(max(_REST * (time.thread_time() - start), _SHORTEST_REST_SECONDS))

        def repeat(work: Callable[[], None]) -> None:
            while not stop.is_set():
                try:
                    work()
                except StoreFailure as failure:
                    log.warning("Ranking and learning wait. %s", failure)
                    stop.wait(_RETRY_SECONDS)

        threads = [threading.Thread(target=repeat, args=[work], name=work.__name__) for work in (rank, learn)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()
            torch.set_num_threads(cores)

    @contextmanager
    def _setting_aside(self, entry: Entry) -> Iterator[None]:
        try:
            yield
        except NotFound:
            raise
        except InputError as problem:
            log.warning("Set aside case %r. %s", entry.id, problem)
            self.queue.set_aside(entry.number, str(problem))
            raise

    def _rank_or_set_aside(self, entries: Sequence[Entry]) -> None:
        """A batch that fails is halved until the unreadable cases are found."""
        if len(entries) == 1:
            with suppress(InputError):
                self.features(self.queue[entries[0].number])
            return
        try:
            self._rank(entries)
        except InputError:
            self._rank_or_set_aside(entries[: len(entries) // 2])
            self._rank_or_set_aside(entries[len(entries) // 2 :])

    def _rank(self, entries: Sequence[Entry]) -> dict[int, Vector]:
        """Store the cases' ranks and features, and return the features."""
        vectors = {e.number: vector for e in entries if (vector := self.stored.get(e.number)) is not None}
        if new := [entry for entry in map(self.intake.verified, entries) if entry.number not in vectors]:
            encoded = self.model.encoder.features(self.inputs(new), cache=False)
            for entry, vector in zip(new, encoded, strict=True):
                self.intake.verified(self.queue[entry.number])  # The file may have been overwritten meanwhile.
                vectors[entry.number] = vector
        self.stored.save(vectors, self._ranks(vectors))
        return vectors

    @torch.no_grad()
    def _ranks(self, vectors: dict[int, Vector]) -> dict[int, Rank]:
        ranks = [
            (rank, *label)
            for state, _, _ in self._as_cases(vectors).batches(self.learner.current.model.belief())
            for rank, label in zip(priority(state).tolist(), labels(state), strict=True)
        ]
        return dict(zip(vectors, ranks, strict=True))

    def _as_cases(self, vectors: dict[int, Vector]) -> EncodedCases:
        features = np.array([*vectors.values()], dtype=np.float32)
        return EncodedCases.unlabelled(list(map(str, vectors)), self.learner.current.model.schema, features)
