"""Knee x-rays of the Osteoarthritis Initiative (Gao and Ah Chuen §III): ten grades predict the KL grade."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coachable.data.cases import Cases, Data
from coachable.data.rows import rows_with_target
from coachable.errors import InputError, listed
from coachable.inputs.arrays import Arrays
from coachable.options import ConceptOptions
from coachable.tables.table import Rows
from coachable.tasks.building import LATENT_UNITS_PRESET, cases_of, data_of

SOURCE = (
    "Apply for the data at https://nda.nih.gov/oai, and prepare them with Pierson et al.'s code as Koh et al. "
    "did: the folders train, val and test, each with non_image_data.csv and image_<row>.npz."
)
GRADES = ("xrosfm", "xrscfm", "xrjsm", "xrostm", "xrsctm", "xrosfl", "xrscfl", "xrjsl", "xrostl", "xrsctl")
SUBSETS = {
    "oai": range(10),
    "oai-no-tibia": (0, 1, 2, 5, 6, 7),
    "oai-no-sclerosis": (0, 2, 3, 5, 7, 8),
    "oai-no-femur": (2, 3, 4, 7, 8, 9),
    "oai-no-osteophytes": (1, 2, 4, 6, 7, 9),
    "oai-low-influence": (0, 1, 4, 6, 7, 9),  # Not published; it follows from Koh et al.'s order.
}

PRESET = {
    **LATENT_UNITS_PRESET,
    "backbone": "resnet18.tv_in1k",
    "finetune": True,
    "frozen_layers": ("conv1", "bn1", "layer1"),
    "batch_size": 8,
}


def read(folder: Path, concepts: Sequence[int]) -> Data:
    names = [GRADES[concept] for concept in concepts]
    splits = {split: _knees(folder / split, names) for split in ("train", "val", "test")}
    describe = {name: ConceptOptions(kind="ordinal", values=("0", "1", "2", "3")) for name in names}
    describe["kl_grade"] = ConceptOptions(kind="continuous")
    return replace(data_of(splits, "kl_grade", describe), preset=PRESET)


def _knees(folder: Path, names: list[str]) -> Cases:
    path = folder / "non_image_data.csv"
    table = pd.read_csv(path)
    if absent := [name for name in (*names, "xrkl") if name not in table]:
        raise InputError(f"{path} lacks the columns {listed(absent)}.")
    # A grade's decimals number the visit. Grades 0 and 1 of the target cannot be told apart.
    labels = table[names].apply(np.trunc).assign(kl_grade=(table.xrkl - 1).clip(lower=0))

    def fetch(rows: Rows) -> NDArray[np.float32]:
        return np.stack([_xray(folder / f"image_{row}.npz") for row in rows])

    cases = cases_of(folder.name, labels, Arrays(fetch, np.arange(len(labels))))
    return cases.take(rows_with_target(cases.table, "kl_grade"))


def _xray(path: Path) -> NDArray[np.float32]:
    try:
        with np.load(path) as archive:
            return np.repeat(archive["arr_0"].astype(np.float32), 3, axis=0)
    except (OSError, KeyError, ValueError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} cannot be read: {error}.") from error
