from pathlib import Path
from typing import Annotated

from typer import Option

from coachable.cli import shared


def update(
    folder: shared.ModelFolder,
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    answers: shared.Answers = None,
    store: Annotated[Path | None, Option(metavar="FOLDER", help="Take the answers that serve keeps here.")] = None,
    rater: shared.Rater = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
) -> None:
    """Learn from real answers how raters err, together and each alone, without training again."""
    from contextlib import closing

    import coachable
    from coachable._utils.text import aligned
    from coachable.model import storage
    from coachable.review.export import answers_by_reviewer
    from coachable.review.store.database import Store

    if (answers is None) == (store is None):
        raise coachable.InputError("Give the answers either as --answers TABLE or as --store FOLDER.")
    storage.require_free(out, overwrite)
    model = coachable.load(folder)
    if answers:
        updated = coachable.update(model, answers, rater=rater)
    elif store:
        with closing(Store(store, create=False)) as reviews:
            table, rater = answers_by_reviewer(reviews)
        updated = coachable.update(model, table, rater=rater)
    updated.save(out, overwrite=overwrite)

    concepts = dict(zip(model.schema.names, (1 - updated.belief(None).error).tolist(), strict=True))
    if as_json:
        shared.show_json({"reliability": concepts, "raters": updated.raters})
        return
    for title, shares in (("Concept", concepts), ("Rater", updated.raters)):
        rows = [[name, f"{share:.1%}"] for name, share in shares.items()]
        shared.show(f"{aligned([[title, 'Reliability'], *rows])}\n" if rows else "")
    shared.show(f"Saved the updated model to {out}.")
