"""A trained model: predicting, opening a dialogue and saving."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from coachable._utils.console import log
from coachable._utils.spelling import folded
from coachable.asking import policies
from coachable.asking.dialogue import Procedure
from coachable.asking.encoded_cases import EncodedCases
from coachable.asking.fitted import Fitted
from coachable.asking.gains import Gains
from coachable.asking.prediction import Prediction, predictions
from coachable.asking.pricing import ByPrice
from coachable.asking.rollout import Oracle, Policy
from coachable.asking.seeds import Seeds, content_seeds, reseeded
from coachable.asking.stopping import Guarantee
from coachable.belief import Belief
from coachable.data.cases import Cases
from coachable.data.identity import hashes
from coachable.data.new_cases import Input, InputSource, many_inputs, one_input
from coachable.data.ratings import Ratings, read_ratings
from coachable.errors import InputError, listed, unknown
from coachable.explain.explainer import Explainer
from coachable.explain.gallery import Gallery, StoredExamples
from coachable.features.encoder import Encoder
from coachable.inputs.base import Inputs
from coachable.model import storage
from coachable.model.case import Case
from coachable.model.manifest import Manifest
from coachable.model.provenance import REMEDY, Epoch, Origin
from coachable.model.records import Known, Records, scales_of
from coachable.model.write_predictions import Predictions
from coachable.nn import ConceptNetwork
from coachable.schema import Schema
from coachable.scoring.choosing import with_baseline_policy
from coachable.settings import Settings
from coachable.tables.layout import Layout
from coachable.tables.load import TableSource, load_table

Reliability = float | Mapping[str, float] | str
"""How often an expert is right: one share, a share for some concepts, or the name of one of `Model.raters`."""

_GALLERY_CASES = 10_000
"""The most training cases to search."""
_GALLERY_LOCK = threading.Lock()
NO_RECORDS = (
    "This model came without its records, the folder DIR-records beside the model's own. It predicts, asks "
    "and explains, but it cannot learn, find its splits or recognise the cases that it has met."
)


@dataclass(frozen=True, repr=False, eq=False, slots=True)
class Model:
    """A trained model. Get one from `train` or `load`."""

    settings: Settings
    layout: Layout
    encoder: Encoder
    network: ConceptNetwork
    fitted: Fitted
    history: tuple[Epoch, ...]
    records: Records | None
    """None where the model was opened without them."""
    splits_at_hand: Mapping[str, Cases] = field(default_factory=dict)
    is_replica: bool = False
    """True in all but the first of the processes that trained it together. Those do not write."""
    kept: StoredExamples | None = None
    """The training examples that its folder holds."""
    _galleries: list[Gallery | None] = field(default_factory=list, init=False)
    _full_records: list[Records] = field(default_factory=list, init=False)
    _built_policies: dict[str, Policy | Oracle] = field(default_factory=dict, init=False)

    @property
    def schema(self) -> Schema:
        """The concepts and the target."""
        return self.network.schema

    @property
    def name(self) -> str:
        return f"{self.settings.model} on {self.encoder.backbone.architecture.name}"

    @property
    def policies(self) -> list[str]:
        """The names of the policies that apply to this model."""
        return [
            name
            for name in policies.available(self.network)
            if self.records or not policies.is_unfitted(name, self.fitted)
        ]

    @property
    def raters(self) -> dict[str, float]:
        """How often each person whom `update` has measured is right, the most reliable first."""
        if not (self.records and self.fitted.expert):
            return {}
        error = float(self.fitted.expert.error[[*map(self.schema.index, self.fitted.choices.measured)]].mean())
        scales = sorted(self.records.error_scales.items(), key=itemgetter(1))
        return {name: max(1 - scale * error, 0.0) for name, scale in scales}

    @property
    def gains(self) -> Gains | None:
        """What the model has gained from the new cases that `update` was given. None if it has had none."""
        return self.fitted.choices.gains

    @property
    def guarantee(self) -> Guarantee | None:
        return rule.guarantee if (rule := self.fitted.choices.stopping) else None

    @property
    def origins(self) -> dict[str, Origin]:
        return self.records.origins if self.records else {}

    @property
    def full_records(self) -> Records:
        """With the features and ratings of its splits. Records that lack them get them from the table, once."""
        if self.records is None:
            raise InputError(NO_RECORDS)
        if not self.records.known and not self._full_records:
            names = ["train", "val", *["calibration"] * bool(self.fitted.choices.stopping)]
            names += ["test"] * ("test" in self.origins)
            known = {name: self.as_known(self.split(name), self.origins[name].coarse, name != "test") for name in names}
            self._full_records.append(replace(self.records, known=known))
        return self.records if self.records.known else self._full_records[0]

    @property
    def is_seen(self) -> NDArray[np.bool_]:
        """Which training cases the features have learnt from."""
        records = self.full_records
        return (
            np.full(len(records.known["train"]), not self.encoder.is_fixed)
            if records.is_seen is None
            else records.is_seen
        )

    def known(self, split: str) -> EncodedCases:
        """A split from the records, row for row with `split`, and with what `update` has filled in."""
        return self.full_records.taught(split, self.schema)

    def as_known(self, cases: Cases, coarse: bool, with_features: bool = True) -> Known:
        features = self.encoder.features(cases.inputs) if with_features else np.zeros((len(cases), 0), dtype=np.float32)
        return Known.of(cases, self.schema, features, self.layout.group, coarse)

    def __repr__(self) -> str:
        return f"<{self.name}: {len(self.schema.concepts)} concepts → {self.schema.target.name!r}>"

    def open(
        self,
        input: Input,
        *,
        reliability: Reliability | None = None,
        evidence: bool = True,
        mistake_cost: float | None = None,
    ) -> Case:
        """Start a dialogue about one case.

        Args:
            input: An image (a path, bytes or a PIL image), a text, an array, or a mapping of measurements.
            reliability: How often the expert is right, as one share or by concept, or the name of one of `raters`.
                By default, what `update` has learnt, else what the guarantee or each concept states, else 0.9.
                The stopping rule holds only for the reliability that it was calibrated for.
            evidence: False applies answers exactly as the papers do.
            mistake_cost: What a mistake costs, in the unit of the prices. The case is then asked about while a question
                is worth its price, and no guarantee applies. By default, the model's own.

        Returns:
            The case before any answer.

        Raises:
            InputError: If the input cannot be read, or the reliability is no share and names no rater.

        Example:
            >>> case = model.open(frame.iloc[0])
            >>> question = case.next_question()
            >>> case.answer("colour", "red").concepts["colour"].answered
            True
        """
        return self.case(one_input(input, self.layout), reliability, evidence, mistake_cost)

    def case(
        self,
        inputs: Inputs,
        reliability: Reliability | None = None,
        evidence: bool = True,
        mistake_cost: float | None = None,
    ) -> Case:
        self.warn_of_unknown_concepts()
        features, seeds = self.encoder.features(inputs, cache=False)[0], self.dialogue_seeds(inputs)
        start = self.procedure(reliability, evidence, mistake_cost).begin(
            features, self._error_scale(reliability), seeds
        )
        return Case(start, self.explainer(inputs))

    def explainer(self, inputs: Inputs) -> Explainer:
        return Explainer(self.fitted, self.encoder, inputs, self.layout.input, self.gallery)

    def gallery(self) -> Gallery | None:
        """From the training table if it is at hand, else from the examples that the folder holds, if any."""
        with _GALLERY_LOCK:
            if not self._galleries:
                self._galleries.append(self._read_gallery())
        return self._galleries[0]

    def _read_gallery(self) -> Gallery | None:
        try:
            cases, encoded = self.split("train"), self.known("train")
            rows = np.sort(np.argsort(hashes(cases.ids))[:_GALLERY_CASES])
            return Gallery.of(cases.take(rows), encoded.take(rows), self.belief())
        except InputError as problem:
            if self.kept:
                return Gallery.restored(self.kept)
            log.warning("There are no training examples to show. %s", problem.args[0][:300])
            return None

    @torch.no_grad()
    def predict(
        self,
        source: InputSource,
        *,
        images: str | PathLike[str] | None = None,
        answers: TableSource | None = None,
        reliability: Reliability | None = None,
        evidence: bool = True,
        skip_unreadable: bool = False,
    ) -> Predictions:
        """Predict the target and the concepts of many cases.

        Args:
            source: A table, a file, a folder of files, an array, the cases of a split, or a list or pandas Series of
                texts, image paths or PIL images.
            images: The folder of the image files that a table names.
            answers: A table of what experts have said. A case that it rates twice is predicted twice.
            reliability: As in `open`. By default, each row's rater has their own, if `update` has learnt it.
            evidence: False applies answers exactly as the papers do.
            skip_unreadable: Leave out the cases whose image is absent or damaged, and list them.

        Returns:
            A prediction per case, in the order of the source. Drift of the whole batch is logged as a warning.

        Raises:
            InputError: If the cases or the answers cannot be read, or do not fit the model.

        Example:
            >>> first, second = model.predict(frame.head(2))
            >>> first.label in model.schema.target.values
            True
        """
        ids, inputs = many_inputs(source, self.layout, images, skip_unreadable)
        rows, ratings = (
            self.ratings(answers).for_every_case(ids) if answers is not None else (np.arange(len(ids)), None)
        )
        belief = self.belief(reliability, evidence)
        self.warn_of_unknown_concepts()
        encoded = EncodedCases.unlabelled(ids, self.schema, self.encoder.features(inputs, cache=len(ids) > 1))
        if drift := self.drift(encoded):
            log.warning("Warning: %s", drift)
        if ratings:
            scales = self.error_scales(reliability, ratings.raters or [""] * len(rows))
            encoded = replace(encoded.take(rows), answers=ratings.slots, error_scale=scales)
        found: list[Prediction] = []
        for state, given, _ in encoded.batches(belief):
            found += predictions(state.after_all(state.impact(given)))
        return Predictions((replace(own, id=ids[row]) for own, row in zip(found, rows, strict=True)), self.schema)

    def features(self, source: InputSource, *, images: str | PathLike[str] | None = None) -> NDArray[np.float32]:
        """Give what the backbone makes of many cases.

        Args:
            source: As in `predict`.
            images: The folder of the image files that a table names.

        Returns:
            An array with a row per case.
        """
        ids, inputs = many_inputs(source, self.layout, images)
        return np.array(self.encoder.features(inputs, cache=len(ids) > 1)[:, : self.encoder.width])

    def save(
        self,
        folder: str | PathLike[str],
        *,
        overwrite: bool = False,
        keep_examples: bool = False,
        shareable: bool = False,
    ) -> None:
        """Write the model folder and, beside it, its records: both or neither.

        The folder can be passed on. The records, in `FOLDER-records`, hold all that concerns single cases or people.

        Args:
            folder: A new or empty folder.
            overwrite: Replace a model that is already there. Other files are never replaced.
            keep_examples: Put a few typical training cases of each value in the folder, pictures and texts included,
                so that the app can show them where the training table is not at hand.
            shareable: Write no records.

        Raises:
            InputError: If the folder is in use or cannot be written.
        """
        if self.is_replica:
            return
        if (gallery := self.gallery() if keep_examples else None) is None and keep_examples:
            raise InputError("The training table is not at hand, so there are no examples to keep.")
        manifest = Manifest(
            labels=self.schema,
            layout=self.layout,
            settings=self.settings,
            architecture=self.encoder.backbone.architecture,
            preprocessing=self.encoder.preprocessing,
            features=self.encoder.width,
            passthrough=self.encoder.passthrough,
            watched=dict(self.encoder.watched),
            frozen=self.encoder.frozen,
            precision=self.encoder.precision,
            choices=self.fitted.choices,
            history=self.history,
            examples=gallery.kept() if gallery else None,
        )
        records = None if shareable else next(iter(self._full_records), self.records)
        storage.write(
            Path(folder), storage.Parts(manifest, self.encoder, self.network, self.fitted, records), overwrite
        )

    def policy(self, name: str) -> Policy | Oracle:
        """One that was not fitted in training is fitted now, from the records."""
        if name not in self._built_policies:
            fitted = self.fitted
            if policies.is_unfitted(name, fitted) and not policies.obstacle(name, self.network):
                fitted = with_baseline_policy(fitted, name, self.known("train"), self.known("val"), self.settings)
            self._built_policies[name] = policies.by_name(name, self.network, fitted)
        return self._built_policies[name]

    def default_policy(self, evidence: bool = True) -> str:
        return self.fitted.choices.default_policy if evidence else self.fitted.choices.plain_policy

    def belief(self, reliability: Reliability | None = 1.0, evidence: bool = True) -> Belief:
        """For None or a rater's name, and for concepts that are not named, the experts are the expected ones."""
        expected = self.fitted.expected()
        if reliability is None or isinstance(reliability, str):
            return expected if evidence else self.fitted.plain(expected.error)
        by_name = reliability if isinstance(reliability, Mapping) else dict.fromkeys(self.schema.names, reliability)
        error = expected.error.clone()
        for name, share in by_name.items():
            if not 0 <= share <= 1:
                raise InputError(f"A reliability is a share between 0 and 1, not {share}.")
            error[self.schema.index(name)] = 1 - share
        return self.fitted.belief(error) if evidence else self.fitted.plain(error)

    def error_scales(self, reliability: Reliability | None, raters: Sequence[str]) -> NDArray[np.float32] | None:
        """These people's multiples of the errors that `belief` allows for. A stated reliability holds for all."""
        if reliability is None:
            return scales_of(self.records.error_scales if self.records else {}, raters)
        return np.full(len(raters), self._error_scale(reliability), dtype=np.float32)

    def procedure(
        self, reliability: Reliability | None = None, evidence: bool = True, mistake_cost: float | None = None
    ) -> Procedure:
        """By default for the experts whom the model expects. The stopping rule holds only for those."""
        belief, certain = self.belief(reliability, evidence), self.belief(1.0, evidence)
        if (cost := self.settings.mistake_cost if mistake_cost is None else mistake_cost) is not None:
            return Procedure(ByPrice(cost, self.fitted.copula), self._askable, belief, certain, None)
        rule = self.fitted.choices.stopping
        rule = None if rule is None or rule.caveat((1 - belief.error).tolist(), evidence) else rule
        policy = self._askable(rule.policy if rule else self.default_policy(evidence))
        return Procedure(policy, self._askable, belief, certain, rule)

    def split(self, name: str) -> Cases:
        """One of the splits that the model was trained beside."""
        if name in self.splits_at_hand:
            return self.splits_at_hand[name]
        if self.records is None:
            raise InputError(NO_RECORDS, REMEDY)
        return self.origins.get(name, Origin()).read(name, self.layout)

    def ratings(self, answers: TableSource, rater: str | None = None) -> Ratings:
        """By default, the raters are named in the column that `update` was given."""
        table = load_table(answers, self.layout.missing)
        return read_ratings(table, self.schema, self.layout, rater or self.fitted.choices.rater_column)

    @torch.no_grad()
    def drift(self, cases: EncodedCases) -> str | None:
        """A warning if these cases differ from the training data as a whole. A case that repeats counts once.

        Cases that are familiar at a learnt source do not count.
        """
        if self.fitted.novelty is None:
            return None
        distinct = cases.take(np.unique(cases.seeds, return_index=True)[1]).sample(5000)
        features = torch.tensor(distinct.features, device=self.network.device)
        if self.fitted.sources:
            states = [state for state, _, _ in distinct.batches(self.belief())]
            features = features[torch.cat([state.posterior.is_home | state.unfamiliar for state in states])]
        return self.fitted.novelty.drift(features)

    def warn_of_unknown_concepts(self) -> None:
        if warning := self.unknown_concepts_warning:
            log.warning("Warning: %s", warning)

    @property
    def unknown_concepts_warning(self) -> str | None:
        if not (names := self.fitted.unknown_concepts):
            return None
        known = "no concept" if len(names) == len(self.schema.concepts) else f"nothing of {listed(names, 5)}"
        return (
            f"The model knows {known} yet, so its guesses there mean nothing and answers cannot help. "
            "Rate some training cases with `coachable serve DIR --rate`, then run `coachable update`."
        )

    def encode(self, cases: Cases) -> EncodedCases:
        """The cases encoded, with their labels as the answers."""
        encoded = EncodedCases.of(cases, self.schema, self.encoder.features(cases.inputs))
        return replace(encoded, seeds=content_seeds(cases.digests))

    def dialogue_seeds(self, inputs: Inputs) -> Seeds:
        """Those of an evaluation's first draw, so that a dialogue takes the course of the curves."""
        return reseeded(content_seeds(inputs.digests()), "draw 0")

    def _error_scale(self, reliability: Reliability | None) -> float:
        if not isinstance(reliability, str):
            return 1.0
        scales = self.records.error_scales if self.records else {}
        for name, scale in scales.items():
            if folded(name) == folded(reliability):
                return scale
        raise unknown("rater", reliability, scales)

    def _askable(self, name: str) -> Policy:
        if isinstance(policy := self.policy(name), Oracle):
            raise InputError(f"The policy {name!r} needs the true label, so it cannot ask about a new case.")
        return policy
