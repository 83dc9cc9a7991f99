"""Tiny, randomly initialised transformers, saved as a hub would hold them."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import coachable
from coachable import InputError
from coachable._utils.files import sha256
from coachable.features.processor import image_config
from coachable.inputs.kinds import Texts
from coachable.nn import transformer
from coachable.training.checkpoints import Checkpoint
from tests.builders import QUICK, write_pictures
from tests.tiny_bert import SMALL, WORDS, write_bert


@pytest.fixture
def hub(tmp_path):
    return write_bert(tmp_path / "bert")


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
    assert expected.items() <= image_config(str(tmp_path)).items()


def test_a_config_may_ask_for_tuples(hub):
    config = json.loads((hub / "config.json").read_text())
    (hub / "config.json").write_text(json.dumps(config | {"return_dict": False}))
    assert transformer.pooled(built(hub), torch.tensor([[3, 4]]), 2).shape == (1, 32)


def test_a_masked_autoencoder_sees_the_whole_image(tmp_path):
    config = transformers.ViTMAEConfig(image_size=16, patch_size=4, intermediate_size=16, **SMALL)
    transformers.ViTMAEModel(config).save_pretrained(tmp_path)
    first, second = transformer.pooled(built(tmp_path, images=True), torch.randn(1, 3, 16, 16).repeat(2, 1, 1, 1), 2)
    torch.testing.assert_close(first, second)


VISION = {"image_size": 16, "patch_size": 4, **SMALL}


@pytest.mark.parametrize(
    "config",
    [
        transformers.Dinov2Config(use_swiglu_ffn=True, **VISION),
        transformers.ViTConfig(intermediate_size=16, **VISION),
    ],
    ids=["dinov2", "vit"],
)
def test_a_stored_backbone_opens_whichever_version_named_its_weights(tmp_path, config):
    source, folder = tmp_path / "source", tmp_path / "model"
    transformers.AutoModel.from_config(config).save_pretrained(source)
    (source / "preprocessor_config.json").write_text('{"size": 16, "image_processor_type": "ViTImageProcessor"}')
    data = coachable.read_table(write_pictures(tmp_path, rows=24), input="image", target="label")
    model = coachable.train(data, coachable.Settings(**QUICK, model="blackbox", backbone=str(source)))
    model.save(folder)
    shutil.rmtree(tmp_path / "model-records")  # They would not belong to the edited model.
    expected = model.encoder.features(data.test.inputs, cache=False)

    def features_with(weights):
        save_file({name: tensor.clone() for name, tensor in weights.items()}, folder / "backbone.safetensors")
        document = json.loads((folder / "model.json").read_text())
        document["sha256"]["backbone"] = sha256(folder / "backbone.safetensors")
        document["architecture"]["options"]["torch_dtype"] = "float16"  # It must not round the weights.
        (folder / "model.json").write_text(json.dumps(document))
        return coachable.load(folder).encoder.features(data.test.inputs, cache=False)

    # A checkpoint on the hub has the names that modules had in transformers 4.
    original = {name: tensor.clone() for name, tensor in load_file(source / "model.safetensors").items()}
    assert "encoder.layer.0.attention.attention.query.weight" in original
    assert load_file(folder / "backbone.safetensors").keys() == original.keys()
    for weights in (original, model.encoder.backbone.module.state_dict()):
        np.testing.assert_array_equal(features_with(weights), expected)
    with pytest.raises(InputError, match="they lack|do not fit"):
        features_with({name: tensor for name, tensor in original.items() if "layer.1." not in name})


@pytest.mark.parametrize(
    ("config", "images"),
    [
        (transformers.CLIPConfig(text_config=SMALL | {"intermediate_size": 8}, vision_config=VISION), True),
        (transformers.T5Config(vocab_size=9, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2), False),
    ],
    ids=["clip", "t5"],
)
def test_a_part_of_a_larger_model_is_converted_without_the_rest(tmp_path, config, images):
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    tower = built(tmp_path, images)
    stored = transformer.original_weights(tower)
    converted = transformer.current_weights("tiny", transformer.model_config(str(tmp_path)), images, stored)
    torch.testing.assert_close(dict(converted), dict(tower.state_dict()), rtol=0, atol=0)


def test_a_checkpoint_with_the_names_of_transformers_4_is_resumed(tmp_path, monkeypatch):
    def interrupted(checkpoint, progress, write=Checkpoint.write):
        write(checkpoint, progress)
        raise KeyboardInterrupt

    transformers.Dinov2Model(transformers.Dinov2Config(**VISION)).save_pretrained(source := tmp_path / "source")
    (source / "preprocessor_config.json").write_text('{"size": 16, "image_processor_type": "ViTImageProcessor"}')
    data = coachable.read_table(write_pictures(tmp_path, rows=24), input="image", target="label")
    settings = coachable.Settings(**QUICK, model="blackbox", backbone=str(source), finetune=True, checkpoint_seconds=0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "write", interrupted)
        coachable.train(data, settings, checkpoint=tmp_path / "run")
    with safe_open(tmp_path / "run", "pt") as file:
        metadata = file.metadata()
    tensors = load_file(tmp_path / "run")
    older = {name.replace("q_proj", "attention.query"): tensor.clone() for name, tensor in tensors.items()}
    assert any("attention.attention.query.weight.exp_avg" in name for name in older)
    save_file(older, tmp_path / "older", metadata)

    resumed, unbroken = coachable.train(data, settings, checkpoint=tmp_path / "older"), coachable.train(data, settings)
    assert resumed.history == unbroken.history


def test_a_long_text_is_read_in_windows_of_the_trained_length(hub, caplog):
    (hub / "sentence_bert_config.json").write_text('{"max_seq_length": 6}')
    encoder = coachable.train(reviews(), coachable.Settings(**QUICK, backbone=str(hub))).encoder
    first, second = "the food was very very good", "bad bad food was the the"
    texts = [first, second, f"{first} {second}", *(f"{'very ' * 700}{end}" for end in ("good", "bad"))]
    features = encoder.features(Texts(texts), cache=False)
    np.testing.assert_allclose(features[2], features[:2].mean(0), atol=1e-5)
    assert np.abs(features[3] - features[4]).max() > 1e-4 and "cut off" not in caplog.text

    stored = replace(encoder, preprocessing=encoder.preprocessing.model_copy(update={"windows": 1}))
    np.testing.assert_allclose(stored.features(Texts(texts), cache=False)[2], features[0], atol=1e-5)
    assert "3 of 5 texts are cut off after 6 tokens" in caplog.text and "Train the model again" in caplog.text
    encoder.features(Texts([first, "very " * 17_000]))
    assert "1 of 2 texts are cut off after 16,386 tokens" in caplog.text


def test_a_model_of_one_channel_is_refused(tmp_path):
    config = transformers.ViTConfig(image_size=16, patch_size=4, intermediate_size=16, num_channels=1, **SMALL)
    transformers.ViTModel(config).save_pretrained(tmp_path / "vit")
    (tmp_path / "vit/preprocessor_config.json").write_text('{"size": 16, "image_mean": [0.5], "image_std": [0.5]}')
    data = coachable.read_table(write_pictures(tmp_path), input="image", target="label")
    with pytest.raises(InputError, match=r"three colour planes|cannot take an input of shape"):
        coachable.train(data, coachable.Settings(backbone=str(tmp_path / "vit")))
