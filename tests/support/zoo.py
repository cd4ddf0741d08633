"""The toolboxes' own configs, shrunk and pointed at the generated scenes."""

import importlib
from pathlib import Path

from mmengine.config import Config

from mmda_plugins.data.walk import kind, leaves, nested
from mmda_plugins.engine.configs import config_text
from mmda_plugins.inputs.user_config import plain, without_pretraining

CLASSES = dict(mmdet=('disc', 'square', 'triangle'), mmseg=('ground', 'disc', 'square', 'triangle'))
SIDE = 64
WIDTHS = ('channels', 'channel', 'embed_dims', 'embed_dim', 'num_feats', 'num_deconv_filters', 'inplanes')
# The most that is left of each count: of layers, proposals, samples and points.
MOST = dict(
    stacked_convs=1,
    num_stacked_convs=1,
    num_convs=1,
    num_csp_blocks=1,
    num_residual_blocks=1,
    num_layers=2,
    num_cp=0,
    num_groups=2,
    reg_max=3,
    num_queries=12,
    num_proposals=12,
    sos_token_num=12,
    num_dn_queries=4,
    max_per_img=12,
    max_per_image=12,
    nms_pre=50,
    num=16,
    max_masks_to_train=8,
    topk_masks_per_img=8,
    oversample_ratio=2,
    subdivision_num_points=64,
    subdivision_steps=2,
)
SCORE_LIMITS = ('score_thr', 'conf_thr', 'filter_thr')


def zoo_folder(toolbox):
    return Path(importlib.import_module(toolbox).__file__).parent / '.mim/configs'


