"""The demo's data: scikit-learn's handwritten digits, four to a smudged picture, as an ordinary table."""

from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from coachable._utils.files import write_text
from coachable._utils.text import as_csv

PLACES = ("top_left", "top_right", "bottom_left", "bottom_right")
NAMES = ("zero", "one", "two", "three", "four")
SIZES = {"train": 4000, "val": 600, "test": 1000}
OTHER_SCANNER = "other-scanner.csv"
_OTHER_CASES = 200
_SMUDGED = 0.3
_ZOOM = 2


def write_table(folder: Path) -> Path:
    """Write `digits.csv` and `images/`. The target is the sum, and no handwriting is in two splits.

    A second table labels further test handwriting, as a scanner would show it that makes ink faint and paper grey.
    """
    digits, rng = load_digits(), np.random.default_rng(0)
    usable = rng.permutation(np.flatnonzero(digits.target < len(NAMES)))
    pools = dict(zip(SIZES, np.split(usable, [len(usable) * 6 // 10, len(usable) * 8 // 10]), strict=True))
    (folder / "images").mkdir(parents=True, exist_ok=True)
    rows = [["image", *PLACES, "sum", "split"]]
    for split, size in (SIZES | {OTHER_SCANNER: _OTHER_CASES}).items():
        ink, paper = (0.35, 0.8) if split == OTHER_SCANNER else (0, 1)
        for drawn in rng.choice(pools.get(split, pools["test"]), (size, len(PLACES))):
            tiles = digits.images[drawn] / 16
            # A smudge leaves the model unsure of a digit that an expert is taken to know.
            smudged = rng.random((len(PLACES), 1, 1)) < _SMUDGED
            tiles = np.where(smudged, 0.4 * tiles + 0.6 * rng.random(tiles.shape), tiles)
            picture = np.block([[tiles[0], tiles[1]], [tiles[2], tiles[3]]]).repeat(_ZOOM, 0).repeat(_ZOOM, 1)
            name, values = f"{len(rows):04}.png", digits.target[drawn]
            Image.fromarray((255 * (paper + (ink - paper) * picture)).astype(np.uint8)).save(folder / "images" / name)
            label = "low" if values.sum() < 7 else "high" if values.sum() > 9 else "medium"
            rows.append([name, *(NAMES[value] for value in values), label, split])
    write_text(folder / "digits.csv", as_csv(rows[:-_OTHER_CASES]))
    write_text(folder / OTHER_SCANNER, as_csv([[row[0], row[-2]] for row in (rows[0], *rows[-_OTHER_CASES:])]))
    return folder / "digits.csv"
