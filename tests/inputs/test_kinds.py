"""What every kind of input promises."""

import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from PIL import Image

from coachable import InputError
from coachable.data.new_cases import many_inputs, one_input
from coachable.inputs.kinds import KINDS, Arrays, Images, Measurements, Texts
from coachable.options import InputKind
from coachable.tables.layout import Layout
from coachable.tables.load import load_table

RED = Image.new("RGB", (2, 1), "red")


def test_the_registry_has_every_kind_that_a_layout_can_name():
    assert tuple(KINDS) == get_args(InputKind)


@pytest.mark.parametrize(
    ("inputs", "digests"),
    [
        (Images([b"picture", RED]), [11440248111246076460, 3976175365279616028]),
        (Images([Path("absent.png")]), [16401929622795922087]),
        (Texts([" two\n words"]), [6047002887095926688]),
        (Measurements(load_table({"b": ["Red"], "a": ["1.50"]}), ("b", "a")), [263173711138057557]),
        (Arrays.of(np.array([[1, 2.5]])), [6152486353836016914]),
    ],
)
def test_digests_never_change(inputs, digests):
    assert inputs.digests().tolist() == digests


@pytest.mark.parametrize(
    ("kind", "value", "wanted"),
    [
        ("image", RED, "an image"),
        ("text", "so it goes", "a text"),
        ("measurements", {"x": 2.5}, "a mapping with 'x'"),
        ("array", np.ones(3), "an array"),
    ],
)
def test_one_input_from_python_is_the_same_as_in_a_table(kind, value, wanted):
    layout = Layout(input_kind=kind, input=("x",))
    _, from_table = many_inputs({"x": [value["x"] if isinstance(value, dict) else value]}, layout, None)
    assert one_input(value, layout).digests().tolist() == from_table.digests().tolist()
    with pytest.raises(InputError, match=f"takes {wanted}.*not int"):
        one_input(7, layout)


def test_reading_data_does_not_import_torch():
    script = "import sys, coachable.data.new_cases, coachable.data.summary; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"
