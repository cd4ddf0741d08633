import json
import os
import shutil
import time
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mmda_plugins import config_root
from mmda_plugins.data.derived import derived_folder, problems
from mmda_plugins.data.images import list_images, read_image
from mmda_plugins.data.owned import locked
from mmda_plugins.data.streams import as_streams
from mmda_plugins.engine.configs import load_config
from mmda_plugins.errors import InputError
from support.tiny import det_config, mmda, train

FOLDERS = ('translate', '--source', 'scenes/clear/images', '--target', 'scenes/murky/images', '--out', 'out')
TRANSLATED = {'train_dataloader.dataset': dict(source_like='out/source_like', target_like='out/target_like')}


def stamps():
    return {path.name: path.stat().st_mtime_ns for path in Path('out/target_like').glob('*.jpg')}


@pytest.mark.parametrize('method', ['colour', 'histogram', 'fourier'])
def test_sets_keep_paths_and_sizes_and_take_the_other_domains_colours(method):
    Path('scenes/clear/images/é b').mkdir()
    Image.new('RGBA', (31, 57), (200, 190, 210, 255)).save('scenes/clear/images/é b/0000.PNG')
    assert mmda(*FOLDERS, '--method', method) == 0
    assert list_images('out/target_like') == list_images('scenes/clear/images')
    assert read_image('out/target_like/é b/0000.PNG').shape == (57, 31, 3)
    murky = read_image('scenes/murky/images/0000.jpg').mean((0, 1))  # blue, so swapped channels would show
    assert read_image('out/target_like/0001.jpg').mean((0, 1)) == pytest.approx(murky, abs=12)
    assert read_image('out/source_like_preview.jpg').size


def test_a_second_call_writes_only_what_is_missing_or_stale():
    mmda(*FOLDERS)
    first = stamps()
    Path('out/target_like/0001.jpg').unlink()
    shutil.copy('scenes/clear/images/0000.jpg', 'scenes/clear/images/0002.jpg')
    mmda(*FOLDERS, '--overwrite')  # for the other set, whose reference images have changed
    assert sorted(name for name, stamp in stamps().items() if stamp != first[name]) == ['0001.jpg', '0002.jpg']


def test_nothing_is_overwritten_unasked(capsys):
    mmda(*FOLDERS)
    first = stamps()
    assert mmda(*FOLDERS, '--method', 'fourier') == 1 and '--overwrite' in capsys.readouterr().err
    assert mmda(*FOLDERS[:-1], 'scenes/murky/images/out') == 1 and 'lies inside' in capsys.readouterr().err
    assert stamps() == first
    assert mmda(*FOLDERS, '--method', 'fourier', '--overwrite') == 0
    assert not set(stamps().items()) & set(first.items())
    Path('out/source_like/.mmda.json').unlink()
    assert mmda(*FOLDERS, '--overwrite') == 1 and 'did not write' in capsys.readouterr().err


def test_translations_for_one_target_are_not_reused_for_another(capsys):
    mmda(*FOLDERS)
    first = stamps()
    shutil.move('scenes/murky/images', 'moved')
    assert mmda(*FOLDERS, '--target', 'moved') == 0 and stamps() == first
    other = (*FOLDERS, '--target', 'scenes/murky_test/images')
    assert mmda(*other) == 1 and 'another reference domain' in capsys.readouterr().err
    assert mmda(*other, '--overwrite') == 0 and not set(stamps().items()) & set(first.items())


def test_files_of_the_users_in_and_beside_a_set_are_kept(capsys):
    Path('out').mkdir()
    Path('out/source_like_preview.jpg').write_text('mine')
    assert mmda(*FOLDERS) == mmda(*FOLDERS) == 0
    assert sorted(path.name for path in Path('out').glob('source*.jpg')) == [
        'source_like_preview.jpg',
        'source_like_preview2.jpg',
    ]
    Path('out/source_like/new.jpg').write_text('mine')
    shutil.copy('scenes/murky/images/0000.jpg', 'scenes/murky/images/new.jpg')
    assert mmda(*FOLDERS, '--overwrite') == 1 and 'new.jpg' in capsys.readouterr().err
    assert Path('out/source_like_preview.jpg').read_text() == Path('out/source_like/new.jpg').read_text() == 'mine'


