import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
TOP_LEVEL = None
LAYERS = ["cli", "review", "report", TOP_LEVEL, "fitting", "training", "evaluation", "encoder", "asking", "nn"]
LAYERS += ["tasks", "data", "settings", "schema", "console", "files", "text", "spelling", "errors"]


def depth(part):
    return LAYERS.index(part if part in LAYERS else TOP_LEVEL)


def test_imports_only_run_down():
    upward = []
    for path in (ROOT / "src/coachable").rglob("*.py"):
        own = path.relative_to(ROOT / "src/coachable").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("coachable") and own != "__main__":
                parts = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                upward += [(path.name, part) for part in parts if depth(part) < depth(own)]
    assert upward == []


def test_help_loads_nothing_heavy():
    script = "import sys, coachable.cli; print(sorted({'torch', 'numpy', 'pandas', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
