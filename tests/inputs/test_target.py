import json
import os
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from mmcv.transforms import LoadImageFromFile
from mmengine.registry import TRANSFORMS
from PIL import Image

from mmda_plugins.data import image_info
from mmda_plugins.data.folder import same_images
from mmda_plugins.data.owned import file_digest
from mmda_plugins.data.walk import records
from mmda_plugins.errors import InputError
from mmda_plugins.inputs import video
from mmda_plugins.inputs.check import check_inputs
from mmda_plugins.inputs.target import find_target
from support.user_configs import LOAD, det_user_config, seg_user_config

IMAGES = [f'{index:04d}.jpg' for index in range(8)]


def find(*paths, user_config=None, **options):
    """The target's names and notes, having seen that its config gives the same images."""
    target = find_target(paths, user_config or det_user_config(), Path('frames'), **options)
    config = target.dataset([])
    assert [record['img_path'] for record in records(same_images(config))] == [image.path for image in target.images]
    assert len(repr(config)) < 1000
    return [image.name for image in target.images], '\n'.join(target.notes)


def save(path, image):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(path), image)


def photo(index=0):
    return cv2.imread(f'scenes/murky/images/{IMAGES[index]}')


def test_several_folders_and_files_get_unique_names_and_overlaps_count_once():
    names, notes = find('scenes/murky/images', 'scenes/murky_test/images', 'scenes/murky/images/0001.jpg')
    assert names == [f'murky/images/{name}' for name in IMAGES] + [f'murky_test/images/{name}' for name in IMAGES[:4]]
    assert notes == 'Found 12 target images: 8 in murky/images, 4 in murky_test/images.'
    assert find('scenes/murky/images/0001.jpg')[0] == ['0001.jpg']


def test_masks_are_left_out_wherever_they_lie_and_drawings_are_not():
    mask = cv2.imread('scenes/clear/labels/0000.png', 0)
    save('new/a.jpg', photo())
    save('new/a_m.png', (mask > 0).astype(np.uint8) * 255)  # beside its photograph
    save('new/other/q.png', mask)  # class numbers
    save('new/Masks/z.png', np.dstack([mask * 60, mask * 20, 255 - mask]))  # so called
    save('new/scan.png', (mask > 0).astype(np.uint8) * 255)
    save('new/face_masks/b.jpg', photo(1))
    for name in ('dark.png', 'dark.jpg'):  # as under a fluorescence microscope
        save(f'new/{name}', (mask > 0) * np.random.default_rng(0).integers(5, 12, mask.shape, np.uint8))
    names, notes = find('new')
    assert names == ['a.jpg', 'dark.jpg', 'dark.png', 'face_masks/b.jpg', 'scan.png']
    assert 'as masks: 3 files (Masks/z.png, a_m.png, other/q.png)' in notes
    with pytest.raises(InputError, match='No image of the target is left.*as masks: 8 files'):
        find('scenes/clear/labels')


def test_our_own_outputs_are_left_out_unless_they_are_named():
    for name in ('a.jpg', 'set/b.jpg', 'set_preview.jpg', 'old_run/c.jpg', 'theirs/d.jpg'):
        save(f'new/{name}', photo())
    Path('new/set/.mmda.json').write_text('{}')
    Path('new/old_run/run.json').write_text(json.dumps(dict(request={}, written={})))
    Path('new/theirs/run.json').write_text('{"camera": 1}')
    names, notes = find('new')
    assert names == ['a.jpg', 'theirs/d.jpg'] and 'as mmda wrote them: old_run, set, set_preview.jpg' in notes
    assert find('new/set')[0] == ['b.jpg']


def test_labelled_test_images_are_left_out_by_their_pixels():
    save('scenes/murky/images/renamed.png', cv2.imread('scenes/murky_test/images/0002.jpg'))
    inputs = check_inputs(det_user_config(), target=['scenes/murky/images'], need_source=False)
    assert [image.name for image in inputs.target.images] == IMAGES
    assert 'Left out of the target, as labelled test images: 1 file (renamed.png).' in inputs.notes
    names, notes = find('scenes/murky_test/images', exclude=inputs.validation.images)
    assert len(names) == 4 and 'Every target image is also a labelled test image' in notes


def test_a_long_list_of_skipped_images_stays_out_of_the_config():
    for index in range(200):
        save(f'scenes/murky/images/blank_{index}.png', np.full((8, 8, 3), (200, 0, 0), np.uint8))
    names, notes = find('scenes/murky/images')
    assert names == IMAGES and 'as blank, of one colour: 200 files (blank_0.png' in notes


