"""One stage of training on Lightning, which supplies devices, DDP, precision, clipping and loggers."""

import logging
import math
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import torch
from lightning import pytorch as pl
from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import loggers
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor, nn
from torch.utils.data import DataLoader

from coachable.console import progress as progress_bar
from coachable.errors import InputError
from coachable.nn import ConceptNetwork
from coachable.nn.backbones import Backbone
from coachable.settings import Settings
from coachable.training.checkpoints import Checkpoint, Epoch, Progress
from coachable.training.examples import Examples, Schedule, TrainingBatches
from coachable.training.losses import Batch, Losses
from coachable.training.objectives import ConceptsOnly
from coachable.training.optimisation import make_optimizer, rate_factor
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
        self.saved_at, self.status = time.monotonic(), ""
        self.network.requires_grad_(False)
        for module in stage.modules:
            module.requires_grad_(True)

    @property
    def history(self) -> list[Epoch]:
        return self.run.progress.epochs(self.index)

    @property
    def epochs_since_best(self) -> int:
        return len(self.history) - 1 - int(np.argmin([epoch.validation_loss for epoch in self.history]))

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
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["peak"] * factor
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
        rows, with_task = (
            np.arange(self.global_rank, len(self.val), ranks),
            not isinstance(self.stage.objective, ConceptsOnly),
        )
        validation = summed_validation_loss(self.backbone, self.network, self.losses, self.val, rows, with_task)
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
        due = time.monotonic() - self.saved_at >= run.settings.checkpoint_seconds
        if run.checkpoint and due and self.global_rank == 0:
            state = self.trainer.optimizers[0].state
            run.progress.weights = run.weights.state_dict()
            run.progress.optimizer = {
                f"{name}.{entry}": tensor
                for name, parameter in self.named_parameters()
                for entry, tensor in state.get(parameter, {}).items()
            }
            run.checkpoint.write(run.progress)
            self.saved_at = time.monotonic()


def fit_stage(run: Run, index: int, stage: Stage, backbone: nn.Module, train: Examples, val: Examples) -> None:
    """Train until the stage is finished, and restore its best weights."""
    settings, schedule = run.settings, Schedule(len(train), run.settings)
    module = StageModule(run, index, stage, backbone, val, schedule)
    with _quiet_lightning():
        trainer = _trainer(settings, run.epochs - len(module.history), backbone)
        if not module.finished:
            on_cpu = trainer.strategy.root_device.type == "cpu" or isinstance(backbone, nn.Identity)
            workers = settings.workers if settings.workers is not None else 0 if on_cpu else _spare_cores()
            if workers and sys.platform == "win32":
                raise InputError("On Windows, images are loaded by the training process. Set workers to 0.")
            batches = DataLoader(
                TrainingBatches(train, run.network.schema, settings),
                batch_size=None,
                sampler=schedule,
                num_workers=workers,
                multiprocessing_context="fork" if workers else None,  # Other ways cannot pass on a closure.
                generator=torch.Generator(),
                collate_fn=_unchanged,
                pin_memory=trainer.strategy.root_device.type == "cuda",
            )
            with progress_bar(stage.title, run.epochs * len(schedule), global_rank() == 0) as module.report:
                _fit(trainer, module, batches)
    run.weights.load_state_dict(run.progress.best)


def global_rank() -> int:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return int(torch.distributed.get_rank())
    return int(os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or 0)


def _spare_cores() -> int:
    return min(8, (os.cpu_count() or 1) - 1) if sys.platform == "linux" else 0


def _unchanged(batch: Any) -> Any:
    return batch


def _fit(trainer: pl.Trainer, module: StageModule, batches: DataLoader[Batch]) -> None:
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        trainer.fit(module, batches)
    except SIGTERMException:
        _end_as_terminated()
    except SystemExit as error:
        if not isinstance(error.__context__, KeyboardInterrupt):
            raise
        # Lightning turns Ctrl-C into an exit, and leaves the signal ignored.
        signal.signal(signal.SIGINT, on_interrupt)
        raise KeyboardInterrupt from None
    if trainer.received_sigterm:
        _end_as_terminated()


def _end_as_terminated() -> NoReturn:
    """Lightning's own exit has status 0, and it drops a signal that comes after the last epoch."""
    raise SystemExit(128 + signal.SIGTERM)


def _cluster(settings: Settings) -> ClusterEnvironment:
    """Who starts the processes. Lightning would take any SLURM job for srun, and train on one rank's share."""
    ranks = settings.devices * settings.nodes
    cluster: ClusterEnvironment = LightningEnvironment()
    if ranks > 1 and TorchElasticEnvironment.detect():
        cluster = TorchElasticEnvironment()
    elif ranks > 1 and os.environ.get("SLURM_STEP_NUM_TASKS") == str(ranks):
        cluster = SLURMEnvironment(auto_requeue=False)  # Requeueing writes a pickle.
    elif settings.nodes > 1 and "MASTER_ADDR" not in os.environ:
        raise ValueError(f"nodes is {settings.nodes}, so start the command with torchrun on each machine.")
    cluster.validate_settings(settings.devices, settings.nodes)
    return cluster


def _strategy(settings: Settings, backbone: nn.Module) -> str:
    if settings.devices * settings.nodes == 1:
        return "auto"
    # Plain DDP fails on a weight that gets no gradient, such as DINOv2's mask token.
    may_idle = isinstance(backbone, Backbone) and backbone.architecture.family in ("transformers", "custom")
    return "ddp_find_unused_parameters_true" if may_idle else "ddp"


def _trainer(settings: Settings, epochs: int, backbone: nn.Module) -> pl.Trainer:
    try:
        return pl.Trainer(
            accelerator=settings.accelerator,
            devices=settings.devices,
            num_nodes=settings.nodes,
            strategy=_strategy(settings, backbone),
            plugins=_cluster(settings),
            default_root_dir=os.devnull,  # Under SLURM, Lightning resumes from any hpc_ckpt_*.ckpt in this folder.
            precision=settings.precision,
            logger=_logger(settings),
            max_epochs=epochs,
            gradient_clip_val=settings.clip_norm,
            use_distributed_sampler=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
    except (MisconfigurationException, ValueError, TypeError, ImportError, RuntimeError) as error:
        raise InputError(f"The hardware or logger settings cannot be used here: {error}") from error


def _logger(settings: Settings) -> loggers.Logger | bool:
    if settings.logger is None:
        return False
    kinds: dict[str, Callable[..., loggers.Logger]] = {
        "csv": loggers.CSVLogger,
        "tensorboard": loggers.TensorBoardLogger,
        "wandb": loggers.WandbLogger,
        "mlflow": loggers.MLFlowLogger,
        "comet": loggers.CometLogger,
    }
    defaults = {"save_dir": "logs"} if settings.logger in ("csv", "tensorboard") else {}
    return kinds[settings.logger](**(defaults | settings.logger_options))


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Without Lightning's banners, and its advice about options that our users never see."""
    levels = {name: logging.getLogger(name).level for name in ("lightning.pytorch", "lightning.fabric")}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        try:
            for name in levels:
                logging.getLogger(name).setLevel(logging.WARNING)
            yield
        finally:
            for name, level in levels.items():
                logging.getLogger(name).setLevel(level)
