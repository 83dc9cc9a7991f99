"""Tiny, randomly initialised transformers, saved as a hub would hold them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers

import coachable
from coachable import InputError
from coachable.inputs.kinds import Texts
from coachable.nn import transformer
from tests.builders import QUICK, write_pictures

SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
WORDS = ["[UNK]", "the", "food", "was", "good", "bad", "very"]


@pytest.fixture
def hub(tmp_path):
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(WORDS), intermediate_size=16, **SMALL)
    transformers.BertModel(config).save_pretrained(tmp_path / "bert")
    tokenizer = Tokenizer(models.WordPiece({word: i for i, word in enumerate(WORDS)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path / "bert")
    return tmp_path / "bert"


def reviews():
    rows = [
        (f"the food was {'very ' * (i % 5)}{word} {i}", word, word == "good") for i in range(40) for word in WORDS[4:6]
    ]
    frame = pd.DataFrame(rows, columns=["review", "food", "liked"])
    return coachable.read_table(frame, input="review", target="liked")


def test_a_text_model_learns_and_opens_without_its_source(hub, tmp_path):
    model = coachable.train(
        reviews(), coachable.Settings(**QUICK | {"epochs": 60, "learning_rate": 0.02}, backbone=str(hub))
    )
    model.save(tmp_path / "model")
    shutil.rmtree(hub)
    loaded, texts = coachable.load(tmp_path / "model"), ["the food was very very bad 1", "the food was good 2"]
    assert [prediction.label for prediction in loaded.predict(texts)] == ["False", "True"]
    assert loaded.encoder.backbone.fingerprint() == model.encoder.backbone.fingerprint()

    (tmp_path / "one.txt").write_text(texts[1], encoding="utf-16")
    assert loaded.open(tmp_path / "one.txt").prediction.label == "True"
    batched = loaded.encoder.features(Texts([*texts, "very " * 1000]))
    np.testing.assert_allclose(batched[1], model.encoder.features(Texts(texts[1:]), cache=False)[0], atol=1e-5)


def test_neither_a_pickle_nor_a_models_own_code_is_loaded(hub, tmp_path):
    settings, config = coachable.Settings(backbone=str(hub)), json.loads((hub / "config.json").read_text())
    torch.save(transformers.AutoModel.from_pretrained(hub).state_dict(), hub / "pytorch_model.bin")
    (hub / "model.safetensors").unlink()
    with pytest.raises(InputError, match="needs safetensors"):
        coachable.train(reviews(), settings)
    (hub / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (hub / "config.json").write_text(json.dumps(config | own))
    with pytest.raises(InputError, match="no code of its own"):
        coachable.train(reviews(), settings)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("finetune", [False, True])
def test_a_vision_transformer_takes_another_image_size(tmp_path, finetune):
    config = transformers.ViTConfig(image_size=16, patch_size=4, intermediate_size=16, **SMALL)
    transformers.ViTModel(config).save_pretrained(tmp_path / "vit")
    (tmp_path / "vit/preprocessor_config.json").write_text('{"size": {"height": 16, "width": 16}}')
    data = coachable.read_table(write_pictures(tmp_path), input="image", target="label")
    chosen = {"backbone": str(tmp_path / "vit"), "image_size": 8, "finetune": finetune, "workers": 0}
    model = coachable.train(data, coachable.Settings(**QUICK, **chosen))
    model.save(tmp_path / "model")
    assert model.encoder.frozen != finetune
    assert coachable.load(tmp_path / "model").predict(data.test) == model.predict(data.test)


def built(folder, images=False):
    with torch.no_grad():
        return transformer.build_transformer(str(folder), transformer.model_config(str(folder)), images, True).eval()


def test_weights_that_would_stay_random_are_refused_unless_unused(hub):
    def drop(part):
        weights = load_file(hub / "model.safetensors")
        kept = {name: tensor.clone() for name, tensor in weights.items() if part not in name}
        save_file(kept, hub / "model.safetensors", {"format": "pt"})

    drop("pooler")
    built(hub)
    drop("layer.1.")
    with pytest.raises(InputError, match="they lack 'encoder.layer.1"):
        built(hub)


def test_an_encoder_needs_no_decoder_but_needs_its_tokenizer(tmp_path):
    config = transformers.T5Config(vocab_size=9, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    source = transformers.T5EncoderModel(config).eval()
    source.save_pretrained(tmp_path / "t5")
    ids = torch.tensor([[3, 4, 5]])
    expected = source(ids).last_hidden_state.mean(1)
    torch.testing.assert_close(transformer.pooled(built(tmp_path / "t5"), ids, 1), expected)

    transformers.BertConfig().save_pretrained(tmp_path / "bert")
    for name in ("t5", "bert"):
        with pytest.raises(InputError, match="tokenizer"):
            transformer.text_config(str(tmp_path / name))


def test_a_text_is_cut_to_the_positions_that_the_model_has(hub):
    config = transformers.RobertaConfig(vocab_size=9, intermediate_size=16, max_position_embeddings=34, **SMALL)
    transformers.RobertaModel(config).save_pretrained(hub)
    tokens = transformer.text_config(str(hub))["tokens"]
    assert tokens == 32 and transformer.pooled(built(hub), torch.full((1, tokens), 5), 1).shape == (1, 16)


@pytest.mark.parametrize(
    ("config", "written", "expected"),
    [
        (transformers.ViTConfig, {"size": 224}, {"interpolation": "bilinear", "crop_pct": 1}),
        (transformers.CLIPConfig, {"size": 256}, {"crop_pct": 0.875, "input_size": (3, 224, 224)}),
        (transformers.ViTConfig, {"do_normalize": False}, {"mean": (0, 0, 0), "std": (1, 1, 1)}),
    ],
)
def test_images_are_prepared_with_the_processors_own_defaults(tmp_path, config, written, expected):
    config().save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(written))
    assert expected.items() <= transformer.image_config(str(tmp_path)).items()


def test_a_config_may_ask_for_tuples(hub):
    config = json.loads((hub / "config.json").read_text())
    (hub / "config.json").write_text(json.dumps(config | {"return_dict": False}))
    assert transformer.pooled(built(hub), torch.tensor([[3, 4]]), 2).shape == (1, 32)


def test_a_masked_autoencoder_sees_the_whole_image(tmp_path):
    config = transformers.ViTMAEConfig(image_size=16, patch_size=4, intermediate_size=16, **SMALL)
    transformers.ViTMAEModel(config).save_pretrained(tmp_path)
    first, second = transformer.pooled(built(tmp_path, images=True), torch.randn(1, 3, 16, 16).repeat(2, 1, 1, 1), 2)
    torch.testing.assert_close(first, second)
