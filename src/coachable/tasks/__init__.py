"""The papers' tasks. Each reads its publisher's layout, and carries the paper's settings as a preset."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

from coachable.data.cases import Data
from coachable.errors import InputError, unknown
from coachable.tables.load import existing
from coachable.tasks import celeba, cub, mnist, mnist_score, oai

_READERS: dict[str, Callable[[Path], Data]] = {
    "mnist-add": partial(mnist.read, operands=mnist.ALL_OPERANDS),
    "mnist-add-incomplete": partial(mnist.read, operands=mnist.INCOMPLETE_OPERANDS),
    "mnist-score": partial(mnist_score.read, grades=mnist_score.ALL_GRADES),
    "mnist-score-incomplete": partial(mnist_score.read, grades=mnist_score.INCOMPLETE_GRADES),
    "cub": partial(cub.read, groups=cub.ALL_GROUPS),
    "cub-incomplete": partial(cub.read, groups=cub.INCOMPLETE_GROUPS),
    "celeba": celeba.read,
    **{name: partial(oai.read, concepts=concepts) for name, concepts in oai.SUBSETS.items()},
}
_WHERE_TO_GET = {"cub": cub.SOURCE, "celeba": celeba.SOURCE, "oai": oai.SOURCE}

TASKS = tuple(_READERS)


def read_task(name: str, folder: str | PathLike[str] | None = None) -> Data:
    """Read one of the papers' tasks.

    Args:
        name: `mnist-add`, `mnist-score` or `cub`, each also with `-incomplete`; `celeba`; `oai`, or a subset of its
            concepts such as `oai-no-tibia`.
        folder: The data set in its publisher's layout. Only MNIST may go without: it is downloaded to the cache.

    Returns:
        The task's splits and schema, with the paper's settings as the defaults for `train`.

    Raises:
        InputError: The name is unknown, a file is absent or damaged, or the download fails.
    """
    if name not in _READERS:
        raise unknown("task", name, TASKS)
    source = _WHERE_TO_GET.get(name.partition("-")[0])
    if folder is None and source:
        raise InputError(f"The task {name!r} needs its data folder in --data. {source}")
    path = mnist.download() if folder is None else existing(Path(folder))
    try:
        data = _READERS[name](path)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"The task {name!r} needs {error.filename}. {source or ''}".strip()) from error
    return replace(data, task=(name, str(path.resolve())))
