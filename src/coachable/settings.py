"""Everything that can be set for a training run, and the named models as presets of it."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field, JsonValue, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from coachable.errors import InputError, unknown
from coachable.schema import Record

_CBM = {"bottleneck": "probability", "objective": "joint", "answer_rate": 0.0}
_LATENT_CBM = _CBM | {"latent_units": 4, "ordinal": "number", "head_layers": (50, 50), "activation": "relu"}

MODELS: dict[str, Mapping[str, object]] = {
    "intcem": {},
    "intcem-no-policy": {"learn_policy": False},
    "cem": {"objective": "joint"},
    "cbm": _CBM,
    "cbm-logit": _CBM | {"bottleneck": "logit"},
    "cbm-sequential": _CBM | {"objective": "sequential"},
    "cbm-independent": _CBM | {"objective": "independent"},
    "intcbm": {"bottleneck": "probability"},
    "intcbm-logit": {"bottleneck": "logit"},
    "latent-cbm": _LATENT_CBM,
    "latent-cbm-sequential": _LATENT_CBM | {"objective": "sequential"},
    "blackbox": _CBM | {"bottleneck": "none", "evidence": False},
}


Precision = Literal["auto", "32-true", "bf16-mixed", "16-mixed"]


class Settings(Record):
    """How to build and train a model. A field that is set wins over the preset that `model` names.

    docs/reference.md explains each field.

    Raises:
        pydantic.ValidationError: If a field is unknown or its value is out of range.

    Example:
        >>> import coachable
        >>> coachable.Settings(model="cbm", head_layers=[32]).head_layers
        (32,)
    """

    model: str = "intcem"
    seed: int = Field(0, ge=0, lt=2**32)
    effort: Literal["quick", "best"] = "quick"

    # Backbone
    backbone: str | None = None
    image_size: int | None = Field(None, ge=4, le=4096)
    whole_picture: bool | None = None
    finetune: bool | None = None
    feature_stages: PositiveInt | None = None
    skipped_features: NonNegativeInt | None = None
    augmentation: Literal["none", "shift", "zoom", "crop", "strong"] | None = None
    frozen_layers: tuple[str, ...] = ()
    dropout: float = Field(0.2, ge=0, lt=1)

    # Bottleneck and head
    bottleneck: str = "embedding"
    embedding_size: PositiveInt = 16
    tether: NonNegativeFloat = 0.0
    categorical: Literal["softmax", "sigmoid"] = "softmax"
    ordinal: Literal["thresholds", "number"] = "thresholds"
    latent_units: NonNegativeInt = 0
    head_layers: tuple[PositiveInt, ...] = ()
    activation: Literal["leaky-relu", "relu"] = "leaky-relu"

    # Objective
    objective: Literal["intervention-aware", "joint", "sequential", "independent"] = "intervention-aware"
    concept_weight: NonNegativeFloat = 5.0
    concept_weighting: Literal["none", "rarity", "balanced"] = "none"
    class_weighting: bool = False
    average_terms: bool = False
    latent_penalty: NonNegativeFloat = 0.005
    answer_rate: float = Field(0.25, ge=0, le=1)
    start_mask: Literal["bernoulli", "growing", "uniform"] = "uniform"
    learn_policy: bool = True
    policy_layers: tuple[PositiveInt, ...] = Field((128, 128, 64, 64), min_length=1)
    rollout_weight: NonNegativeFloat = 1.0
    gamma: PositiveFloat = 1.1
    max_horizon: PositiveInt = 6
    wrong_answers: float = Field(0.0, ge=0, le=1)

    # Optimisation
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    schedule: Literal["one-cycle", "plateau", "halving"] = "one-cycle"
    learning_rate: PositiveFloat = 2e-3
    backbone_rate: PositiveFloat | None = None
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat = 100.0
    batch_size: int = Field(128, ge=2)
    epochs: PositiveInt | None = None
    patience: PositiveInt = 15

    # Fitted after training
    cloning_epochs: NonNegativeInt = 0
    search_coop: bool = False
    evidence: bool = True

    # Unequal mistakes
    positive: str | None = Field(None, coerce_numbers_to_str=True)
    min_sensitivity: float | None = Field(None, gt=0, lt=1)
    error_costs: dict[str, dict[str, NonNegativeFloat]] = {}
    mistake_cost: PositiveFloat | None = None

    # Hardware
    accelerator: str = "auto"
    devices: PositiveInt = 1
    nodes: PositiveInt = 1
    precision: Precision = "auto"
    workers: NonNegativeInt | None = None
    logger: Literal["csv", "tensorboard", "wandb", "mlflow", "comet"] | None = None
    logger_options: dict[str, JsonValue] = {}
    checkpoint_seconds: NonNegativeFloat = 30.0

    def resolved(self, task_preset: Mapping[str, object]) -> "Settings":
        """These settings laid over the model's preset, which is laid over the task's."""
        if self.model not in MODELS:
            raise unknown("model", self.model, MODELS)
        settings = Settings.parse({**task_preset, **MODELS[self.model], **self.model_dump(exclude_unset=True)})
        if settings.bottleneck == "none" and (settings.objective != "joint" or settings.latent_units):
            raise InputError("A black box has no concepts: it needs objective 'joint' and no latent units.")
        if settings.bottleneck == "embedding" and settings.objective in ("sequential", "independent"):
            raise InputError(
                f"Embeddings learn from the task, so they cannot be trained by the {settings.objective} "
                "objective. Use bottleneck 'probability' or 'logit'."
            )
        if settings.tether and settings.optimizer != "adamw":
            raise InputError("The tether is a decoupled weight decay, so it needs optimizer 'adamw'.")
        # Models that have no embeddings can then share a config with those that have.
        return settings if settings.bottleneck == "embedding" else settings.model_copy(update={"tether": 0.0})
