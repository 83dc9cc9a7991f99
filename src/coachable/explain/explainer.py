"""Putting an explanation together."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from coachable.asking.dialogue import Dialogue
from coachable.asking.fitted import Fitted
from coachable.asking.prediction import in_words
from coachable.asking.state import State
from coachable.belief.decision import decide
from coachable.explain.counterfactual import counterfactual
from coachable.explain.explanation import Explanation
from coachable.explain.gallery import Gallery
from coachable.explain.maps import map_of
from coachable.explain.shares import frequencies, shares
from coachable.features.encoder import Encoder
from coachable.features.places import places_of
from coachable.inputs.base import Inputs


@dataclass(frozen=True)
class Explainer:
    """Explains any dialogue about one input."""

    fitted: Fitted
    encoder: Encoder
    inputs: Inputs
    columns: tuple[str, ...]
    gallery: Callable[[], Gallery | None]

    @torch.no_grad()
    def __call__(self, dialogue: Dialogue, similar: int = 0) -> Explanation:
        state, prediction, fitted = dialogue.state, dialogue.prediction, self.fitted
        target, counts = state.schema.target, fitted.counts
        rival = next((name for name in prediction.probabilities if name != prediction.label), None)

        def score(outputs: Tensor) -> Tensor:
            if rival is None:
                return outputs[:, 0].cpu().double() * target.std + target.mean
            probabilities = outputs.softmax(1).cpu().double()
            return probabilities[:, target.position(prediction.label)] - probabilities[:, target.position(rival)]

        takes_answers = bool(state.schema.concepts) and (state.network.predicts_concepts or state.belief.uses_evidence)
        parts = shares(dialogue, counts, score).tolist() if takes_answers else []
        mean = counts.new_full((1,), fitted.choices.baseline)
        prior = frequencies(fitted.outcomes, counts)[0].log() if rival else mean
        total, features = float(score(state.outputs)), state.posterior.features[0].cpu().numpy()
        guesses, ratios = dialogue.path[0].prediction.concepts, fitted.choices.map_ratios
        places = places_of(self.encoder, self.inputs, features, self.columns) if guesses else ()
        gallery = self.gallery() if similar > 0 else None
        can_change = rival is not None and takes_answers
        change = counterfactual(dialogue, counts) if can_change else None
        return Explanation(
            prediction=prediction,
            rival=rival,
            threshold=_threshold(state) if rival else None,
            total=total,
            contributions=dict(sorted(zip(state.schema.names, parts, strict=False), key=lambda part: -abs(part[1]))),
            unexplained=total - sum(parts),
            baseline=float(score(prior.unsqueeze(0))),
            counterfactual=change,
            overrides=counterfactual(dialogue, counts, override=True) if can_change and not change else None,
            maps=[map_of(state.belief, features, p, fitted.unknown_concepts, ratios.get(p.input, {})) for p in places],
            first_guesses={name: in_words(guess.value) for name, guess in guesses.items()},
            similar=gallery.similar(features, similar) if gallery else [],
            schema=state.schema,
        )


def _threshold(state: State) -> float | None:
    """For a label that is not the likeliest, the least probability at which it is given, other things equal."""
    if (label := int(state.decision[0])) == int(state.outputs.argmax()):
        return None
    logits = state.outputs.repeat(4000, 1)
    logits[:, label] -= torch.linspace(0, 20, len(logits), device=logits.device)
    labels = decide(logits, state.answered.sum().expand(len(logits)), state.belief.costs)[0]
    return float(logits.softmax(1)[labels == label, label].min())
