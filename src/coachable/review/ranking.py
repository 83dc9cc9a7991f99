"""Putting the least certain cases first. The backbone runs once per case, and the ranks follow what is learnt."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import torch
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.prediction import labels
from coachable.errors import InputError
from coachable.inputs.base import Inputs
from coachable.inputs.kinds import kind_of
from coachable.review.advice import Adviser
from coachable.review.learner import Learner
from coachable.review.store.database import StoreFailure
from coachable.review.store.features import Rank
from coachable.review.store.intake import Intake
from coachable.review.store.queue import Entry
from coachable.review.store.refusals import NotFound

_FIRST_BATCH, _BATCH, _BATCH_AGAIN = 16, 128, 512
_RETRY_SECONDS, _POLL_SECONDS = 30.0, 1.0
_LEARNING_SECONDS = 0.1
_REST = 4
"""Learning rests this many times as long as it has worked, since it slows the answers while it runs."""
_DRIFT_CASES = 1000


class Ranker:
    """The store holds each case's features, so the feature cache is not used. It would hash the backbone per batch."""

    def __init__(self, learner: Learner, adviser: Adviser, intake: Intake) -> None:
        self.learner, self.model, self.adviser, self.intake = learner, learner.model, adviser, intake
        self.queue, self.store, self.stored = intake.queue, intake.store, learner.features.stored
        self._after, self._stale = 0, 0
        """The case number from which to rank again, and how many cases have their rank from an earlier model."""
        self.drift: str | None = None
        """A warning, if the ranked cases differ from the training data as a whole."""
        self._batches = 0

    def verified(self, number: int) -> Entry:
        """As `Intake.verified`. A case whose file cannot be read is set aside."""
        entry = self.queue[number]
        with self._setting_aside(entry):
            return self.intake.verified(entry)

    def features(self, entry: Entry) -> NDArray[np.float32]:
        """Of a queued case, which is ranked now if need be."""
        if entry.priority is not None and not entry.problem and (stored := self.stored.get(entry.number)) is not None:
            return stored
        with self._setting_aside(entry):
            features: NDArray[np.float32] = self._rank([entry])[0]
            return features

    def inputs(self, entries: Sequence[Entry]) -> Inputs:
        layout = self.model.layout
        return kind_of(layout).restored([entry.input for entry in entries], layout, self.store.folder)

    def rank_some(self, most: int = _BATCH) -> bool:
        """Rank the next unranked cases, and return whether there were any."""
        entries = self.queue.page("unranked", 0, most)
        if entries:
            self._rank_or_set_aside(entries)
        self._batches += 1
        if not entries or self._batches.bit_count() == 1:  # Ever more seldom, and at the end.
            self.learner.queue_changed()
            self._check_drift()
        return bool(entries)

    def learn_some(self) -> bool:
        """Learn from any new decisions, rank some of the open cases again, and return whether there was any work."""
        if self.learner.catch_up():
            self._stale = self.queue.tally()["open"]
        if self._stale <= 0:
            return False
        vectors = self.stored.undecided(self._after, _BATCH_AGAIN) or self.stored.undecided(0, _BATCH_AGAIN)
        if vectors:
            self.stored.save({}, zip(vectors, self._ranks(np.array([*vectors.values()])), strict=True))
        self._after, self._stale = max(vectors, default=0), self._stale - len(vectors) if vectors else 0
        if self._stale <= 0 and self.drift:
            self._check_drift()
        return True

    def _check_drift(self) -> None:
        """On the latest cases, since a change of source would show there."""
        vectors = self.stored.latest(_DRIFT_CASES)
        ids, features = list(map(str, vectors)), np.array([*vectors.values()], dtype=np.float32)
        earlier, self.drift = (
            self.drift,
            self.learner.current.model.drift(EncodedCases.unlabelled(ids, self.model.schema, features)),
        )
        if self.drift and not earlier:
            log.warning("Warning: %s", self.drift)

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
            stop.wait(max(_REST * (time.thread_time() - start), _LEARNING_SECONDS))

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
        if len(entries) == 1:
            with suppress(InputError):
                self.features(self.queue[entries[0].number])
            return
        try:
            self._rank(entries)
        except InputError:
            self._rank_or_set_aside(entries[: len(entries) // 2])
            self._rank_or_set_aside(entries[len(entries) // 2 :])

    def _encode(self, entries: Sequence[Entry]) -> NDArray[np.float32]:
        vectors = {e.number: vector for e in entries if (vector := self.stored.get(e.number)) is not None}
        if new := [entry for entry in map(self.intake.verified, entries) if entry.number not in vectors]:
            encoded = self.model.encoder.features(self.inputs(new), cache=False)
            for entry, vector in zip(new, encoded, strict=True):
                self.intake.verified(self.queue[entry.number])  # The file may have been overwritten meanwhile.
                vectors[entry.number] = vector
        return np.array([vectors[entry.number] for entry in entries], dtype="<f4")

    def _rank(self, entries: Sequence[Entry]) -> NDArray[np.float32]:
        numbers, features = [entry.number for entry in entries], self._encode(entries)
        self.stored.save(dict(zip(numbers, features, strict=True)), zip(numbers, self._ranks(features), strict=True))
        return features

    @torch.no_grad()
    def _ranks(self, features: NDArray[np.float32]) -> list[Rank]:
        model, ranks = self.learner.current.model, list[Rank]()
        encoded = EncodedCases.unlabelled([""] * len(features), model.schema, features)
        for state, _, _ in encoded.batches(model.belief()):
            ranks += [
                (p, *label) for p, label in zip(self.adviser.certainty(state).tolist(), labels(state), strict=True)
            ]
        return ranks
