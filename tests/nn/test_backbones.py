import torch

from coachable.nn.backbones import small_cnn


def channels_read(channels):
    """By the last convolution's map, the input channels that reach it at the start."""
    maps, inputs = small_cnn((channels, 8, 8))[:-2].eval(), torch.randn(1, channels, 8, 8)
    slopes = torch.autograd.functional.jacobian(lambda given: maps(given).sum((0, 2, 3)), inputs)
    return [row.nonzero().flatten().tolist() for row in slopes.abs().sum((1, 3, 4))]


def test_stacked_pictures_each_start_with_maps_of_their_own_and_colours_are_mixed():
    assert channels_read(12) == [[number % 12] for number in range(16)]
    assert channels_read(3) == [[0, 1, 2]] * 16