def test_slivers_are_named_and_a_target_of_nothing_else_is_refused():
    save('new/black.png', photo() * 0)
    save('new/line.png', cv2.resize(photo(), (900, 1)))
    with pytest.raises(InputError, match=r'No image of the target is left.*\(line.png\).*\(black.png\)'):
        find('new')


def test_frames_are_taken_at_the_rate_and_written_once(monkeypatch):
    os.mkdir('new')
    writer = cv2.VideoWriter('new/clip.avi', cv2.VideoWriter_fourcc(*'MJPG'), 10, (128, 96))
    for index in range(25):
        writer.write(photo(index % 8))
    writer.release()
    names, notes = find('new/clip.avi', fps=2)
    assert names == [f'clip_{number:06d}.jpg' for number in (0, 5, 10, 15, 20)] and '2 frames a second' in notes
    tenth = cv2.imread(str(next(Path('frames').rglob('clip_000010.jpg'))))
    assert np.argmin([np.abs(tenth.astype(int) - photo(index)).mean() for index in range(8)]) == 10 % 8
    save('new/cover.jpg', photo())
    assert find('new')[0] == ['new/cover.jpg', *(f'clip.avi/clip_{number:06d}.jpg' for number in (0, 10, 20))]
    monkeypatch.setattr(video, 'write_image', None)
    assert len(find('new')[0]) == 4
    Path('new/bad.mp4').write_text('no film')
    with pytest.raises(InputError, match='bad.mp4 cannot be read as a video'):
        find('new')


def test_an_earlier_releases_frames_are_kept_for_its_run_and_not_taken_for_a_new_one():
    writer = cv2.VideoWriter('clip.avi', cv2.VideoWriter_fourcc(*'MJPG'), 10, (128, 96))
    writer.write(photo())
    writer.release()
    old = Path(f'frames/{file_digest("clip.avi")[:12]}{zlib.crc32(b"clip.avi"):08x}-1fps/clip.avi')
    save(old / 'clip_000000.jpg', sideways := np.rot90(photo()))
    (old.parent / '.mmda.json').write_text(json.dumps(dict(format=2, recipe={}, inputs={}, complete=True)))
    (frame,) = find_target(['clip.avi'], det_user_config(), Path('frames')).images
    assert cv2.imread(frame.path).shape == photo().shape
    assert cv2.imread(str(old / 'clip_000000.jpg')).shape == sideways.shape


def test_files_of_one_name_are_told_apart_by_their_folders():
    for well, first in (('a1', 0), ('a2', 2), ('copy', 0)):
        os.makedirs(f'new/{well}')
        assert cv2.imwritemulti(f'new/{well}/z.tif', [photo(first), photo(first + 1), photo() * 0])
    names, notes = find('new')
    assert names == [f'{well}/z.tif/z_00000{page}.tif' for well in ('a1', 'a2') for page in (0, 1)]
    assert 'as a copy of another file' in notes and '2 files (a1/z.tif/z_000002.tif, a2/z.tif/z_000002.tif)' in notes


def test_stacks_and_animations_give_their_images_in_place_of_themselves():
    save('new/still.tif', photo())
    assert cv2.imwritemulti('new/cells.tif', [photo(1), photo(2)])
    os.mkdir('new/labels')
    assert cv2.imwritemulti('new/labels/b.tif', [cv2.imread('scenes/clear/labels/0000.png', 0) * 60] * 2)
    first, second = (Image.fromarray(photo(index)) for index in (3, 4))
    first.save('new/loop.webp', save_all=True, append_images=[second], duration=1000)
    first.save('new/phone.jpg', 'MPO', save_all=True, append_images=[second])
    for _ in range(2):
        names, notes = find('new')
        assert names[:2] == ['new/phone.jpg', 'new/still.tif']
        assert names[2:4] == ['loop.webp/loop_000000.png', 'loop.webp/loop_000001.png']
        assert names[4:] == ['cells.tif/cells_000000.tif', 'cells.tif/cells_000001.tif']
        assert 'each page of 2 TIFF stacks' in notes and 'as masks: 2 files' in notes
    assert find('new/cells.tif')[0] == ['cells_000000.tif', 'cells_000001.tif']


@TRANSFORMS.register_module(force=True)
class LoadPagesAsChannels(LoadImageFromFile):
    def transform(self, results):
        image = np.dstack(tifffile.imread(results['img_path']))
        return dict(results, img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])


def test_a_loader_that_reads_pages_as_channels_gets_the_whole_file():
    tifffile.imwrite('bands.tif', photo().transpose(2, 0, 1), photometric='minisblack')
    assert find('bands.tif', user_config=seg_user_config(load=dict(type='LoadPagesAsChannels')))[0] == ['bands.tif']
    assert len(find('bands.tif', user_config=seg_user_config())[0]) == 3


