"""Gradient-boosted trees: fitted by scikit-learn, and kept as arrays that run on any device and in ONNX."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from coachable.belief.linear import ABSENT
from coachable.belief.tensors import Tensors

_DEPTH, _BINS = 6, 255
_MOST_TREES = 360
"""There is one per class in each round, so many classes get fewer rounds."""


@dataclass(frozen=True)
class Trees(Tensors):
    """All nodes of all trees, one after the other. Both children of a leaf are the leaf itself."""

    roots: Tensor  # [T]
    columns: Tensor  # [nodes]
    thresholds: Tensor  # [nodes] a value up to this goes left
    missing_goes_left: Tensor  # [nodes]
    children: Tensor  # [nodes, 2]
    values: Tensor  # [nodes]
    outputs: Tensor  # [T, K] 1 for the output that the tree adds to
    bias: Tensor  # [K]

    def __call__(self, inputs: Tensor) -> Tensor:
        """[B, D] with NaN where a value is missing → [B, K]"""
        nodes = self.roots.expand(len(inputs), -1)
        for _ in range(_DEPTH):
            value = inputs.gather(1, self.columns[nodes])
            goes_right = (value > self.thresholds[nodes]) | (value.isnan() & ~self.missing_goes_left[nodes])
            nodes = self._children[2 * nodes + goes_right.long()]
        return self.values[nodes] @ self.outputs + self.bias

    @cached_property
    def _children(self) -> Tensor:
        return self.children.flatten()

    @classmethod
    def of(cls, estimator: Any, columns: Tensor, outputs: int) -> Self:
        """From a fitted `HistGradientBoosting` estimator that read these columns."""
        trees = [tree.nodes for per_output in estimator._predictors for tree in per_output]
        sizes = np.array([len(tree) for tree in trees])
        nodes, roots = np.concatenate(trees), sizes.cumsum() - sizes
        children = np.c_[nodes["left"], nodes["right"]] + roots.repeat(sizes)[:, None]
        children = np.where(nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children)
        seen = torch.tensor(getattr(estimator, "classes_", [0]))
        rows = seen[-estimator.n_trees_per_iteration_ :]  # Two classes share one tree.
        bias = torch.full((outputs,), ABSENT).index_fill(0, seen, 0)
        # Rounding a threshold up could send a value left that scikit-learn sends right.
        exact = nodes["num_threshold"].clip(-1e30, 1e30)
        rounded = exact.astype(np.float32)
        return cls(
            roots=torch.tensor(roots),
            columns=columns[nodes["feature_idx"].astype(np.int64)],
            thresholds=torch.tensor(np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)),
            missing_goes_left=torch.tensor(nodes["missing_go_to_left"] > 0),
            children=torch.tensor(children),
            values=torch.tensor(nodes["value"].astype(np.float32)),
            outputs=torch.eye(outputs)[rows].repeat(len(estimator._predictors), 1),
            bias=bias.index_copy(0, rows, torch.tensor(estimator._baseline_prediction).float().flatten()),
        )


def fit_trees(
    inputs: Tensor,
    target: Tensor,
    weights: Tensor,
    columns: Tensor,
    outputs: int,
    held_out: tuple[Tensor, Tensor] | None = None,
    rounds: int | None = None,
    copies: int = 1,
) -> tuple[Trees, int]:
    """The trees and their number of rounds: as given, or until the held-out inputs and targets stop gaining.

    The rows hold so many `copies` of each case.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingRegressor if target.is_floating_point() else HistGradientBoostingClassifier
    estimator = kind(
        max_iter=rounds or max(_MOST_TREES // max(outputs, 3), 2),
        learning_rate=0.2,
        max_depth=_DEPTH,
        max_leaf_nodes=16,
        min_samples_leaf=5 * copies,
        l2_regularization=float(copies),
        early_stopping=held_out is not None,
        n_iter_no_change=15,
        tol=5e-4,
        random_state=0,
    )
    columns = columns[~inputs[:, columns].isnan().all(0)]
    edges = [_edges(values) for values in inputs[:, columns].T]

    def binned(inputs: Tensor) -> np.ndarray:
        values = inputs[:, columns].T.contiguous()
        bins = torch.stack([torch.bucketize(*own) for own in zip(values, edges, strict=True)]).float()
        return bins.where(~values.isnan(), torch.nan).T.numpy()

    validation = {} if held_out is None else {"X_val": binned(held_out[0]), "y_val": held_out[1].numpy()}
    estimator.fit(binned(inputs), target.numpy(), weights.numpy(), **validation)
    trees = Trees.of(estimator, torch.arange(len(columns)), outputs)
    upper_edges = torch.stack([F.pad(own, (0, _BINS - len(own)), value=1e30) for own in edges])
    thresholds = upper_edges[trees.columns, trees.thresholds.clamp(0, _BINS - 1).long()]
    return replace(trees, columns=columns[trees.columns], thresholds=thresholds), estimator.n_iter_


def _edges(values: Tensor) -> Tensor:
    """Of a column's bins, each halfway between two values. scikit-learn's are slow, and can be a case's own value."""
    ordered = values[~values.isnan()].sort().values
    distinct: Tensor = ordered.unique()
    if len(distinct) <= _BINS:
        return (distinct[:-1] + distinct[1:]) / 2
    below = torch.searchsorted(distinct, ordered[torch.arange(1, _BINS) * len(ordered) // _BINS])
    below = below.clamp(max=len(distinct) - 2).unique()
    return (distinct[below] + distinct[below + 1]) / 2
