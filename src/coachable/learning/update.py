"""`update`: teaching a trained model new cases, ratings, raters and costs, without training it again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike

from coachable.data.infer_schema import infer_concept
from coachable.data.new_cases import InputSource
from coachable.errors import InputError
from coachable.learning.coaching import taught, widen
from coachable.learning.costs import require_one_way_to_stop
from coachable.learning.figures import with_figures
from coachable.learning.matching import Told
from coachable.learning.pipeline import with_promises
from coachable.model.model import Model
from coachable.options import ConceptOptions
from coachable.settings import Settings
from coachable.tables.load import TableSource, load_table


def update(
    model: Model,
    answers: TableSource | None = None,
    *,
    cases: InputSource | None = None,
    images: str | PathLike[str] | None = None,
    rater: str | None = None,
    new_classes: Sequence[str] = (),
    new_concepts: Sequence[str] = (),
    class_concepts: TableSource | None = None,
    positive: str | None = None,
    min_sensitivity: float | None = None,
    error_costs: Mapping[str, Mapping[str, float]] | None = None,
    mistake_cost: float | None = None,
) -> Model:
    """Learn from new cases and ratings, or change what mistakes cost. The network stays as it is.

    It reads the model's records, and neither the training table nor its inputs. Each update adds to the earlier ones.
    A person's new answer or label replaces their earlier one. Test and calibration cases are left out. A sensitivity
    and a stopping rule are calibrated again.

    Args:
        model: From `train` or `load`. It is not changed.
        answers: A table with a row per rating. A row finds its case by its input, or else by its id. Ratings fill
            the blanks of training and validation cases, and show how the raters err. A blank row withdraws that
            person's ratings of the case.
        cases: New cases, as in `Model.predict`, each with a label, ratings, both or neither. Labels correct the
            model for the source that the cases come from. Cases without one show what that source looks like.
        images: The folder of the image files that those tables name.
        rater: The column that names who answered. Each person who can be checked gets a reliability, in `Model.raters`.
        new_classes: Classes to add. Any other unknown label is refused.
        new_concepts: Columns of those tables to add as concepts.
        class_concepts: A textbook's rows for the new classes.
        positive: The class that must not be missed.
        min_sensitivity: The share of that class to find.
        error_costs: By true class, then by the label that it is given, what that mistake costs. Others cost 1.
        mistake_cost: What a mistake costs, in the unit of the concepts' prices.

    Returns:
        The updated model. `Model.gains` says what new cases have gained.

    Raises:
        InputError: If nothing is to be changed, the model came without its records, a table cannot be read or none
            of its rows can be used, a class is unknown, or the positives are too few for the sensitivity.

    Example:
        >>> import coachable
        >>> updated = coachable.update(model, frame.assign(who="first"), rater="who")
        >>> updated.raters["first"] > 0.99
        True
    """
    updated = with_settings(
        model, positive=positive, min_sensitivity=min_sensitivity, error_costs=error_costs, mistake_cost=mistake_cost
    )
    sources = [source for source in (answers, cases) if source is not None]
    new_classes, new_concepts = (
        [names] if isinstance(names, str) else [*map(str, names)] for names in (new_classes, new_concepts)
    )
    if not sources and (rater or new_concepts):
        raise InputError("A column of raters or of a new concept needs a table of answers or of cases.")
    if not (sources or new_classes or class_concepts is not None):
        if updated is model:
            raise InputError(
                "There is nothing to update. Give cases, answers, a positive class, a sensitivity or costs."
            )
        return _with_new_costs(updated, model)

    tables = [load_table(source, model.layout.missing) for source in sources] if new_concepts else []  # type: ignore[arg-type]
    concepts = [
        infer_concept([t for t in tables if t.has(name)] or tables, name, ConceptOptions()) for name in new_concepts
    ]
    updated = widen(updated, new_classes, concepts, None if class_concepts is None else load_table(class_concepts))
    told = [] if answers is None else [Told.of_answers(updated, answers, images, rater)]
    told += [] if cases is None else [Told.of_cases(updated, cases, images, rater)]
    fitted = updated.fitted.with_choices(rater_column=rater or model.fitted.choices.rater_column)
    return taught(replace(updated, fitted=fitted), *told)


def with_settings(model: Model, **given: object) -> Model:
    """With those that are not None. Nothing is fitted for them yet."""
    if not (changes := {name: value for name, value in given.items() if value is not None}):
        return model
    settings = Settings.parse(model.settings.model_dump(exclude_unset=True) | changes)
    require_one_way_to_stop(settings, model.guarantee)
    return replace(model, settings=settings)


def _with_new_costs(model: Model, earlier: Model) -> Model:
    """Naming the positive class alone changes no label, so it leaves all that was fitted as it is."""
    changes_labels = model.settings.min_sensitivity or model.settings.error_costs != earlier.settings.error_costs
    needs_rule = changes_labels or (model.guarantee and model.guarantee.max_missed)
    model = with_promises(model, None, model.guarantee if needs_rule else None)
    return with_figures(model) if changes_labels and model.records else model
