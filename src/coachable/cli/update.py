from pathlib import Path
from typing import Annotated

from typer import Option

from coachable.cli import shared
from coachable.cli.data_options import given

_CHANGEABLE = ("positive", "min_sensitivity", "error_costs", "mistake_cost")


def update(
    folder: shared.ModelFolder,
    out: shared.OutFolder,
    cases: Annotated[
        Path | None, Option(metavar="TABLE|FOLDER", help="New cases, with labels, ratings, both or neither.")
    ] = None,
    images: shared.Images = None,
    new_class: Annotated[list[str] | None, Option(metavar="NAME", help="A class to add. Repeatable.")] = None,
    new_concept: Annotated[
        list[str] | None, Option(metavar="COL", help="A column to add as a concept. Repeatable.")
    ] = None,
    class_concepts: Annotated[
        Path | None, Option(metavar="TABLE", help="A textbook's rows for the new classes.")
    ] = None,
    answers: shared.Answers = None,
    rater: Annotated[str | None, Option(metavar="COL", help="The column that names who answered.")] = None,
    store: Annotated[
        Path | None, Option(metavar="FOLDER", help="Take the decisions and answers that serve keeps here.")
    ] = None,
    positive: shared.Positive = None,
    min_sensitivity: shared.MinSensitivity = None,
    mistake_cost: shared.MistakeCost = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="Take those three and error_costs from [train].")
    ] = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
    device: shared.Device = None,
) -> None:
    """Learn from decided cases and ratings, or change what mistakes cost, without training again."""
    from contextlib import closing

    import coachable
    from coachable._utils.text import aligned
    from coachable.config import read_config
    from coachable.model import storage

    if store and (answers or rater or cases or new_class or new_concept or class_concepts):
        raise coachable.InputError(
            "--store has its own cases, names and reviewers, so it takes no other table or name."
        )
    changes = {key: value for key, value in read_config(config)["train"].items() if key in _CHANGEABLE}
    changes |= given({"positive": positive, "min_sensitivity": min_sensitivity, "mistake_cost": mistake_cost})
    storage.require_free(out, overwrite)
    model = shared.load_model(folder, device)
    if store:
        from coachable.learning.coaching import taught
        from coachable.learning.update import with_settings
        from coachable.review.lessons import lessons
        from coachable.review.store.database import Store

        with closing(Store(store, create=False)) as reviews:
            updated = taught(*lessons(reviews, with_settings(model, **changes)))
    else:
        updated = coachable.update(
            model,
            answers,
            cases=cases,
            images=images,
            rater=rater,
            new_classes=new_class or (),
            new_concepts=new_concept or (),
            class_concepts=class_concepts,
            **changes,
        )
    updated.save(out, overwrite=overwrite, keep_examples=model.kept is not None)
    updated.warn_of_unknown_concepts()

    shares = dict(zip(updated.schema.names, (1 - updated.belief(None).error).tolist(), strict=True))
    concepts, gains = {name: shares[name] for name in updated.fitted.choices.measured}, updated.gains
    if as_json:
        shared.show_json({"reliability": concepts, "raters": updated.raters, "gains": gains and gains.model_dump()})
        return
    for title, shares in (("Concept", concepts), ("Rater", updated.raters)):
        if (answers or cases or store) and shares:
            rows = [[name, f"{share:.1%}"] for name, share in shares.items()]
            shared.show(f"{aligned([[title, 'Reliability'], *rows])}\n")
    if gains and (answers or cases or store):
        shared.show(f"{gains}\n")
    shared.show(f"Saved the updated model to {out}.")
