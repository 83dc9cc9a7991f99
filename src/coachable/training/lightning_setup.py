"""The Lightning trainer, which supplies devices, DDP, precision, clipping and loggers."""

import logging
import os
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import torch
from lightning import pytorch as pl
from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import loggers
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import nn
from torch.utils.data import DataLoader

from coachable.errors import InputError
from coachable.features.devices import training_devices
from coachable.nn.backbones import Backbone
from coachable.settings import Settings
from coachable.training.losses import Batch


def global_rank(settings: Settings) -> int:
    if settings.devices * settings.nodes == 1:  # RANK may be left over from another launcher.
        return 0
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return int(torch.distributed.get_rank())
    return int(os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or 0)


def start_ranks(settings: Settings) -> tuple[int, int]:
    """Start the other processes if nothing else has, and join them. Returns this one's rank, and their number."""
    with quietly():
        strategy = make_trainer(settings, 1, nn.Identity()).strategy
        assert strategy.launcher
        strategy.launcher.launch(strategy.setup_environment)
    return torch.distributed.get_rank(), torch.distributed.get_world_size()


def fit(trainer: pl.Trainer, module: pl.LightningModule, batches: DataLoader[Batch]) -> None:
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
    """What starts the processes.

    Left to itself, Lightning assumes that srun started them in any SLURM job, and trains on a part of the data.
    """
    ranks = settings.devices * settings.nodes
    cluster: ClusterEnvironment = LightningEnvironment()
    if ranks > 1 and TorchElasticEnvironment.detect():
        cluster = TorchElasticEnvironment()
    elif ranks > 1 and os.environ.get("SLURM_STEP_NUM_TASKS") == str(ranks):
        cluster = SLURMEnvironment(auto_requeue=False)  # Requeueing would write a pickle.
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


def make_trainer(settings: Settings, epochs: int, backbone: nn.Module) -> pl.Trainer:
    accelerator, devices = training_devices(settings.accelerator, settings.devices)
    try:
        return pl.Trainer(
            accelerator=accelerator,
            devices=devices,
            num_nodes=settings.nodes,
            strategy=_strategy(settings, backbone),
            plugins=_cluster(settings),
            default_root_dir=os.devnull,  # Under SLURM, Lightning resumes from any hpc_ckpt_*.ckpt in this folder.
            precision="32-true" if settings.precision == "auto" else settings.precision,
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
def quietly() -> Iterator[None]:
    """Hides Lightning's banners, and its advice about options that our users never see."""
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
