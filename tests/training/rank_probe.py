"""The command, run as one rank of several, noting down what this rank draws, sees and writes."""

import json
import os
import sys
from pathlib import Path

from coachable.cli import main
from coachable.features.encoder import Encoder
from coachable.model import storage
from coachable.training import lightning_loop, objectives
from coachable.training import train as training
from coachable.training.batches import TrainingBatches

notes = {"horizons": [], "trained": [], "validated": [], "writes": [], "models": [], "encoded": []}


def spy(owner, name, key, note):
    original = getattr(owner, name)

    def noting(*arguments, **options):
        result = original(*arguments, **options)
        notes[key].append(note(arguments, result))
        return result

    setattr(owner, name, noting)


if __name__ == "__main__":
    spy(objectives, "draw", "horizons", lambda _, draws: len(draws.gumbel))
    spy(TrainingBatches, "__getitem__", "trained", lambda a, _: [a[1][0], a[1][1].tolist()])
    spy(lightning_loop, "summed_validation_loss", "validated", lambda a, total: [a[4].tolist(), total.item()])
    spy(Encoder, "features", "encoded", lambda _, features: len(features))
    spy(storage, "write", "writes", lambda *_: 1)
    spy(
        training,
        "train",
        "models",
        lambda _, m: [[e.validation_loss for e in m.history], repr(m.predict(m.split("test")))],
    )
    try:
        main(sys.argv[1:])
    finally:
        Path(f"rank-{os.environ.get('RANK') or os.environ.get('LOCAL_RANK', 0)}.json").write_text(json.dumps(notes))
