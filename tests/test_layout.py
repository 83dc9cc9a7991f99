import ast
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src/coachable"
LAYERS = ["cli", "review.web", "review", "review.store", "report", "export", "estimators", "comparison", "config"]
LAYERS += [
    "evaluation",
    "training",
    "posthoc",
    "model",
    "scoring",
    "asking",
    "features",
    "nn",
    "tasks",
    "data",
    "inputs",
    "tables",
]
LAYERS += ["settings", "schema", "_utils", "errors"]


def layer_of(module):
    """Its position in LAYERS. A package that is not listed there is an error."""
    parts = module.split(".")
    return LAYERS.index(".".join(parts[:2]) if ".".join(parts[:2]) in LAYERS else parts[0])


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("coachable"):
            yield from (f"{node.module}.{alias.name}".removeprefix("coachable.") for alias in node.names)


def test_imports_only_run_down():
    upward = []
    for path in set(SOURCE.rglob("*.py")) - set(SOURCE.glob("__*__.py")):
        own = layer_of(".".join(path.relative_to(SOURCE).with_suffix("").parts))
        upward += [(path.name, module) for module in imported_modules(path) if layer_of(module) < own]
    assert upward == []


def test_help_loads_nothing_heavy():
    script = "import sys, coachable.cli; print(sorted({'torch', 'numpy', 'pandas', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
