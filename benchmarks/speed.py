"""Every speed figure, as a ratio within one run: `python -m benchmarks.speed [SECTION]... [--device NAME]`

With a device, only the sections that compare coachable with itself or with a bare backbone run.
"""

import argparse
import contextlib
import copy
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import timm
import torch
from PIL import Image
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import coachable
from benchmarks import rivals, timing
from benchmarks.timing import Line, costs, duration, faster, race
from benchmarks.workloads import CUB, MNIST_ADD, Shape, our_curve, our_step
from coachable.evaluation.leakage import oracle_impurity
from coachable.features.building import make_encoder
from coachable.features.devices import best_device
from coachable.inputs.kinds import Images
from coachable.nn.backbones import Architecture, Backbone
from coachable.training import lightning_loop
from coachable.training.batches import Schedule, TrainingBatches
from coachable.training.optimisation import make_optimizer
from coachable.training.validation import summed_validation_loss
from tests.builders import write_pictures

AUTHORS = "cem.interventions.optimal"


def steps():
    square, on_cpu = torch.randn(2048, 2048, device=timing.device), timing.device.type == "cpu"
    for shape in (CUB, MNIST_ADD):
        work = {model: our_step(shape, model) for model in ("intcem", "cem")}
        others = {"the literal transcription": rivals.transcription_step(shape)} if on_cpu else {}
        if on_cpu and rivals.importable(AUTHORS):
            others["the authors', their metrics off"] = rivals.authors_step(shape, metrics=False)
            others["the authors', their metrics on"] = rivals.authors_step(shape, metrics=True)
        if on_cpu and rivals.importable("torch_concepts.nn"):
            work["peer"], peer_size = rivals.pytorch_concepts_step(shape)
        seconds = race(work | others | {"multiply": lambda square=square: square @ square})
        for name in others:
            yield faster(f"{shape.name}: IntCEM step against {name}", seconds["intcem"], seconds[name])
        yield costs(f"{shape.name}: IntCEM step against our CEM step", seconds["intcem"], seconds["cem"])
        if "peer" in seconds:
            size = sum(p.numel() for part in (shape.build("cem")[0], shape.backbone()) for p in part.parameters())
            sizes = f"{size / 1e6:.2f} M weights against its {peer_size / 1e6:.2f} M"
            yield faster(f"{shape.name}: CEM step against pytorch-concepts ({sizes})", seconds["cem"], seconds["peer"])
        peak = 2 * len(square) ** 3 / seconds["multiply"]
        for model in ("intcem", "cem"):
            with FlopCounterMode(display=False) as counter:
                work[model]()
            rate = counter.get_total_flops() / seconds[model]
            rates = (f"{flops / 1e9:.0f} GFLOP/s" for flops in (rate, peak))
            yield Line(f"{shape.name}: {model} step against plain matrix products", *rates, f"{rate / peak:.0%}")


def curves():
    for shape, policy in itertools.product((CUB, MNIST_ADD), ("skyline", "coop")):
        others = {"the literal transcription": rivals.transcription_curve(shape, policy)}
        if rivals.importable(AUTHORS):
            note = " (theirs scores slots, ours concepts)" if policy == "skyline" else ""
            others[f"the authors'{note}"] = rivals.authors_curve(shape, policy)
        ours = our_curve(shape, policy)
        ours()
        for name, other in others.items():
            # The slow side takes seconds, so it runs once, between two timings of ours.
            before, theirs = race({0: ours}, 3)[0], race({0: other}, 1, warm_up=False)[0]
            yield faster(
                f"{shape.name}: whole {policy} curve against {name}", (before + race({0: ours}, 3)[0]) / 2, theirs
            )


def _resnet(size):
    architecture = Architecture(family="timm", name="resnet18", shape=(3, size, size))
    return Backbone(timm.create_model("resnet18", num_classes=0), architecture)


def finetuning():
    shape = Shape("CUB", CUB.widths, CUB.classes, CUB.features, cases=16)
    images = torch.randn(shape.cases, 3, 224, 224)
    seconds = race({model: our_step(shape, model, _resnet(224), images) for model in ("intcem", "cem")}, 3)
    yield costs("IntCEM step against CEM step, fine-tuning ResNet-18 (16 images of 224 px)", *seconds.values())


def lightning():
    """One stage through Lightning, its set-up included, against the same steps and validation by hand."""
    seconds, fit_stage = {}, lightning_loop.fit_stage

    def by_hand(run, index, stage, backbone, train, val):
        network, schedule = copy.deepcopy(run.network), Schedule(len(train), run.settings)
        batches = TrainingBatches(train, network.schema, run.settings)
        optimizer, counter = make_optimizer(run.settings, network.named_parameters("network")), itertools.count()
        for schedule.epoch in range(run.epochs):
            network.train()
            for request in schedule:
                batch = batches[request]
                optimizer.zero_grad()
                stage.objective(network, batch.inputs, batch, next(counter)).backward()
                nn.utils.clip_grad_norm_(network.parameters(), 100)
                optimizer.step()
            summed_validation_loss(backbone, network.eval(), run.losses, val, np.arange(len(val)), True).item()

    def both(run, *arguments):
        def through_lightning():
            run.progress.history.clear()
            fit_stage(run, *arguments)

        seconds.update(
            race({"lightning": through_lightning, "bare": lambda: by_hand(run, *arguments)}, 3, warm_up=False)
        )
        raise StopIteration

    for shape in (CUB, MNIST_ADD):
        settings = coachable.Settings(backbone="none", batch_size=256, epochs=3, head_layers=shape.head_layers)
        with mock.patch.object(lightning_loop, "fit_stage", both), contextlib.suppress(StopIteration):
            coachable.train(shape.data(6000), settings)
        yield costs(f"{shape.name}: training through Lightning against a bare loop", *seconds.values())


