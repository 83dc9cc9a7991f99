"""Every example in the README and the manual runs, on small stand-ins for the files that it names."""

import io
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import coachable
from coachable.cli import app
from coachable.config import read_config
from coachable.review.web import server
from coachable.tasks import digits
from coachable.training import train as training
from tests.builders import write_pictures

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEEDS_REAL_DATA = re.compile(r"benchmarks/configs|reviews")
CONCEPTS = {
    "cell_size": ["small", "medium", "big"],
    "nucleus_shape": ["irregular", "segmented-bilobed", "round"],
    "granularity": ["no", "yes"],
    "granule_type": ["small", "coarse"],
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture(autouse=True, scope="module")
def _small_and_offline():
    def review(service, *_):
        """In place of the server and a person, the last case is reviewed."""
        number = sum(service.queue.tally().values())
        if not (seen := service.look(number, "expert")).revision:
            service.answer(number, "expert", 0, seen.question.concept, seen.question.values[0], False, False)
            service.decide(number, "expert", 1, seen.prediction.label)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("coachable.inputs.images.Images.default_backbone", "none")
        patch.setattr(training, "_DEFAULT_STEPS", 1)
        patch.setattr("coachable.posthoc.networks._DEMONSTRATIONS", 10)
        patch.setattr(digits, "SIZES", {"train": 60, "val": 30, "test": 30})
        patch.setattr(server, "listen", lambda *_: io.BytesIO())
        patch.setattr(server, "run", review)
        yield


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    home, rng = tmp_path_factory.mktemp("docs"), np.random.default_rng(0)
    table = pd.read_csv(write_pictures(home, rows=600, size=8))[["image", "label"]]
    table.assign(**{name: rng.choice(values, len(table)) for name, values in CONCEPTS.items()}).to_csv(
        home / "cells.csv", index=False
    )
    (home / "new-cells").mkdir()
    for name in ("new-cell.jpg", "new-cells/new.png"):
        shutil.copy(home / "images/000.png", home / name)
    coachable.train(coachable.read_table(home / "cells.csv", input="image", target="label")).save(home / "model")
    return home


def blocks(page):
    """Each fenced block's language and text, and the file that the line before it names."""
    return re.findall(r"(?:`([\w.]+)`:\n\n)?^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(code):
    return [shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines() if line.strip()]


@each_page
def test_the_examples_run(page, stand_ins, tmp_path, monkeypatch, cli):
    shutil.copytree(stand_ins, tmp_path, dirs_exist_ok=True)
    if "--out model" in page.read_text(encoding="utf-8"):
        shutil.rmtree(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    names = {}
    for file, language, code in blocks(page):
        assert language in ("python", "sh", "toml", "math")
        if language == "python":
            exec(code, names)
        if language == "toml":
            Path(file or "example.toml").write_text(code, encoding="utf-8")
            assert any(read_config(Path(file or "example.toml"), ["compare"]).values())
        for program, *arguments in commands(code) if language == "sh" else ():
            if program == "cd":
                monkeypatch.chdir(*arguments)
            if program == "coachable" and not NEEDS_REAL_DATA.search(" ".join(arguments)):
                result = cli(*arguments)
                assert result.status == 0, f"{arguments}: {result.err}"


@each_page
def test_flags_configs_and_links_exist(page):
    text, main = page.read_text(encoding="utf-8"), typer.main.get_command(app)
    flags = {flag for command in (main, *main.commands.values()) for p in command.params for flag in p.opts}
    ours = "\n".join(line for line in text.splitlines() if not re.match("python|torchrun|pip", line))
    assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", ours)) - flags - {"--help"} == set()
    assert [path for path in re.findall(r"benchmarks/[\w/-]+\.\w+", text) if not (ROOT / path).exists()] == []
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.+)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
