"""Studies that give a table over three seeds, or as many as the variable SEEDS says. Finished seeds are not run again.

`python -m benchmarks.studies OUT docs/results.md` writes each table below the line `<!-- its study's name -->`.
"""

import importlib
import json
import os
import re
import sys
from pathlib import Path

import numpy as np

from coachable._utils.files import write_text
from coachable._utils.text import counted, markdown_table

SEEDS = range(int(os.environ.get("SEEDS", 3)))
STUDIES = {}
MODULES = ["ablation", "asking", "coaching", "explaining", "learning", "rating", "several_inputs", "spend"]
MODULES += ["suggesting"]


def study(columns, scale=100, decimals=2):
    """Registers a function of (data folder, seed) that yields rows. `columns` gives the entry that each one shows."""

    def register(function):
        STUDIES[function.__name__] = function, columns, scale, decimals
        return function

    return register


def steps(*counts):
    return {"No answers": 0} | {str(count): count for count in counts[:-1]} | {f"All {counts[-1]}": counts[-1]}


def in_order(*titles):
    return {title: position for position, title in enumerate(titles)}


def table(name, by_seed):
    _, columns, scale, decimals = STUDIES[name]

    def cell(row, position):
        values = [figures[row][position] for figures in by_seed if position < len(figures.get(row, ()))]
        if not values or None in values:
            return ""
        spread = f" ± {scale * np.std(values, ddof=1):.{decimals}f}" if len(values) > 1 else ""
        return f"{scale * np.mean(values):z.{decimals}f}{spread}"

    rows = [[row, *(cell(row, position) for position in columns.values())] for row in by_seed[0]]
    title = f"{name.replace('_', ' ').capitalize()}, {counted(len(by_seed), 'seed')}"
    return markdown_table([[title, *columns], *rows]).replace("\\", "")


def results(out, name):
    return [json.loads(path.read_text()) for path in sorted(out.glob(f"{name}-*.json"))]


def run(module):
    """The module's studies that the command line names, or all of them."""
    data_folder, out, *names = sys.argv[1:]
    names = names or [name for name, (function, *_) in STUDIES.items() if function.__module__ == module]
    paths = {name: [Path(out, f"{name}-{seed}.json") for seed in SEEDS] for name in names}
    for seed in SEEDS:
        for name in (name for name in paths if not paths[name][seed].exists()):
            rows = STUDIES[name][0](Path(data_folder), seed)
            write_text(
                paths[name][seed],
                json.dumps({row: [v if v is None else float(v) for v in values] for row, values in rows}),
            )
    for name in names:
        print(table(name, results(Path(out), name)), end="\n\n")


def write_tables(out, page):
    for module in MODULES:
        importlib.import_module(f"benchmarks.{module}")

    def renewed(match):
        found = results(Path(out), match[1])
        return f"<!-- {match[1]} -->\n\n{table(match[1], found)}\n" if found else match[0]

    write_text(Path(page), re.sub(r"<!-- (\w+) -->\n(\n(\|.*\n)+)?", renewed, Path(page).read_text()))


if __name__ == "__main__":
    importlib.import_module("benchmarks.studies").write_tables(*sys.argv[1:])  # The studies register with that copy.
