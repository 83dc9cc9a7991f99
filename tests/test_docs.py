"""Every example in the README and the manual runs, on small stand-ins for the files that it names."""

import io
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import coachable
from coachable.cli import app
from coachable.config import read_config
from coachable.export import client
from coachable.review.rating.service import RatingService
from coachable.review.web import server
from coachable.tasks import digits
from coachable.training import defaults
from tests.builders import write_pictures

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
NOT_RUN = {
    "make demo": "installs the package, and then runs `coachable demo` as the manual's first page does",
    "make test": "runs this suite",
    'pip install ".[': "needs the network",
    "coachable compare benchmarks/configs/": "needs a real data set; tests/test_comparison.py reads the configs",
    "python -m benchmarks.": "measures for minutes; only its script and flags are checked",
    "curl localhost:8000/api/v1/": "needs a running server; tests/review/test_api.py sends such requests",
}
"""How each command that is not run begins, and why it is not run."""
CONCEPTS = {
    "cell_size": ["small", "medium", "big"],
    "nucleus_shape": ["irregular", "segmented-bilobed", "round"],
    "granularity": ["no", "yes"],
    "granule_type": ["small", "coarse"],
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture(autouse=True, scope="module")
def _small_and_offline(tmp_path_factory):
    def review(service, *_):
        """In place of the server and a person, the first and the last case are reviewed, or some cases rated."""
        if isinstance(service, RatingService):
            for turn in range(12):
                sheet, concepts = service.next("expert"), service.model.schema.concepts
                values = {c.name: c.values[turn % 2] if c.values else 10 + turn for c in concepts}
                service.rate(sheet.number, "expert", sheet.revision, values)
            return
        for number in (1, sum(service.queue.tally().values())):
            if not (seen := service.look(number, "expert")).revision:
                service.answer(number, "expert", 0, seen.question.concept, [*seen.question.values, 9][0])
                service.decide(number, "expert", 1, seen.prediction.label)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("coachable.inputs.images.Images.default_backbone", "none")
        patch.setattr(defaults, "_DEFAULT_STEPS", 1)
        patch.setattr(digits, "SIZES", {"train": 60, "val": 30, "test": 30})
        patch.setattr(server, "listen", lambda *_: io.BytesIO())
        patch.setattr(server, "address", lambda _: "")
        patch.setattr(server, "run", review)
        yield


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    home, rng = tmp_path_factory.mktemp("docs"), np.random.default_rng(0)
    table = pd.read_csv(write_pictures(home, rows=600, size=8))[["image", "label"]].replace("leaf", "basophil")
    table = table.assign(**{name: rng.choice(values, len(table)) for name, values in CONCEPTS.items()})
    table.to_csv(home / "many-cells.csv", index=False)
    table.head(200).to_csv(home / "cells.csv", index=False)
    cells = pd.read_csv(home / "cells.csv")
    cells[["image", "label"]].to_csv(home / "labels.csv", index=False)
    cells.assign(who=rng.choice(["first", "second"], len(cells))).to_csv(home / "ratings.csv", index=False)
    new = table[["image", "label"]][200:]
    new[:20].to_csv(home / "new-lab.csv", index=False)
    new[20:60].to_csv(home / "new-lab-test.csv", index=False)
    new[60:70].assign(label="blast").to_csv(home / "blasts.csv", index=False)
    (home / "new-cells").mkdir()
    for name in ("new-cell.jpg", "new-cells/new.png"):
        shutil.copy(home / "images/000.png", home / name)
    coachable.train(coachable.read_table(home / "cells.csv", input="image", target="label")).save(home / "model")
    return home


def blocks(page):
    """Each fenced block's language and text, and the file that the line before it names."""
    return re.findall(r"(?:`([\w.]+)`:\n\n)?^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(code):
    return [line for line in code.replace("\\\n", "").splitlines() if line.strip()]


def shell_commands(page):
    return [line for _, language, code in blocks(page) if language == "sh" for line in commands(code)]


@each_page
def test_the_examples_run(page, stand_ins, tmp_path, monkeypatch, cli):
    shutil.copytree(stand_ins, tmp_path, dirs_exist_ok=True)
    if re.search(r"--out model\s", page.read_text(encoding="utf-8")):
        shutil.rmtree(tmp_path / "model")
        shutil.rmtree(tmp_path / "model-records")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "client", client)  # As if it had been copied.
    names = {}
    for file, language, code in blocks(page):
        assert language in ("python", "sh", "toml", "csv", "math")
        if language == "csv":
            Path(file).write_text(code, encoding="utf-8")
        if language == "python":
            exec(code, names)
        if language == "toml":
            Path(file or "example.toml").write_text(code, encoding="utf-8")
            assert any(read_config(Path(file or "example.toml"), ["compare"]).values())
        for line in commands(code) if language == "sh" else ():
            match shlex.split(line, comments=True):
                case _ if line.startswith(tuple(NOT_RUN)):
                    pass
                case ["cd", folder]:
                    monkeypatch.chdir(folder)
                case ["coachable", *arguments]:
                    result = cli(*arguments)
                    assert result.status == 0, f"{line}: {result.err}"
                case _:
                    pytest.fail(f"This test cannot run {line!r}. Make it run, or give the reason in NOT_RUN.")


def test_every_reason_not_to_run_a_command_is_in_use():
    lines = [line for page in PAGES for line in shell_commands(page)]
    assert [start for start in NOT_RUN if not any(line.startswith(start) for line in lines)] == []


def test_the_benchmarks_commands_name_their_scripts_flags_and_studies():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    for name, arguments in re.findall(r"python (?:-m )?benchmarks[./](\w+)([^`\n]*)", text):
        (script,) = [*ROOT.glob(f"benchmarks/{name}.py"), *ROOT.glob(f"benchmarks/{name}/__main__.py")]
        wanted = [f'"{flag}"' for flag in re.findall(r" (--[\w-]+)", arguments)]
        wanted += [f"def {study}(" for study in arguments.partition("DATA runs ")[2].split()]
        assert [words for words in wanted if words not in script.read_text(encoding="utf-8")] == [], name


@each_page
def test_flags_configs_and_links_exist(page):
    text, main = page.read_text(encoding="utf-8"), typer.main.get_command(app)
    flags = {
        flag
        for command in (main, *main.commands.values())
        for p in command.params
        for flag in p.opts + p.secondary_opts
    }
    ours = re.sub(r"python (-m )?benchmarks[^`\n]*", "", text)
    flags |= {"--robustness"} if page.stem == "CHANGELOG" else set()  # It names what is gone.
    assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", ours)) - flags - {"--help"} == set()
    assert [path for path in re.findall(r"benchmarks/[\w/-]+\.\w+", text) if not (ROOT / path).exists()] == []
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.+)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
