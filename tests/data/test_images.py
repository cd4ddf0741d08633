import os
import struct
import time
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from mmcv.transforms import LoadImageFromFile
from PIL import Image

from mmda_plugins.data import ImageFolder, image_info
from mmda_plugins.data.atomic import atomic_path
from mmda_plugins.data.checks import check_dataset
from mmda_plugins.data.images import EXTENSIONS, list_images, read_image, write_image
from mmda_plugins.errors import InputError

RGB = np.random.default_rng(0).integers(0, 255, (6, 10, 3), np.uint8)


def test_listing_takes_any_case_and_name_and_skips_strays():
    for name in (
        'a/x.JPG',
        'b/x.JPG',
        'é t é.Png',
        '.DS_Store',
        '._x.jpg',
        'Thumbs.db',
        '__MACOSX/x.jpg',
        '.git/y.png',
    ):
        Path('f', name).parent.mkdir(parents=True, exist_ok=True)
        Path('f', name).touch()
    os.symlink('..', 'f/a/loop')
    assert list_images('f') == list_images('f/') == ['a/x.JPG', 'b/x.JPG', 'é t é.Png']


def test_empty_and_missing_folders_are_named():
    Path('empty').mkdir()
    with pytest.raises(InputError, match='empty holds no images'):
        list_images('empty')
    with pytest.raises(InputError, match='nowhere is not a folder'):
        list_images('nowhere')


def test_a_list_or_a_pattern_narrows_a_folder():
    Path('train.txt').write_bytes(b'\xef\xbb\xbf0001\r\n\r\n0003 \r\n')
    for narrowed in (dict(listed_in='train.txt'), dict(pattern='*[13].jpg')):
        folder = ImageFolder('scenes/murky/images', **narrowed)
        assert [folder.get_data_info(index)['name'] for index in range(len(folder))] == ['0001.jpg', '0003.jpg']
    Path('train.txt').write_text('0001\nabsent')
    with pytest.raises(InputError, match='absent'):
        ImageFolder('scenes/murky/images', listed_in='train.txt')


def test_grey_alpha_and_16_bits_read_as_the_clean_image():
    Image.fromarray(np.dstack([RGB, np.full((6, 10), 255, np.uint8)])).save('alpha.png')
    Image.fromarray(RGB[..., 0]).save('grey.png')
    cv2.imwrite('deep.png', RGB[..., ::-1].astype(np.uint16) * 257)
    cv2.imwrite('deep_grey.tif', RGB[..., 0].astype(np.uint16) * 257)
    for name in ('alpha.png', 'deep.png'):
        assert np.array_equal(read_image(name), RGB[..., ::-1])
    for name in ('grey.png', 'deep_grey.tif'):
        assert np.array_equal(read_image(name), RGB[..., [0, 0, 0]])
    assert check_dataset(ImageFolder('.', pattern='[agd]*'), 'target').images == 4


@pytest.mark.parametrize('name', ['turned.jpg', 'turned.png', 'turned.tif', 'turned.webp'])
def test_exif_rotation_is_the_same_for_reader_checks_and_toolbox(name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RGB).save(name, exif=exif)
    image, fact = read_image(name), next(image_info.image_infos([name]))
    assert image.shape[:2] == (fact.height, fact.width)
    assert name == 'turned.webp' or image.shape[:2] == (10, 6)
    assert np.array_equal(image, LoadImageFromFile()(dict(img_path=name))['img'])


@pytest.mark.parametrize('extension', EXTENSIONS)
def test_every_listed_extension_can_be_written(extension):
    write_image(f'x{extension.upper()}', np.full((8, 9, 3), (200, 100, 20), np.uint8))
    assert np.abs(read_image(f'x{extension.upper()}')[4, 4].astype(int) - (200, 100, 20)).max() < 4


def test_a_truncated_image_is_named():
    path = Path('scenes/murky/images/0002.jpg')
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(InputError, match='0002.jpg is truncated'):
        check_dataset(ImageFolder('scenes/murky'), 'target')


def test_a_truncated_photograph_with_a_second_picture_is_named():
    with Image.open('scenes/murky/images/0002.jpg') as image:
        image.save('phone.jpg', 'MPO', save_all=True, append_images=[image.copy()])
    Path('phone.jpg').write_bytes(Path('phone.jpg').read_bytes()[:1500])
    assert next(image_info.image_infos(['phone.jpg'])).problem.startswith('is truncated (')


@pytest.mark.parametrize('side', [9000, 100_000])
def test_a_huge_image_is_refused_from_its_header(side):
    Image.fromarray(RGB).save('huge.png')
    content = bytearray(Path('huge.png').read_bytes())
    content[16:24] = struct.pack('>II', side, side)
    content[29:33] = struct.pack('>I', zlib.crc32(content[12:29]))
    Path('huge.png').write_bytes(content)
    assert 'more than 80 million pixels' in next(image_info.image_infos(['huge.png'])).problem


def test_only_changed_files_are_decoded_again(monkeypatch):
    decoded, examine = [], image_info.examine
    monkeypatch.setattr(
        image_info, 'examine', lambda path, *how: decoded.append(Path(path).name) or examine(path, *how)
    )
    check_dataset(ImageFolder('scenes/murky'), 'target')
    assert len(decoded) == 8
    os.utime('scenes/murky/images/0005.jpg', (time.time() + 5,) * 2)
    check_dataset(ImageFolder('scenes/murky'), 'target')
    assert decoded[8:] == ['0005.jpg']


def test_a_failed_write_leaves_the_old_file_and_no_other():
    Path('out').mkdir()
    Path('out/file').write_text('old')
    with pytest.raises(OSError, match='disk full'), atomic_path('out/file') as partial:
        partial.write_text('ne')
        raise OSError('disk full')
    assert {path.name: path.read_text() for path in Path('out').iterdir()} == {'file': 'old'}
