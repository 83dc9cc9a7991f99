"""The `coachable` command: a file per verb, whose function of that name parses, calls the library and prints.

Verbs import the library inside their functions, so that `--help` does not wait for torch.
"""

import io
import logging
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

app = typer.Typer(
    help="Train models that explain a prediction in your concepts, ask an expert, and improve with each answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_VERBS = "demo inspect train evaluate predict explain suggest ask serve export_answers update compare share export_onnx"
for verb in _VERBS.split():
    app.command()(getattr(import_module(f"coachable.cli.{verb}"), verb))


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"coachable {version('coachable')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from coachable._utils.text import printable

        print(printable(record.getMessage()), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A file or pipe would get a code page on Windows, which lacks "→".
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")
    log, notices = logging.getLogger("coachable"), _Notices()
    log.addHandler(notices)
    log.setLevel(logging.INFO if os.environ.get("RANK", os.environ.get("LOCAL_RANK", "0")) == "0" else logging.ERROR)
    log.propagate = False
    try:
        app(arguments, prog_name="coachable")
    except Exception as error:
        from coachable.errors import InputError

        if not isinstance(error, InputError | OSError):
            raise
        log.error("Error: %s", error)
        sys.exit(2)
    finally:
        log.removeHandler(notices)
        log.propagate = True
