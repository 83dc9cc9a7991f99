"""What reaches the backbone and the reviewer, against the file's meaning and the backbone's own preprocessing."""

import json

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file

import coachable
from coachable import InputError
from coachable.data.new_cases import many_inputs
from coachable.features.building import make_encoder
from coachable.features.processor import image_config
from coachable.inputs.images import ImagePreprocessing, Images
from coachable.tables.layout import Layout
from tests.builders import QUICK, write_pictures
from tests.inputs.test_images import saved, scan

RAMP = np.linspace(100, 4000, 16).round().astype(np.uint16)
SMOOTH = Image.fromarray(np.random.default_rng(0).integers(256, size=(4, 7, 3), dtype=np.uint8)).resize((700, 400))


def seen(preprocessing, source):
    return preprocessing.loader(Images([source]))(np.arange(1), None)[0]


def levels(trained_on, source):
    """Of a picture of one row, from black at 0 to white at 1."""
    fitted = Images([trained_on]).fit({}, 16).model_copy(update={"mode": "squash"})
    return seen(fitted, source)[0, 0] / 2 + 0.5


def test_dicom_and_png_of_the_same_values_look_the_same():
    png, eight_bits = saved(Image.fromarray(RAMP[None])), saved(Image.new("L", (16, 1)))
    declared_wider = scan(RAMP, BitsStored=16, HighBit=15, PixelRepresentation=1)
    forms = (png, scan(RAMP), declared_wider, scan(4095 - RAMP, "MONOCHROME1"))
    for trained_on in (*forms, eight_bits):
        for source in forms:
            np.testing.assert_allclose(levels(trained_on, source), RAMP / 4095, atol=1e-4)
    stored = ImagePreprocessing(size=16, mode="squash")
    np.testing.assert_allclose(seen(stored, declared_wider)[0, 0], RAMP / 32768, atol=1e-4)  # As version 1 did.


def test_a_window_holds_for_the_backbone_and_the_reviewer():
    source, wanted = scan(RAMP, WindowCenter=4000.5, WindowWidth=8001), RAMP / 8000
    np.testing.assert_allclose(levels(saved(Image.fromarray(RAMP[None])), source), wanted, atol=1e-3)
    view = Images([source]).view(0)
    np.testing.assert_allclose(np.asarray(view.picture)[0], 255 * wanted, atol=0.6)
    assert not view.note and Images([scan(RAMP)]).view(0).note


def test_values_far_from_those_of_training_are_warned_of(caplog):
    levels(saved(Image.fromarray(RAMP[None])), saved(Image.fromarray(16 * RAMP[None])))
    assert "black and white were 0 and 4095" in caplog.text


@pytest.mark.parametrize(
    "tags", [("RescaleSlope", "RescaleIntercept"), ("WindowCenter", "WindowWidth", "PixelSpacing"), ("VOILUTFunction",)]
)
def test_an_empty_tag_is_no_tag(tags):
    window = {"WindowCenter": 2000, "WindowWidth": 3000} if len(tags) == 1 else {}
    plain = scan(RAMP, **window)
    np.testing.assert_array_equal(levels(plain, scan(RAMP, **window, **dict.fromkeys(tags, ""))), levels(plain, plain))


@pytest.mark.parametrize("tag", ["PixelSpacing", "ImagerPixelSpacing", "PixelAspectRatio"])
def test_pixels_that_are_not_square(tag):
    source = scan(RAMP, **{tag: [8, 1]})
    assert Images([source]).view(0).picture.size == (16, 8)
    np.testing.assert_allclose((seen(Images([source]).fit({}, 8), source)[0, 0] + 1) / 2, RAMP[4:12] / 4095, atol=1e-3)


def test_folders_hold_avif_and_jpeg_2000(tmp_path):
    for name in ("a.avif", "b.jp2"):
        SMOOTH.save(tmp_path / name)
    ids, inputs = many_inputs(tmp_path, Layout(input_kind="image", input=("image",)), None)
    assert ids == ["a.avif", "b.jp2"] and not inputs.problems()


def test_the_whole_picture_keeps_its_sides():
    wide = Image.new("RGB", (40, 10))
    wide.paste("red", (0, 0, 5, 10))
    for settings, has_sides in (({}, True), ({"whole_picture": False}, False)):
        encoder = make_encoder(
            Images([wide]), coachable.Settings(backbone="none", **settings), None, torch.device("cpu")
        )
        assert (seen(encoder.preprocessing, wide).max() > 0.7) == has_sides
    whole = seen(Images([wide]).fit({}, 8, whole_picture=True), wide)
    assert whole[0, 3:5, 0].min() > 0.7 and not whole[:, :3].any() and not whole[:, 5:].any()


@pytest.mark.parametrize("mode", ["squash", "border"])
def test_timms_crop_modes(mode):
    config = {"mean": (0.4, 0.5, 0.6), "std": (0.2, 0.3, 0.25), "interpolation": "bicubic", "crop_pct": 0.9}
    config |= {"crop_mode": mode, "input_size": (3, 144, 144)}
    wanted = timm.data.create_transform(**config)(SMOOTH).numpy()
    assert np.abs(seen(Images([SMOOTH]).fit(config, None), SMOOTH) - wanted).mean() < 0.03


def processor(folder, name, **settings):
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_processor_type": f"{name}ImageProcessor"} | settings)
    )
    return str(folder)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("MobileViT", {"size": 288, "crop_size": 256}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
        ("ViT", {"do_rescale": False}),
        ("ConvNext", {"size": {"shortest_edge": 384}}),
        ("ConvNext", {"size": {"shortest_edge": 224}}),
    ],
)
def test_a_transformers_processor_is_followed(tmp_path, name, settings):
    config = image_config(folder := processor(tmp_path, name, **settings))
    wanted = transformers.AutoImageProcessor.from_pretrained(folder)(SMOOTH, return_tensors="np")["pixel_values"][0]
    assert np.abs(seen(Images([SMOOTH]).fit(config, None), SMOOTH) - wanted).mean() < 0.02 * wanted.std()


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("Siglip2", {}, "three colour planes"),
        ("Donut", {"size": {"height": 64, "width": 48}, "do_align_long_axis": True}, "cannot copy"),
    ],
)
def test_a_processor_that_cannot_be_followed_is_refused(tmp_path, name, settings, cause):
    with pytest.raises(InputError, match=cause):
        image_config(processor(tmp_path, name, **settings))


def test_timms_own_sources_open_without_them(tmp_path):
    (folder := tmp_path / "net").mkdir()
    source = timm.create_model("test_resnet", num_classes=1000)
    save_file(source.state_dict(), folder / "model.safetensors")
    timm.models._hub.save_config_for_hf(source, folder / "config.json")
    data = coachable.read_table(write_pictures(tmp_path), input="image", target="label")
    model = coachable.train(data, coachable.Settings(**QUICK, backbone=f"local-dir:{folder}", image_size=32))
    torch.testing.assert_close(
        model.encoder.backbone.module.conv1[0].weight, source.conv1[0].weight, check_stride=False
    )
    model.save(tmp_path / "model")
    folder.rename(tmp_path / "gone")
    assert coachable.load(tmp_path / "model").predict(data.test) == model.predict(data.test)
