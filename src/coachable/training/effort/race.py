"""Candidates run on growing samples, and the losers drop out early (successive halving; Jamieson and Talwalkar)."""

from collections.abc import Sequence
from operator import attrgetter

from coachable._utils.console import log
from coachable._utils.text import counted
from coachable.asking.fitted import Tried
from coachable.data.cases import Data
from coachable.learning.stacking import clearly_lower
from coachable.settings import Settings
from coachable.training.effort.candidates import Candidate
from coachable.training.effort.trials import Trial, sampled, trial

_FIRST_SAMPLE, _GROWTH = 500, 3
_HOPELESS = 2.0
"""Fine-tuning gains more from further cases than a frozen backbone does, but not this factor of the loss."""


def cheapest_that_will_do(candidates: Sequence[Candidate], data: Data, settings: Settings) -> Candidate:
    """Of two frozen ones, the second only if it is clearly better on a small sample."""
    cheap, costly = (trial(candidate, sampled(data, _FIRST_SAMPLE), settings) for candidate in candidates)
    winner = costly if clearly_lower(costly.losses, cheap.losses) else cheap
    log.info("The pictures are small. On a sample, %s px does %s.", *_verdict(cheap, costly, winner))
    return winner.candidate


def _verdict(cheap: Trial, costly: Trial, winner: Trial) -> tuple[object, str]:
    small, large = cheap.candidate.image_size, costly.candidate.image_size
    return (small, f"about as well as {large} px") if winner is cheap else (large, f"clearly better than {small} px")


def race(candidates: Sequence[Candidate], data: Data, settings: Settings) -> tuple[list[Candidate], list[Tried]]:
    """The finalists, which are at most one frozen and one fine-tuned candidate; and what was tried."""
    log.info("Trying %s:\n  %s", counted(len(candidates), "candidate"), "\n  ".join(map(str, candidates)))
    cases, trials, tried = _FIRST_SAMPLE, list[Trial](), list[Tried]()
    while len({own.finetune for own in candidates}) < len(candidates) or (len(candidates) > 1 and not tried):
        sample, trials = sampled(data, cases), []
        log.info("\nOn %s, the validation loss is:", counted(len(sample.train), "training case"))
        for candidate in candidates:
            trials.append(found := trial(candidate, sample, settings))
            tried.append(Tried(candidate=str(candidate), cases=len(sample.train), loss=found.loss))
            log.info("  %.4f  %s (%.0f s)", found.loss, candidate, found.seconds)
        cases *= _GROWTH
        is_last = cases > len(data.train) / 2
        trials = survivors(trials, is_last)
        candidates = [own.candidate for own in trials]
        minutes = _minutes_left(trials, len(sample.train) + len(sample.val), data, 0 if is_last else cases)
        log.info("Going on with %s. Expect about %s more.", " and ".join(map(str, candidates)), minutes)
    return list(candidates), tried


def survivors(trials: Sequence[Trial], is_last: bool) -> list[Trial]:
    """The trials come the cheapest first within each kind."""

    def beats(winner: Trial, loser: Trial, is_cheaper: bool) -> bool:
        if winner.candidate.finetune != loser.candidate.finetune:
            return winner.loss * (1 if winner.candidate.finetune else _HOPELESS) < loser.loss
        return (is_cheaper and winner.loss <= loser.loss) or clearly_lower(winner.losses, loser.losses)

    kept = [
        own
        for position, own in enumerate(trials)
        if not any(beats(other, own, at < position) for at, other in enumerate(trials) if at != position)
    ]
    kinds = [[own for own in kept if own.candidate.finetune == finetune] for finetune in (False, True)]
    return [min(kind, key=attrgetter("loss")) for kind in kinds if kind] if is_last else kept


def _minutes_left(trials: Sequence[Trial], sample: int, data: Data, next_sample: int) -> str:
    """The next round if there is one, the costliest of each kind on all cases, and a minute for the rest."""
    kinds = [[own.seconds / sample for own in trials if own.candidate.finetune == kind] for kind in (False, True)]
    another = 1.5 * next_sample * sum(map(sum, kinds)) if max(map(len, kinds)) > 1 else 0
    final = sum(max(kind) * (len(data.train) + len(data.val)) + 60 for kind in kinds if kind)
    return counted(round((another + final) / 60), "minute")
