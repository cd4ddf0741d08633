import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from mmda_plugins.data.labels import label_counts
from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.safe_load import load_checkpoint
from mmda_plugins.engine.weights import plain_weights
from support.tiny import DETECTOR, SEGMENTOR, det_config, mmda, same_weights, train

pytestmark = pytest.mark.slow

# For a process that cannot import us.
STRANGER = """
import sys, runpy, os
sys.modules['mmda_plugins'] = None
image = 'scenes/murky/images/0000.jpg'
import mmdet, mmdet.apis, mmseg.apis
model = mmdet.apis.init_detector('det.py', 'det/adapted.pth', device='cpu')
mmdet.apis.inference_detector(model, image)
print('classes', model.dataset_meta['classes'])
for config, weights in ('det.py', 'det/adapted.pth'), ('exported.py', 'exported.pth'), (None, 'det/adapted.pth'):
    mmdet.apis.DetInferencer(config, weights, device='cpu', show_progress=False)(image)
sys.argv = ['test.py', 'det.py', 'det/adapted.pth', '--work-dir', 'tested']  # what `mim test` runs
runpy.run_path(os.path.join(os.path.dirname(mmdet.__file__), '.mim/tools/test.py'), run_name='__main__')
mmseg.apis.MMSegInferencer(None, 'seg/adapted.pth', device='cpu')(image)
model = mmseg.apis.init_model('seg.py', 'seg/adapted.pth', device='cpu')
print('shape', tuple(mmseg.apis.inference_model(model, image).pred_sem_seg.shape))
"""


def adapt(config, *words, out='out', target='scenes/murky', **options):
    return mmda('adapt', config, '--target', target, '--work-dir', out, '--steps', 2, *words, **options)


def without_us(path, name):
    config = load_config(path)
    config.pop('custom_imports')
    config.default_hooks.checkpoint.type = 'CheckpointHook'
    config.test_pipeline = config.test_dataloader.dataset.pipeline
    config.dump(name)
    return name


