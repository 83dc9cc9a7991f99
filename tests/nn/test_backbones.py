import math
from itertools import chain

import pytest
import torch
from PIL import Image
from timm.models import vgg

from coachable import Settings
from coachable.features.building import make_encoder
from coachable.features.places import places_of
from coachable.inputs.images import Images
from coachable.nn.backbones import small_cnn


def channels_read(channels):
    """By the last convolution's map, the input channels that reach it at the start."""
    maps, inputs = small_cnn((channels, 8, 8))[:-2].eval(), torch.randn(1, channels, 8, 8)
    slopes = torch.autograd.functional.jacobian(lambda given: maps(given).sum((0, 2, 3)), inputs)
    return [row.nonzero().flatten().tolist() for row in slopes.abs().sum((1, 3, 4))]


def test_stacked_pictures_each_start_with_maps_of_their_own_and_colours_are_mixed():
    assert channels_read(12) == [[number % 12] for number in range(16)]
    assert channels_read(3) == [[0, 1, 2]] * 16


FAMILIES = "test_resnet test_efficientnet mobilenetv3_small_050 ghostnet_050 vgg11 densenet121 regnetx_002 "
FAMILIES += "test_convnext test_vit deit_tiny_distilled_patch16_224 swin_tiny_patch4_window7_224 mobilevit_xxs"


@pytest.mark.parametrize("name", FAMILIES.split())
def test_each_main_family_of_timm_gives_stages_and_places(name, untrained_timm, monkeypatch):
    monkeypatch.setattr(
        vgg, "ConvMlp", lambda *sizes, own=vgg.ConvMlp, **rest: own(*sizes, **rest | {"mlp_ratio": 0.01})
    )
    pictures = Images([Image.effect_noise((40, 30), 50).convert("RGB")])
    encoder = make_encoder(pictures, Settings(backbone=name, image_size=64), None, torch.device("cpu"))
    (features,) = encoder.features(pictures, cache=False)
    assert sum(encoder.stage_widths) == encoder.width
    assert sorted(chain(*encoder.stages)) == list(range(len(features)))
    (places,) = places_of(encoder, pictures, features, ("image",))
    assert places.features.shape == (math.prod(places.shape), len(features)) and (places.features != features).any()
