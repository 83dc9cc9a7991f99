"""MNIST-Add (IntCEM §6.3): twelve digits as channels. Is their sum at least 30?"""

import gzip
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable._utils.files import atomically, cache_folder
from coachable.data.cases import Cases, Data
from coachable.errors import InputError
from coachable.inputs.arrays import Arrays
from coachable.options import ConceptOptions
from coachable.tasks.building import INTCEM_PRESET, cases_of, data_of

LARGEST_DIGITS = (2,) * 4 + (4,) * 4 + (9,) * 4
ALL_OPERANDS = tuple(range(12))
INCOMPLETE_OPERANDS = (0, 1, 2, 5, 8, 9, 10, 11)
SIZES = {"train": 10_000, "val": 2_000, "test": 10_000}

MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist/"
MD5 = {
    "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
    "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
    "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
    "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
}
"""Of the unzipped files."""

PRESET = {
    **INTCEM_PRESET,
    "backbone": "small-cnn",
    "head_layers": (128, 128),
    "concept_weight": 10.0,
    "concept_weighting": "rarity",
    "class_weighting": True,
    "learning_rate": 1e-3,
    "batch_size": 2048,
    "epochs": 300,
    "patience": 10,
}


def read(folder: Path, operands: Sequence[int]) -> Data:
    rng = np.random.default_rng(42)
    splits = {split: _sums(split, *pool, operands, rng) for split, pool in pools(folder, rng).items()}
    describe = {f"digit_{operand + 1}": ConceptOptions(kind="categorical") for operand in operands}
    return replace(data_of(splits, "sum_at_least_30", describe), preset=PRESET)


def pools(folder: Path, rng: np.random.Generator) -> dict[str, tuple[NDArray[np.uint8], NDArray[np.uint8]]]:
    """The images and digits that each split draws from. They are divided first, so no handwriting is in two splits."""
    images, digits = _digits(folder, "train")
    train, val = np.split(rng.permutation(len(digits)), [len(digits) * 4 // 5])
    return {
        "train": (images[train], digits[train]),
        "val": (images[val], digits[val]),
        "test": _digits(folder, "t10k"),
    }


def _sums(
    split: str,
    images: NDArray[np.uint8],
    digits: NDArray[np.uint8],
    operands: Sequence[int],
    rng: np.random.Generator,
) -> Cases:
    drawn = np.stack([rng.choice(np.flatnonzero(digits <= most), SIZES[split]) for most in LARGEST_DIGITS], 1)
    labels = pd.DataFrame({f"digit_{operand + 1}": digits[drawn[:, operand]] for operand in operands})
    labels["sum_at_least_30"] = np.where(digits[drawn].sum(1) >= 30, "yes", "no")
    return cases_of(split, labels, Arrays(lambda rows: images[drawn[rows]] / np.float32(255), np.arange(len(drawn))))


def _digits(folder: Path, part: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    images, digits = _idx(folder / f"{part}-images-idx3-ubyte"), _idx(folder / f"{part}-labels-idx1-ubyte")
    if len(images) != len(digits):
        raise InputError(f"{folder} has {len(images):,} {part} images for {len(digits):,} labels.")
    return images, digits


def _idx(path: Path) -> NDArray[np.uint8]:
    """An IDX file, plain or zipped."""
    path = path if path.is_file() else path.with_suffix(".gz")
    content = path.read_bytes()
    try:
        content = gzip.decompress(content) if path.suffix == ".gz" else content
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)
    except (OSError, EOFError, ValueError, IndexError, zlib.error) as error:
        raise InputError(f"{path} is damaged or cut short: {error}.") from error


def download() -> Path:
    """The folder in the cache with the four files. They are fetched if any is absent or damaged."""
    from torchvision.datasets.utils import check_integrity, download_and_extract_archive

    def is_complete(folder: Path) -> bool:
        return all(check_integrity(folder / name, checksum) for name, checksum in MD5.items())

    folder = cache_folder() / "mnist"
    if is_complete(folder):
        return folder
    log.info("Downloading MNIST from %s", MIRROR)
    remedy = "Put MNIST's four IDX files in a folder, and give it with --data."
    with atomically(folder) as scratch:
        try:
            for name in MD5:
                download_and_extract_archive(f"{MIRROR}{name}.gz", scratch, remove_finished=True)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"Could not download MNIST from {MIRROR}: {error}. {remedy}") from error
        if not is_complete(scratch):
            raise InputError(f"The download of MNIST has the wrong checksum. {remedy}")
    return folder
