"""When two rows are the same case, and when they belong to one group.

A case is its input, which its digest stands for. Coarse inputs, such as a few yes-or-no measurements, are often equal
by chance. Two of those are one case only if their ids are equal too.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from coachable._utils.spelling import folded
from coachable.inputs.base import Digests
from coachable.inputs.contents import as_hex

CaseKey: TypeAlias = tuple[str | None, str]


def case_key(digest: str | None, case_id: str, coarse: bool) -> CaseKey:
    """Equal for the same case, whether it comes from a table, a model's records or a review store."""
    return digest, plain_id(case_id) if coarse else ""


def case_keys(digests: Digests, ids: Sequence[str], coarse: bool) -> list[CaseKey]:
    return [case_key(digest, case_id, coarse) for digest, case_id in zip(as_hex(digests), ids, strict=True)]


def plain_id(case_id: str) -> str:
    """Without the number or digest that a review store adds where two of its cases have one id."""
    return re.sub(r"( \((case \d+|[0-9a-f]{16})\))+$", "", case_id)


def hashes(texts: Iterable[str]) -> Digests:
    """Splits follow from these and models store them, so the way they are made never changes."""
    digests = (hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), dtype="<u8")


def group_hash(name: object) -> int:
    """Of a cell in the group column, however it is spelt. A blank gives 0."""
    return int(hashes([folded(str(name))])[0]) if name else 0


def connected(keys: Digests, links: Sequence[NDArray[Any]]) -> Digests:
    """The least key of each row's connected component. Rows are connected if their key or any link is equal."""
    first_alike = []
    for link in (keys, *links):
        _, first_rows, codes = np.unique(link, return_index=True, return_inverse=True)
        first_alike.append(first_rows[codes])
    edges = np.tile(np.arange(len(keys)), len(first_alike)), np.concatenate(first_alike)
    graph = scipy.sparse.coo_array((np.ones(len(edges[0])), edges), shape=(len(keys), len(keys)))
    count, component = scipy.sparse.csgraph.connected_components(graph, directed=False)
    least = np.full(count, keys.max(initial=0))
    np.minimum.at(least, component, keys)
    return np.asarray(least[component])
