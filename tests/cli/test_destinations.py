"""A place that cannot be written is refused before the work."""

import errno
from pathlib import Path

import pytest


@pytest.mark.parametrize("obstacle", ["is a file", "Read-only file system"])
@pytest.mark.parametrize(
    "command",
    [
        "demo --out place/demo",
        "train absent.csv --input x --target y --out place/model",
        "inspect absent.csv --input x --target y --write-config place/config.toml",
        "predict absent absent.csv --out place/new/out.csv",
        "evaluate absent --report place/report.html",
        "compare absent.toml --out place",
        "export-answers absent --out place/answers.csv",
    ],
)
def test_the_destination_is_checked_before_any_input_is_read(cli, tmp_path, monkeypatch, command, obstacle):
    def read_only(*_):
        raise OSError(errno.EROFS, obstacle)

    monkeypatch.chdir(tmp_path)
    if obstacle == "is a file":
        (tmp_path / "place").touch()
    else:
        monkeypatch.setattr(Path, "write_bytes", read_only)  # Permissions would not stop root.
    result = cli(*command.split())
    assert result.status == 2 and "Cannot write to" in result.err and obstacle in result.err
