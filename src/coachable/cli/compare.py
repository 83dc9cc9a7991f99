from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from coachable.cli.shared import Device, show


def compare(
    config: Annotated[Path, Argument(help="A TOML config with a [compare] table.")],
    out: Annotated[Path, Option(metavar="DIR", help="Runs that are finished there are skipped.")],
    data: Annotated[Path | None, Option(metavar="DIR", help="The folder that holds the config's data.")] = None,
    job: Annotated[int, Option(metavar="I", help="Which share of the runs to do, counted from 0.")] = 0,
    jobs: Annotated[int, Option(metavar="N", help="Into how many shares the runs are divided.")] = 1,
    device: Device = None,
) -> None:
    """Train and evaluate a grid of models, settings and seeds, and write tables and curves."""
    import coachable
    from coachable._utils.files import require_writable
    from coachable.features.devices import forced_device

    require_writable(out / "results.json")
    require_writable(out / "runs" / "run.json")
    with forced_device(device):
        comparison = coachable.compare(config, out, data=data, job=job, jobs=jobs)
    show(comparison)
    if comparison.failed:
        raise Exit(1)
