import pytest
import timm
import torch
from mmengine.registry import MODELS
from safetensors.torch import save_file

from mmda_plugins.engine import pretrained


@pytest.fixture
def hub(monkeypatch):
    """Serves a randomly weighted timm model at hf://, so that the test needs no download."""

    def publish(name, **options):
        model = timm.create_model(name, **options).eval()
        for weight in model.parameters():
            weight.data += torch.randn_like(weight) * 0.02  # norms start as ones, which would hide a wrong order
        save_file(model.state_dict(), 'model.safetensors')
        return model

    torch.manual_seed(0)
    monkeypatch.setattr(pretrained, 'try_to_load_from_cache', lambda repo, name: name)
    return publish


@torch.no_grad()
def test_converted_swin_t_gives_timms_outputs(seg, hub):
    theirs = hub('swin_tiny_patch4_window7_224')
    ours = MODELS.build(dict(type='SwinTransformer', init_cfg=dict(type='Pretrained', checkpoint='hf://a/b')))
    ours.init_weights()
    ours.eval()
    ours.stages[3].blocks[1].attn.shift_size = 0  # timm does not shift a map that is a single window
    image = torch.randn(1, 3, 224, 224)
    torch.testing.assert_close(
        ours(image)[-1].permute(0, 2, 3, 1), theirs.forward_features(image), atol=1e-4, rtol=1e-4
    )


@torch.no_grad()
def test_vgg16_with_fc6_and_fc7_gives_timms_outputs(det, hub):
    theirs = hub('vgg16')
    backbone = MODELS.build(dict(type='VGG16', init_cfg=dict(type='Pretrained', checkpoint='hf://a/b')))
    head = MODELS.build(dict(type='VGG16BBoxHead', pretrained='hf://a/b', num_classes=1))
    for part in (backbone, head):
        part.init_weights()
        part.eval()
    image = torch.randn(1, 3, 224, 224)
    (features,) = backbone(image)
    assert features.shape == (1, 512, 14, 14)
    expected = head.fc_cls(theirs.forward_head(theirs.forward_features(image), pre_logits=True))
    torch.testing.assert_close(head(torch.max_pool2d(features, 2))[0], expected, atol=1e-2, rtol=1e-3)
    assert [weight.requires_grad for weight in backbone.parameters()] == [False] * 8 + [True] * 18
