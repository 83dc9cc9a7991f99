"""Model folders of versions 1 and 2, converted to version 3.

Their weights keep their meaning where the belief still has the term. What they held of single cases and people becomes
the model's records.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from coachable.belief.mixture import class_frequencies
from coachable.belief.outcomes import Outcomes
from coachable.schema import Concept, Scale, Schema

Tensors = dict[str, Tensor]

_RENAMED = {
    "probes.target.": "members.linear.",
    "probes.discriminant.": "members.second.",
    "probes.slot_means.": "members.slots.by_target.",
    "probes.slot_residuals.": "members.slots.by_features.",
    "probes.residual_offsets": "members.slots.offsets",
    "probes.residual_variance": "members.slots.residual_variance",
    "probes.slot_mean": "members.slots.mean",
    "probes.slot_variance": "members.slots.variance",
    "class_logs": "members.class_logs",
    "outcome_logs": "members.outcome_logs",
    "mixture.": "members.mixture.",
    "concept_head.": "members.head.",
    "gaussian.": "gaussian.",
}
_MOST_NONE = 0.005
"""The prior of "none of these" stays low, since no held-out cases are at hand to fit what the input says of it."""


def upgraded(
    document: dict[str, Any], old: Tensors
) -> tuple[dict[str, Any], Tensors, tuple[dict[str, Any], dict[str, np.ndarray]] | None]:
    """The manifest, the fitted tensors, and the records as plain data and arrays."""
    choices, origins = document["choices"], document.pop("origins")
    schema = _with_scales(Schema.model_validate(document["labels"]), choices.pop("amounts", {}))
    document["labels"], raters = schema.model_dump(mode="json"), choices.pop("raters", {})
    settings, outcomes = document["settings"], Outcomes(schema)
    has_side_channel = settings["bottleneck"] not in ("probability", "logit") or settings["latent_units"] > 0

    new = {
        name: own for name, own in old.items() if name.startswith(("counts", "linear.", "novelty.", "costs.", "clone."))
    }
    new |= {"residual_std": old["spread"]} | _reference(old)
    by_error, sharpness = choices.pop("answer_weights", ()), choices.pop("sharpness", 1.0)
    if "joint.start_weights" in old:
        new |= _prefixed("joint.", _joint(schema, _within("joint.", old), has_side_channel))
    elif by_error and not schema.target.is_numeric:
        width = document["features"] + document.get("passthrough", 0) + sum(document.get("watched", {}).values())
        new |= _prefixed("joint.", _joint_of_version_1(outcomes, old, sharpness, has_side_channel, width))
    if "joint.start" in new:
        new |= {"joint.floor": torch.tensor(1e-3), "joint.none_of_these": _none_of_these(schema, old["counts"])}
    if "expert.error" in old:
        new |= _prefixed("expert.", _expert(outcomes, _within("expert.", old), new))
    for name in [name for name in new if ".roots." in name]:
        new[name.replace(".roots.", ".clipping.")] = new.pop(name)
        new[f"{name.partition('.roots.')[0]}.clipping.is_root"] = torch.tensor(True)

    for name in ("class_share", "has_clone", "seeds_by_content"):
        choices.pop(name, None)
    choices |= {"rater_column": raters.get("column"), "measured": schema.names * ("expert.error" in old)}
    choices.setdefault("plain_policy", choices["default_policy"])
    if rule := choices.get("stopping"):
        # It has to be calibrated again. Perfect experts were the default, so those become the expected ones.
        stated = rule["guarantee"].get("reliability", 1.0)
        rule |= {
            "reliabilities": None,
            "guarantee": rule["guarantee"] | {"reliability": stated if 0 < stated < 1 else None},
        }
    if any([origin.pop("is_withheld", False) for origin in origins.values()]):  # noqa: C419
        return document, new, None
    return document, new, _records(schema, origins, raters.get("error_scales", {}), old)


def _within(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): own for name, own in tensors.items() if name.startswith(prefix)}


def _prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + name: own for name, own in tensors.items()}


def _reference(old: Tensors) -> Tensors:
    """It had one hidden layer, so the second passes its input on."""
    width = len(old["reference.0.bias"])
    layers = {
        "first": (old["reference.0.weight"], old["reference.0.bias"]),
        "second": (torch.eye(width), torch.zeros(width)),
    }
    layers["last"] = old["reference.2.weight"], old["reference.2.bias"]
    weights = {f"reference.{name}.weight": weight.T.contiguous() for name, (weight, _) in layers.items()}
    return weights | {f"reference.{name}.bias": bias for name, (_, bias) in layers.items()}


def _joint(schema: Schema, old: Tensors, has_side_channel: bool) -> Tensors:
    is_number, new = schema.target.is_numeric, {}
    dropped = ("mixture.", "probes.discriminant.") if is_number else ("gaussian.",)
    for name, tensor in old.items():
        prefix = next((prefix for prefix in _RENAMED if name.startswith(prefix)), None)
        if prefix and prefix not in dropped:
            new[_RENAMED[prefix] + name.removeprefix(prefix)] = tensor
    linear, second, network, mixture = old["start_weights"].tolist()
    by_network, by_probe = old["exponents"]
    by_network = by_network * old.get("heeded", 1)
    perfect, fallible = (_answer_weights(weights, is_number) for weights in old["answer_weights"])
    return new | {
        "start": torch.tensor([linear + network, second, network * has_side_channel, mixture, 0]),
        "exponents": torch.stack([by_network, by_network + by_probe]),
        "answers": torch.stack([perfect, fallible, fallible]),
        "margins": old["margins"][:2],
    }


def _answer_weights(old: Tensor, is_number: bool) -> Tensor:
    """The old terms of the network's head read other sums than today's, so Bayes' rule takes their share."""
    bayes, late_bayes, network, late_network, head, start, handover, counted, normal = old.tolist()
    if is_number:  # Its fitted terms offset each other, so that no subset of them is right.
        return torch.tensor([1.0, 1, 0, 0, 0, 0, 0])
    early, habits = bayes + network / 2, counted + normal
    late = early + late_bayes + late_network / 2
    return torch.tensor([early + habits, late + habits, -start - handover, 0, head, 0, habits])


