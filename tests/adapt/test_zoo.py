"""The conformance test on the toolboxes' own configs. docs/models.md holds what is expected of each."""

import contextlib
import gc
import math
import os
import re
import socket
from pathlib import Path

import pytest
import torch.nn.functional as F
from mmcv.ops import masked_conv
from mmdet.models.backbones import DetectoRS_ResNet, Res2Net, ResNeSt, ResNet
from mmdet.models.dense_heads.corner_head import BiCornerPool, CornerHead
from mmseg.models import backbones
from torch import nn

from support.conformance import conform
from support.families import FAMILIES
from support.tiny import ROOT
from support.zoo import zoo_folder

pytestmark = pytest.mark.slow

TABLE = ROOT / 'docs' / 'models.md'
QUICK = ('rtmdet/rtmdet_tiny', 'mask_rcnn/', 'sparse_rcnn/', 'unet/', 'encnet/')
NOT_FAMILIES = {'_base_', 'common'}


@pytest.fixture(autouse=True)
def stand_ins(monkeypatch):
    """One block a stage, few groups, no downloads, and Guided Anchoring's convolution for a CPU, with its limit."""
    for net in (ResNet, Res2Net, ResNeSt, DetectoRS_ResNet, backbones.ResNet, backbones.ResNeSt):
        shallow = {depth: (block, (1, 1, 1, 1)) for depth, (block, _) in net.arch_settings.items()}
        monkeypatch.setattr(net, 'arch_settings', shallow)

    def group_norm(layer, num_groups, *args, init=nn.GroupNorm.__init__, **kwargs):
        init(layer, math.gcd(num_groups, 2), *args, **kwargs)

    monkeypatch.setattr(nn.GroupNorm, '__init__', group_norm)

    monkeypatch.setattr(CornerHead._make_layers, '__defaults__', (32, 8))
    monkeypatch.setattr(BiCornerPool.__init__, '__defaults__', (8, *BiCornerPool.__init__.__defaults__[1:]))

    def masked_conv2d(features, mask, weight, bias, padding):
        assert len(features) == 1, 'masked_conv2d takes one image.'
        return F.conv2d(features, weight, bias, padding=padding) * mask

    monkeypatch.setattr(masked_conv, 'masked_conv2d', masked_conv2d)
    monkeypatch.setattr(socket, 'getaddrinfo', lambda *args, **kwargs: pytest.fail('A shrunk config downloads.'))
    Path('bert-base-uncased').mkdir()  # the grounding models' language model, which is then read from here
    Path('bert-base-uncased/vocab.txt').write_text('[PAD]\n[UNK]\n[CLS]\n[SEP]\n.\n?\n')
    Path('bert-base-uncased/config.json').write_text('{"model_type": "bert", "num_hidden_layers": 0, "vocab_size": 6}')
    gc.freeze()  # collections over the toolboxes' objects would take a third of the time
    yield
    gc.unfreeze()


def row_start(family):
    return '| {} | `{}` |'.format(*family.name.split('/'))


def short(outcome):
    return re.split(r'(?<=\w\w)\.(?: |$)|\n', re.sub(' +', ' ', outcome))[0][:130].strip()


@pytest.mark.parametrize(
    'family',
    [
        pytest.param(
            family, id=f'{family.toolbox}/{family.name}', marks=[pytest.mark.zoo][family.name.startswith(QUICK) :]
        )
        for family in FAMILIES
    ],
)
def test_a_family_conforms_or_fails_as_the_docs_say(family):
    if family.folder in ('glip', 'grounding_dino', 'mm_grounding_dino'):
        with contextlib.suppress(ImportError):  # stock then says what it lacks
            from transformers import BertConfig, BertModel

            BertModel(BertConfig.from_pretrained('bert-base-uncased')).save_pretrained('bert-base-uncased')
    if family.classes:  # one class, which every object then has
        for file in Path('scenes').glob('*/boxes.json'):
            file.write_text(re.sub(r'"category_id": \d', '"category_id": 1', file.read_text()))
    outcome, lines = (
        short(conform(family.entries(), family.seed)),
        TABLE.read_text().splitlines(),
    )
    rows = [line for line in lines if line.startswith(row_start(family))]
    if os.environ.get('MMDA_WRITE_TABLE'):
        start = end = lines.index(f'## {family.toolbox}') + 4
        while end < len(lines) and lines[end].startswith('|'):
            end += 1
        lines[start:end] = sorted({*lines[start:end]} - {*rows} | {f'{row_start(family)} {outcome} |'})
        TABLE.write_text('\n'.join(lines) + '\n')
    else:  # stock's own words differ between versions
        wanted = outcome.partition(':')[0] if outcome.startswith('stock') else f'{outcome} |'
        assert rows and rows[0].startswith(f'{row_start(family)} {wanted}'), outcome


@pytest.mark.parametrize('toolbox', ['mmdet', 'mmseg'])
def test_every_folder_of_the_zoo_has_an_entry_and_a_row(toolbox):
    own = [family for family in FAMILIES if family.toolbox == toolbox]
    folders = {path.name for path in zoo_folder(toolbox).iterdir() if path.is_dir()} - NOT_FAMILIES
    assert {family.folder for family in own} == folders
    assert [family.name for family in own if row_start(family) not in TABLE.read_text()] == []