def test_results_load_in_a_process_that_has_never_imported_us():
    assert adapt(without_us(DETECTOR, 'det.py'), '--method', 'umt', out='det') == 0
    assert adapt(without_us(SEGMENTOR, 'seg.py'), out='seg') == 0
    assert mmda('export', 'det/training/iter_2.pth', 'exported.pth') == 0
    assert mmda('export', 'det/training/iter_2.pth', 'exported.pth') == 1
    done = subprocess.run([sys.executable, '-c', STRANGER], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "classes ('disc', 'square', 'triangle')" in done.stdout and 'shape (96, 128)' in done.stdout
    assert 'coco/bbox_mAP' in done.stdout or 'testing results of the whole dataset is empty' in done.stdout
    assert 'do not match' not in done.stdout


@pytest.mark.parametrize('config', [DETECTOR, SEGMENTOR], ids=['det', 'seg'])
def test_the_written_config_trains_to_the_same_weights_and_target_labels_change_nothing(config):
    labels = 'scenes/murky_test/boxes.json' if config == DETECTOR else 'scenes/murky_test'
    assert adapt(config, '--target-val', labels, rehearse=True) == 0  # and so it leaves no trace
    assert (
        len(Path('out/config.py').read_text().splitlines()) < 60
        and 'murky_test' not in Path('out/config.py').read_text()
    )
    again = train(load_config('out/config.py', dict(work_dir='again', log_level='WARNING')))
    assert same_weights(torch.load('out/adapted.pth')['state_dict'], again.model.teacher.state_dict())
    scores = json.loads(Path('out/scores.json').read_text())['scores']
    assert scores['target'] == scores['validation'] and set(scores['target']) == {'before', 'after'}


def test_users_text_stays_text_in_the_config_and_the_report():
    target = "scenes/<b>it's {{fileDirname}} $x^$"
    shutil.move('scenes/murky', target)
    assert (
        adapt(
            SEGMENTOR,
            '--cfg-options',
            *(f'{role}_dataloader.dataset.metainfo.classes=[<marquee>,$a^$,_b,c]' for role in ('train', 'val')),
            target=target,
        )
        == 0
    )
    page = Path('out/report.html').read_text()
    assert '<marquee>' not in page and '&lt;marquee&gt;' in page


def test_a_checkpoint_is_the_start_and_keeps_its_class_numbers():
    content = json.loads(Path('scenes/clear/boxes.json').read_text())
    content['categories'].reverse()  # stock training then numbers the triangle 0, whatever metainfo says
    Path('scenes/clear/boxes.json').write_text(json.dumps(content))
    stock = train(load_config(DETECTOR, {'train_cfg.max_iters': 1, 'work_dir': 'stock', 'log_level': 'WARNING'}))
    assert adapt(DETECTOR, '--checkpoint', 'stock/iter_1.pth', '--cfg-options', 'optim_wrapper.optimizer.lr=0') == 0
    adapted = load_checkpoint('out/adapted.pth')
    assert adapted['meta']['dataset_meta']['classes'] == ('triangle', 'square', 'disc')
    torch.testing.assert_close(adapted['state_dict'], plain_weights(load_checkpoint('stock/iter_1.pth')))
    ours = train(load_config('out/config.py', dict(work_dir='again', log_level='WARNING'))).train_dataloader.dataset
    assert label_counts(ours.streams['source'].dataset) == label_counts(stock.train_dataloader.dataset)


def test_classes_that_the_config_leaves_out_are_named(capsys):
    fewer = 'train_dataloader.dataset.metainfo.classes=[disc,square]', 'spare_outputs=True'
    assert adapt(DETECTOR, '--dry-run', '--cfg-options', *fewer) == 0
    assert "Left out, as the config does not list them: ['triangle']" in capsys.readouterr().out
    assert sorted(path.name for path in Path('out').iterdir()) == ['.mmda.json', 'config.py', 'run.json', 'stock.py']


def test_the_fair_baseline_never_names_the_target():
    assert adapt(DETECTOR, '--method', 'source') == 0
    assert 'murky' not in Path('out/config.py').read_text()


@pytest.mark.parametrize(
    ('words', 'spoil', 'message'),
    [
        ((), lambda: shutil.rmtree('scenes/clear'), '--no-source'),
        ((), lambda: Path('scenes/murky/images/0001.jpg').write_bytes(b''), '0001.jpg is truncated'),
        ((), lambda: Path('scenes/murky_test/images/0001.jpg').unlink(), 'val_dataloader=None'),
        (('--checkpoint', 'x.pth'), lambda: torch.save(dict(state_dict={}), 'x.pth'), 'x.pth does not fit'),
        (('--method', 'transda'), None, 'is for mmseg configs'),
        (('--set', 'mask=1'), None, 'mask: it is not known'),
        (('--set', 'weight=-1'), None, 'not negative'),
        (('--target-val', 'absent.json'), None, 'absent.json is neither'),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(words, spoil, message, capsys):
    if spoil:
        spoil()
    assert adapt(DETECTOR, *words) == 1
    assert message in capsys.readouterr().err and not Path('out').exists()


@pytest.mark.parametrize(
    ('target', 'words', 'restyled'),
    [('murky', (), True), ('clear', (), False), ('murky', ('--method', 'source'), False)],
)
def test_the_source_is_restyled_only_into_colours_that_it_lacks(target, words, restyled):
    assert (
        mmda('adapt', SEGMENTOR, '--target', f'scenes/{target}/images', '--work-dir', 'out', '--dry-run', *words) == 0
    )
    assert ('RandomRestyle' in Path('out/config.py').read_text()) == restyled


def test_one_of_our_own_configs_is_refused(capsys):
    det_config().dump('ours.py')
    assert adapt('ours.py') == 1 and 'already wraps' in capsys.readouterr().err
