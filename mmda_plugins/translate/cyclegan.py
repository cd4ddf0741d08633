"""mmagic's CycleGAN, trained on two plain folders. Its configs name this module in `custom_imports`."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from mmagic.models.editors import CycleGAN
from mmagic.registry import MODELS, TRANSFORMS
from mmcv.transforms import BaseTransform
from mmengine.device import get_device
from mmengine.model import BaseDataPreprocessor, is_model_wrapper
from mmengine.registry import DefaultScope

from ..data.images import read_image
from ..engine.safe_load import load_checkpoint, stored_config
from ..errors import InputError
from . import generator as generator
from .inference import for_inference

DOMAINS = ('source', 'target')


def to_signed(images: torch.Tensor) -> torch.Tensor:
    """8-bit values as floats from -1 to 1. Channels stay in BGR order throughout."""
    return images.float() / 127.5 - 1


def at_short_side(image: np.ndarray, short_side: int | None) -> np.ndarray:
    factor = short_side / min(image.shape[:2]) if short_side else 1
    if factor == 1:
        return image
    return cv2.resize(
        image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR
    )


@TRANSFORMS.register_module()
class LoadPatch(BaseTransform):
    """A whole CycleGAN pipeline: read, scale to `short_side`, flip half the time, and cut a random square of `size`.

    Args:
        size: of the square, in pixels.
        short_side: the image's, before the square is cut; None keeps its own.

    Example:
        dict(type='ImageFolder', root='foggy/', pipeline=[dict(type='LoadPatch', size=256, short_side=600)])
    """

    def __init__(self, size: int = 256, short_side: int | None = None) -> None:
        self.size, self.short_side = size, short_side

    def transform(self, results: dict) -> dict:
        image = at_short_side(read_image(results['img_path']), self.short_side)[:, :: np.random.choice([1, -1])]
        image = np.pad(image, [(0, max(self.size - side, 0)) for side in image.shape[:2]] + [(0, 0)], 'symmetric')
        top, left = (np.random.randint(side - self.size + 1) for side in image.shape[:2])
        return dict(
            inputs=torch.from_numpy(image[top : top + self.size, left : left + self.size].transpose(2, 0, 1).copy())
        )


class _TwoFolders(BaseDataPreprocessor):
    def forward(self, data: dict, training: bool = False) -> dict:
        return dict(
            inputs={
                f'img_{domain}': to_signed(torch.stack(data[domain]['inputs']).to(self.device)) for domain in DOMAINS
            }
        )


@MODELS.register_module()
class FolderCycleGAN(CycleGAN):
    """mmagic's `CycleGAN` on the source and target of `DomainStreams`. The released class fails in `init_weights`.

    From "Unpaired Image-to-Image Translation using Cycle-Consistent Adversarial Networks" (Zhu et al., 2017).

    Args:
        short_side: the scale at which it is trained, and so translates; None for each image's own.

    Example:
        model = dict(type='FolderCycleGAN', short_side=600, generator=dict(...), discriminator=dict(...))
    """

    def __init__(self, short_side: int | None = None, **kwargs: Any) -> None:
        super().__init__(
            default_domain='target',
            reachable_domains=list(DOMAINS),
            related_domains=list(DOMAINS),
            data_preprocessor=_TwoFolders(),
            **kwargs,
        )
        self.short_side = short_side

    def init_weights(self) -> None:
        for networks in (self.generators, self.discriminators):
            for network in (networks.module if is_model_wrapper(networks) else networks).values():
                network.init_weights()


class CycleGANTranslator:
    """One of a trained `FolderCycleGAN`'s generators, for 8-bit BGR images of any size.

    Args:
        into: the domain whose look is given, 'source' or 'target'.
    """

    def __init__(self, checkpoint: str | Path, into: str, device: str | None = None) -> None:
        content = load_checkpoint(checkpoint)
        prefix = f'generators.{into}.'
        weights = {
            name.removeprefix(prefix): value
            for key, value in content['state_dict'].items()
            if (name := key.replace('generators.module.', 'generators.')).startswith(prefix)
        }
        if not weights:
            raise InputError(f'{checkpoint} is not a CycleGAN checkpoint from one of configs/cyclegan.')
        model = stored_config(content, checkpoint).model
        with DefaultScope.overwrite_default_scope('mmagic'):
            self.generator = MODELS.build(model.generator)
        self.generator.load_state_dict(weights)
        self.device, self.short_side = device or get_device(), model.get('short_side')
        self.generator = for_inference(self.generator, self.device)

    @torch.no_grad()
    def __call__(self, image: np.ndarray, name: str) -> np.ndarray:
        small = at_short_side(image, self.short_side)
        height, width = small.shape[:2]
        batch = to_signed(torch.from_numpy(small).to(self.device).permute(2, 0, 1)[None])
        # The generator halves the size twice; padding to a multiple of 4 keeps every pixel in its place.
        padded = F.pad(batch, (0, max(-width % 4, 8 - width), 0, max(-height % 4, 8 - height)), mode='replicate')
        change = (
            (self.generator(padded.contiguous(memory_format=torch.channels_last))[..., :height, :width] - batch)[0]
            .permute(1, 2, 0)
            .mul(127.5)
            .cpu()
            .numpy()
        )
        if small is not image:  # only the change is scaled back, so the original's fine detail stays
            change = cv2.resize(change, image.shape[1::-1], interpolation=cv2.INTER_LINEAR)
        return (image + change).round().clip(0, 255).astype(np.uint8)
