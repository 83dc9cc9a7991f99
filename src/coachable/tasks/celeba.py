"""CelebA (IntCEM §6.3): the class is eight attributes read as bits, and six of them are the concepts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from coachable.data.cases import Data
from coachable.errors import InputError, listed
from coachable.inputs.images import Images
from coachable.options import ConceptOptions
from coachable.tasks.building import INTCEM_PRESET, cases_of, data_of

SOURCE = (
    "Get list_attr_celeba.txt and the unpacked img_align_celeba folder from "
    "https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html."
)
CONCEPTS = ["Attractive", "High_Cheekbones", "Male", "Mouth_Slightly_Open", "Smiling", "Wearing_Lipstick"]
HIDDEN = ["Heavy_Makeup", "Wavy_Hair"]

PRESET = {
    **INTCEM_PRESET,
    "backbone": "resnet34.tv_in1k",
    "image_size": 64,
    "finetune": True,
    "augmentation": "none",
    "concept_weight": 1.0,
    "rollout_weight": 5.0,
    "learning_rate": 0.005,
    "batch_size": 512,
    "epochs": 200,
    "patience": 75,
}


def read(folder: Path) -> Data:
    path, images = _first(folder, "Anno", "list_attr_celeba.txt"), _first(folder, "Img", "img_align_celeba")
    # The first line counts the images. The header has no entry for the file name, which so becomes the index.
    attributes = pd.read_csv(path, sep=r"\s+", skiprows=1)
    if absent := [name for name in CONCEPTS + HIDDEN if name not in attributes]:
        raise InputError(f"{path} lacks the attributes {listed(absent)}.")
    bits = (attributes[CONCEPTS + HIDDEN] == 1).astype(int)
    labels = bits[CONCEPTS].assign(attributes=bits.to_numpy() @ 2 ** np.arange(7, -1, -1))
    classes = ConceptOptions(kind="categorical", values=tuple(map(str, np.unique(labels.attributes))))

    chosen = np.random.default_rng(42).permutation(len(labels))[: len(labels) // 12]
    parts = np.split(chosen, [int(0.7 * len(chosen)), len(chosen) - int(0.2 * len(chosen))])
    splits = {}
    for split, rows in zip(("train", "val", "test"), parts, strict=True):
        part = labels.iloc[np.sort(rows)]
        splits[split] = cases_of(split, part, Images([images / name for name in part.index]), list(part.index))
    return replace(data_of(splits, "attributes", {"attributes": classes}), preset=PRESET)


def _first(folder: Path, publishers_folder: str, name: str) -> Path:
    """In the publisher's own subfolder, or at the top as torchvision keeps it."""
    return folder / publishers_folder / name if (folder / publishers_folder / name).exists() else folder / name
