"""Output that goes to a file or a pipe."""

import io
import sys

import pytest

from coachable.cli import main
from tests.builders import toy_frame


def test_redirected_output_is_utf8_whatever_the_code_page(tmp_path, monkeypatch):
    toy_frame(60).rename(columns={"label": "診断"}).to_csv(tmp_path / "table.csv", index=False)
    out, err = (io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True) for _ in range(2))  # As on Windows.
    monkeypatch.setattr(sys, "stdout", out)
    monkeypatch.setattr(sys, "stderr", err)
    for target, status, stream in (("診断", 0, out), ("病名", 2, err)):
        with pytest.raises(SystemExit) as ended:
            main(["inspect", str(tmp_path / "table.csv"), "--input", "x*", "--target", target])
        assert ended.value.code == status and target in stream.buffer.getvalue().decode()
