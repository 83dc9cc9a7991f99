"""The tables and plots of docs/reproduction.md: `python -m benchmarks.claims intcem|latent-units RUNS PICTURES`

RUNS holds one `coachable compare` folder for each config, under the config's name.
"""

import sys
from pathlib import Path

from benchmarks.claims import intcem, latent_units, plots
from benchmarks.claims.runs import Runs


def first_paper(read, pictures):
    mnist, real = ({name: read(name) for name in names} for names in (intcem.MNIST_TASKS, intcem.REAL_TASKS))
    intcem.verdicts(mnist | real)
    for name, runs in mnist.items():
        intcem.mnist_models(name, runs)
    intcem.real_models(real)
    intcem.policies(mnist | real)
    intcem.defaults(read)
    plots.intcem(mnist, pictures / "intcem.png")


def second_paper(read, pictures):
    names = latent_units.TASKS
    tasks = {title: latent_units.Task(read(name), read(f"{name}-incomplete")) for name, title in names.items()}
    latent_units.verdicts(tasks)
    latent_units.errors(tasks)
    latent_units.penalties(tasks["MNIST-Score"])
    latent_units.widths(tasks["MNIST-Score"])
    plots.latent_units(tasks, pictures / "latent.png")


if __name__ == "__main__":
    paper, runs, pictures = sys.argv[1:]
    report = {"intcem": first_paper, "latent-units": second_paper}[paper]
    report(lambda name: Runs.read(Path(runs, name)), Path(pictures))
