import io

import pytest

from tests.builders import toy_frame, toy_model
from tests.review.ratings import rating_folder
from tests.review.setups import give_rule, picture_folder, rewrite, toy_folder


@pytest.fixture
def ask(cli, tmp_path, monkeypatch):
    def run(*lines, source="table.csv", options=("--case", "3", "--no-store")):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        return cli("ask", tmp_path / "model", tmp_path / source, *options)

    return run


def test_the_dialogue_is_that_of_a_case(ask, tmp_path):
    toy_folder(tmp_path)
    case, lines, expected = toy_model()[0].open(toy_frame(12, seed=5).iloc[2]), [], []
    typed = {"round": "no", "colour": "3", "marks": "2, dots", "grade": "2?", "weight": "9.5"}
    meant = {"round": "no", "colour": "red", "marks": ["dots", "stripes"], "grade": "2", "weight": 9.5}
    while question := case.next_question():
        lines.append(typed[question.concept])
        after = case.answer(question.concept, meant[question.concept], unsure=question.concept == "grade")
        expected += [question.text, f"label: {after.headline}"]
    result = ask(*lines, "/accept")
    rest = result.out
    for part in [*expected, f"Decided: {case.prediction.label}"]:
        _, found, rest = rest.partition(part)
        assert found, part
    assert (result.status, result.err) == (0, "")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "model-records", "table.csv"]


def test_a_mistake_is_explained_and_asked_again(ask, tmp_path):
    toy_folder(tmp_path)
    result = ask("colour = rde", "color = red", "/undo", "/label d", "/help me", "/stop", "/label B")
    for cause in ("Did you mean 'red'", "Did you mean 'colour'", "no answer to undo", "'d' is not", "no command"):
        assert cause in result.err
    assert result.out.endswith("Decided: b\n")


def test_a_review_is_kept_by_default_and_goes_on(ask, cli, tmp_path):
    picture_folder(tmp_path)
    stored = {"source": "images/002.png", "options": ["--reviewer", "ann"]}
    assert "Left at" in ask("hue = red", "bright = no", "/undo", "?", **stored).out
    listing = ask("/concepts", "/accept", **stored).out
    assert "red (answered)" in listing and "can't tell (answered)" in listing
    cli("export-answers", tmp_path / "model", "--out", tmp_path / "said.csv")
    assert (tmp_path / "said.csv").read_text().splitlines()[1].startswith("002.png,red,,")


def test_guesses_can_be_hidden_and_names_cannot_steer_the_terminal(ask, tmp_path):
    rewrite(toy_folder(tmp_path), "colour", "col\x1b[2Jour")
    shown, hidden = ask("/concepts", options=["--case", "3", "--show-guesses"]).out, ask("/concepts").out
    assert "guess" in shown and "guess" not in hidden
    assert "\x1b" not in shown and "col\\x1b[2Jour" in shown


def test_a_digit_means_the_value_that_spells_it(ask, tmp_path):
    model = toy_folder(tmp_path)
    for colour, digit in (("blue", "three"), ("green", "one")):
        rewrite(model, colour, digit)
    assert "one (answered)" in ask("colour = 1", "/concepts").out
    assert "'2' is not a value" in ask("colour = 2").err


def test_a_stated_reliability_weighs_answers_and_ends_the_guarantee(ask, tmp_path):
    give_rule(toy_folder(tmp_path), threshold=0.1, budget=2)
    case = toy_model()[0].open(toy_frame(12, seed=5).iloc[2], reliability=0.6)
    trusted, doubted = (
        ask("round = no").out,
        ask("round = no", options=["--case", "3", "--no-store", "--reliability", "0.6"]).out,
    )
    expected = f"Left at: {case.answer('round', 'no').headline}"
    assert expected in doubted and expected not in trusted
    assert "confidence" in trusted and "confidence" not in doubted


def test_a_number_off_the_scale_needs_a_yes(ask, tmp_path):
    rating_folder(tmp_path)
    refused = ask("subtlety = 50", "", "subtlety = 2.2", "no", "/concepts", "/label -7", "n")
    assert refused.out.count("subtlety is 1 to 5 in steps of 0.5") == 2 and "malignancy is 1 to 5." in refused.out
    assert "(answered)" not in refused.out and "Decided" not in refused.out
    agreed = ask("subtlety = 50", "yes", "/concepts", "/label -7", "yes").out
    assert "50 (answered)" in agreed and agreed.count("malignancy is 1 to 5.") == 1 and agreed.endswith("Decided: -7\n")


def test_a_comma_is_a_decimal_mark_unless_it_could_group_thousands(ask, tmp_path):
    rating_folder(tmp_path)
    result = ask("subtlety = 3,5", "subtlety = 1,500", "/concepts", "/label 2,25")
    assert "3.5 (answered)" in result.out and result.out.endswith("Decided: 2.25\n")
    assert "could be 1.500 or 1500" in result.err


def test_1_is_yes_however_yes_is_spelt(ask, tmp_path):
    rating_folder(tmp_path)
    listing = ask("round = 1", "streaks = 1", "/concepts").out
    assert "yes (answered)" in listing and "1 (answered)" in listing


def test_a_table_needs_a_case(ask, tmp_path):
    toy_folder(tmp_path)
    assert "12 cases. Choose one with --case" in ask(options=[]).err
    assert ask(options=["--case", "13"]).status == 2
