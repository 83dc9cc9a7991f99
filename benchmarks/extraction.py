"""How fast the default backbones read their inputs: `python -m benchmarks.extraction DATA [--device NAME]`

It takes about a minute. Only a machine with bfloat16 shows what that saves.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks import timing
from coachable import Settings
from coachable.features.building import make_encoder
from coachable.features.devices import best_device, has_bfloat16
from coachable.inputs.images import Images
from coachable.inputs.text import Texts


def pictures(data, count):
    images = Images(sorted((data / "wbcatt/images").iterdir())[:count])
    encoder = make_encoder(images, Settings(image_size=168), None, timing.device)
    batches = torch.from_numpy(encoder.preprocessing.loader(images)(np.arange(count), None)).to(timing.device).split(24)
    bare = torch.inference_mode()(lambda: [encoder.backbone.module(batch) for batch in batches])
    seconds = timing.race({"ours": lambda: encoder.features(images, cache=False), "bare": bare}, rounds=3)
    return timing.costs(f"{count} cells from their files, against the bare backbone in float32", *seconds.values())


def texts(data, count):
    reviews = Texts(pd.read_csv(data / "cebab/reviews.csv").review[:count].tolist())
    encoder = make_encoder(reviews, Settings(), None, timing.device)
    plain, load = replace(encoder, precision="32-true"), encoder.preprocessing.loader(reviews)
    shards = np.array_split(np.arange(count), count // 256)
    batches = [rows for own in shards for rows in np.split(own[reviews.batching(own, ())[0]], 16)]
    work = {
        "ours": lambda: encoder.features(reviews, cache=False),
        "plain": lambda: [plain.of_batch(load(rows, None)) for rows in batches],
    }
    seconds = timing.race(work, rounds=3)
    return timing.costs(f"{count} reviews, against float32 in batches of 16 sorted within 256", *seconds.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    timing.device = best_device(given.device)
    print(f"This device has {'' if has_bfloat16(timing.device) else 'no '}bfloat16.")
    print(pictures(given.data, 48), texts(given.data, 1024), sep="\n")


if __name__ == "__main__":
    main()