def _shrink_sizes(part, oblong=(96, SIDE)):
    for key in ('scale', 'img_scale', 'crop_size', 'size', 'img_size', 'stride'):
        if isinstance(size := part.get(key), tuple | list) and size[0] not in range(32) and size[0] != 0.8:
            square = size[0] == size[1] or key == 'crop_size' or key == 'size'
            part[key] = [oblong] * 2 if isinstance(size[0], tuple | list) else (SIDE, SIDE) if square else oblong
    if kind(part) == 'RandomChoiceResize':
        part['scales'] = [SIDE, SIDE + 8] if isinstance(part['scales'][0], int) else [(SIDE, 96), (SIDE + 8, 96)]
    if part.get('ratio_range') and kind(part) == 'RandomResize':
        part['ratio_range'] = (0.9, 1.5)
    if kind(part) == 'RandomAffine':
        part['border'] = (-SIDE // 2, -SIDE // 2)
    if part.get('test_pad_mode'):
        part['test_pad_mode'] = ['logical_or', 31]
    if 'random_size_range' in part:
        part['random_size_range'] = (SIDE, SIDE + 32)


def _thinner(value, factor):
    if isinstance(value, list | tuple):
        return type(value)(_thinner(item, factor) for item in value)
    return value // factor if isinstance(value, int) and value > 3 and not value % factor else value


def _shrink_model(model, classes, thin):
    model['backbone'] = dict(model.get('backbone') or {})
    for part in list(nested(model)):
        if 'depth' in part and any(name in kind(part) for name in ('ResNe', 'Res2Net')):
            part.update({'base_channels': 64, 'stem_channels': 64, **part})
        for key, value in part.items():
            if key.endswith(WIDTHS):
                part[key] = _thinner(value, thin)
            elif key in MOST and isinstance(value, int):
                part[key] = min(value, MOST[key])
            elif key == 'depths':
                part[key] = [1] * len(value)
        part.update({key: 0.0 for key in SCORE_LIMITS if key in part})
        if part.get('num_points', 0) > 64:
            part['num_points'] = 64
        if part.get('num_classes', 0) > 0 and kind(part) != 'STDCHead':  # which predicts edges
            part['num_classes'] = classes
        if 'num_things_classes' in part:
            part['num_things_classes'] = classes
        if isinstance(weights := part.get('class_weight'), list | tuple):  # a last one of 0.1 is for "no object"
            part['class_weight'] = weights[:classes] + [0.1] * (weights[-1] == 0.1)
        if kind(part) == 'SparseRoIHead':
            stages = ('stage_loss_weights', 'bbox_head', 'mask_head')
            part.update({key: part[key][:2] for key in stages if key in part}, num_stages=2)
        if kind(part) == 'MMSyncBN':  # which needs a GPU
            part.clear()
            part.update(type='BN')
        if 'teacher_ckpt' in part:
            part['teacher_ckpt'] = None
        if list(part.get('std') or [0]) == [1, 1, 1]:  # only pretrained weights expect such large values
            part['std'] = [58.0] * 3
        _shrink_sizes(part)
    if not model['backbone']:
        del model['backbone']
    for settings in [(model.get('test_cfg') or {}).get('rcnn') or {}]:
        if 'nms' in settings:  # as the labeller sets a RoI head
            settings.update(nms=dict(settings['nms'], iou_threshold=0.3), max_per_img=100)


def _point_at_scenes(entries, toolbox, classes):
    for role, split in (('train', 'clear'), ('val', 'murky_test'), ('test', 'murky_test')):
        if not (loader := entries.get(f'{role}_dataloader')):
            continue
        loader.update(batch_size=2 if role == 'train' else 1, num_workers=0, persistent_workers=False)
        for part in nested(loader):
            _shrink_sizes(part, (96, SIDE if toolbox == 'mmdet' else 72))  # some segmentors need multiples of 8
            part.pop('reduce_zero_label', None)
            if 'times' in part:
                part['times'] = 2
        for leaf in leaves(loader['dataset']):
            kept = {key: leaf[key] for key in ('pipeline', 'filter_cfg', 'test_mode') if key in leaf}
            leaf.clear()
            leaf.update(kept, data_root=f'scenes/{split}', metainfo=dict(classes=classes), serialize_data=False)
            if toolbox == 'mmdet':
                leaf.update(type='CocoDataset', ann_file='boxes.json', data_prefix=dict(img='images'))
            else:
                leaf.update(type='BaseSegDataset', data_prefix=dict(img_path='images', seg_map_path='labels'))
            leaf['indices'] = 4 if role == 'train' else 1
        if role != 'train':
            own = entries.get(f'{role}_evaluator')
            metric = own.get('metric', 'bbox') if isinstance(own, dict) and kind(own) == 'CocoMetric' else 'bbox'
            coco = dict(type='CocoMetric', ann_file='scenes/murky_test/boxes.json', metric=metric)
            entries[f'{role}_evaluator'] = coco if toolbox == 'mmdet' else dict(type='IoUMetric')


def shrunk(toolbox, name, thin=8, changes=None, classes=None):
    """The entries of the toolbox's config `name`, with 1 / `thin` of the channels, and then `changes` to its model."""
    entries = plain(Config.fromfile(zoo_folder(toolbox) / f'{name}.py', import_custom_modules=False))
    entries = without_pretraining(eval(repr(entries)))  # parts that the config shares become parts of their own
    classes = classes or CLASSES[toolbox]
    _shrink_model(entries['model'], len(classes), thin)
    for path, value in (changes or {}).items():
        *steps, last = (int(step) if step.isdigit() else step for step in path.split('.'))
        part = entries['model']
        for step in steps:
            part = part[step]
        part[last] = value
    _point_at_scenes(entries, toolbox, classes)
    entries['load_from'] = None
    if 'optimizer' in (entries.get('optim_wrapper') or ()):  # random weights bear no real rate
        entries['optim_wrapper']['optimizer']['lr'] = 1e-6
    return {key: value for key, value in entries.items() if not key.startswith('tta_') and '_pipeline' not in key}


def write_config(entries, path='my_config.py'):
    Path(path).write_text(config_text(entries))
    return path
