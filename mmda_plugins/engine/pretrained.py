"""`checkpoint='hf://owner/model'` in any config: ImageNet weights from Hugging Face."""

import re

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file
from torch import Tensor

WEIGHTS = 'model.safetensors'


def swin_from_timm(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """timm's Swin weights under the names, and in the patch order, of OpenMMLab's `SwinTransformer`."""
    stages = [int(match[1]) for key in weights if (match := re.match(r'layers\.(\d+)\.', key))]
    late_merge = 'layers.0.downsample.norm.weight' not in weights  # newer timm merges at the start of the next stage
    converted = {}
    for key, value in weights.items():
        if key.startswith('head.') or key.endswith(('attn_mask', 'relative_position_index')):
            continue
        if match := re.match(r'layers\.(\d+)\.(downsample\..*)', key):
            key = f'layers.{int(match[1]) - late_merge}.{match[2]}'
            # timm concatenates the four pixels of a patch column by column; nn.Unfold interleaves them row by row.
            value = value.unflatten(-1, (4, -1))[..., [0, 2, 1, 3], :].transpose(-1, -2).flatten(-2)
        for old, new in (
            (r'^layers\.', 'stages.'),
            (r'\.attn\.', '.attn.w_msa.'),
            (r'\.mlp\.fc1', '.ffn.layers.0.0'),
            (r'\.mlp\.fc2', '.ffn.layers.1'),
            (r'^patch_embed\.proj', 'patch_embed.projection'),
            (r'^norm\.', f'norm{max(stages)}.'),
        ):
            key = re.sub(old, new, key)
        converted[key] = value
    return converted


def load_from_hub(filename: str, map_location: object = None) -> dict[str, Tensor]:
    repo = filename.removeprefix('hf://')
    cached = try_to_load_from_cache(repo, WEIGHTS)
    weights = load_file(cached if isinstance(cached, str) else hf_hub_download(repo, WEIGHTS))
    is_timm_swin = 'layers.0.blocks.0.attn.relative_position_bias_table' in weights
    return swin_from_timm(weights) if is_timm_swin else weights
