"""The cases that a model has met, by the hashes that the store uses."""

from collections.abc import Mapping

from coachable._utils.console import log
from coachable.errors import InputError
from coachable.inputs.contents import as_hex
from coachable.inputs.kinds import kind_of
from coachable.model.provenance import Origin, unpacked
from coachable.tables.options import Layout

HELD_OUT = ("val", "calibration", "test")


def is_coarse(origins: Mapping[str, Origin], layout: Layout) -> bool:
    """Whether different cases may have equal inputs by chance. A model of version 1 does not say."""
    return kind_of(layout).are_values and any(origin.coarse or origin.digests is None for origin in origins.values())


def key(digest: str | None, case_id: str, by_id: bool) -> str:
    return f"{digest} {case_id}" if by_id else str(digest)


def splits(
    origins: Mapping[str, Origin], layout: Layout, names: tuple[str, ...], by_id: bool = False
) -> dict[str, str]:
    """The split of each case, by its `key`. Where two have it, the one that is named last."""
    found: dict[str, str] = {}
    for name in filter(origins.__contains__, names):
        if origins[name].digests is not None and not by_id:
            found |= dict.fromkeys(as_hex(unpacked(origins[name].digests)), name)
            continue
        try:
            cases = origins[name].read(name, layout)
        except InputError as problem:
            log.warning(
                "Copies of the model's %s cases are not recognised. %s", name, str(problem).partition(" Give")[0]
            )
        else:
            found |= {key(d, case_id, by_id): name for d, case_id in zip(as_hex(cases.digests), cases.ids, strict=True)}
    return found