def _joint_of_version_1(
    outcomes: Outcomes, old: Tensors, sharpness: float, has_side_channel: bool, width: int
) -> Tensors:
    """The network alone gives the start. Answers count by the classes' frequencies and the reference network."""
    counts, slots = old["counts"], outcomes.schema.slots
    overall = outcomes.normalised(counts.sum(0, keepdim=True) + 0.5)
    frequencies, sizes = class_frequencies(outcomes, counts, overall.expand_as(counts))[0], counts.sum(1) + 1e-3
    mean, head = outcomes.slot_means(overall)[0], _within("reference.", _reference(old))
    members = _prefixed("head.", head | {"first.weight": head["first.weight"][:slots]}) | {
        "linear.weight": torch.zeros(width, len(counts)),
        "linear.bias": torch.zeros(len(counts)),
        "slots.by_target.weight": outcomes.slot_means(frequencies) - mean,
        "slots.by_target.bias": mean,
        "slots.by_features.weight": torch.zeros(width, slots),
        "slots.by_features.bias": torch.zeros(slots),
        "slots.offsets": torch.zeros(len(counts), slots),
        "slots.residual_variance": old["spread"].square(),
        "slots.mean": mean,
        "slots.variance": torch.where(outcomes.is_numeric[outcomes.factor_of_slot], 1, mean * (1 - mean)),
        "class_logs": (sizes / sizes.sum()).log(),
        "outcome_logs": overall[0].log(),
        "mixture.log_weights": torch.zeros(len(counts), 1),
        "mixture.tables": outcomes.padded(frequencies).movedim(0, 2).contiguous(),
    }
    return _prefixed("members.", members) | {
        "start": sharpness * torch.tensor([1.0, 0, has_side_channel, 0, 0]),
        "exponents": torch.full((2, outcomes.concepts), 0.5),
        "answers": torch.tensor([[1.0, 0.5, 0.5, 0, 1, 0, 0], *2 * [[1, 1, 0, 0, 0, 0, 0]]]),
        "margins": torch.ones(2),
    }


def _none_of_these(schema: Schema, counts: Tensor) -> Tensor:
    is_open = schema.target.kind == "categorical" and len(counts) > 2
    return torch.tensor([math.log(_MOST_NONE) if is_open else -30.0, 0, 0])


def _expert(outcomes: Outcomes, old: Tensors, new: Tensors) -> Tensors:
    is_number = outcomes.schema.target.is_numeric
    expert = {name: old[name] for name in ("error", "confusion", "offset", "gain", "noise")}
    expert |= {name: old[name] for name in old.keys() & {"noise_correlation"} if is_number}
    expert |= {name: _answer_weights(old[name], is_number) for name in old.keys() & {"weights"}}
    if "by_class.frequencies" in old:
        weights = new["joint.members.mixture.log_weights"].exp()
        tables = new["joint.members.mixture.tables"].unflatten(2, weights.shape)
        implied = outcomes.unpadded(torch.einsum("rtkc,kc,rts->krs", tables, weights, old["confusion"]))
        expert["by_class"] = (old["by_class.frequencies"] / implied.clamp_min(1e-6)).log()
    return expert


def _records(
    schema: Schema, origins: dict[str, Any], error_scales: dict[str, float], old: Tensors
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The ratings that had filled blanks become reports by nobody in particular."""
    rows, slots = old.get("taught.rows", torch.zeros(0).long()), old.get("taught.slots", torch.zeros(0, schema.slots))
    columns = {
        "case": rows,
        "slots": slots,
        "label": torch.full(rows.shape, torch.nan),
        "weight": torch.ones(rows.shape),
    }
    blank = dict.fromkeys(("rater", "store"), [""] * len(rows))
    document = {"origins": origins, "known": {}, "reports": blank, "error_scales": error_scales}
    arrays = {f"reports.{name}": column.numpy() for name, column in columns.items()}
    return document, arrays | {"batches": np.zeros(0, dtype=np.intp)}


def _with_scales(schema: Schema, amounts: dict[str, list[float]]) -> Schema:
    """Version 1 has no scales. It keeps a sample of each concept's numbers, and of the target only two moments."""

    def scaled(concept: Concept, sample: list[float] | None) -> Concept:
        if concept.kind != "continuous" or concept.scale:
            return concept
        digits = -math.floor(math.log10(concept.std))
        if sample:  # It is standardised, in single precision.
            scale = Scale.of(round(concept.mean + z * concept.std, digits + 5) + 0.0 for z in sample)
        else:
            lowest, highest = (round(concept.mean + z * concept.std, digits) + 0.0 for z in (-3, 3))
            scale = Scale(lowest=lowest, highest=highest, estimated=True)
        return concept.model_copy(update={"scale": scale})

    concepts = tuple(scaled(concept, amounts.get(concept.name)) for concept in schema.concepts)
    return schema.model_copy(update={"concepts": concepts, "target": scaled(schema.target, None)})
