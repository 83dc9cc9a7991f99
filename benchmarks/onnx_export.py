"""The figures of docs/results.md: `python -m benchmarks.onnx_export MODEL EXPORT PYTHON`

MODEL takes images. PYTHON is that of an environment with onnxruntime, NumPy and Pillow, and no PyTorch.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

EXAMPLE, CASES, QUESTIONS = Path(__file__).parents[1] / "examples/onnx_dialogue.py", 500, 3


def with_onnx(folder):
    import runpy

    export = runpy.run_path(str(EXAMPLE))["Export"](folder)

    def dialogue(path, truth):
        features, said = export.features(path), {}
        while True:
            now = export.step(features, said)
            name = export.about["concepts"][now["question"]]["name"]
            yield export.about["target"]["classes"][now["label"]], name
            said[name] = truth[name]

    return dialogue


def with_coachable(folder):
    import coachable

    model = coachable.load(folder, device="cpu")

    def dialogue(path, truth):
        case = model.open(path)
        while True:
            name = case.next_question().concept
            yield case.prediction.label, name
            case.answer(name, truth[name])

    return dialogue


def hold_dialogues(side, folder):
    """In a process of its own. The cases come on standard input, and each step's result and time go out."""
    dialogue, found = {"onnx": with_onnx, "coachable": with_coachable}[side](folder), []
    for path, truth in json.load(sys.stdin):
        steps = dialogue(path, truth)
        for _ in range(QUESTIONS + 1):
            start = time.perf_counter()
            found.append([*next(steps), time.perf_counter() - start])
    print(json.dumps(found))


def main(model, export, python):
    import coachable

    loaded = coachable.load(model)
    test, rows = loaded.split("test"), np.random.default_rng(0).permutation(len(loaded.split("test")))[:CASES]
    truth = {name: test.table.values(name).cells() for name in loaded.schema.names}
    cases = [(str(test.inputs.sources[row]), {name: own[row] for name, own in truth.items()}) for row in rows]

    def run(interpreter, side, folder, some):
        start, command = time.perf_counter(), [interpreter, __file__, side, folder]
        printed = subprocess.run(command, input=json.dumps(some), capture_output=True, text=True, check=True).stdout
        return time.perf_counter() - start, np.array(json.loads(printed)).reshape(len(some), -1, 3)

    results = []
    for side in ((python, "onnx", export), (sys.executable, "coachable", model)):
        start_up = np.median([run(*side, cases[:1])[0] for _ in range(3)])
        results.append(steps := run(*side, cases)[1])
        first, later = (1000 * np.median(part.astype(float)) for part in np.split(steps[..., 2], [1], 1))
        print(f"{side[1]}: a cold start {start_up:.2f} s, a picture {first:.1f} ms, an answer {later:.2f} ms")
    for column, name in enumerate(("labels", "questions")):
        same = (results[0][..., column] == results[1][..., column]).sum(0)
        print(f"The same {name}, step by step: {same} of {len(cases)}")


if __name__ == "__main__":
    (hold_dialogues if len(sys.argv) == 3 else main)(*sys.argv[1:])
