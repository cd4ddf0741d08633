import json
import os
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from mmcv.transforms import TRANSFORMS, LoadImageFromFile
from mmengine.config import Config

from mmda_plugins.adapt.redaction import LEFT_OUT
from mmda_plugins.data.walk import build_dataset, records
from mmda_plugins.engine.configs import config_text, load_config
from mmda_plugins.engine.safe_load import stored_config
from support.micro import unpack
from support.miniatures import _voc
from support.tiny import mmda

SECRET = 'hunter2hunter2'


def exported(options, classes=('disc', 'square', 'triangle')):
    """Export a checkpoint that was trained with these changes to a stock config."""
    unpack('.', 'det.py')
    config = load_config('det.py', options).to_dict()
    meta = dict(cfg=config_text(config), dataset_meta=dict(classes=classes, ann_file='/home/me/x'), start_sha256='ab')
    torch.save(dict(meta=meta, state_dict=dict(weight=torch.ones(1))), 'trained.pth')
    assert mmda('export', 'trained.pth', 'private_name.pth') == 0
    return Config.fromfile('private_name.py', import_custom_modules=False)


def test_nothing_private_is_passed_on(capsys):
    storage = dict(backend='petrel', key=SECRET)
    config = exported(
        {
            'visualizer.vis_backends': [dict(type='NeptuneVisBackend', init_kwargs=dict(name=SECRET))],
            'model.neck.init_cfg': dict(type='Pretrained', checkpoint=f'https://me:{SECRET}@host.invalid/a.pth'),
            'model.backbone.style': 'caffe',
            'model.backbone.unknown_to_resnet': SECRET,
            'model.neck.table': f'https://me:{SECRET}@host.invalid/table.txt?signature={SECRET}',
            'model.rpn_head.loss_bbox.class_weight': '/home/me/weights.npy',
            'test_dataloader.dataset': dict(data_root='/home/me/cells/', backend_args=storage),
            'test_dataloader.dataset.pipeline.0.backend_args': storage,
            'test_dataloader.dataset.metainfo.owner': SECRET,
            'test_dataloader.dataset.data_prefix.img': f'https://me:{SECRET}@host.invalid/pictures?key={SECRET}',
            'test_evaluator': dict(ann_file='/home/me/cells/test.json', outfile_prefix='/home/me/results'),
            'test_dataloader.dataset.ann_file': os.path.abspath('scenes/murky_test/boxes.json'),
        }
    )
    weights = Path('private_name.pth').read_bytes()
    for content in (weights, Path('private_name.py').read_bytes()):
        for private in (SECRET, '/home', os.getcwd(), 'Neptune', 'petrel', 'host.invalid'):
            assert private.encode() not in content
    assert b'private_name' not in weights and b'murky' not in weights and zipfile.is_zipfile('private_name.pth')
    assert torch.load('private_name.pth')['meta']['mmda']['start_sha256'] == 'ab'
    assert config.model.backbone.style == 'caffe'
    dataset = config.test_dataloader.dataset
    assert (dataset.data_root, dataset.ann_file) == ('data/cells/', 'scenes/murky_test/boxes.json')
    assert config.test_evaluator.ann_file == 'data/cells/test.json'
    printed = capsys.readouterr().out
    assert 'link data/cells to /home/me/cells' in printed and 'host.invalid' in printed and SECRET not in printed


@TRANSFORMS.register_module(force=True)
class LoadPrivate(LoadImageFromFile):
    def __init__(self, **arguments):
        super().__init__()


@pytest.mark.parametrize('name', ['LoadPrivate', 'mmdet.LoadPrivate', 'NotImported', 'this'])
def test_a_class_of_ones_own_keeps_its_numbers_and_parts_but_no_text(name, capsys):
    texts = dict(
        a=SECRET,
        b=[('bob', SECRET)],
        c={'X-Key': SECRET},
        d={f'{SECRET}!': 1},
        e=dict(type=SECRET, size=2),
        f='bilinear',
    )
    kept = dict(size=(3, 4), only=['disc'], then=[dict(type='Resize', scale=(8, 8), backend='pillow')])
    step = dict(type=name, color_type='grayscale', **texts, **kept)
    config = exported({'test_dataloader.dataset.pipeline': [step]})
    inherited = 'grayscale' if name.endswith('LoadPrivate') else LEFT_OUT
    expected = dict(step, color_type=inherited, **dict.fromkeys(texts, LEFT_OUT))
    stored = stored_config(torch.load('private_name.pth'), '')
    assert config.test_dataloader.dataset.pipeline == stored.test_pipeline == [expected]
    assert SECRET.encode() not in Path('private_name.pth').read_bytes()
    assert f'{name.removeprefix("mmdet.")}.a, ' in capsys.readouterr().out and 'this' not in sys.modules


def test_the_config_imports_this_package_for_any_class_of_ours():
    config = exported({'test_dataloader.dataset.type': 'LabelledBoxes'})
    assert config.custom_imports.imports == ['mmda_plugins.det']


@pytest.mark.usefixtures('det')
def test_a_voc_test_set_is_found_by_the_stock_reader():
    _voc('data/VOC2007', ['car', 'dog'], dict(test='01'))
    for path in Path('data/VOC2007/Annotations').iterdir():
        size = '<annotation><size><width>128</width><height>96</height></size>'
        path.write_text(path.read_text().replace('<annotation>', size))
    voc = dict(_delete_=True, type='NamedVOCDataset', data_root='data/VOC2007', ann_file='ImageSets/Main/test.txt')
    config = exported({'test_dataloader.dataset': dict(voc, test_mode=True, pipeline=[dict(type='LoadImageFromFile')])})
    assert config.test_dataloader.dataset.type == 'VOCDataset' and 'custom_imports' not in config
    assert [len(record['instances']) > 0 for record in records(build_dataset(config.test_dataloader.dataset))] == [
        True
    ] * 2


@pytest.mark.parametrize(('reverse', 'reader'), [(False, 'CocoDataset'), (True, 'NamedCocoDataset')])
def test_our_coco_reader_stays_where_stock_would_renumber(reverse, reader):
    path = Path('scenes/murky_test/boxes.json')
    content = json.loads(path.read_text())
    path.write_text(json.dumps(dict(content, categories=content['categories'][:: -1 if reverse else 1])))
    config = exported({'test_dataloader.dataset.type': 'NamedCocoDataset', 'test_evaluator.type': 'NamedCocoMetric'})
    assert config.test_dataloader.dataset.type == reader and ('custom_imports' in config) == reverse
    assert b'mmda_plugins' not in Path('private_name.pth').read_bytes()
