"""Which of a model's cases the rows of a table of answers are about."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from coachable._utils.console import log
from coachable.asking.encoded_cases import EncodedCases
from coachable.data.cases import Cases
from coachable.data.new_cases import many_inputs
from coachable.data.ratings import Ratings, plain_id
from coachable.errors import InputError
from coachable.inputs.base import Digests
from coachable.model.model import Model
from coachable.tables.load import TableSource
from coachable.tables.table import Rows


@dataclass(frozen=True)
class Rated:
    """Some cases, with their labels as the answers, and the ratings that are about them."""

    cases: EncodedCases
    case_of: Rows  # [N] for each of those ratings
    rows: Rows  # [N] its position among all ratings
    digests: Digests
    positions: Rows
    """Of the cases in their split."""

    def answered(self, ratings: Ratings, scales: np.ndarray | None = None) -> EncodedCases:
        """A case per rating, with that rating as its answers."""
        scale = None if scales is None else scales[self.rows]
        return replace(self.cases.take(self.case_of), answers=ratings.slots[self.rows], error_scale=scale)


def matched(model: Model, answers: TableSource, ratings: Ratings) -> dict[str, Rated]:
    """The ratings of "train", "val" and "new" cases. A row finds its case by its input, or else by its id."""
    by_content = _by_content(model, answers, ratings)
    parts = dict(by_id(model, ratings) if by_content is None else by_content)
    if not has_answers(ratings, parts):
        raise InputError(
            "None of the answers can be used. They must be about training or validation cases, or about new cases "
            "whose inputs the table holds. Test and calibration cases stay held out."
        )
    if left_out := len(ratings.ids) - sum(len(part.rows) for part in parts.values()):
        log.info("Left out %s ratings of test, calibration or unknown cases.", f"{left_out:,}")
    return parts


def has_answers(ratings: Ratings, parts: dict[str, Rated]) -> bool:
    return any(np.isfinite(ratings.slots[part.rows]).any() for part in parts.values())


def _splits(model: Model, names: tuple[str, ...]) -> Iterator[tuple[str, Cases]]:
    for name in names:
        try:
            if name != "calibration" or model.fitted.choices.stopping:
                yield name, model.split(name)
        except InputError as problem:
            log.warning("Going on without the %s split. %s", name, str(problem).partition(" Give")[0])


def rated_cases(model: Model, cases: Cases, case_rows: Rows, rows: Rows) -> Rated:
    distinct, case_of = np.unique(case_rows, return_inverse=True)
    rated = cases.take(distinct)
    return Rated(model.encode(rated), case_of, rows, rated.digests, distinct)


def by_id(model: Model, ratings: Ratings, without: frozenset[str] = frozenset()) -> Iterator[tuple[str, Rated]]:
    for name, cases in _splits(model, ("train", "val")):
        kept = np.flatnonzero([case_id not in without for case_id in cases.ids])
        case_rows, rows = ratings.join([cases.ids[row] for row in kept])
        if len(rows):
            yield name, rated_cases(model, cases, kept[case_rows], rows)


def _by_content(model: Model, answers: TableSource, ratings: Ratings) -> list[tuple[str, Rated]] | None:
    """None where the table does not hold the inputs."""
    try:
        inputs = many_inputs(answers, model.layout, None)[1]
    except InputError:
        return None
    digests, parts = inputs.digests(), []
    is_new = np.ones(len(digests), dtype=bool)
    is_coarse = any(origin.coarse for origin in model.origins.values())

    def keys(ids: list[str], digests: Digests) -> list[tuple[str, int]]:
        """Coarse inputs are often equal by chance, so a case must also have the id."""
        return list(zip(map(plain_id, ids) if is_coarse else [""] * len(ids), digests.tolist(), strict=True))

    for name, cases in _splits(model, ("test", "calibration", "val", "train")):
        position = {key: row for row, key in enumerate(keys(cases.ids, cases.digests))}
        found = np.array([position.get(key, -1) for key in keys(ratings.ids, digests)])
        rows, is_new = np.flatnonzero(is_new & (found >= 0)), is_new & (found < 0)
        if name in ("train", "val") and len(rows):
            parts.append((name, rated_cases(model, cases, found[rows], rows)))
    if len(rows := np.flatnonzero(is_new)):
        _, first, case_of = np.unique(digests[rows], return_index=True, return_inverse=True)
        features = model.encoder.features(inputs.take(rows[first]))
        cases_ = EncodedCases.unlabelled([ratings.ids[row] for row in rows[first]], model.schema, features)
        parts.append(("new", Rated(cases_, case_of, rows, digests[rows[first]], first)))
    return parts
