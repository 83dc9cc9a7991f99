"""A model of texts, in the app and in the terminal."""

import io
import json
import shutil

import pandas as pd
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

import coachable
from tests.builders import QUICK
from tests.review.browsing import assert_accessible
from tests.review.setups import Reviewer

WORDS = ["[PAD]", "[UNK]", "the", "soup", "tea", "was", "cold", "hot"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    home = tmp_path_factory.mktemp("text")
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(home / "bert")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    BertModel(BertConfig(vocab_size=len(WORDS), **sizes)).save_pretrained(home / "bert")
    kinds = [("soup", "cold"), ("soup", "hot"), ("tea", "cold"), ("tea", "hot")] * 10
    rows = [(f"the {dish} was {heat} on day {day}", dish, heat, day % 2) for day, (dish, heat) in enumerate(kinds)]
    pd.DataFrame(rows, columns=["note", "dish", "heat", "happy"]).to_csv(home / "table.csv", index=False)
    data = coachable.read_table(home / "table.csv", input="note", target="happy")
    coachable.train(data, coachable.Settings(**QUICK, backbone=str(home / "bert"))).save(home / "model")
    return home / "model"


def test_texts_are_queued_pasted_and_exported(model, serve, cli, tmp_path):
    table, out, pasted = model.with_name("table.csv"), tmp_path / "answers.csv", '=the <b>"tea"</b>,\nwas café'
    client = serve(model, table)
    ann = Reviewer(client)
    assert [client.post("cases", content=f"{pasted}{end}".encode()).json()["number"] for end in " \n"] == [41, 41]
    expected = coachable.load(model).open(pasted).prediction.probabilities
    assert (ann.look(41)["text"], ann.look(41)["prediction"]["probabilities"]) == (pasted, pytest.approx(expected))
    for body, status in ((b" ", 422), (b"\xff", 422), (b"a" * 20_001, 413)):
        assert client.post("cases", content=body).status_code == status

    for number in (6, 9, 41):
        ann.answer(number, "heat", "hot")
    out.write_bytes(client.get("answers.csv").content)
    assert pd.read_csv(out)["note"].tolist() == [
        "the soup was hot on day 5",
        "the soup was cold on day 8",
        f"'{pasted}",
    ]
    predictions = json.loads(cli("predict", model, table, "--answers", out, "--json").out)
    assert [p["id"] for p in predictions if p["concepts"]["heat"]["answered"]] == ["6", "9"]


def test_a_phone_shows_the_whole_text(model, open_desk, visit, tmp_path):
    pd.DataFrame({"note": ["the soup was cold " * 30]}).to_csv(tmp_path / "long.csv", index=False)
    page = visit(open_desk(shutil.copytree(model, tmp_path / "model"), tmp_path / "long.csv"))
    page.set_viewport_size({"width": 390, "height": 844})
    assert page.locator("#stage").evaluate("stage => stage.scrollHeight <= stage.clientHeight + 1")
    assert_accessible(page)


def test_ask_takes_a_text_file(model, cli, tmp_path, monkeypatch):
    (tmp_path / "note.txt").write_text("the tea was cold\n")
    monkeypatch.setattr("sys.stdin", io.StringIO("heat = cold\n/label 0\n"))
    result = cli("ask", model, tmp_path / "note.txt", "--no-store")
    assert "the tea was cold" in result.out and result.out.endswith("Decided: 0\n")
