"""A rival without concepts: `python -m benchmarks.plain_finetuning DATA cells|birds SECONDS [--backbone NAME]`

It fine-tunes a timm model in the usual way for so many seconds: AdamW with a warm-up and a cosine, random crops and
flips, and bfloat16 where the device has it. Pictures are decoded once beforehand, which is not counted.
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from torch.nn import functional as F
from torchvision.transforms import v2

from benchmarks.effort import TASKS
from coachable.features.devices import best_device, has_bfloat16
from coachable.inputs.images import Images


def decoded(paths, size):
    pictures = [np.asarray(Image.open(path).convert("RGB").resize((size, size))) for path in paths]
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("task", choices=["cells", "birds"])
    parser.add_argument("seconds", type=float)
    parser.add_argument("--backbone", default=Images.default_backbone)
    parser.add_argument("--size", type=int, default=168)
    parser.add_argument("--rate", type=float, default=3e-5, help="The backbone's. The head's is 0.001.")
    parser.add_argument("--device", default="auto")
    given = parser.parse_args()
    data, device = TASKS[given.task](given.data), best_device(given.device)
    classes = data.schema.target.values
    splits = {
        name: (cases.inputs.sources, cases.table.text(data.schema.target.name).cells())
        for name, cases in data.splits.items()
    }
    if given.task == "cells":
        for lab, rows in pd.read_csv(given.data / "wbc-labs/cells.csv").query("role == 'test'").groupby("lab"):
            splits[lab] = [given.data / "wbc-labs/images" / name for name in rows.image], rows.label
    tensors = {
        name: (decoded(paths, given.size).to(device), torch.tensor(list(map(classes.index, labels)), device=device))
        for name, (paths, labels) in splits.items()
    }

    torch.manual_seed(0)
    sized = {"img_size": given.size} if timm.models.get_pretrained_cfg(given.backbone).fixed_input_size else {}
    model = timm.create_model(given.backbone, pretrained=True, num_classes=len(classes), **sized).to(device)
    normalise = v2.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    augment = v2.Compose([v2.RandomResizedCrop(given.size, (0.35, 1)), v2.RandomHorizontalFlip()])
    head = set(model.get_classifier().parameters())
    groups = [{"params": [own for own in model.parameters() if own not in head]}, {"params": list(head)}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.05)
    mixed = torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))

    (pictures, labels), started, steps = tensors.pop("train"), time.perf_counter(), 0
    while (done := (time.perf_counter() - started) / given.seconds) < 1:
        for group, rate in zip(optimizer.param_groups, (given.rate, 1e-3), strict=True):
            group["lr"] = rate * min(10 * done, (1 + math.cos(math.pi * done)) / 2)
        rows = torch.randint(len(labels), (32,))
        with mixed:
            batch = normalise(torch.stack([augment(picture / 255) for picture in pictures[rows]]))
            loss = F.cross_entropy(model(batch), labels[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        steps += 1

    print(f"{given.backbone} on {given.task}: {32 * steps / len(labels):.1f} epochs in {given.seconds:.0f} s")
    model.eval()
    with torch.no_grad(), mixed:
        for name, (pictures, labels) in tensors.items():
            found = torch.cat([model(normalise(batch / 255)).argmax(1) for batch in pictures.split(64)])
            print(f"  {name}: {100 * (found == labels).float().mean():.2f}")


if __name__ == "__main__":
    main()
