"""How two trainings with default threads slow each other, under several ways for idle threads to wait.

    python -m benchmarks.sharing [--rounds N] [--pair-libraries] [CANDIDATE ...]

A candidate is a list of variables, such as GOMP_SPINCOUNT=10000,OPENBLAS_THREAD_TIMEOUT=20. Run it on an idle machine.
Two at once should take at most 2.5 times as long as one, and one at most 1.05 times as long as with the libraries'
own defaults. Each process stays alive between rounds, so imports are not timed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack

LIBRARIES = {"GOMP_SPINCOUNT": "300000", "KMP_BLOCKTIME": "200", "OPENBLAS_THREAD_TIMEOUT": "28"}
"""What the libraries do when nothing is set."""
WORKLOADS = ("measurements", "pictures")


def worker():
    """Trains once for each workload that standard input names, and prints the seconds."""
    import coachable  # Before torch, as the command does.

    # isort: split
    import tempfile
    from pathlib import Path

    from tests.builders import toy_data, toy_frame, write_pictures

    with tempfile.TemporaryDirectory() as folder:
        pictures = coachable.read_table(write_pictures(Path(folder), 300), input="image", target="label")
        runs = {
            "measurements": (toy_data(frame=toy_frame(1500)), {"epochs": 8}),
            "pictures": (pictures, {"epochs": 5, "backbone": "small-cnn", "image_size": 16}),
        }
        for line in sys.stdin:
            data, fields = runs[line.strip()]
            start = time.perf_counter()
            coachable.train(data, coachable.Settings(cloning_epochs=2, accelerator="cpu", **fields))
            print(time.perf_counter() - start, flush=True)


def start(variables):
    prefixes = ("OMP_", "GOMP_", "KMP_", "OPENBLAS_", "MKL_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    command = [sys.executable, "-c", "from benchmarks.sharing import worker; worker()"]
    return subprocess.Popen(
        command, env=environment | variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def seconds(processes, workload):
    """The time of the slowest, when all start together."""
    for process in processes:
        print(workload, file=process.stdin, flush=True)
    return max([float(process.stdout.readline()) for process in processes])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("candidates", nargs="*", metavar="CANDIDATE")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pair-libraries", action="store_true", help="also time the slow pair with their defaults")
    options = parser.parse_args()
    candidates = {"libraries": LIBRARIES, "coachable": {}}
    candidates |= {text: dict(entry.split("=") for entry in text.split(",")) for text in options.candidates}

    with ExitStack() as stack:
        groups = {}
        for name, variables in candidates.items():
            count = 1 if name == "libraries" and not options.pair_libraries else 2
            groups[name] = [stack.enter_context(start(variables)) for _ in range(count)]
        for group in groups.values():
            for process in group:
                seconds([process], WORKLOADS[-1])  # The first training imports Lightning.

        print("| Workload | Waiting | One | Against the libraries | Two at once | Against one |\n" + "| --- " * 6 + "|")
        for workload in WORKLOADS:
            times = {(name, count): [] for name, group in groups.items() for count in range(1, len(group) + 1)}
            for _ in range(options.rounds):  # In turn, so that a drift in the machine's speed reaches all alike.
                for (name, count), found in times.items():
                    found.append(seconds(groups[name][:count], workload))
            median = {key: statistics.median(found) for key, found in times.items()}
            for name in groups:
                one, two = median[name, 1], median.get((name, 2))
                pair = f"{two:.2f} s | {two / one:.2f}×" if two else " | "
                print(f"| {workload} | {name} | {one:.2f} s | {one / median['libraries', 1]:.2f}× | {pair} |")


if __name__ == "__main__":
    main()
