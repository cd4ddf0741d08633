"""`--tile`, and what happens to large images without it."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from mmcv.transforms import LoadImageFromFile
from pycocotools import mask as rle

from mmda_plugins.assess import compare, pick, predict
from mmda_plugins.assess.shrinking import loses_boxes, loses_pixels
from mmda_plugins.data import images
from mmda_plugins.data.tiles import Frame, Window, origin_of, windows
from mmda_plugins.engine.provenance import Learned, tile_digests
from mmda_plugins.errors import InputError
from mmda_plugins.formats import writing
from mmda_plugins.formats.patches import Patch
from mmda_plugins.formats.predictions import Boxes
from mmda_plugins.formats.stitching import Stitcher
from mmda_plugins.inputs import cutting
from mmda_plugins.inputs.target import find_target
from mmda_plugins.inputs.usage import Usage
from mmda_plugins.inputs.user_config import read_user_config
from support.blobs import blob_detector, grid_of_boxes, write_frame, written_boxes
from support.painted import classifier, guesser, segmentor
from support.tiny import DETECTOR, mmda
from support.user_configs import BOXES


def named(boxes):
    return sorted((BOXES[label], *corners) for label, *corners in boxes)


def test_windows_cover_the_image_with_a_fifth_of_overlap():
    assert windows((100, 260), 100) == [(0, 0, 100, 100), (80, 0, 180, 100), (160, 0, 260, 100)]
    assert [window.left for window in windows((100, 261), 100)] == [0, 54, 107, 161]
    assert windows((150, 40), 100, overlap=0) == [(0, 0, 40, 100), (0, 50, 40, 150)]


def test_a_patch_has_the_code_of_its_whole_mask():
    random = np.random.default_rng(0)
    for share in (0, 0.2, 0.9, 1):
        for rows, columns in ((slice(None), slice(None)), (slice(None), slice(2, 5)), (slice(3, 6), slice(1, 7))):
            mask = np.zeros((6, 7), bool)
            mask[rows, columns] = random.random(mask[rows, columns].shape) < share
            expected = rle.encode(np.asfortranarray(mask, np.uint8))['counts'].decode()
            assert Patch.of(mask).run_lengths((6, 7))['counts'] == expected


def stitched(*tiles):
    """Of two tiles that share x from 80 to 100. Each is a list of (left, right, score) in its own coordinates."""
    stitcher = Stitcher((100, 180), windows((100, 180), 100))
    for rows in (np.reshape(tile, (-1, 3)) for tile in tiles):
        boxes = np.array([[left, 40, right, 60] for left, right, _ in rows]).reshape(-1, 4)
        stitcher.add(Boxes.of((100, 100), boxes, rows[:, 2], np.zeros(len(rows), int)))
    found = stitcher.whole()
    return np.c_[found.boxes[:, [0, 2]], found.scores].round(2).tolist()


def test_how_boxes_are_joined():
    assert stitched([(84, 94, 0.9)], [(5, 15, 0.3)]) == [[84.25, 94.25, 0.9]]  # by score
    assert stitched([(50, 100, 0.6)], [(0, 70, 0.7)]) == [[50, 150, 0.7]]  # the halves of a large object
    assert stitched([(90, 100, 0.9)], [(10, 40, 0.5)]) == [[90, 120, 0.9]]  # a cut edge has no say
    assert stitched([(90, 100, 0.9)], []) == []  # a piece of what the other tile sees whole, and finds nothing in
    assert stitched([(50, 100, 0.9)], []) == [[50, 100, 0.9]]
    assert len(stitched([(84, 94, 0.9), (85, 95, 0.8)], [(4, 14, 0.7)])) == 2
    assert stitched([], []) == []


def test_each_object_is_found_once_with_its_mask_in_the_whole_image(det):
    boxes = [*grid_of_boxes(700, 300), (0, 40, 330, 300, 380), (1, 400, 310, 440, 490)]  # two are larger than a tile
    write_frame('big', boxes)
    predict(*blob_detector(), 'big/images', 'out', tile=96)
    assert written_boxes('out') == named(boxes)
    content = json.loads(Path('out/annotations.json').read_bytes())
    assert content['images'] == [dict(id=1, file_name='frame.png', width=700, height=500)]
    for item in content['annotations']:
        assert rle.toBbox(item['segmentation']).tolist() == item['bbox'] and item['area'] == np.prod(item['bbox'][2:])


def test_images_of_several_sizes_keep_their_own_predictions(det):
    frames = dict(a=(300, 200), b=(96, 96), c=(200, 420))
    for name, size in frames.items():
        write_frame('big', grid_of_boxes(*size), size, f'{name}.png')
    predict(*blob_detector(), 'big/images', 'out', tile=96)
    owners = [item['image_id'] for item in json.loads(Path('out/annotations.json').read_bytes())['annotations']]
    assert np.bincount(owners).tolist() == [0, *(len(grid_of_boxes(*size)) for size in frames.values())]


@pytest.mark.parametrize('metric', ['bbox', 'segm'])
def test_the_score_counts_every_box_of_a_large_image(det, metric):
    assert len(boxes := grid_of_boxes(step=29)) > 300  # COCO's mAP stops at 100 of a class
    write_frame('big', boxes)
    config, weights = blob_detector(val_evaluator=dict(metric=metric), val_dataloader=None)
    result = compare(config, weights, weights, 'big/images', 'out', ['big/boxes.json', 'big/images'], tile=96)
    (score,) = result.target.scores
    assert score.after == 100 and score.classes['after'] == pytest.approx([100] * 3)
    assert result.changes.total_images == 48 and '--tile 96' in '\n'.join(result.summary())


def test_a_validation_set_is_tiled_only_if_its_images_are_as_large_as_the_targets(det):
    write_frame('big', grid_of_boxes())
    write_frame('other', grid_of_boxes(step=50))
    config, weights = blob_detector()
    assert 'in tiles too' not in str(compare(config, weights, weights, 'big/images', 'small', tile=96).notes)
    large = dict(data_root='other', ann_file='boxes.json', data_prefix=dict(img='images'))
    blob_detector(val_dataloader=dict(dataset=large), val_evaluator=dict(ann_file='other/boxes.json'))
    assert compare(config, weights, weights, 'big/images', 'large', tile=96).validation.scores[0].after == 100


def mosaic(kind='images', extension='jpg'):
    parts = [cv2.imread(f'scenes/murky_test/{kind}/{n:04}.{extension}', cv2.IMREAD_UNCHANGED) for n in range(4)]
    Path('big', kind).mkdir(parents=True, exist_ok=True)
    cv2.imwrite(f'big/{kind}/frame.png', whole := np.vstack([np.hstack(parts), np.hstack(parts[::-1])]))
    return whole


def test_a_model_of_single_pixels_gives_the_same_mask_and_score_in_tiles(seg):
    mosaic(), mosaic('labels', 'png')
    config, weights = segmentor(), classifier('a.pth')
    masks = [
        cv2.imread(str(predict(config, weights, 'big/images', f'{n}', tile=n).labels / 'frame.png'), 0) for n in (0, 50)
    ]
    assert np.array_equal(*masks) and len(np.unique(masks[0])) == 4
    whole, tiled = (compare(config, weights, weights, 'big/images', f'c{n}', 'big', tile=n).target for n in (0, 50))
    assert whole.scores[0].after == tiled.scores[0].after > 30


@pytest.mark.parametrize(
    ('dtype', 'options'),
    [
        (np.uint8, dict(tile=(64, 64), compression='zlib')),
        (np.uint16, dict(tile=(32, 48), bigtiff=True)),
        (np.uint8, {}),
    ],
)
def test_a_huge_tiff_is_read_by_window_as_the_loader_reads_it(seg, monkeypatch, dtype, options):
    pixels = mosaic()[..., ::-1].astype(dtype) * (257 if dtype == np.uint16 else 1)
    tifffile.imwrite('survey.tif', pixels.astype(dtype), photometric='rgb', **options)
    config, weights = segmentor(), classifier('a.pth')
    expected = cv2.imread(str(predict(config, weights, 'survey.tif', 'whole').labels / 'survey.png'), 0)
    for module in (images, writing):
        monkeypatch.setattr(module, 'MAX_PIXELS', 90_000)
    shutil.rmtree('.cache')
    with pytest.raises(InputError, match='With --tile SIZE'):
        predict(config, weights, 'survey.tif', 'refused')
    assert Frame('survey.tif', None).loaded is None
    result = predict(config, weights, 'survey.tif', 'out', tile=80)
    assert np.array_equal(cv2.imread('out/labels/survey.png', 0), expected)
    assert 'Too large for a labelling tool' in result.notes[-1]
    assert len(pick(config, weights, 'survey.tif', 2, 'picked', tile=80).images) == 2


@pytest.mark.parametrize(
    'options',
    [dict(extrasamples=['unspecified']), dict(extrasamples=['unassalpha']), dict(extratags=[(274, 'H', 1, 6)])],
    ids=['infrared', 'alpha', 'turned'],
)
def test_a_window_of_a_huge_tiff_has_the_loaders_pixels(monkeypatch, options):
    pixels = np.random.default_rng(0).integers(0, 255, (64, 96, 3 + ('extrasamples' in options)), np.uint8)
    tifffile.imwrite('survey.tif', pixels, photometric='rgb', tile=(32, 32), **options)
    whole, window = Frame('survey.tif', LoadImageFromFile()), Window(5, 10, 60, 50)
    monkeypatch.setattr(images, 'MAX_PIXELS', 100)
    huge = Frame('survey.tif', LoadImageFromFile())
    if 'extratags' in options:  # OpenCV turns each of a TIFF's tiles on its own
        whole.loaded['img'] = np.rot90(pixels, -1)[..., ::-1]
    assert huge.size == whole.size and np.array_equal(huge.read(window)['img'], whole.read(window)['img'])


def test_a_huge_tiff_is_judged_by_more_than_its_middle_and_one_by_band_is_named(seg, monkeypatch):
    pixels = np.zeros((900, 900, 3), np.uint16)
    pixels[:192, :512] = 257 * mosaic().astype(np.uint16)
    tifffile.imwrite('survey.tif', pixels, photometric='rgb', tile=(64, 64))
    tifffile.imwrite('bands.tif', pixels.transpose(2, 0, 1), photometric='rgb', tile=(64, 64), planarconfig='separate')
    monkeypatch.setattr(images, 'MAX_PIXELS', 90_000)
    user_config = read_user_config(segmentor()).used(Usage(100))
    assert find_target(['survey.tif'], user_config, Path('frames')).images[0].size == (900, 900)
    with pytest.raises(InputError, match='bands.tif keeps each band'):
        find_target(['bands.tif'], user_config, Path('frames'))


def test_a_model_has_learned_whatever_shares_pixels_with_its_labelled_images():
    def tile(left, origin='a' * 12):
        return tile_digests(f'frame_x{left}_y0_{origin}.png', (100, 100))

    by_tile, by_frame = Learned(tile(0)), Learned({'a' * 64})
    assert by_tile.covers(tile(99)) and by_tile.covers({'a' * 64}) and by_frame.covers(tile(500))
    assert not by_tile.covers(tile(100) | tile(0, 'b' * 12) | {'b' * 64}) and not by_frame.covers(tile(0, 'b' * 12))


def test_a_huge_tiff_that_is_cut_short_is_named(seg, monkeypatch):
    tifffile.imwrite('survey.tif', mosaic(), photometric='rgb', tile=(64, 64), compression='zlib')
    Path('survey.tif').write_bytes(Path('survey.tif').read_bytes()[:-9000])
    monkeypatch.setattr(images, 'MAX_PIXELS', 90_000)
    with pytest.raises(InputError, match='survey.tif is truncated or damaged'):
        predict(segmentor(), classifier('a.pth'), 'survey.tif', 'out', tile=80)
    assert not Path('out/labels/survey.png').exists()


def test_tiles_are_exact_parts_and_blank_ones_are_left_out(det, monkeypatch):
    image = write_frame('big', grid_of_boxes(), (300, 200))
    image[:100, :100] = 0
    cv2.imwrite('big/images/frame.png', image)
    user_config = read_user_config(DETECTOR).used(Usage(100))
    target = find_target(['big/images'], user_config, Path('frames'))
    tiles = cutting.cut_tiles(target, user_config)
    assert len(tiles.images) == 5 and 'their 6, less 1 blank one' in tiles.notes[-1]
    last = next(tile for tile in tiles.images if '_x200_y100_' in tile.name)
    assert np.array_equal(cv2.imread(last.path), image[Window(200, 100, 300, 200).slices])
    assert origin_of(f'1a2b-{last.name}'.replace('.png', '_png.rf.9.jpg'), last.size)[1] == (200, 100, 300, 200)
    monkeypatch.setattr(cutting, 'MOST_PIXELS', 3 * 100**2)
    assert 'a random 3 of their 6' in cutting.cut_tiles(target, user_config).notes[-1]


def test_a_loader_that_reads_a_tile_otherwise_is_refused(det, monkeypatch):
    write_frame('big', grid_of_boxes())
    user_config = read_user_config(DETECTOR).used(Usage(100))
    target, load = find_target(['big/images'], user_config, Path('frames')), user_config.image_loader()
    monkeypatch.setattr(type(user_config), 'image_loader', lambda _: lambda data: dict(img=load(data)['img'] // 2))
    with pytest.raises(InputError, match='reads a tile of .*frame.png otherwise'):
        cutting.cut_tiles(target, user_config)


@pytest.mark.parametrize('side', [-1, 8, 10**5])
def test_a_tile_of_no_sensible_size_is_refused(side):
    with pytest.raises(InputError, match='--tile takes a side'):
        predict('a.py', 'a.pth', 'scenes/murky', 'out', tile=side)


def test_whole_frames_in_which_objects_are_lost_are_refused_and_a_sharper_view_is_not(det):
    files = blob_detector()
    write_frame('big', grid_of_boxes())
    with pytest.raises(InputError, match=r'700x500 by 5\.5 times.*Add --tile 96 '):
        predict(*files, 'big/images', 'out')
    assert mmda('check', files[0], '--checkpoint', files[1], '--target', 'big/images') == 1
    predict(*files, 'big/images', 'out', tile=0)
    assert written_boxes('out') == []
    write_frame('sharp', [(0, 100, 100, 300, 300), (1, 400, 200, 600, 450)])
    assert 'For small objects, add --tile 96' in predict(*files, 'sharp/images', 'sharper').notes[-1]
    assert len(written_boxes('sharper')) == 2
    assert '--tile 96 suits the model better' in predict(*files, 'sharp/images', 'tiled', tile=200).notes[-1]


def test_what_counts_as_losing_objects():
    def boxes(*scores):
        return Boxes((9, 9), np.zeros((len(scores), 4)), np.array(scores), np.zeros(len(scores), int))

    assert loses_boxes([boxes(0.5)], [boxes(0.9)] * 3, 6) and loses_boxes([boxes()], [boxes(0.4)] * 3, 6)
    assert not loses_boxes([boxes(0.5)], [boxes(0.9)] * 3, 4)
    assert not loses_boxes([boxes(0.9)], [boxes(0.5)] * 3, 100)
    assert not loses_boxes([boxes()], [boxes(0.9), boxes(0.9), boxes()], 100)
    much, little = np.tile([90.0, 10.0], (3, 1)), np.tile([96.0, 4.0], (3, 1))
    assert loses_pixels(little, much) and not loses_pixels(much, little) and not loses_pixels(much, much)


@pytest.mark.slow
def test_picked_tiles_are_corrected_and_trained_on_and_their_frame_is_never_scored(det, capsys):
    write_frame('big', grid_of_boxes(300, 200), (300, 200))
    write_frame('more', grid_of_boxes(300, 200, step=50), (300, 200))
    picked = pick(*blob_detector(), 'big/images', 2, 'picked', tile=96)
    assert [cv2.imread(path).shape for path in picked.images.values()] == [(96, 96, 3)] * 2
    words = DETECTOR, '--checkpoint', guesser('a.pth'), '--target', 'big/images', '--tile', 96, '--steps', 2
    labels = '--target-labels', 'picked', 'more/boxes.json', 'more/images'
    scored = '--target-val', 'big/boxes.json', 'big/images'
    assert mmda('adapt', *words, *labels, *scored, '--work-dir', 'out', rehearse=True) == 0
    assert 'RandomTile' in Path('out/config.py').read_text() and len(list(Path('out/frames').rglob('*.png'))) == 12
    assert 'all of --target-val' in capsys.readouterr().out
    with pytest.raises(InputError, match='the target has 0 different ones'):
        pick(DETECTOR, 'out/adapted.pth', 'more/images', 1, 'again', tile=96)
    result = compare(DETECTOR, 'a.pth', 'out/adapted.pth', 'big/images', 'verdict', scored[1:], tile=96)
    assert (result.target.images, result.target.left_out) == (0, 1)
    capsys.readouterr()
    assert mmda('adapt', *words, *labels, *scored, '--work-dir', 'out', '--resume') == 0
    assert 'nothing to do' in capsys.readouterr().out
    assert mmda('adapt', *words, *labels, *scored, '--work-dir', 'out', '--resume', '--tile', 128) == 1
    assert mmda('adapt', *words, '--work-dir', 'out', '--overwrite', '--tile', 200) == 0
    assert len(list(Path('out/frames').rglob('*.png'))) == 2


@pytest.mark.slow
def test_a_segmentor_adapts_on_tiles_of_labelled_and_unlabelled_frames(seg):
    mosaic(), mosaic('labels', 'png')
    words = '--checkpoint', classifier('a.pth'), '--target', 'big/images', '--target-labels', 'big', '--tile', 96
    assert mmda('adapt', segmentor(), *words, '--steps', 2, '--work-dir', 'out', rehearse=True) == 0
    assert 'crop_size=(96, 96)' in Path('out/config.py').read_text() and Path('out/report.html').exists()
