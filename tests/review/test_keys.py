import pytest

from coachable.review.keys import keys_of


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        (("no", "yes"), ("0", "1")),
        (("0", "1"), ("0", "1")),
        (("True", "False"), ("1", "0")),
        (("absent", "present"), ("0", "1")),
        (("Negative", "neutral", "Positive"), ("0", "2", "1")),
        (("coarse", "nil", "small"), ("1", "0", "2")),
        (("blue", "green", "red"), ("1", "2", "3")),
        (("one", "three", "many"), ("1", "3", None)),
        (("-1", "1.0", "10"), ("-1", "1", "10")),
        (("5 mm", "5 cm", "10+"), (None, None, "10")),
    ],
)
def test_a_key_never_contradicts_its_value(values, keys):
    assert keys_of(values) == keys
