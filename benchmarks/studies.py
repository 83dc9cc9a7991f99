"""Studies that give a table over three seeds. Finished seeds are kept and not run again."""

import json
import sys
from pathlib import Path

import numpy as np

from coachable._utils.files import write_text
from coachable._utils.text import markdown_table

SEEDS = (0, 1, 2)
STUDIES = {}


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
        values = [figures[row][position] for figures in by_seed if position < len(figures[row])]
        if not values or None in values:
            return ""
        return f"{scale * np.mean(values):.{decimals}f} ± {scale * np.std(values, ddof=1):.{decimals}f}"

    rows = [[row, *(cell(row, position) for position in columns.values())] for row in by_seed[0]]
    return markdown_table([[name.replace("_", " ").capitalize(), *columns], *rows]).replace("\\", "")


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
    for name, by_seed in paths.items():
        print(table(name, [json.loads(path.read_text()) for path in by_seed]), end="\n\n")
