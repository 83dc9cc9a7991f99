"""What the tasks share: labels in memory become a data set, and each paper's way of training."""

from collections.abc import Mapping, Sequence

import pandas as pd

from coachable.data.cases import Cases, Data
from coachable.data.read import complete
from coachable.inputs.base import Inputs
from coachable.options import ConceptOptions, DataOptions
from coachable.tables.layout import Layout
from coachable.tables.memory import from_memory

INTCEM_PRESET: Mapping[str, object] = {
    "optimizer": "sgd",
    "schedule": "plateau",
    "weight_decay": 4e-6,
    "dropout": 0.0,
    "categorical": "sigmoid",
    "start_mask": "bernoulli",
    "cloning_epochs": 100,
    "search_coop": True,
    "whole_picture": False,
}
LATENT_UNITS_PRESET: Mapping[str, object] = {
    "augmentation": "shift",
    "dropout": 0.0,
    "ordinal": "number",
    "head_layers": (50, 50),
    "activation": "relu",
    "average_terms": True,
    "optimizer": "adam",
    "schedule": "halving",
    "learning_rate": 5e-4,
    "weight_decay": 0.0,
    "epochs": 30,
    "patience": 30,
    "cloning_epochs": 20,
    "search_coop": True,
}


def cases_of(split: str, labels: pd.DataFrame, inputs: Inputs, ids: Sequence[str] | None = None) -> Cases:
    ids = [f"{split}-{row + 1}" for row in range(len(labels))] if ids is None else ids
    return Cases(from_memory(labels, f"the {split} split"), inputs, list(ids))


def data_of(splits: dict[str, Cases], target: str, describe: Mapping[str, ConceptOptions]) -> Data:
    """Every column but the target is a concept."""
    inputs = splits["train"].inputs
    layout = Layout(input_kind=inputs.kind, input=("image",) if inputs.are_files else ())
    return complete(splits, layout, DataOptions(target=target, input=("image",), describe=dict(describe)))
