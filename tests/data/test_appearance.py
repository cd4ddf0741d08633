import cv2
import numpy as np
import pytest

from mmda_plugins.data.appearance import MaskBlocks, RandomRestyle, StrongColour, colour_matrix
from mmda_plugins.data.images import read_image
from mmda_plugins.data.seeding import seeded
from mmda_plugins.data.styles import (
    colour_stats,
    match_colour,
    match_fourier,
    match_histogram,
    opposite_polarity,
    polarity,
)

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.integers(90, 160, (100, 120, 3), np.uint8)
REFERENCE = (RANDOM.integers(0, 40, (50, 70, 3)) + (120, 80, 60)).astype(np.uint8)


@pytest.mark.parametrize(
    ('factors', 'expected'),
    [
        ((2, 1, 1, 0), (20, 40, 60)),
        ((1, 0.5, 1, 0), (55, 60, 65)),
        ((1, 1, 0, 0), (21.85,) * 3),
        ((1, 1, 1, 1 / 3), (20, 30, 10)),
    ],
)  # a third of a turn moves red into green, and green into blue
def test_colour_matrix(factors, expected):
    assert colour_matrix(*factors, mean_grey=100) @ (10, 20, 30, 1) == pytest.approx(expected)


def test_colour_matching_gives_the_references_lab_statistics():
    made, wanted = (
        cv2.cvtColor(image, cv2.COLOR_BGR2Lab).reshape(-1, 3) for image in (match_colour(IMAGE, REFERENCE), REFERENCE)
    )
    assert made.mean(0) == pytest.approx(wanted.mean(0), abs=0.6)
    assert made.std(0) == pytest.approx(wanted.std(0), abs=0.6)


def test_histogram_matching_keeps_ranks():
    image, reference = (
        np.array(values, np.uint8).reshape(1, -1, 1).repeat(3, 2) for values in ([5, 200, 90, 7], [10, 20, 30, 40])
    )
    assert match_histogram(image, reference)[0, :, 0].tolist() == [10, 40, 30, 20]


def test_fourier_swaps_slow_waves_and_keeps_fast_ones():
    x = np.arange(100)[None, :, None] * np.ones((100, 1, 3)) * 2 * np.pi / 100
    image, reference = 100 + 10 * np.cos(x) + 20 * np.cos(10 * x), 150 + 30 * np.sin(x) + 5 * np.cos(10 * x)
    made = match_fourier(image.round().astype(np.uint8), reference.round().astype(np.uint8))
    assert np.abs(made - (150 + 30 * np.cos(x) + 20 * np.cos(10 * x))).max() < 1.5


@pytest.mark.parametrize('style', [match_colour, match_histogram, match_fourier])
def test_a_blank_image_takes_the_references_colour(style):
    assert style(np.zeros((9, 9, 3), np.uint8), REFERENCE)[4, 4].tolist() == pytest.approx((140, 100, 80), abs=3)


def test_masking_hides_whole_blocks():
    with seeded(0):
        hidden = (MaskBlocks(ratio=0.3, blocks=10)(dict(img=IMAGE))['img'] != IMAGE).any(2)
    blocks = hidden.reshape(10, 10, 12, 10).mean((1, 3))
    assert ((blocks == 0) | (blocks > 0.95)).all()
    assert blocks.mean() == pytest.approx(0.3, abs=0.1)


def test_restyling_darkens_a_clear_scene_and_keeps_its_type():
    clear = read_image('scenes/clear/images/0000.jpg').astype(np.float32)
    made = RandomRestyle('scenes/murky', prob=1.0)(dict(img=clear))['img']
    assert made.dtype == np.float32
    assert made.mean() == pytest.approx(read_image('scenes/murky/images/0000.jpg').mean(), abs=12)


def test_a_look_is_the_mean_of_the_images_lab_means_and_deviations():
    white, halves = np.full((2, 2, 3), 255, np.uint8), np.repeat(np.uint8([0, 255]), 6).reshape(2, 2, 3)
    assert colour_stats([white, halves]).tolist() == pytest.approx([75, 0, 0, 25, 0, 0], abs=0.1)


@pytest.mark.parametrize('channels', [(3,), (), (5,)])
@pytest.mark.parametrize(
    ('low', 'high', 'kind'), [(0, 1, np.float32), (-2, 2, np.float32), (300, 4000, np.uint16), (-900, 900, np.int16)]
)
def test_strong_views_keep_an_images_type_and_range(low, high, kind, channels):
    image = np.kron(RANDOM.uniform(low, high, (4, 4, *channels)).T, np.ones((8, 8))).T.astype(kind)
    with seeded(0):
        made = MaskBlocks(0.2)(StrongColour(prob=1.0, grey_prob=0.0)(dict(img=image.copy())))['img']
    assert (made.dtype, made.shape) == (image.dtype, image.shape) and not np.array_equal(made, image)
    assert 0.25 < made.std() / image.std() < 2 and np.corrcoef(made.ravel(), image.ravel())[0, 1] > 0.5


def test_polarity_is_opposite_only_if_nearly_every_image_says_so():
    dark_spot = np.full((64, 64, 3), 200, np.uint8)
    dark_spot[30:34, 30:34] = 20
    light_spot = 255 - dark_spot
    assert (polarity(dark_spot), polarity(light_spot)) == (-1, 1)
    assert opposite_polarity([dark_spot] * 5, [light_spot] * 39 + [dark_spot])
    assert not opposite_polarity([dark_spot] * 5, [light_spot] * 9 + [dark_spot])
    restyled = RandomRestyle('scenes/murky/images', prob=1, invert=True)(dict(img=dark_spot))['img']
    assert restyled[32, 32].sum() > restyled[0, 0].sum()
