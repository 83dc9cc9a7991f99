"""CUB-200-2011 with Koh et al.'s 112 attributes, which are the same for every bird of a species."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from coachable.data.cases import Data
from coachable.inputs.images import Images
from coachable.options import ConceptOptions
from coachable.tasks.building import INTCEM_PRESET, cases_of, data_of

SOURCE = "Get CUB_200_2011.tgz from https://www.vision.caltech.edu/datasets/cub_200_2011/ and unpack it."

# fmt: off
ATTRIBUTES = (
    (1, 4, 6, 7), (10, 14, 15, 20, 21, 23), (25, 29, 30, 35, 36, 38), (40, 44, 45, 50, 51, 53), (54, 56, 57),
    (59, 63, 64, 69, 70, 72), (75,), (80, 84, 90, 91, 93), (99, 101), (106, 110, 111, 116, 117, 119),
    (125, 126, 131, 132, 134), (145,), (149, 151), (152, 153, 157, 158, 163, 164), (168, 172, 178, 179, 181),
    (183, 187, 188, 193, 194, 196), (198, 202, 203, 208, 209, 211), (212, 213), (218, 220, 221), (225, 235),
    (236, 238, 239), (240, 242, 243), (244,), (249, 253, 254, 259, 260, 262), (268, 274, 277), (283, 289, 292),
    (293, 294, 298, 299, 304, 305), (308, 309, 310, 311),
)
"""By group, counted from 0. The list is fixed, because the split that it was derived from had no seed."""
# fmt: on
ALL_GROUPS = tuple(range(len(ATTRIBUTES)))
INCOMPLETE_GROUPS = (0, 8, 9, 12, 17, 21, 25)
_NOT_VISIBLE = 1

PRESET = {
    **INTCEM_PRESET,
    "backbone": "resnet34.tv_in1k",
    "image_size": 299,
    "finetune": True,
    "augmentation": "strong",
    "concept_weight": 5.0,
    "concept_weighting": "rarity",
    "learning_rate": 0.01,
    "batch_size": 256,
    "epochs": 300,
    "patience": 75,
}


def read(folder: Path, groups: Sequence[int]) -> Data:
    folder = folder / "CUB_200_2011" if (folder / "CUB_200_2011").is_dir() else folder
    birds = read_index(folder)
    attributes = [attribute + 1 for group in groups for attribute in ATTRIBUTES[group]]
    names = attribute_names(folder)[attributes]
    by_species = _majorities(folder, birds[birds.split == "train"], attributes).set_axis(names, axis=1)
    splits = {}
    for split, part in birds.groupby("split"):
        labels = by_species.loc[part.species].reset_index(names="species")
        images = Images([folder / "images" / name for name in part.image])
        splits[str(split)] = cases_of(str(split), labels, images, list(part.image))
    describe = {name.partition("::")[0]: ConceptOptions(kind="multilabel") for name in names}
    return replace(data_of(splits, "species", describe), preset=PRESET)


def read_index(folder: Path) -> pd.DataFrame:
    """Image, species and split by image id. A seeded fifth of the official training images is "val"."""
    is_train = _listing(folder / "train_test_split.txt") == 1
    species = _listing(folder / "image_class_labels.txt").map(_listing(folder / "classes.txt"))
    birds = pd.DataFrame({"image": _listing(folder / "images.txt"), "species": species})
    birds["split"] = is_train.map({True: "train", False: "test"})
    training = np.random.default_rng(42).permutation(birds.index[birds.split == "train"])
    birds.loc[training[: len(training) // 5], "split"] = "val"
    return birds


def attribute_names(folder: Path) -> "pd.Series[str]":
    """By attribute id. The archive puts this list beside the data folder, and copies often move it inside."""
    places = [parent / "attributes.txt" for parent in (folder.parent, folder, folder / "attributes")]
    return _listing(next((place for place in places if place.is_file()), places[0]))


def _listing(path: Path) -> pd.Series:
    return pd.read_csv(path, sep=r"\s+", header=None, index_col=0)[1]


def _majorities(folder: Path, train: pd.DataFrame, attributes: list[int]) -> pd.DataFrame:
    """Per species, the majority over its training images. "Absent, not visible" is no vote, and a tie is yes."""
    names = ["image", "attribute", "present", "certainty"]
    # Some of the published lines have a sixth field.
    path = folder / "attributes" / "image_attribute_labels.txt"
    votes = pd.read_csv(path, sep=r"\s+", header=None, names=names, usecols=range(4))
    votes = votes[votes.image.isin(train.index) & ((votes.present == 1) | (votes.certainty != _NOT_VISIBLE))]
    shares = votes.groupby([votes.image.map(train.species), "attribute"]).present.mean().unstack()
    return (shares.reindex(index=train.species.unique(), columns=attributes).fillna(1) >= 0.5).astype(int)
