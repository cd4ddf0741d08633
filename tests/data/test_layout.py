import numpy as np
import pytest

from mmda_plugins.data.layout import interleaved, planar

IMAGE = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
VIEWS = [IMAGE, IMAGE[:, ::-1], IMAGE[::-1], IMAGE[::-1, ::-1], IMAGE[1:5, 6:1:-1, ::-1], IMAGE[:, ::-2], IMAGE[:1, :1]]


@pytest.mark.parametrize('image', [*VIEWS, np.rot90(IMAGE), IMAGE[:, ::-1, 0], IMAGE.astype(np.int64)[:, ::-1]])
def test_a_layout_changes_no_value(image):
    assert interleaved(image).flags.c_contiguous
    for made in (interleaved(image), planar(dict(img=image))['img']):
        assert made.dtype == image.dtype and np.array_equal(made, image)


def test_a_planar_image_is_ready_to_pack():
    assert planar(dict(img=IMAGE))['img'].transpose(2, 0, 1).flags.c_contiguous
