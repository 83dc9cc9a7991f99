"""Timing rivals in turn, so that a drift in the machine's speed reaches them all alike."""

import statistics
import time
from dataclasses import dataclass

import torch

device = torch.device("cpu")
"""Where coachable's side runs. A timing waits until it has finished."""


def race(work, rounds=7, least_seconds=0.25, warm_up=True):
    """The median seconds per call of each named function."""
    seconds = {name: [] for name in work}
    for function in work.values() if warm_up else ():
        function()
    for _ in range(rounds):
        for name, function in work.items():
            start, calls = time.perf_counter(), 0
            while (spent := time.perf_counter() - start) < least_seconds or not calls:
                function()
                torch.get_device_module(device.type).synchronize()
                calls += 1
            seconds[name].append(spent / calls)
    return {name: statistics.median(times) for name, times in seconds.items()}


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.1f} ms"


@dataclass
class Line:
    work: str
    ours: str
    other: str = ""
    result: str = ""

    def __str__(self):
        return f"| {self.work} | {self.ours} | {self.other} | {self.result} |"


def faster(work, ours, other):
    return Line(work, duration(ours), duration(other), f"{other / ours:.3g}× faster")


def costs(work, ours, other):
    return Line(work, duration(ours), duration(other), f"{ours / other:.2f}× the time")
