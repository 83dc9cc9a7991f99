import json
import re
import subprocess
import sys

import pytest

from tests.builders import toy_frame, write_pictures

OPTIONS = ["--input", "x*", "--target", "label", "--ignore", "sick,amount"]


@pytest.fixture
def inspect(cli, tmp_path):
    def run(frame, *options):
        frame.to_csv(tmp_path / "table.csv", index=False)
        return json.loads(cli("inspect", tmp_path / "table.csv", *OPTIONS, *options, "--json").out)

    return run


def test_it_counts_values_and_gaps(inspect):
    frame = toy_frame()
    frame.loc[:9, "colour"] = "?"
    found = inspect(frame)
    colour, grade = found["concepts"][1], found["concepts"][3]
    assert (found["rows"], found["warnings"], found["target"]["values"]) == (300, [], ["a", "b", "c"])
    assert (colour["kind"], colour["missing"]) == ("categorical", 10)
    assert colour["counts"] == [(frame.colour == value).sum() for value in colour["values"]]
    assert grade["counts"] == frame.grade.value_counts().sort_index().tolist()


SPLIT = ["train"] * 200 + ["val"] * 50 + ["test"] * 50


@pytest.mark.parametrize(
    ("columns", "options", "warning"),
    [
        ({"site": "Leeds"}, [], "'site': it is constant"),
        ({"site": ["Leeds"] * 299 + ["York"]}, [], "'site' is constant in the training rows"),
        ({"flat": lambda f: f["round"].map({"yes": "n", "no": "y"})}, [], "'round', 'flat' are duplicates"),
        ({"verdict": lambda f: f.label + "!"}, [], "'verdict' copies the target"),
        ({"colour": lambda f: ["geren", *f.colour[1:]]}, [], "both 'geren' and 'green'"),
        ({"label": lambda f: [*f.label[:-1], "d"]}, [], "No training row has 'd' in 'label'"),
        ({"grade": lambda f: ["unsure", *f.grade[1:]]}, [], "--recode .*--missing grade=unsure"),
        ({"patient": [f"p{i // 3}" for i in range(300)]}, ["--group", "patient"], "train and val splits share.*'p66'"),
        ({"case_id": range(0, 30_000, 100)}, [], "'case_id': it looks like an id"),
    ],
)
def test_it_warns(inspect, columns, options, warning):
    assert re.search(warning, inspect(toy_frame().assign(split=SPLIT, **columns), *options)["warnings"][0])


def test_without_options_it_guesses_and_needs_no_torch(tmp_path):
    table = write_pictures(tmp_path)
    header, *rows = table.read_text().splitlines()
    splits = ["train"] * 40 + ["val"] * 10 + ["test"] * 11
    table.write_text("\n".join([f"{header},split", *map(",".join, zip([*rows, rows[0]], splits, strict=True))]))
    (tmp_path / "images/005.png").unlink()
    code = "import sys; sys.modules['torch'] = None; from coachable.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", code, "inspect", table], capture_output=True, text=True, check=True)
    assert "Target: label" in result.stdout and "40 train, 10 val, 11 test" in result.stdout
    assert "train and test splits share files" in result.stderr and "'005.png'. See --images" in result.stderr


def test_the_written_config_gives_the_same_and_takes_edits(cli, inspect, tmp_path):
    config = tmp_path / "configs" / "toy.toml"
    found = inspect(toy_frame(), "--write-config", config)
    assert json.loads(cli("inspect", "--config", config, "--json").out) == found
    edited = config.read_text().replace('"blue"', '"_"').replace('"red"', '"blue"').replace('"_"', '"red"')
    config.write_text(edited.replace('colour]\nkind = "categorical"', 'colour]\nkind = "ordinal"'))
    assert "red (" in cli("inspect", "--config", config).out.partition("ordinal")[2].partition(" < green")[0]
    assert "already exists" in cli("inspect", "--config", config, "--write-config", config).err
