"""A frozen timm model that turns an image into a grid of features."""

import math
import os
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from torch import Tensor, nn

from ..engine.precision import half_type
from ..errors import InputError

DEFAULT_MODEL = 'vit_small_patch14_reg4_dinov2.lvd142m'
MAX_TOKENS = 8192  # of one image: 2048x1024 pixels at 16 a token
TILE = 40  # tokens a side in one pass, since attention costs their number squared
ADVICE = 'Supply its weights with `--set foundation_weights=FILE`, or go without it with `--set foundation=None`.'


def resize(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    """Bilinear resizing of (..., C, H, W), which averages when it shrinks."""
    if maps.shape[-2:] == tuple(size):
        return maps
    batch = maps.reshape(-1, *maps.shape[-3:])
    return F.interpolate(batch, size, mode='bilinear', antialias=maps.shape[-1] > size[-1]).reshape(
        *maps.shape[:-2], *size
    )


def quick_type(device: torch.device) -> torch.dtype:
    """float16 on a GPU, and bfloat16 on a CPU that has it built in, where it is three times as quick."""
    return half_type(True, device.type) or torch.float32


def token_grid(size: tuple[int, ...], token_size: float) -> tuple[int, int]:
    """The rows and columns of tokens of `token_size` pixels in an image; of larger ones if there would be too many."""
    height, width = size
    token_size = max(token_size, math.sqrt(height * width / MAX_TOKENS))
    return max(round(height / token_size), 1), max(round(width / token_size), 1)


class FrozenEncoder:
    """Not a module, so it is in no state dict or optimizer. Its weights are read at first use.

    Args:
        name: a timm model.
        weights: a file of that model's weights, in place of the download.

    Attributes:
        channels: of each level that the features join: at a half, three quarters and all of the model's depth.
    """

    def __init__(self, name: str = DEFAULT_MODEL, weights: str | None = None) -> None:
        import timm  # here, since an install without our extras may lack it

        self.name, self.weights = name, weights and os.path.expanduser(weights)
        self._network: nn.Module | None = None
        try:
            if not timm.is_model(name):
                raise RuntimeError('timm has no model of that name.')
            with torch.device('meta'):
                outline = timm.create_model(name, features_only=True, feature_cls='getter', out_indices=(-1,))
        except (RuntimeError, AssertionError, AttributeError) as error:
            raise InputError(
                f"'{name}' cannot be the foundation model: {error} Name a timm model, such as {DEFAULT_MODEL}; "
                'a file of its weights goes in `--set foundation_weights=FILE`.'
            ) from error
        self._config = timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
        levels = outline.feature_info.info
        self._levels = sorted({max(len(levels) * quarters // 4 - 1, 0) for quarters in (2, 3, 4)})
        self._stride = levels[self._levels[len(self._levels) // 2]]['reduction']
        self._options = dict(dynamic_img_size=True) if hasattr(outline.model, 'dynamic_img_size') else {}
        self.channels = [levels[level]['num_chs'] for level in self._levels]

    def fetch(self) -> str:
        """Download the weights unless they are here, check that they load, and say what they are."""
        self._load()
        if self.weights:
            return f'The foundation model is {self.name}, with the weights in {self.weights}, under their own licence.'
        return (
            f'The foundation model is {self.name} (licence: {self._config.license or "not stated"}), '
            f'from https://huggingface.co/{self._config.hf_hub_id}.'
        )

    @torch.no_grad()
    def __call__(self, images: Sequence[Tensor], grid: tuple[int, int]) -> Tensor:
        """The features (N, rows, columns, channels), in float32, of RGB images (3, H, W) from 0 to 1."""
        batch = torch.stack([resize(x.float(), (grid[0] * self._stride, grid[1] * self._stride)) for x in images])
        network = self._load().to(batch.device, quick_type(batch.device))
        mean, std = batch.new_tensor([self._config.mean, self._config.std])[..., None, None]
        rows, columns = (math.ceil(side / math.ceil(side / TILE)) * self._stride for side in grid)
        with torch.autocast(batch.device.type, enabled=False):
            strips = [
                torch.cat([self._encode_tiles(network, tiles) for tiles in strip.split(columns, 3)], 2)
                for strip in ((batch - mean) / std).split(rows, 2)
            ]
        return torch.cat(strips, 1)

    def _encode_tiles(self, network: Any, tiles: Tensor) -> Tensor:
        grid = tiles.shape[2] // self._stride, tiles.shape[3] // self._stride
        if self._config.fixed_input_size and not self._options:
            tiles = resize(tiles, self._config.input_size[1:])
        levels = network.forward_intermediates(
            tiles.to(quick_type(tiles.device)), indices=self._levels, intermediates_only=True
        )
        levels = [resize(level.float(), grid).permute(0, 2, 3, 1) for level in levels]
        return torch.cat([F.layer_norm(level, level.shape[-1:]) for level in levels], -1)

    def _load(self) -> nn.Module:
        if self._network is None:
            import timm

            file = self.weights or self._download()
            if not os.path.isfile(file):
                raise InputError(f'The weights of the foundation model, {file}, are not a file. {ADVICE}')
            overlay = dict(file=file, custom_load=False)
            try:
                with torch.random.fork_rng(devices=[]):  # what is drawn later must not depend on when this loads
                    network = timm.create_model(
                        self.name, pretrained=True, pretrained_cfg_overlay=overlay, **self._options
                    )
            except Exception as error:  # each file format has errors of its own
                reason = ' '.join(str(error).split())[:200]
                raise InputError(f'{file} does not hold the weights of {self.name} ({reason}). {ADVICE}') from error
            self._network = network.eval().requires_grad_(False)
        return self._network

    def _download(self) -> str:
        repository, file = self._config.hf_hub_id, self._config.hf_hub_filename or 'model.safetensors'
        if not repository:
            raise InputError(f'The foundation model {self.name} has no weights on Hugging Face. {ADVICE}')
        cached = try_to_load_from_cache(repository, file)
        try:
            return cached if isinstance(cached, str) else hf_hub_download(repository, file)
        except Exception as error:  # which ones depends on huggingface_hub's version and HTTP client
            raise InputError(
                f'The foundation model, {file} at https://huggingface.co/{repository}, could not be downloaded '
                f'({type(error).__name__}). {ADVICE}'
            ) from error
