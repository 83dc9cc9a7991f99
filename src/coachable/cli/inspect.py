from typing import Annotated

from typer import Argument

from coachable.cli import data_options as data
from coachable.cli.shared import Images, show


def inspect(
    source: Annotated[str | None, Argument(metavar="TABLE")] = None,
    target: data.Target = None,
    input: data.Input = None,
    images: Images = None,
    config: data.Config = None,
) -> None:
    """Show what is understood of a table."""
    from coachable.config import read_config
    from coachable.data.summary import describe

    flags = {"target": target, "input": input, "images": images}
    show(describe(data.read_data(source, flags, None, read_config(config)["data"])))
