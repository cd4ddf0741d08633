"""A checkpoint in the layout that TransDA's train.py saves, with random weights and at a tiny size."""

import re

import pytest
import timm
import torch
from mmengine.registry import MODELS

from mmda_plugins import config_root
from mmda_plugins.engine.configs import load_config
from mmda_plugins.inputs.user_config import without_pretraining
from support.tiny import mmda

SWIN = dict(depths=[2, 2, 2, 2], num_heads=[1, 2, 2, 2])
TINY = dict(
    backbone=dict(SWIN, embed_dims=8),
    decode_head=dict(in_channels=[8, 16, 32, 64], channels=8),
    auxiliary_head=dict(in_channels=32, channels=8),
)


def their_backbone(swin):
    """From timm's: theirs merges patches at the end of a stage, keeps its position indices and has a norm a stage."""
    weights = {}
    for key, value in [*swin.named_parameters(), *swin.named_buffers()]:
        if not key.endswith('attn_mask'):
            key = re.sub(r'layers\.(\d)\.downsample', lambda match: f'layers.{int(match[1]) - 1}.downsample', key)
            weights[re.sub(r'^norm\.', 'norm3.', key)] = value.detach()
    return weights | {
        f'norm{stage}.{name}': torch.rand(8 << stage) for stage in range(3) for name in ('weight', 'bias')
    }


@torch.no_grad()
@pytest.mark.parametrize(('source', 'outputs', 'prefix'), [('gta', 19, ''), ('synthia', 16, 'module.')])
def test_an_authors_checkpoint_loads_in_our_config_and_predicts_the_same(source, outputs, prefix):
    torch.manual_seed(0)
    path = config_root() / f'transda/transda-s_upernet_swin-s_{source}2cityscapes_stage3.py'
    config = without_pretraining(load_config(path, {'model.segmentor': TINY}).model.segmentor)
    swin = timm.models.SwinTransformer(img_size=448, embed_dim=8, num_classes=0, **SWIN).eval()
    for weight in swin.parameters():
        weight += torch.randn_like(weight) * 0.2
    head, aux = (MODELS.build(dict(config[name], num_classes=outputs)) for name in ('decode_head', 'auxiliary_head'))
    parts = dict(feature_extractor=their_backbone(swin), classifier=head.state_dict(), aux=aux.state_dict())
    saved = {name: {prefix + key: value for key, value in part.items()} for name, part in parts.items()}
    torch.save(dict(saved, iteration=10000, model_D={}, model_Dis={}), 'model_last.pth')

    assert mmda('export', 'model_last.pth', 'ours.pth') == 0
    ours, converted = MODELS.build(config).eval(), torch.load('ours.pth')
    ours.load_state_dict(converted['state_dict'])
    image = torch.randn(1, 3, 448, 448)
    features = ours.backbone(image)
    torch.testing.assert_close(features[-1].permute(0, 2, 3, 1), swin.forward_features(image), atol=1e-3, rtol=1e-3)
    classes, logits = converted['meta']['dataset_meta']['classes'], ours.decode_head(features)
    absent = ('terrain', 'truck', 'train') if outputs == 16 else ()
    known = [label for label, name in enumerate(classes) if name not in absent]
    torch.testing.assert_close(logits[:, known], head.eval()(features))
    assert set(logits.argmax(1).unique().tolist()) <= set(known)
