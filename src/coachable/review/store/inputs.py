"""Inputs as the one text per case that the store keeps, and back."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import pandas as pd

from coachable.errors import InputError
from coachable.inputs.kinds import Images, Inputs, Measurements, Texts, read_inputs
from coachable.tables.load import load_table
from coachable.tables.options import Layout


def stored(inputs: Inputs) -> Sequence[str]:
    if isinstance(inputs, Images):
        return [str(cast(Path, source).absolute()) for source in inputs.sources]
    if isinstance(inputs, Texts):
        return inputs.texts
    assert isinstance(inputs, Measurements)
    columns = [inputs.table.values(name).cells() for name in inputs.columns]
    return [json.dumps(cells) for cells in zip(*columns, strict=True)]


def restored(texts: Sequence[str], layout: Layout, store: Path) -> Inputs:
    if layout.input_kind == "image":
        return Images([store / text for text in texts])
    if layout.input_kind == "text":
        return Texts(texts)
    frame = pd.DataFrame([json.loads(text) for text in texts], columns=list(layout.input))
    return read_inputs(load_table(frame), layout)


def measurements(text: str, layout: Layout) -> dict[str, str]:
    return dict(zip(layout.input, json.loads(text), strict=True))


def version(text: str, layout: Layout, store: Path) -> str:
    """Changes when the input does."""
    if layout.input_kind != "image":
        return text
    try:
        status = (store / text).stat()
    except OSError as error:
        raise InputError(f"{store / text} cannot be read: {error.strerror}.") from error
    return f"{text} {status.st_size} {status.st_mtime_ns}"
