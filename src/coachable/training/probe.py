"""Choosing how many of a frozen backbone's stages to use.

Early stages carry colour and texture. They help where those decide the label, and distract where shape does.
"""

from itertools import accumulate

import numpy as np
from scipy.linalg import solve

from coachable.asking.encoded_cases import EncodedCases
from coachable.features.encoder import Encoder

_RIDGE = 0.05
"""Per training case, on standardised features."""


def features_to_skip(encoder: Encoder, train: EncodedCases, val: EncodedCases) -> int:
    """The features of those first stages without which a ridge regression does best on the validation cases."""
    starts = list(accumulate(encoder.stage_widths[:-1], initial=0))
    if len(starts) == 1 or encoder.backbone.architecture.branches:  # Whole inputs are never skipped.
        return 0
    train, val = train.sample(20_000), val.sample(5000)
    mean, std = train.features.mean(0), train.features.std(0) + 1e-6
    seen, held_out = (train.features - mean) / std, (val.features - mean) / std
    is_class = train.target.dtype.kind == "i"
    wanted = train.target[:, None] == np.arange(train.target.max() + 1) if is_class else train.target[:, None]
    wanted = wanted.astype(np.float32)
    gram, moments = seen.T @ seen + _RIDGE * len(seen) * np.eye(len(mean)), seen.T @ (wanted - wanted.mean(0))

    def error(start: int) -> float:
        outputs = held_out[:, start:] @ solve(gram[start:, start:], moments[start:], assume_a="pos") + wanted.mean(0)
        return float((outputs.argmax(1) != val.target if is_class else np.square(outputs[:, 0] - val.target)).mean())

    return min(reversed(starts), key=error)
