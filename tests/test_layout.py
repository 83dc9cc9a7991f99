import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src/coachable"
LAYERS = ["cli", "review.web", "review", "review.store", "report", "export", "estimators", "comparison", "config"]
LAYERS += [
    "evaluation",
    "training",
    "suggesting",
    "learning",
    "model",
    "migrations",
    "explain",
    "scoring",
    "asking",
    "belief",
    "features",
    "nn",
    "tasks",
    "data",
    "inputs",
    "tables",
]
LAYERS += ["options", "settings", "schema", "_utils", "errors"]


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


def test_any_module_can_be_imported_first():
    """Importing a module also runs the packages above it, so those can close a cycle too."""
    paths = {path.relative_to(SOURCE.parent).with_suffix("").parts: path for path in SOURCE.rglob("*.py")}
    modules = {parts[:-1] if parts[-1] == "__init__" else parts: path for parts, path in paths.items()}
    needs = {module: set() for module in modules}
    for module, path in modules.items():
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            for alias in node.names if isinstance(node, ast.ImportFrom) else []:
                name = (*node.module.split("."), alias.name)
                name = name if name in modules else name[:-1]
                above = {name[:n] for n in range(1, len(name)) if name[:n] != module[:n]}
                needs[module] |= {name, *above} & modules.keys()
    assert len(list(TopologicalSorter(needs).static_order())) == len(modules)


def test_help_loads_nothing_heavy():
    script = "import sys, coachable.cli; print(sorted({'torch', 'numpy', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
