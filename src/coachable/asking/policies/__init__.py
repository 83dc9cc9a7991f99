"""The built-in policies by name."""

from collections.abc import Callable

from coachable.asking.policies.coop import Coop
from coachable.asking.policies.information import Information
from coachable.asking.policies.learned import Learned
from coachable.asking.policies.simple import FixedOrder, random, uncertainty
from coachable.asking.policies.skyline import skyline
from coachable.asking.rollout import Oracle, Policy
from coachable.asking.tuning import Tuning
from coachable.errors import InputError, unknown
from coachable.nn import ConceptNetwork

NAMES = (
    "learned",
    "information",
    "coop",
    "ucp",
    "cva",
    "cvi",
    "influence",
    "cloned-skyline",
    "random",
    "skyline",
)


def obstacle(name: str, network: ConceptNetwork, tuning: Tuning) -> str | None:
    """Why a policy has no meaning for this model, if it has none."""
    numbers = [concept.name for concept in network.schema.concepts if concept.is_numeric]
    if not network.predicts_concepts and name not in ("random", "skyline"):
        return "a black box predicts no concepts"
    if name == "learned" and network.policy is None:
        return "it was trained without a policy; intcem, intcbm and intcbm-logit learn one"
    if name in ("ucp", "coop") and numbers:
        return f"it needs probabilities, and {numbers[0]!r} is predicted as a number"
    if name == "coop" and network.schema.target.is_numeric:
        return "it follows the predicted class, and the target is a number"
    if name == "cloned-skyline" and tuning.clone is None:
        return "it was trained with cloning_epochs = 0"
    return None


def available(network: ConceptNetwork, tuning: Tuning) -> list[str]:
    return [name for name in NAMES if obstacle(name, network, tuning) is None]


def by_name(name: str, network: ConceptNetwork, tuning: Tuning) -> Policy | Oracle:
    if name not in NAMES:
        raise unknown("policy", name, NAMES)
    if reason := obstacle(name, network, tuning):
        usable = ", ".join(available(network, tuning))
        raise InputError(f"The policy {name!r} does not apply to this model: {reason}. Use one of {usable}.")
    if name in ("cva", "cvi", "influence"):
        return FixedOrder(tuning.choices.orders[name])
    if policy_network := {"learned": network.policy, "cloned-skyline": tuning.clone}.get(name):
        return Learned(policy_network)
    builders: dict[str, Callable[[], Policy | Oracle]] = {
        "information": lambda: Information(network.schema, tuning.outcomes),
        "coop": lambda: Coop(network.schema, tuning.choices.coop),
        "ucp": lambda: uncertainty,
        "random": lambda: random,
        "skyline": lambda: skyline,
    }
    return builders[name]()
