import os
from pathlib import Path

import pytest
import torch
from mmengine.logging import HistoryBuffer

from mmda_plugins.engine.configs import config_text, load_config
from mmda_plugins.engine.safe_load import load_checkpoint, stored_config
from mmda_plugins.errors import InputError
from support.tiny import DETECTOR, det_config, runner_for, same_weights, train

needs_weights_only = pytest.mark.skipif(torch.__version__ < '2.6', reason='older torch cannot refuse a checkpoint')
MARKER = "open('marker', 'w').close()"


class Calls:
    def __init__(self, function, *args):
        self.call = function, args

    def __reduce__(self):
        return self.call


def stock_checkpoint():
    config = load_config(
        DETECTOR,
        {
            'train_cfg.max_iters': 1,
            'work_dir': 'stock',
            'log_level': 'WARNING',
            'default_hooks.checkpoint.type': 'CheckpointHook',
        },
    )
    return train(config).model.state_dict()


def test_a_stock_checkpoint_starts_both_networks_even_with_a_confidence_branch():
    weights = stock_checkpoint()
    runner = runner_for(det_config(options={'model.detector.roi_head.type': 'ConfidenceBranchRoIHead'}))
    runner.load_checkpoint('stock/iter_1.pth')
    for network in (runner.model.student, runner.model.teacher):
        assert same_weights(
            {key: value for key, value in network.state_dict().items() if 'confidence' not in key}, weights
        )


def test_a_checkpoint_that_does_not_fit_is_refused_unless_fine_tuning():
    weights = stock_checkpoint()
    other_classes = {'model.detector.roi_head.bbox_head.num_classes': 5, 'load_from': 'stock/iter_1.pth'}
    with pytest.raises(
        InputError, match=r'(?s)iter_1.pth does not fit.*fc_cls.weight is \(4, 96\) in the checkpoint and \(6, 96\)'
    ):
        train(det_config(options=other_classes))
    runner = runner_for(det_config(options={**other_classes, 'model.partial_load': True}))
    runner.load_or_resume()
    assert torch.equal(runner.model.teacher.backbone.conv1.weight, weights['backbone.conv1.weight'])


@needs_weights_only
@pytest.mark.parametrize(
    'payload',
    [Calls(exec, MARKER), Calls(os.mkdir, 'marker'), Calls(getattr, HistoryBuffer, '__init__')],
    ids=['exec', 'os', 'getattr'],
)
def test_a_checkpoint_that_would_run_code_is_refused(payload):
    torch.save(dict(state_dict={}, meta=payload), 'crafted.pth')
    with pytest.raises(InputError, match='crafted.pth is refused'):
        load_checkpoint('crafted.pth')
    with pytest.raises(Exception, match='Weights only load failed|refused'):
        train(det_config(options=dict(load_from='crafted.pth')))
    assert not Path('marker').exists()


def test_a_config_inside_a_checkpoint_is_never_run():
    train(det_config(1))
    checkpoint = load_checkpoint('run/iter_1.pth')
    assert stored_config(checkpoint, '').model.distill.score_thr == 0.2
    checkpoint['meta'].update(config=f'x = {MARKER}', cfg=f'x = {MARKER}')
    torch.save(checkpoint, 'run/iter_1.pth')
    assert train(det_config(2, dict(resume=True))).iter == 2
    with pytest.raises(InputError, match='plain values'):
        stored_config(checkpoint, '')
    assert not Path('marker').exists()


def test_a_truncated_checkpoint_is_named():
    torch.save(dict(state_dict=dict(x=torch.zeros(999))), 'cut.pth')
    Path('cut.pth').write_bytes(Path('cut.pth').read_bytes()[:900])
    with pytest.raises(InputError, match='cut.pth cannot be read'):
        load_checkpoint('cut.pth')


def test_users_text_stays_text_in_a_written_config():
    texts = ['it\'s "é"\n\\', '{{fileDirname}}', '{{{$HOME:x}}}', '{{_base_.model}}', f"'+{MARKER}+'", 'x' * 200]
    entries = dict(texts=texts, more={'a b': (1,), 'class': float('inf'), 'nested': [dict(type='A', size=(1, 2))] * 9})
    Path('written.py').write_text(config_text(entries, f'first\n{MARKER}'), 'utf-8')
    assert load_config('written.py').to_dict() == entries
    assert not Path('marker').exists()
