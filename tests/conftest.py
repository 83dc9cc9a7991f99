import gc
from contextlib import nullcontext
from dataclasses import dataclass

import hypothesis
import pytest
import torch

from coachable.cli import main
from tests.builders import brief_fitting

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("seeded")
torch.set_num_threads(1)  # Tiny tensors are faster so, above all on a busy machine.


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COACHABLE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


def pytest_collection_finish():
    gc.freeze()  # The garbage collector then skips the million objects that the imports have made.
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True, scope="module")
def _fitting(request):
    """Brief, but in a module that is marked `full_fitting`, whose tests judge how good the heads and the trees are."""
    with nullcontext() if request.node.get_closest_marker("full_fitting") else brief_fitting():
        yield


@dataclass
class Result:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs the command in this process. An exception that would be a traceback fails the test."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Result(exit_.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def untrained_timm(monkeypatch):
    """timm's models get random weights, so that nothing is downloaded."""
    import timm

    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, **options: create(name, **options | {"pretrained": False}))
