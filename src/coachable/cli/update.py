from pathlib import Path
from typing import Annotated

from typer import Option

from coachable.cli import shared
from coachable.cli.data_options import given

_CHANGEABLE = ("positive", "min_sensitivity", "error_costs")


def update(
    folder: shared.ModelFolder,
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    answers: shared.Answers = None,
    rater: Annotated[str | None, Option(metavar="COL", help="The column of --answers that names who answered.")] = None,
    store: Annotated[Path | None, Option(metavar="FOLDER", help="Take the answers that serve keeps here.")] = None,
    positive: shared.Positive = None,
    min_sensitivity: shared.MinSensitivity = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="Take those two and error_costs from [train].")] = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
    device: shared.Device = None,
) -> None:
    """Learn from new ratings, how real raters err, or what mistakes cost, without training again."""
    from contextlib import closing

    import coachable
    from coachable._utils.text import aligned
    from coachable.config import read_config
    from coachable.model import storage
    from coachable.review.export import answers_by_reviewer
    from coachable.review.store.database import Store
    from coachable.tables.load import TableSource

    if store and (answers or rater):
        raise coachable.InputError("--store has its own answers and reviewers, so it takes no --answers or --rater.")
    changes = {key: value for key, value in read_config(config)["train"].items() if key in _CHANGEABLE}
    changes |= given({"positive": positive, "min_sensitivity": min_sensitivity})
    storage.require_free(out, overwrite)
    table: TableSource | None = answers
    if store:
        with closing(Store(store, create=False)) as reviews:
            table, rater = answers_by_reviewer(reviews)
    model = shared.load_model(folder, device)
    updated = coachable.update(model, table, rater=rater, **changes)
    updated.save(out, overwrite=overwrite, keep_examples=model.kept is not None)
    updated.warn_of_unknown_concepts()

    concepts = dict(zip(updated.schema.names, (1 - updated.belief(None).error).tolist(), strict=True))
    concepts = {name: concepts[name] for name in updated.fitted.choices.measured}
    if as_json:
        shared.show_json({"reliability": concepts, "raters": updated.raters})
        return
    for title, shares in (("Concept", concepts), ("Rater", updated.raters)):
        if table is not None and updated.fitted.expert and shares:
            rows = [[name, f"{share:.1%}"] for name, share in shares.items()]
            shared.show(f"{aligned([[title, 'Reliability'], *rows])}\n")
    shared.show(f"Saved the updated model to {out}.")
