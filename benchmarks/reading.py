"""Time `coachable inspect`: on real tables, on up to a million rows, on wide tables, and on files past each limit.

    python benchmarks/reading.py [--data DIR] [real] [rows] [wide] [limits]

DIR holds wbcatt/, cub100/, lidc/ and cebab/. Refusals run under a cap of 2 GB and 20 s, which needs Linux.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
import timeit
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet

REAL = {
    "wbcatt/train.csv": "--input img_name --target label --val wbcatt/val.csv --test wbcatt/test.csv",
    "cub100/birds.csv": "--input image --target species --split split",
    "lidc/nodules.csv": "--input image --target malignancy --group patient",
    "cebab/reviews.csv": "--input review --target rating --split split",
}
ROLES = ["--input", "x*", "--target", "label"]


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def inspect(label, arguments, folder, refused=False):
    command, start = [sys.executable, "-m", "coachable", "inspect", *arguments], time.perf_counter()
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, preexec_fn=cap if refused else None, **pipes) as process:
        message, status = process.stderr.read(), process.wait()
    if status != 2 * refused or refused != ("over the limit" in message):
        sys.exit(f"{label}: exit status {status}\n{message}")
    print(f"{label:26} {time.perf_counter() - start:5.2f} s  {message.strip()[-150:] if refused else ''}", flush=True)


def real(data):
    for table, options in REAL.items():
        inspect(table, [table, *options.split()], data)


def rows(folder):
    rng = np.random.default_rng(0)
    for count in (250_000, 500_000, 1_000_000):
        measurements = {f"x{i}": rng.normal(size=count).round(3) for i in range(4)}
        concepts = {f"c{i}": rng.choice(["low", "middle", "high", ""], count) for i in range(6)}
        frame = pd.DataFrame(measurements | concepts | {"label": rng.choice(list("abc"), count)})
        frame.to_csv(folder / "rows.csv", index=False)
        inspect(f"{count:,} rows", ["rows.csv", *ROLES], folder)


def wide(folder):
    """In CPU time against `pandas.read_csv` in this process, as the best of three."""
    from coachable import read_table

    def seconds(read, *arguments, **options):
        timer = timeit.Timer(lambda: read(*arguments, **options), "gc.enable()", time.process_time)
        return min(timer.repeat(3, number=1))

    rng, path = np.random.default_rng(0), folder / "wide.csv"
    kinds = {
        "inputs with 3 decimals": ("x", lambda shape: rng.normal(size=shape).round(3)),
        "inputs with 17 decimals": ("x", lambda shape: rng.normal(size=shape)),
        "inputs of words": ("x", lambda shape: rng.choice(["low", "middle", "high"], shape)),
        "concepts of 0 and 1": ("c", lambda shape: rng.integers(2, size=shape)),
    }
    for count, (kind, (prefix, draw)) in itertools.product((200, 2000), kinds.items()):
        labels = {
            "x": rng.normal(size=count),
            "c": rng.choice(list("abc"), count),
            "label": rng.choice(list("uv"), count),
        }
        pd.DataFrame(labels).join(pd.DataFrame(draw((count, 5000))).add_prefix(prefix)).to_csv(path, index=False)
        plain, own = seconds(pd.read_csv, path), seconds(read_table, path, input="x*", target="label")
        print(f"{count:,} rows of 5,000 {kind}: {own:.2f} s, {own / plain:.1f} times read_csv", flush=True)


def limits(folder):
    with (folder / "bytes.csv").open("wb") as file:
        file.truncate(5 * 10**9)
    (folder / "line.csv").write_text("x,label\n1," + "a," * 10**7)
    (folder / "columns.csv").write_text(",".join(f"x{i}" for i in range(10**6)) + "\n" + "1," * 10**6)
    (folder / "cells.csv").write_text("x,label\n" + ("," * 999 + "\n") * 201_000)
    ticks = ",".join(f"c::{i}" for i in range(10_001))
    (folder / "slots.csv").write_text(
        f"x,label,{ticks}\n" + "".join(f"{i},{i % 2}{',0' * 10_001}\n" for i in range(20))
    )
    (folder / "classes.csv").write_text("x,c,label\n" + "".join(f"{i},{i % 2},k{i // 4}\n" for i in range(104_000)))
    book = zipfile.ZipFile(folder / "unpacked.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with book, book.open("xl/sharedStrings.xml", "w") as entry:
        entry.writelines(bytes(10**7) for _ in range(101))
    part = pyarrow.table({"x": np.zeros(10**7, np.int8)})
    with pyarrow.parquet.ParquetWriter(folder / "cells.parquet", part.schema) as writer:
        for _ in range(21):
            writer.write_table(part)
    for path in sorted(folder.iterdir()):
        inspect(path.name, [path.name, *ROLES], folder, refused=True)
    (folder / "large.pgm").write_bytes(b"P5 60000 60000 255 ")
    (folder / "pixels.csv").write_text("x,c,label\nlarge.pgm,1,a\n")
    inspect("pixels.csv", ["pixels.csv", *ROLES, "--skip-unreadable"], folder, refused=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["rows", "limits"])
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    for part in given.parts:
        with tempfile.TemporaryDirectory() as scratch:
            {"real": real, "rows": rows, "wide": wide, "limits": limits}[part](
                given.data if part == "real" else Path(scratch)
            )
