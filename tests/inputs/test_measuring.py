import numpy as np
import pandas as pd
import pytest

import coachable
from coachable import InputError
from coachable.inputs.measurements import Measure
from coachable.tables.load import load_table
from tests.builders import QUICK, toy_data, toy_frame


def encoded(train, later, kind=None):
    return Measure.fit(load_table({"a": train}), "a", kind).encode(load_table({"a": later})).tolist()


def test_numbers_categories_and_gaps():
    assert encoded([1e9 + 1, 1e9 + 3, None], [1e9 + 4, "NA"]) == [[2, 0], [0, 1]]
    assert encoded(["b", "A", "?"], ["a ", "B", "new", ""]) == [[1, 0, 0], [0, 1, 0], [0, 0, 0], [0, 0, 1]]
    assert encoded(["yes", "no"], ["TRUE", "0"]) == [[1], [-1]]
    assert encoded([10, 20], ["20.0"], "categorical") == [[0, 1]]
    with pytest.raises(InputError, match="row 3, column 'a': 'n.d.' is not a number"):
        encoded([1, 2, "n.d."], [1])


def test_a_saved_model_reads_measurements_as_in_training(tmp_path):
    frame = toy_frame().assign(xsite=["Leeds", "York", None] * 100, xzone=[1, 2] * 150)
    frame.loc[::7, "x0"] = np.nan
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        frame.head().to_excel(book, sheet_name="Pilot")
        frame.to_excel(book, sheet_name="Main")
    data = toy_data(frame=tmp_path / "book.xlsx#Main", describe={"xzone": "categorical"})
    model = coachable.train(data, coachable.Settings(**QUICK))
    model.save(tmp_path / "model")
    loaded = coachable.load(tmp_path / "model")
    assert loaded.encoder.preprocessing.shape == (8 + 1 + 3 + 2,)
    assert loaded.split("test").ids == data.test.ids
    expected = model.predict(frame)[14].probability
    assert loaded.open(frame.iloc[14]).prediction.probability == pytest.approx(expected, abs=1e-5)
