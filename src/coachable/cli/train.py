from typing import Annotated, Any

from typer import Argument, Option

from coachable.cli import data_options as data
from coachable.cli import shared


@data.takes_data_options
def train(
    flags: dict[str, Any],
    out: shared.OutFolder,
    source: Annotated[str | None, Argument(metavar="TABLE|TASK", help="A table, or a task of the papers.")] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="intcem (default), cem, cbm, latent-cbm, …")] = None,
    effort: Annotated[
        str | None, Option(metavar="quick|best", help="best tries larger pictures and fine-tuning. It takes longer.")
    ] = None,
    backbone: Annotated[str | None, Option(metavar="NAME", help="From timm or transformers, or small-cnn.")] = None,
    image_size: Annotated[int | None, Option(metavar="N", help="By default, chosen on validation cases.")] = None,
    whole_picture: Annotated[bool, Option("--whole-picture", help="Pad images to a square, not squeeze.")] = False,
    finetune: Annotated[bool | None, Option(help="Train a pretrained backbone too.", show_default=False)] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="By default, set by the amount of data.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The same seed gives the same model.")] = None,
    positive: shared.Positive = None,
    min_sensitivity: shared.MinSensitivity = None,
    mistake_cost: shared.MistakeCost = None,
    max_error: Annotated[float | None, Option(metavar="RATE", help="Set a stopping rule for this error.")] = None,
    max_missed: Annotated[
        float | None, Option(metavar="RATE", help="The same for positives decided as negative.")
    ] = None,
    budget: Annotated[int | None, Option(metavar="N", help="The rule's most questions for one case.")] = None,
    confidence: Annotated[float | None, Option(metavar="P", help="Of the rule's guarantee; 0.9 by default.")] = None,
    config: data.Config = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the last checkpoint.")] = False,
    keep_examples: shared.KeepExamples = False,
    overwrite: shared.Overwrite = False,
    device: shared.Device = None,
) -> None:
    """Train a model on a table, or on one of the papers' tasks."""
    from coachable._utils.console import log
    from coachable._utils.files import require_writable
    from coachable.asking.stopping import Guarantee
    from coachable.config import read_config, read_configured
    from coachable.data.checks import warn_of_findings
    from coachable.data.summary import describe
    from coachable.errors import InputError
    from coachable.settings import Settings

    configured = read_config(config, ["compare"])
    if "compare" in configured:
        log.warning("`train` takes the config's shared settings, and leaves [compare] to `coachable compare`.")
    chosen: dict[str, Any] = {"model": model, "backbone": backbone, "image_size": image_size, "finetune": finetune}
    chosen |= {"epochs": epochs, "seed": seed, "accelerator": device, "whole_picture": whole_picture or None}
    chosen |= {"effort": effort, "positive": positive, "min_sensitivity": min_sensitivity, "mistake_cost": mistake_cost}
    settings = Settings.parse(configured["train"] | data.given(chosen))
    settings.resolved({})
    bounds = {"max_error": max_error, "max_missed": max_missed, "budget": budget, "confidence": confidence}
    wanted = configured["guarantee"] | data.given(bounds)
    guarantee = Guarantee.parse(wanted) if wanted else None

    require_writable(out / "model.json")  # Reading a large table takes a while.
    cases = read_configured(data.merged(source, flags, configured["data"]))

    with shared.starting_up():
        from coachable.model import storage
        from coachable.training import train as training

    storage.require_free(out, overwrite)
    checkpoint = out.resolve().with_name(f"{out.resolve().name}.checkpoint")
    if checkpoint.exists() and not resume:
        raise InputError(f"{checkpoint} holds an unfinished run. Go on with --resume, or delete the file.")
    if resume and not checkpoint.exists() and settings.effort == "quick":  # A search resumes from the cache.
        log.warning("There is no checkpoint yet, so training starts from the beginning.")
    log.info("%s\n", describe(cases))
    warn_of_findings(cases)
    if cases.task and cases.task[0].startswith("mnist-add") and "epochs" not in settings.model_fields_set:
        log.warning(
            "The paper's settings take hours on a CPU. For a recipe that takes minutes, add "
            "--config benchmarks/configs/%s.toml from coachable's repository.",
            cases.task[0],
        )
    trained = training.train(cases, settings, guarantee=guarantee, checkpoint=checkpoint)
    trained.save(out, overwrite=overwrite, keep_examples=keep_examples)
    if not trained.is_replica:
        checkpoint.unlink(missing_ok=True)
        shared.show(f"Saved {trained.settings.model} to {out}. Next: coachable evaluate {out}")
