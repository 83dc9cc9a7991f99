"""The encoder of several inputs. Each has an encoder of its own, and a frozen one has its own cache."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import torch
from numpy.typing import NDArray

from coachable._utils.spelling import folded
from coachable.errors import InputError, unknown
from coachable.features.cache import scratch_array
from coachable.features.encoder import Encoder
from coachable.inputs.base import Inputs, require_kind
from coachable.inputs.mixed import Member, Mixed, MixedPreprocessing
from coachable.nn.backbones import Architecture, Branch
from coachable.nn.mixed import MixedBackbone
from coachable.settings import Settings


@dataclass(frozen=True)
class MixedEncoder(Encoder):
    backbone: MixedBackbone
    preprocessing: MixedPreprocessing

    @cached_property
    def parts(self) -> list[Encoder]:
        each = zip(self.backbone.each, self.preprocessing.parts, self.branches, strict=True)
        return [
            Encoder(backbone, own, branch.width, branch.frozen, self.device, 0, {}, self.precision, self.workers)
            for backbone, own, branch in each
        ]

    @property
    def branches(self) -> tuple[Branch, ...]:
        return self.backbone.architecture.branches

    @property
    def spans(self) -> list[range]:
        """Each input's columns. The mark of a gap, if it has one, follows them."""
        starts = accumulate(self.stage_widths, initial=0)
        return [range(start, start + branch.width) for start, branch in zip(starts, self.branches, strict=False)]

    @property
    def fills(self) -> list[NDArray[np.float32]]:
        """For each input, the features of a case that lacks it."""
        return [fill.cpu().numpy() for fill in self.backbone.module.fills]

    @property
    def pretrained(self) -> bool:
        return any(part.pretrained and (self.frozen or not part.frozen) for part in self.parts)

    @property
    def has_images(self) -> bool:
        return any(part.has_images for part in self.parts)

    @property
    def stage_widths(self) -> list[int]:
        """Each input counts as one stage, so that a linear model can give them an equal say."""
        return [branch.width + branch.gaps for branch in self.branches]

    @property
    def stages(self) -> list[list[int]]:
        return [
            [span[column] for column in stage]
            for part, span in zip(self.parts, self.spans, strict=True)
            for stage in part.stages
        ]

    def stages_given(self, features: NDArray[np.float32]) -> NDArray[np.bool_]:
        given = [(features[:, span] != fill).any(1) for span, fill in zip(self.spans, self.fills, strict=True)]
        return np.stack([own for own, part in zip(given, self.parts, strict=True) for _ in part.stages], 1)

    def _features(self, inputs: Inputs, cache: bool) -> NDArray[np.float32]:
        features, members = scratch_array(len(inputs), self.width), require_kind(inputs, Mixed).members
        for index, (member, span) in enumerate(zip(members, self.spans, strict=True)):
            own = features[:, span.start : span.stop]
            own[~member.is_given] = self.fills[index]
            if member.is_given.any():
                own[member.is_given] = self.parts[index]._features(member.inputs, cache)
            if self.branches[index].gaps:
                features[:, span.stop] = ~member.is_given
        return features


def parts_of(encoder: Encoder) -> list[tuple[Encoder, range]]:
    """The encoder of each input, with its columns among the features."""
    if isinstance(encoder, MixedEncoder):
        return list(zip(encoder.parts, encoder.spans, strict=True))
    return [(encoder, range(encoder.total_width))]


def with_own_settings(inputs: Inputs, settings: Settings) -> list[tuple[Inputs, Settings]]:
    """Each input, with the settings that name its backbone."""
    if not isinstance(inputs, Mixed):
        return [(inputs, settings)]
    names, each = _backbones(inputs, settings.backbone), []
    for member in inputs.members:
        if not len(member.inputs):
            raise InputError(f"No training case has the input {member.name!r}. Leave it out of --input.")
        name = "none" if member.inputs.are_values else names.get(folded(member.name))
        each.append((member.inputs, settings.model_copy(update={"backbone": name})))
    return each


def combined(inputs: Inputs, parts: list[Encoder], settings: Settings) -> Encoder:
    """One encoder from the training inputs, and an encoder for each. `parts_of` takes it apart again."""
    if not isinstance(inputs, Mixed):
        return parts[0]
    branches = tuple(
        Branch(architecture=part.backbone.architecture, width=part.width, frozen=part.frozen, gaps=not m.is_given.all())
        for part, m in zip(parts, inputs.members, strict=True)
    )
    preprocessing = MixedPreprocessing.model_validate({"parts": [part.preprocessing for part in parts]})
    name = " + ".join(dict.fromkeys(b.architecture.name for b in branches if b.architecture.family != "none"))
    architecture = Architecture(family="mixed", name=name, shape=preprocessing.shape, branches=branches)
    backbone = MixedBackbone([part.backbone for part in parts], architecture)
    width = sum(branch.width + branch.gaps for branch in branches)
    frozen = all(part.frozen for part in parts)
    encoder = MixedEncoder(
        backbone, preprocessing, width, frozen, parts[0].device, precision=settings.precision, workers=settings.workers
    )
    for fill, part, member in zip(backbone.module.fills, encoder.parts, inputs.members, strict=True):
        if part.frozen:  # One that learns keeps a running mean.
            fill.copy_(torch.from_numpy(part.features(member.inputs).mean(0)))
    return encoder


def _backbones(inputs: Mixed, stated: str | None) -> dict[str, str]:
    """By folded column, from `COL=NAME,…`. A plain name is for the images, or else for the texts."""
    members: list[Member] = [member for member in inputs.members if not member.inputs.are_values]
    images, columns = [member for member in members if member.inputs.are_files], [member.name for member in members]
    names: dict[str, str] = {}
    for entry in stated.split(",") if stated else ():
        column, _, name = (text.strip() for text in entry.rpartition("="))
        if column and folded(column) not in map(folded, columns):
            raise unknown("input of images or texts", column, columns)
        names = names | {folded(column): name} if column else {folded(m.name): name for m in images or members} | names
    return names
