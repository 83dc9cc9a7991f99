import numpy as np
import pytest
import timm
from PIL import Image

from coachable.features.preprocessing import ImagePreprocessing, fit_depth
from coachable.inputs.kinds import Images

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
    depth = fit_depth([tmp_path / "seen.png"])
    preprocessing = ImagePreprocessing(size=2, mean=(0, 0, 0), std=(1, 1, 1), depth=depth)
    batch = preprocessing.loader(Images([tmp_path / "seen.png", tmp_path / "brighter.png"]))(np.arange(2), None)
    np.testing.assert_allclose(batch[:, 1] * 4095, [pixels, pixels * 2], rtol=1e-5)


@pytest.mark.parametrize("augmentation", ["shift", "crop", "strong"])
def test_augmentation_follows_its_generator(augmentation):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(50, 60, 3), dtype=np.uint8))
    load = ImagePreprocessing(size=40).loader(Images([image]), augmentation)
    first, again, other = (load(FIRST, np.random.default_rng(seed)) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    np.testing.assert_array_equal(load(FIRST, None), ImagePreprocessing(size=40).loader(Images([image]))(FIRST, None))
