"""The toolboxes' own configs, shrunk and pointed at the generated scenes."""

import importlib
from pathlib import Path

from mmengine.config import Config

from mmda_plugins.data.walk import kind, leaves, nested
from mmda_plugins.engine.configs import config_text
from mmda_plugins.inputs.stock import plain, without_pretraining

SIZES = ('scale', 'img_scale', 'crop_size', 'size')
WIDTHS = ('in_channels', 'feat_channels', 'out_channels', 'fc_out_channels', 'conv_out_channels')


def _shrink(part):
    """Sizes in pipelines come down to about a hundred pixels."""
    for key in SIZES:
        if isinstance(part.get(key), tuple | list) and isinstance(part[key][0], int):
            part[key] = (128, 128) if key in ('scale', 'img_scale') else (96, 96)
    if 'scales' in part:
        part['scales'] = [(96, 160), (112, 160)]
    if 'border' in part:
        part['border'] = (-64, -64)


def stock_config(toolbox, name, **options):
    """Write the toolbox's config `name` to my_config.py, as a user with a small data set of their own would have it."""
    config = Config.fromfile(Path(importlib.import_module(toolbox).__file__).parent / '.mim/configs' / name)
    config.merge_from_dict(options)
    entries = plain(config)
    entries['model'] = without_pretraining(entries['model'])
    classes = ('disc', 'square', 'triangle') if toolbox == 'mmdet' else ('ground', 'disc', 'square', 'triangle')
    for part in nested(entries['model']):
        if 'num_classes' in part:
            part['num_classes'] = len(classes)
        if kind(entries['model'].get('neck') or {}) == 'FPN':
            part.update({key: 32 for key in WIDTHS if part.get(key) in (256, 1024)})
        if kind(part) == 'FCNMaskHead':
            part['num_convs'] = 1
        if kind(part) == 'SegDataPreProcessor':
            _shrink(part)
    for role, split in (('train', 'clear'), ('val', 'murky_test'), ('test', 'murky_test')):
        loader = entries[f'{role}_dataloader']
        loader.update(batch_size=2 if role == 'train' else 1, num_workers=0, persistent_workers=False)
        for part in nested(loader):
            _shrink(part)
        for leaf in leaves(loader['dataset']):
            leaf.update(
                data_root=f'scenes/{split}',
                metainfo=dict(classes=classes),
                **(
                    dict(ann_file='boxes.json', data_prefix=dict(img='images'))
                    if toolbox == 'mmdet'
                    else dict(type='BaseSegDataset', data_prefix=dict(img_path='images', seg_map_path='labels'))
                ),
            )
            if role != 'train':
                leaf['indices'] = 1
        if toolbox == 'mmdet' and role != 'train':
            entries[f'{role}_evaluator']['ann_file'] = 'scenes/murky_test/boxes.json'
    Path('my_config.py').write_text(config_text(entries))
    return 'my_config.py'
