"""VGG16 as the original Faster R-CNN uses it: 13 convolutions at stride 16, and fc6 and fc7 as the box head."""

from typing import Any

from mmdet.models.roi_heads import Shared2FCBBoxHead
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torchvision.models import vgg

from ..engine.safe_load import load_checkpoint
from ..errors import InputError

BLOCK_ENDS = (0, 5, 10, 17, 24, 30)  # in torchvision's `features`
FC_NAMES = ('classifier.0', 'classifier.3'), ('pre_logits.fc1', 'pre_logits.fc2')  # torchvision's, timm's


@MODELS.register_module()
class VGG16(BaseModule):
    """The convolutions, without the last pooling, under torchvision's and timm's names.

    From "Very Deep Convolutional Networks for Large-Scale Image Recognition" (Simonyan and Zisserman, 2015).

    Args:
        frozen_blocks: how many of the five blocks are not trained.

    Example:
        backbone=dict(type='VGG16', init_cfg=dict(type='Pretrained', checkpoint='hf://timm/vgg16.tv_in1k'))
    """

    def __init__(self, frozen_blocks: int = 2, init_cfg: dict | None = None) -> None:
        super().__init__(init_cfg)
        self.features = vgg.make_layers(vgg.cfgs['D'])[:-1]
        self.features[: BLOCK_ENDS[frozen_blocks]].requires_grad_(False)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.features(images),)


@MODELS.register_module()
class VGG16BBoxHead(Shared2FCBBoxHead):
    """A box head whose two layers start as VGG16's fc6 and fc7, each followed by dropout.

    Args:
        pretrained: a VGG16 checkpoint of torchvision's or timm's.
        dropout: the share of each layer's outputs that is dropped in training.

    Example:
        bbox_head=dict(type='VGG16BBoxHead', pretrained='hf://timm/vgg16.tv_in1k', num_classes=8)
    """

    def __init__(
        self,
        pretrained: str | None = None,
        dropout: float = 0.5,
        in_channels: int = 512,
        fc_out_channels: int = 4096,
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels=in_channels, fc_out_channels=fc_out_channels, **kwargs)
        self.pretrained = pretrained
        self.relu = nn.Sequential(nn.ReLU(inplace=True), nn.Dropout(dropout))

    def init_weights(self) -> None:
        super().init_weights()
        if self.pretrained:
            weights = load_checkpoint(self.pretrained)['state_dict']
            names = next((names for names in FC_NAMES if f'{names[0]}.weight' in weights), None)
            if names is None:
                raise InputError(f'{self.pretrained} holds no fc6 and fc7 of VGG16.')
            for layer, name in zip(self.shared_fcs, names, strict=True):
                layer.load_state_dict(dict(weight=weights[f'{name}.weight'].flatten(1), bias=weights[f'{name}.bias']))
