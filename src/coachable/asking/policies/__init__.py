"""The built-in policies by name. A new one takes a file of its own, and a line in `_BUILT_IN`."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from coachable.asking.fitted import CoopWeights, Fitted
from coachable.asking.policies.coop import Coop
from coachable.asking.policies.information import Information
from coachable.asking.policies.learned import Learned
from coachable.asking.policies.simple import FixedOrder, random, uncertainty
from coachable.asking.policies.skyline import skyline
from coachable.asking.rollout import Oracle, Policy
from coachable.errors import InputError, unknown
from coachable.nn import ConceptNetwork

Need: TypeAlias = Callable[[ConceptNetwork], str | None]
"""Says what a model lacks for a policy, if it lacks it."""


def _concepts(network: ConceptNetwork) -> str | None:
    return None if network.predicts_concepts else "a black box predicts no concepts"


def _probabilities(network: ConceptNetwork) -> str | None:
    numbers = [concept.name for concept in network.schema.concepts if concept.is_numeric]
    return f"it needs probabilities, and {numbers[0]!r} is predicted as a number" if numbers else None


def _classes(network: ConceptNetwork) -> str | None:
    return "it follows the predicted class, and the target is a number" if network.schema.target.is_numeric else None


def _own_policy(network: ConceptNetwork) -> str | None:
    return None if network.policy else "it was trained without a policy; intcem, intcbm and intcbm-logit learn one"


class _Entry(NamedTuple):
    build: Callable[[ConceptNetwork, Fitted], Policy | Oracle]
    needs: tuple[Need, ...] = (_concepts,)


_BUILT_IN = {
    "learned": _Entry(lambda network, _: Learned.of(network.policy), (_concepts, _own_policy)),
    "information": _Entry(lambda _, fitted: Information(fitted.outcomes)),
    "coop": _Entry(
        lambda n, fitted: Coop(n.schema, fitted.choices.coop or CoopWeights()), (_concepts, _probabilities, _classes)
    ),
    "ucp": _Entry(lambda *_: uncertainty, (_concepts, _probabilities)),
    "cva": _Entry(lambda _, fitted: FixedOrder(fitted.choices.orders["cva"])),
    "cvi": _Entry(lambda _, fitted: FixedOrder(fitted.choices.orders["cvi"])),
    "influence": _Entry(lambda _, fitted: FixedOrder(fitted.choices.orders["influence"])),
    "cloned-skyline": _Entry(lambda _, fitted: Learned.of(fitted.clone)),
    "random": _Entry(lambda *_: random, ()),
    "skyline": _Entry(lambda *_: skyline, ()),
}
NAMES = tuple(_BUILT_IN)


def obstacle(name: str, network: ConceptNetwork) -> str | None:
    """Why a policy has no meaning for this model, if it has none."""
    return next(filter(None, (need(network) for need in _BUILT_IN[name].needs)), None)


def is_unfitted(name: str, fitted: Fitted) -> bool:
    """Whether this is one of the policies that are fitted only when asked for, and has not been."""
    return {"cloned-skyline": fitted.clone, "coop": fitted.choices.coop}.get(name, True) is None


def available(network: ConceptNetwork) -> list[str]:
    return [name for name in NAMES if obstacle(name, network) is None]


def by_name(name: str, network: ConceptNetwork, fitted: Fitted) -> Policy | Oracle:
    if name not in _BUILT_IN:
        raise unknown("policy", name, NAMES)
    if reason := obstacle(name, network):
        usable = ", ".join(available(network))
        raise InputError(f"The policy {name!r} does not apply to this model: {reason}. Use one of {usable}.")
    return _BUILT_IN[name].build(network, fitted)