def test_every_file_that_is_not_used_is_counted():
    save('new/a.jpg', photo())
    save('new/.trash/b.jpg', photo())
    Image.fromarray(photo()).save('new/still.gif')
    for name in ('app.ts', 'c.heic', 'b.txt', 'e', 'f.TXT', '._a.jpg'):
        Path('new', name).write_text('export const G = 1;\n' * 100)
    os.symlink('.', 'new/again')
    names, notes = find('new')
    assert names == ['a.jpg'] and 'format is not read: app.ts, b.txt and 1 more like it, c.heic, e, still.gif.' in notes
    assert 'as hidden: ._a.jpg, .trash.' in notes and 'already searched: again' in notes
    with pytest.raises(InputError, match='app.ts is not a folder, an image'):
        find('new/app.ts')
    os.symlink('nowhere', 'new/gone.ts')
    Path('new/empty.mov').touch()
    with pytest.raises(InputError, match='empty.mov cannot be read as a video.*\n.*gone.ts cannot be read'):
        find('new')


def test_links_that_lead_nowhere_or_back_and_unreadable_folders(monkeypatch):
    os.symlink('loop', 'loop')
    with pytest.raises(InputError, match='loop is a link that leads nowhere\n.*absent is not there'):
        find('loop', 'absent')
    os.symlink('../..', 'scenes/murky/images/up')
    os.mkdir('scenes/murky/images/locked')
    scandir = os.scandir

    def refuse(path):  # permissions would not stop root
        if str(path).endswith('locked'):
            raise PermissionError(13, 'Permission denied', path)
        return scandir(path)

    monkeypatch.setattr(os, 'scandir', refuse)
    names, notes = find('scenes/murky/images')
    assert names == IMAGES and 'as they cannot be read: locked' in notes


def test_a_latin_1_name_can_be_printed():
    os.rename('scenes/murky/images/0000.jpg', b'scenes/murky/images/caf\xe9.jpg')
    assert find('scenes/murky/images')[0][-1] == 'caf%E9.jpg'


def test_12_bit_images_are_refused_unless_the_source_is_read_alike():
    save('new/a.png', photo().astype(np.uint16) * 16)
    with pytest.raises(InputError, match='a.png: these are 16-bit files.*top 8 bits'):
        find('new')
    for path in Path('scenes/clear/images').iterdir():
        save(path.with_suffix('.png'), cv2.imread(str(path)).astype(np.uint16) * 16)
    assert find('new', user_config=seg_user_config(source=dict(img_suffix='.png')))[0] == ['a.png']


def test_a_loader_that_keeps_the_depth_needs_the_sources_range_and_channels():
    deep = dict(LOAD, color_type='unchanged', to_float32=True)
    save('deep/a.png', photo().astype(np.uint16) * 16)
    save('grey/a.png', photo()[..., 0])
    with pytest.raises(InputError, match='a.png: .* reads these with 16 bits.* expects up to about 2[0-9][0-9]'):
        find('deep', user_config=seg_user_config(load=deep))
    with pytest.raises(InputError, match='gives 1 channel for .*a.png, and the model takes 3'):
        find('grey', user_config=seg_user_config(load=deep))
    for path in Path('scenes/clear/images').iterdir():
        save(path.with_suffix('.png'), cv2.imread(str(path)).astype(np.uint16) * 16)
    user_config = seg_user_config(source=dict(img_suffix='.png'), load=deep)
    assert find('deep', user_config=user_config)[0] == ['a.png']
    with pytest.raises(InputError, match='reads these with 8 bits'):
        find('scenes/murky/images', user_config=user_config)


def test_tiffs_are_judged_by_the_loader():
    save('signed.tif', photo()[..., 0].astype(np.int16) * 128)
    save('float.tif', photo()[..., 0].astype(np.float32))
    signed, floating = image_info.image_infos(['signed.tif', 'float.tif'])
    assert (signed.problem, signed.stored_bits) == ('', 16) and 'has 32 bits a channel' in floating.problem


def test_a_damaged_cache_costs_only_time():
    first = list(image_info.image_infos(f'scenes/murky/images/{name}' for name in IMAGES))
    (file,) = Path('.cache').rglob('*.gz')
    content = bytearray(file.read_bytes())
    content[40:60] = bytes(20)
    file.write_bytes(content)
    assert list(image_info.image_infos(f'scenes/murky/images/{name}' for name in IMAGES)) == first