@contextlib.contextmanager
def _photographs(count):
    """JPEG files of CUB's usual size, with about as much detail as a photograph."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.jpg") for index in range(count)]
        for path in paths:
            small = Image.fromarray(rng.integers(256, size=(75, 100, 3), dtype=np.uint8))
            small.resize((500, 375)).save(path, quality=90)
        yield Images(paths)


def _untrained_timm():
    create = timm.create_model
    return mock.patch.object(timm, "create_model", lambda name, pretrained, **options: create(name, **options))


class _Sleeper(nn.Module):
    """Stands in for an accelerator that takes 2,000 images a second, and no time of the CPU."""

    def forward(self, images):
        time.sleep(len(images) / 2000)
        return images[:, :, 0, 0]


def workers(count=512):
    with _photographs(count) as images:
        cpu, settings = torch.device("cpu"), [coachable.Settings(workers=n) for n in (2, 1)]
        encoders = [make_encoder(images, own, _Sleeper(), cpu) for own in settings]
        seconds = race({own.workers: lambda own=own: own.features(images, cache=False) for own in encoders}, 5)
    yield faster("Extraction for a backbone that only sleeps: two workers against one", *seconds.values())


def questions():
    model = coachable.train(
        CUB.data(512, 200),
        coachable.Settings(backbone="none", epochs=1, cloning_epochs=1, accelerator=str(timing.device)),
    )
    features = np.zeros(CUB.features, dtype=np.float32)

    def first_question(policy):
        case = model.open(features)
        start = time.perf_counter()
        case.next_question(policy)
        return time.perf_counter() - start

    usable = [policy for policy in model.policies if policy != "skyline"]
    seconds = {policy: np.median([first_question(policy) for _ in range(15)]) for policy in usable}
    slowest = max(seconds, key=seconds.get)
    yield Line(f"CUB: next question for one encoded case, slowest policy ({slowest})", duration(seconds[slowest]))


def impurity():
    """On as many cases as CUB's test split has."""
    labels = np.random.default_rng(0).integers(2, size=(5794, 112)).astype(np.float32)
    seconds = race({0: lambda: oracle_impurity(torch.randn(*labels.shape, 16), labels)}, 1, warm_up=False)
    yield Line("CUB: Oracle Impurity Score", duration(seconds[0]))


def options():
    """What is switched on, or left off, and why."""
    weights = [nn.Parameter(torch.randn(1792, 512)) for _ in range(2)]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    seconds = race({fused: torch.optim.AdamW(weights, fused=fused).step for fused in (True, False)}, 3)
    yield faster("Fused AdamW (on) against the plain one", *seconds.values())
    images, resnets = torch.randn(13, 3, 224, 224), (_resnet(224).eval(), timm.create_model("resnet18").eval())
    with torch.inference_mode():
        seconds = race({index: lambda resnet=resnet: resnet(images) for index, resnet in enumerate(resnets)}, 3)
    yield faster("Channels-last ResNet-18 (on) against the plain layout", *seconds.values())
    work = {"eager": our_step(CUB, "intcem"), "compiled": our_step(CUB, "intcem", wrap=torch.compile)}
    compiling = duration(race({0: work["compiled"]}, 1, warm_up=False)[0])
    yield costs(
        f"IntCEM step against `torch.compile` (off), which first takes {compiling} a horizon", *race(work, 3).values()
    )


def start_up():
    commands = {"help": [sys.executable, "-m", "coachable", "--help"], "python": [sys.executable, "-c", ""]}
    seconds = race(
        {name: lambda c=c: subprocess.run(c, check=True, capture_output=True) for name, c in commands.items()}
    )
    yield costs("`coachable --help` against an empty Python", *seconds.values())

    with tempfile.TemporaryDirectory() as folder, _untrained_timm(), _photographs(1) as images:
        data = coachable.read_table(write_pictures(Path(folder)), input="image", images="images", target="label")
        coachable.train(data, coachable.Settings(backbone="resnet18", image_size=224, epochs=1)).save(
            Path(folder, "model")
        )
        predict = ["-m", "coachable", "predict", Path(folder, "model"), images.sources[0]]
        commands = {"predict": [sys.executable, *predict], "torch": [sys.executable, "-c", "import torch"]}
        seconds = race(
            {name: lambda c=c: subprocess.run(c, check=True, capture_output=True) for name, c in commands.items()}, 5
        )
    yield costs("`coachable predict` of one image with a ResNet-18, against importing torch", *seconds.values())


SECTIONS = {
    s.__name__: s for s in (steps, curves, finetuning, lightning, workers, questions, start_up, impurity, options)
}

ON_ANY_DEVICE = ("steps", "finetuning", "questions")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*")
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    timing.device = best_device(given.device)
    print(f"PyTorch {torch.__version__} on {timing.device}, {torch.get_num_threads()} threads\n")
    print(Line("Work", "coachable", "Other", "Result"), Line(*["---"] * 4), sep="\n")
    for section in given.sections or (SECTIONS if timing.device.type == "cpu" else ON_ANY_DEVICE):
        for line in SECTIONS[section]():
            print(line, flush=True)
