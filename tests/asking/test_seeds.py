"""A case's seed follows from its input."""

from contextlib import closing
from dataclasses import replace

import numpy as np

import coachable
from coachable.asking.seeds import content_seeds
from coachable.review.service import ReviewService
from tests.builders import toy_frame, toy_model


def course(model, cases):
    """The random orders, and the confidence that sometimes wrong answers lead to."""
    traced = coachable.evaluate(model, cases, policies=["random"], wrong=0.3, draws=1).traces["random"]
    return traced.order, traced.confidence


def test_ids_and_row_numbers_play_no_part():
    model, frame = toy_model()[0], toy_frame(40, seed=7)
    order, confidence = course(model, frame)
    reversed_order, reversed_confidence = course(model, frame[::-1].reset_index(drop=True))
    assert len(np.unique(order, axis=0)) > 20
    np.testing.assert_array_equal(reversed_order, order[::-1])
    np.testing.assert_allclose(reversed_confidence, confidence[::-1], atol=1e-4)
    np.testing.assert_array_equal(course(model, frame[5:].reset_index(drop=True))[0], order[5:])


def test_copies_of_an_input_err_independently():
    digests = np.array([9, 4, 9, 9, 2**64 - 1], dtype=np.uint64)
    seeds = content_seeds(digests)
    assert len(set(seeds)) == 5
    assert [content_seeds(digests[[row]])[0] for row in (0, 1, 4)] == seeds[[0, 1, 4]].tolist()


def test_the_review_app_asks_what_a_case_asks(tmp_path):
    model, frame = toy_model()[0], toy_frame(12, seed=7)
    model = replace(model, fitted=model.fitted.with_choices(default_policy="random"))
    model.save(tmp_path / "model")
    frame.to_csv(tmp_path / "cases.csv", index=False)
    with closing(ReviewService(tmp_path / "model", tmp_path / "store")) as service:
        service.fill(tmp_path / "cases.csv")
        asked = [service.look(number, "expert").question.concept for number in range(1, 13)]
    assert asked == [model.open(row).next_question().concept for _, row in frame.iterrows()]
    assert len(set(asked)) > 2
