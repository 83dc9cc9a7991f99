"""Time and peak memory at the usual size and at ten times it: `python -m benchmarks.scale [NAME]...`

Each size trains, fits and evaluates in a process of its own.
"""

import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from torch import nn

import coachable
from benchmarks.workloads import CUB, Shape

ONE_EPOCH = {"epochs": 1, "cloning_epochs": 1, "search_coop": True}
POLICIES = ["learned", "skyline"]


def image_files(count):
    """Streaming and the cache: image files through a cheap frozen backbone with CUB's 512 features."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["COACHABLE_CACHE"] = folder
        for index in range(count):
            Image.fromarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(Path(folder, f"{index}.jpg"))
        names = [f"g{group}::{value}" for group, width in enumerate(CUB.widths) for value in range(width)]
        table = pd.DataFrame(rng.integers(2, size=(count, len(names)), dtype=np.int8), columns=names)
        table = table.assign(image=[f"{index}.jpg" for index in range(count)], y=[f"c{i % 200}" for i in range(count)])
        backbone = nn.Sequential(nn.Conv2d(3, 512, 32, 32), nn.AdaptiveAvgPool2d(1)).requires_grad_(False)

        start = time.perf_counter()
        data = coachable.read_table(table, input="image", images=folder, target="y")
        model = coachable.train(data, coachable.Settings(image_size=32, **ONE_EPOCH), backbone=backbone)
        coachable.evaluate(model, data.test, policies=POLICIES)
        return time.perf_counter() - start


def wide(slots, classes):
    data = Shape("wide", (4,) * (slots // 4), classes, 512).data(2000, held_out=100)
    start = time.perf_counter()
    model = coachable.train(data, coachable.Settings(backbone="none", **ONE_EPOCH))
    coachable.evaluate(model, data.test, policies=[*POLICIES, "coop", "information"], questions=28)
    return time.perf_counter() - start


RUNS = {
    "cases": {"10,000 images": (image_files, 10_000), "100,000 images": (image_files, 100_000)},
    "width": {
        "100 slots, 100 classes": (wide, 100, 100),
        "1,000 slots, 100 classes": (wide, 1000, 100),
        "1,000 slots, 1,000 classes": (wide, 1000, 1000),
    },
}


def measured(function, *arguments):
    import lightning  # noqa: F401 - Its import is no part of what scales.

    return function(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


if __name__ == "__main__":
    print("| Size | Time | Against the row above | Peak memory |\n| --- | --- | --- | --- |")
    for series in sys.argv[1:] or RUNS:
        previous = None
        for name, run in RUNS[series].items():
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                seconds, memory = pool.submit(measured, *run).result()
            growth = f"{seconds / previous:.1f}×" if previous else ""
            print(f"| {name} | {seconds:.0f} s | {growth} | {memory / 1e9:.1f} GB |", flush=True)
            previous = seconds
