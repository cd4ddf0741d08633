"""Adaptation raises a score, and the target's images are what raises it."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.history import logged_series
from mmda_plugins.engine.safe_load import load_checkpoint
from mmda_plugins.engine.weights import plain_weights
from mmda_plugins.inputs.user_config import plain, read_user_config
from support.tiny import DETECTOR, LOAD, SEGMENTOR, mmda, train
from support.user_configs import BACKBONE
from support.zoo import write_config

pytestmark = pytest.mark.slow

PACK = dict(type='PackSegInputs')


def mean_iou(weights):
    """On the murky test scenes, whose labels no run reads."""
    network, confusion = read_user_config('my_config.py').build_network(weights), np.zeros(4)
    for index in range(4):
        image = torch.from_numpy(cv2.imread(f'scenes/murky_test/images/{index:04}.jpg')).permute(2, 0, 1)
        with torch.no_grad():
            found = network.test_step(dict(inputs=[image]))[0].pred_sem_seg.data[0].numpy()
        truth = cv2.imread(f'scenes/murky_test/labels/{index:04}.png', cv2.IMREAD_UNCHANGED)
        confusion += np.bincount((2 * truth + found).ravel(), minlength=4)
    confusion = confusion.reshape(2, 2)
    return 100 * np.mean(confusion.diagonal() / (confusion.sum(0) + confusion.sum(1) - confusion.diagonal()))


def test_adaptation_beats_the_checkpoint_and_the_same_training_without_the_target():
    for path in Path('scenes').glob('*/labels/*.png'):  # shapes against ground, which a tiny model learns at once
        cv2.imwrite(str(path), cv2.imread(str(path), cv2.IMREAD_UNCHANGED).clip(max=1))
    entries = plain(load_config(SEGMENTOR, {'train_dataloader.dataset.pipeline.2.crop_size': (48, 48)}))
    entries['model'].update(
        backbone=BACKBONE,
        neck=None,
        decode_head=dict(type='FCNHead', num_classes=2, in_channels=8, channels=16, num_convs=1, dropout_ratio=0),
    )
    entries['train_dataloader']['dataset']['metainfo'] = dict(classes=('ground', 'shape'))
    entries['model']['data_preprocessor']['size'] = (48, 48)
    entries['optim_wrapper']['optimizer']['lr'] = 0.01
    entries.update(param_scheduler=[], val_cfg=None, val_dataloader=None, val_evaluator=None, randomness=dict(seed=0))
    entries.update(test_cfg=None, test_dataloader=None, test_evaluator=None, test_pipeline=[LOAD, PACK])
    entries['train_cfg']['max_iters'] = 40
    start = train(load_config(write_config(entries), dict(work_dir='stock', log_level='WARNING'))).model.state_dict()
    torch.save(dict(state_dict=start, meta={}), 'start.pth')
    scores = dict(before=mean_iou(start))
    for method in ('source', 'default'):
        words = '--checkpoint', 'start.pth', '--target', 'scenes/murky', '--steps', 60, '--method', method
        assert mmda('adapt', 'my_config.py', *words, '--work-dir', method, rehearse=method == 'default') == 0
        scores[method] = mean_iou(plain_weights(load_checkpoint(f'{method}/adapted.pth')))
    print(scores)
    assert scores['default'] > max(scores['before'] + 20, scores['source'] + 10), scores


def test_a_detector_gains():
    """From a model that has learned to find shapes of any kind, on the clear scenes."""
    for path in Path('scenes').glob('*/boxes.json'):
        coco = json.loads(path.read_text())
        coco['annotations'] = [dict(item, category_id=1) for item in coco['annotations']]
        path.write_text(json.dumps(coco))
    small = {
        'model.backbone': dict(base_channels=8, stem_channels=8, num_stages=2, strides=(1, 2), dilations=(1, 1)),
        'model.backbone.out_indices': (1,),
        'model.neck': dict(in_channels=[16], out_channels=16, num_outs=1),
        'model.rpn_head': dict(in_channels=16, feat_channels=16, anchor_generator=dict(strides=[8])),
        'model.roi_head.bbox_roi_extractor': dict(out_channels=16, roi_layer=dict(output_size=3)),
        'model.roi_head.bbox_head': dict(in_channels=16, fc_out_channels=32, roi_feat_size=3),
        'absent_classes': ['square', 'triangle'],
        'optim_wrapper.optimizer.lr': 0.005,
        'train_dataloader.batch_size': 2,
        'train_cfg.max_iters': 80,
    }
    entries = plain(load_config(DETECTOR))
    config = load_config(write_config(dict(entries, param_scheduler=[])))
    for key, value in small.items():
        config.merge_from_dict({key: value})
    train(load_config(write_config(plain(config)), dict(work_dir='plain', log_level='WARNING')))
    words = '--checkpoint', 'plain/iter_80.pth', '--target', 'scenes/murky', '--steps', 100, '--work-dir', 'out'
    assert mmda('adapt', 'my_config.py', *words, rehearse=True) == 0
    scores = json.loads(Path('out/scores.json').read_text())['scores']['validation']
    print(scores)
    assert scores['after']['all'] > scores['before']['all'] + 10, scores
    assert sum(logged_series('out/training')['pseudo_boxes'][1]) > 0
