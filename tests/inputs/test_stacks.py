from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from mmda_plugins.errors import InputError
from mmda_plugins.inputs import stacks
from mmda_plugins.inputs.stacks import stack_channels, write_pages

DEEP = np.random.default_rng(0).integers(0, 65535, (4, 32, 48, 3), np.uint16)
GREY = DEEP[..., 0]


def pages(read=tifffile.imread):
    assert stack_channels('a.tif')
    note = write_pages('a.tif', Path('a'))
    return [read(str(path)) for path in sorted(Path('a').iterdir())], note


@pytest.mark.parametrize(
    ('stack', 'options'),
    [
        (DEEP, dict(photometric='rgb', compression='zlib', predictor=True, rowsperstrip=5)),
        (DEEP.transpose(0, 3, 1, 2), dict(photometric='rgb', planarconfig='separate')),
        (GREY.astype(np.float32), dict(photometric='minisblack', bigtiff=True, tile=(32, 32))),
        (GREY, dict(imagej=True, byteorder='>', metadata=dict(axes='ZYX'))),
        (GREY, dict(imagej=True, truncate=True, metadata=dict(axes='TYX'))),  # as ImageJ saves over 4 GB
        (GREY, dict(ome=True, metadata=dict(axes='TYX'))),
    ],
)
def test_pages_keep_their_values(stack, options):
    tifffile.imwrite('a.tif', stack, **options)
    found, note = pages()
    assert np.array_equal(found, stack) and found[0].dtype == stack.dtype and not note
    content = Path('a.tif').read_bytes()
    Path('a.tif').write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(InputError, match='a.tif is truncated'):
        pages()


@pytest.mark.parametrize(
    ('mode', 'compression'),
    [
        ('RGB', 'tiff_lzw'),
        ('RGB', 'jpeg'),
        ('YCbCr', 'jpeg'),
        ('L', 'jpeg'),
        ('P', 'packbits'),
        ('RGBA', 'raw'),
        ('1', 'raw'),
        ('1', 'group4'),
    ],
)
def test_pages_load_as_those_of_the_stack_do(mode, compression):
    first, *rest = (Image.fromarray(page.astype(np.uint8)).convert(mode) for page in DEEP)
    first.save('a.tif', save_all=True, append_images=rest, compression=compression, tiffinfo={274: 3})
    assert np.array_equal(pages(cv2.imread)[0], cv2.imreadmulti('a.tif', flags=cv2.IMREAD_COLOR)[1])


def test_thumbnails_and_pyramid_levels_are_no_pages():
    with tifffile.TiffWriter('a.tif') as tiff:
        tiff.write(GREY[0, ::4, ::4], subfiletype=1)
        tiff.write(GREY[0])
        tiff.write(GREY[1, :20])
    found, note = pages()
    assert [page.shape for page in found] == [(32, 48), (20, 48)] and 'Thumbnails' in note
    with tifffile.TiffWriter('pyramid.tif') as tiff:
        for step in (1, 2):
            tiff.write(GREY[0, ::step, ::step], tile=(16, 16), metadata=None)
    with tifffile.TiffWriter('slide.ome.tif') as tiff:
        tiff.write(GREY[0], subifds=1)
        tiff.write(GREY[0, ::2, ::2], subfiletype=1)
        tiff.write(GREY[0, ::3, ::3], metadata=dict(Name='thumbnail'))
    assert stack_channels('pyramid.tif') == stack_channels('slide.ome.tif') == 0


def test_channels_are_noted_and_a_huge_page_is_refused(monkeypatch):
    tifffile.imwrite('a.tif', GREY.reshape(2, 2, 32, 48), imagej=True, metadata=dict(axes='ZCYX'))
    found, note = pages()
    assert np.array_equal(found, GREY) and 'Each channel' in note
    monkeypatch.setattr(stacks, 'MAX_PIXELS', 1000)
    with pytest.raises(InputError, match='a.tif has more than'):
        pages()