@pytest.mark.parametrize('stored_format', [2, 3])
def test_a_retouched_translation_or_preview_is_never_replaced(stored_format, capsys):
    mmda(*FOLDERS)
    manifest, retouched = Path('out/source_like/.mmda.json'), Path('out/source_like/0001.jpg')
    if stored_format == 2:
        entries = json.loads(manifest.read_text())
        manifest.write_text(json.dumps({key: entries[key] for key in ('recipe', 'inputs', 'complete')} | {'format': 2}))
    Image.new('RGB', (128, 96)).save(retouched)
    os.utime(retouched, (time.time() + 1,) * 2)
    with open('out/source_like_preview.jpg', 'ab') as preview:
        preview.write(b'mine')
    mine = retouched.read_bytes()
    assert mmda(*FOLDERS) == 0
    assert mmda(*FOLDERS, '--method', 'fourier', '--overwrite') == 1
    assert capsys.readouterr().err.count('.jpg') == 1 and retouched.read_bytes() == mine
    retouched.unlink()
    assert mmda(*FOLDERS, '--method', 'fourier', '--overwrite') == 0
    assert Path('out/source_like_preview.jpg').read_bytes().endswith(b'mine')


def test_a_set_in_use_or_with_a_cut_off_manifest_is_refused(capsys):
    with locked(Path('out/source_like')):
        assert mmda(*FOLDERS) == 1 and 'in use' in capsys.readouterr().err
    mmda(*FOLDERS)
    manifest = Path('out/source_like/.mmda.json')
    manifest.write_text(manifest.read_text()[:40])
    assert mmda(*FOLDERS) == 1 and '.mmda.json is damaged' in capsys.readouterr().err


def test_streams_read_the_translations_with_the_sources_labels():
    mmda(*FOLDERS)
    streams = as_streams(det_config(options=TRANSLATED).train_dataloader.dataset)
    source, target_like, target = streams.streams.values()
    assert target_like.dataset.get_data_info(3) == source.dataset.get_data_info(3)
    assert target_like.draw(0, 0)['inputs'].float().mean() < 130 < target.draw(0, 0)['weak']['inputs'].float().mean()


def test_a_wrongly_sized_translation_is_reported_before_the_first_step():
    mmda(*FOLDERS)
    Image.new('RGB', (256, 256)).save('out/source_like/0004.jpg')
    with pytest.raises(InputError, match='(?s)0004.jpg is 256x256, but .* is 128x96.*mmda translate'):
        train(det_config(options=TRANSLATED))


def test_format_1_opens_and_a_later_one_is_refused():
    shutil.copytree('scenes/murky/images', 'out')
    inputs = {'0000.jpg': 'scenes/murky/images/0000.jpg'}
    manifest = dict(
        format=1,
        recipe=dict(method='colour', into='source'),
        notes={},
        complete=True,
        inputs={'0000.jpg': zlib.crc32(Path(inputs['0000.jpg']).read_bytes())},
    )
    Path('out/.mmda.json').write_text(json.dumps(manifest))
    assert not list(problems('out', inputs))
    Path('out/.mmda.json').write_text(json.dumps(dict(manifest, format=4)))
    with pytest.raises(InputError, match='newer mmda-plugins'):
        derived_folder('out')


def test_cyclegan_trains_on_two_folders_and_translates_as_its_generators_do():
    pytest.importorskip('mmagic')
    config = load_config(
        config_root() / 'cyclegan/cyclegan-small_pbc2bccd.py',
        {
            'train_dataloader.dataset': dict(source=dict(root='scenes/clear/images'), target=dict(root='scenes/murky')),
            'train_cfg.max_iters': 2,
            'model.short_side': None,
            'work_dir': 'gan',
            'log_level': 'WARNING',
            'visualizer': dict(type='mmengine.Visualizer'),
        },
    )
    generators = train(config).model.generators
    Image.open('scenes/clear/images/0000.jpg').save('scenes/clear/images/whole.png')
    Image.new('RGB', (31, 5)).save('scenes/clear/images/odd.png')
    assert mmda(*FOLDERS, '--checkpoint', 'gan/iter_2.pth') == 0
    assert read_image('out/target_like/odd.png').shape == (5, 31, 3)
    original = torch.tensor(read_image('scenes/clear/images/whole.png')).permute(2, 0, 1)[None] / 127.5 - 1
    expected = (generators['target'](original)[0].permute(1, 2, 0).detach().numpy() + 1) * 127.5
    assert np.abs(read_image('out/target_like/whole.png') - expected).max() < 1
