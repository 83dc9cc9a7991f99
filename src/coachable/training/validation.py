"""The loss that picks the epoch to keep."""

import numpy as np
import torch
from torch import Tensor, nn

from coachable.asking.seeds import reseeded, uniform
from coachable.nn import ConceptNetwork
from coachable.tables.table import Rows
from coachable.training.batches import Examples, loading
from coachable.training.losses import Batch, Losses


@torch.no_grad()
def summed_validation_loss(
    backbone: nn.Module,
    network: ConceptNetwork,
    losses: Losses,
    examples: Examples,
    rows: Rows,
    with_task: bool,
    workers: int = 0,
) -> Tensor:
    """The concept loss, and the mean of the task loss without answers and with a fixed random set of them."""
    summed, size = torch.zeros((), device=network.device), losses.settings.batch_size
    requests = [rows[start : start + size] for start in range(0, len(rows), size)]
    for chosen, loaded in zip(requests, loading(examples, requests, workers, network.device), strict=True):
        batch = Batch(*(tensor.to(network.device, non_blocking=network.device.type == "cuda") for tensor in loaded))
        encoding = network.encode(backbone(batch.inputs))
        loss = losses.concepts(network, encoding, batch)
        if with_task:
            # Each case draws a rate, and each of its concepts is answered at that rate.
            noise = uniform(reseeded(examples.seeds[chosen], "validation"), network.slots.concepts + 1)
            mask = torch.from_numpy(np.less(noise[:, 1:], noise[:, :1])).to(network.device)
            shift = encoding.shift(batch.labels, batch.known * network.slots.expand(mask))
            without = losses.task(network.head(encoding.vectors(), encoding.latent), batch.target)
            with_answers = losses.task(network.head(encoding.vectors(shift), encoding.latent), batch.target)
            loss = losses.combined(network, (without + with_answers) / 2, loss)
        summed += loss.sum()
    return summed
