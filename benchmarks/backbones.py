"""Compare frozen image backbones on the same stratified rows, at one image size.

    python benchmarks/backbones.py cells.toml --train 750 --val 500 --image-size 160

The config's [data] table names the data. Figures are of the validation rows: the test split is not touched.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import coachable
from coachable.config import read_config, read_configured


def subsample(cases, rows, target):
    return cases.carve({"rest": 1 - rows / len(cases)}, target, None, seed=0)["train"] if rows < len(cases) else cases


def seconds_per_image(model, cases, images=24):
    inputs, start = cases.inputs.take(np.arange(images)), time.process_time()
    model.encoder.features(inputs, cache=False)
    return (time.process_time() - start) / images


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--backbones", nargs="+", default=["resnet18.a1_in1k", "facebook/dinov2-small"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    for name in ("--train", "--val", "--image-size"):
        parser.add_argument(name, type=int, required=True)
    given = parser.parse_args()

    data = read_configured(read_config(given.config)["data"])
    target = data.schema.target.name
    val = subsample(data.val, given.val, target)
    data = replace(data, train=subsample(data.train, given.train, target), val=val, test=val)
    print(f"{len(data.train)} training and {len(val)} validation rows at {given.image_size} px")
    for backbone in given.backbones:
        for seed in given.seeds:
            # No policy is compared, so none is cloned.
            settings = coachable.Settings(backbone=backbone, image_size=given.image_size, seed=seed, cloning_epochs=0)
            model = coachable.train(data, settings)
            curve = coachable.evaluate(model, val, policies=["ucp"], questions=3).to_dict()["curves"]["ucp"]
            print(
                f"{backbone}, seed {seed}: accuracy {curve[0]:.3f}, after {len(curve) - 1} answers {curve[-1]:.3f}",
                flush=True,
            )
        print(f"{backbone}: {1000 * seconds_per_image(model, val):.0f} ms of one core per image")


if __name__ == "__main__":
    main()
