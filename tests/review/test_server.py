"""The command as a process of its own."""

import os
import socket
import subprocess
import sys

import httpx

from tests.review.setups import Reviewer, toy_folder


def test_an_acknowledged_answer_survives_a_kill(serve, tmp_path):
    model = toy_folder(tmp_path)
    command = [sys.executable, "-m", "coachable", "serve", model, tmp_path / "table.csv", "--port", "0"]
    environment = os.environ | {"COACHABLE_TOKEN": ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = process.stdout.readline().removeprefix("Open ").strip()
            assert address.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=f"{address}api/v1", trust_env=False, timeout=60) as client:
                acknowledged = Reviewer(client).answer(1, "colour", "red")
        finally:
            process.kill()
    assert Reviewer(serve(model)).look(1) == acknowledged
    assert len(list(model.iterdir())) == 5


def test_a_port_in_use_is_a_plain_error(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", "model", "--port", taken.getsockname()[1])
    assert result.status == 2 and "--port" in result.err


def test_without_the_extra_it_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    result = cli("serve", "model")
    assert result.status == 2 and "[review]" in result.err


def test_help_waits_for_neither_torch_nor_fastapi():
    command = [sys.executable, "-X", "importtime", "-m", "coachable", "serve", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not {"torch", "fastapi"} & imported
