"""Concept bottleneck models that explain a prediction, ask an expert, and improve with each answer."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coachable.asking.state import State
    from coachable.asking.stopping import Guarantee
    from coachable.comparison import compare
    from coachable.data.read import read_table
    from coachable.errors import InputError
    from coachable.estimators import ConceptClassifier, ConceptRegressor
    from coachable.evaluation.evaluate import evaluate
    from coachable.learning.update import update
    from coachable.model.case import Case
    from coachable.model.loading import load
    from coachable.model.model import Model
    from coachable.settings import Settings
    from coachable.suggesting.suggest import suggest
    from coachable.suggesting.suggestion import Suggestion
    from coachable.tasks import read_task
    from coachable.training.train import train

# Idle threads of OpenMP and OpenBLAS spin for milliseconds before they sleep. Two processes that share their cores then
# spend most of the time waiting for each other. Each library reads its variable once, when it is loaded.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # GNU's OpenMP, in spins.
    os.environ.setdefault("KMP_BLOCKTIME", "0")  # LLVM's and Intel's, in milliseconds.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # In cycles, as a power of 2.

# Names load on first use, so that `coachable --help` does not wait for torch.
_HOMES = {
    "Case": "model.case",
    "ConceptClassifier": "estimators",
    "ConceptRegressor": "estimators",
    "Guarantee": "asking.stopping",
    "InputError": "errors",
    "Model": "model.model",
    "Settings": "settings",
    "State": "asking.state",
    "Suggestion": "suggesting.suggestion",
    "compare": "comparison",
    "evaluate": "evaluation.evaluate",
    "load": "model.loading",
    "read_table": "data.read",
    "read_task": "tasks",
    "suggest": "suggesting.suggest",
    "train": "training.train",
    "update": "learning.update",
}

__all__ = [
    "Case",
    "ConceptClassifier",
    "ConceptRegressor",
    "Guarantee",
    "InputError",
    "Model",
    "Settings",
    "State",
    "Suggestion",
    "compare",
    "evaluate",
    "load",
    "read_table",
    "read_task",
    "suggest",
    "train",
    "update",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'coachable' has no attribute {name!r}")
    return getattr(importlib.import_module(f"coachable.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
