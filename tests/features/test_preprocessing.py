import numpy as np
import pytest
import timm
import torch
from PIL import Image

from coachable.features.augmentation import RandomChanges
from coachable.features.preprocessing import training_loader
from coachable.inputs.arrays import Arrays
from coachable.inputs.images import ImagePreprocessing, Images

FIRST = np.arange(1)


def test_it_matches_the_backbones_own_transform():
    smooth = Image.fromarray(np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8))
    image = smooth.resize((400, 300), Image.Resampling.BICUBIC)
    config = {"mean": (0.4, 0.5, 0.6), "std": (0.2, 0.3, 0.25), "interpolation": "bicubic"}
    theirs = timm.data.create_transform(96, crop_pct=0.8, **config)(image)
    ours = ImagePreprocessing(size=96, crop=0.8, **config).loader(Images([image]))(FIRST, None)[0]
    assert np.abs(ours - theirs.numpy()).mean() < 0.01


def test_sixteen_bit_images_are_not_clipped(tmp_path):
    pixels = np.array([[0, 255], [1024, 4000]], dtype=np.uint16)
    for name, array in (("seen.png", pixels), ("brighter.png", pixels * 2)):
        Image.fromarray(array).save(tmp_path / name)
    depth = Images([tmp_path / "seen.png"]).fit({}, None).depth
    preprocessing = ImagePreprocessing(size=2, mean=(0, 0, 0), std=(1, 1, 1), depth=depth)
    batch = preprocessing.loader(Images([tmp_path / "seen.png", tmp_path / "brighter.png"]))(np.arange(2), None)
    np.testing.assert_allclose(batch[:, 1] * 4095, [pixels, pixels * 2], rtol=1e-5)


@pytest.mark.parametrize("augmentation", ["shift", "crop", "strong"])
def test_augmentation_follows_its_generator_alone(augmentation):
    images = Images([Image.fromarray(np.random.default_rng(0).integers(256, size=(50, 60, 3), dtype=np.uint8))])
    preprocessing = ImagePreprocessing(size=40)
    load = training_loader(preprocessing, images, augmentation)
    first = load(FIRST, np.random.default_rng(0))
    torch.rand(1)
    state = torch.get_rng_state()
    np.testing.assert_array_equal(load(FIRST, np.random.default_rng(0)), first)
    assert not np.array_equal(load(FIRST, np.random.default_rng(1)), first)
    assert torch.equal(torch.get_rng_state(), state)
    np.testing.assert_array_equal(load(FIRST, None), preprocessing.loader(images)(FIRST, None))


@pytest.mark.parametrize(("augmentation", "change"), [("shift", 0), ("crop", 0), ("strong", 32 / 255)])
def test_augmented_pictures_keep_their_scale_at_any_depth(augmentation, change):
    images = Images([Image.new("L", (30, 20), 102), Image.new("I;16", (20, 30), 400)])
    preprocessing = ImagePreprocessing(size=8, mean=(0, 0, 0), std=(1, 1, 1), depth=(0, 1000))
    batch = training_loader(preprocessing, images, augmentation)(np.arange(2), np.random.default_rng(0))
    assert (batch.shape, batch.dtype) == ((2, 3, 8, 8), np.float32)
    np.testing.assert_allclose(batch, 0.4, rtol=change + 1e-3)


def test_small_pictures_are_read_once_and_give_the_batches_of_their_files(tmp_path):
    paths, rows = [tmp_path / f"{index}.png" for index in range(3)], np.array([2, 0])
    for path, pixels in zip(paths, np.random.default_rng(0).integers(256, size=(3, 50, 60, 3)), strict=True):
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    preprocessing = ImagePreprocessing(size=40, mean=(0.1, 0.2, 0.3))
    expected = preprocessing.loader(Images(paths))(rows, RandomChanges("shift", np.random.default_rng(1)))
    load = training_loader(preprocessing, Images(paths), "shift")
    for path in paths:
        path.unlink()
    load(rows, None).fill(0)
    np.testing.assert_array_equal(load(rows, np.random.default_rng(1)), expected)


def test_each_array_is_shifted_by_up_to_a_twentieth():
    pictures = np.zeros((200, 1, 20, 40), dtype=np.float32)
    pictures[:, 0, 10, 20] = 1
    arrays = Arrays.of(pictures)
    shifted = training_loader(arrays.fit({}, None), arrays, "shift")(np.arange(200), np.random.default_rng(0))
    _, _, down, across = shifted.nonzero()
    assert (set(down), set(across)) == ({9, 10, 11}, {18, 19, 20, 21, 22})
