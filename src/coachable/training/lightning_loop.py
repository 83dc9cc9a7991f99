"""One stage of training, as a Lightning module."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from lightning import pytorch as pl
from torch import Tensor, nn

from coachable._utils.console import progress as progress_bar
from coachable._utils.threads import cores
from coachable.errors import InputError
from coachable.model.provenance import Epoch
from coachable.nn import ConceptNetwork
from coachable.nn.backbones import Backbone
from coachable.settings import Settings
from coachable.training.batches import Examples, Schedule, TrainingBatches, loading
from coachable.training.checkpoints import Checkpoint, Progress
from coachable.training.lightning_setup import fit, global_rank, make_trainer, quietly
from coachable.training.losses import Batch, Losses
from coachable.training.objectives import ConceptsOnly
from coachable.training.optimisation import first_epoch_to_keep, make_optimizer, rate_factor, set_rates
from coachable.training.stages import Stage
from coachable.training.validation import summed_validation_loss


@dataclass(frozen=True)
class Run:
    """What all stages of one training run share."""

    network: ConceptNetwork
    losses: Losses
    settings: Settings
    epochs: int
    progress: Progress
    checkpoint: Checkpoint | None
    weights: nn.Module
    """Every part that any stage changes."""


class StageModule(pl.LightningModule):
    def __init__(self, run: Run, index: int, stage: Stage, backbone: nn.Module, val: Examples, schedule: Schedule):
        super().__init__()
        self.run, self.index, self.stage, self.val, self.schedule = run, index, stage, val, schedule
        self.backbone, self.network, self.losses = backbone, run.network, run.losses
        self.report: Callable[[int, str], None] = lambda done, status: None
        self.saved_at, self.status, self.workers = time.monotonic(), "", 0
        self.network.requires_grad_(False)
        for module in stage.modules:
            module.requires_grad_(True)

    @property
    def history(self) -> list[Epoch]:
        return self.run.progress.epochs(self.index)

    @property
    def epochs_since_best(self) -> int:
        candidates = self.history[first_epoch_to_keep(self.run.settings, self.run.epochs) :]
        return len(candidates) - 1 - int(np.argmin([e.validation_loss for e in candidates])) if candidates else 0

    @property
    def finished(self) -> bool:
        done = len(self.history)
        return done >= self.run.epochs or (done > 0 and self.epochs_since_best >= self.run.settings.patience)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        learning = {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}
        optimizer = make_optimizer(self.run.settings, learning.items())
        if self.history:
            for key, tensor in self.run.progress.optimizer.items():
                name, _, entry = key.rpartition(".")
                # A fused step pairs entries by their place in memory, so a moment needs its parameter's layout.
                like = tensor if entry == "step" else learning[name]
                optimizer.state[learning[name]][entry] = torch.empty_like(like).copy_(tensor)
            optimizer.load_state_dict(optimizer.state_dict())  # It puts each entry on the right device.
        return optimizer

    def setup(self, stage: str) -> None:
        self.schedule.rank, self.schedule.epoch = self.global_rank, len(self.history)

    def on_train_epoch_start(self) -> None:
        entropy = [self.run.settings.seed, self.index, self.schedule.epoch, self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
        self.network.eval()
        for module in (self.backbone, *self.stage.modules):
            module.train()
        self.summed_loss = torch.zeros((), device=self.device)
        self.training_losses = [epoch.training_loss for epoch in self.history]

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        steps = len(self.schedule)
        step = self.schedule.epoch * steps + batch_index
        factor = rate_factor(self.run.settings.schedule, step / steps, self.run.epochs, self.training_losses)
        set_rates(self.trainer.optimizers[0], factor, step / (steps * self.run.epochs))
        loss = self.stage.objective(self.network, self.backbone(batch.inputs), batch, step)
        self.summed_loss += loss.detach()
        self.report(step + 1, f"epoch {self.schedule.epoch + 1}{self.status}")
        return loss

    def on_train_epoch_end(self) -> None:
        """Validate, keep the best weights, and stop or checkpoint. Every rank sees the same figures."""
        run, ranks = self.run, self.trainer.world_size
        if ranks > 1:  # Batch statistics differ by rank, and rank 0's are the ones that are kept.
            for buffer in run.weights.buffers():
                torch.distributed.broadcast(buffer, 0)
        self.eval()
        rows = np.arange(self.global_rank, len(self.val), ranks)
        with_task = not isinstance(self.stage.objective, ConceptsOnly)
        validation = summed_validation_loss(
            self.backbone, self.network, self.losses, self.val, rows, with_task, self.workers
        )
        sums = torch.stack([self.summed_loss / (len(self.schedule) * ranks), validation / len(self.val)])
        training_loss, validation_loss = self.trainer.strategy.reduce(sums, reduce_op="sum").tolist()
        if not math.isfinite(training_loss + validation_loss):
            raise InputError(
                f"Training diverged in epoch {self.schedule.epoch + 1}: the loss is not finite. "
                "Lower learning_rate, or look for extreme values in the inputs."
            )
        run.progress.history.append(
            Epoch(stage=self.index, training_loss=training_loss, validation_loss=validation_loss)
        )
        if self.epochs_since_best == 0:
            run.progress.best = {name: tensor.clone() for name, tensor in run.weights.state_dict().items()}
        for logger in self.loggers:
            metrics = {
                "stage": self.index,
                "training_loss": training_loss,
                "validation_loss": validation_loss,
            }
            logger.log_metrics(metrics, len(run.progress.history))

        self.status, self.schedule.epoch = f", validation loss {validation_loss:.3f}", len(self.history)
        self.trainer.should_stop = self.finished
        is_due = time.monotonic() - self.saved_at >= run.settings.checkpoint_seconds
        if run.checkpoint and is_due and self.global_rank == 0:
            self._write(run.checkpoint)

    def _write(self, checkpoint: Checkpoint) -> None:
        progress, state = self.run.progress, self.trainer.optimizers[0].state
        progress.weights = self.run.weights.state_dict()
        progress.optimizer = {
            f"{name}.{entry}": tensor
            for name, parameter in self.named_parameters()
            for entry, tensor in state.get(parameter, {}).items()
        }
        checkpoint.write(progress)
        self.saved_at = time.monotonic()


def fit_stage(run: Run, index: int, stage: Stage, backbone: nn.Module, train: Examples, val: Examples) -> None:
    """Train until the stage is finished, and restore its best weights."""
    settings, schedule = run.settings, Schedule(len(train), run.settings)
    module = StageModule(run, index, stage, backbone, val, schedule)
    with quietly():
        trainer = make_trainer(settings, run.epochs - len(module.history), backbone)
        if not module.finished:
            device = trainer.strategy.root_device
            module.workers = _workers(settings, device, backbone)
            batches = loading(TrainingBatches(train, run.network.schema, settings), schedule, module.workers, device)
            with progress_bar(stage.title, run.epochs * len(schedule), global_rank(settings) == 0) as module.report:
                fit(trainer, module, batches)
    run.weights.load_state_dict(run.progress.best)


def _workers(settings: Settings, device: torch.device, backbone: nn.Module) -> int:
    """Other processes pay only where a backbone learns from pictures on an accelerator. Forking is safe on Linux."""
    if not isinstance(backbone, Backbone) or sys.platform == "win32":
        return 0
    own = [backbone.architecture, *(branch.architecture for branch in backbone.architecture.branches)]
    pays = any(len(part.shape) == 3 for part in own) and device.type != "cpu" and sys.platform == "linux"
    return (cores() - 1) * pays if settings.workers is None else settings.workers
