"""The checkpoints that TransDA's authors publish (github.com/alpc91/TransDA), under mmseg's names."""

from collections.abc import Mapping

from mmseg.datasets import CityscapesDataset
from torch import Tensor

from ..engine.pretrained import swin_from_timm

PARTS = dict(feature_extractor='backbone', classifier='decode_head', aux='auxiliary_head')
NOT_IN_SYNTHIA = ('terrain', 'truck', 'train')
NEVER = -1e4  # a logit that no other is below, and that float16 can hold


def _swin(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Theirs has timm's older names. A whole checkpoint also needs the position indices, which pretraining does not."""
    indices = {
        key.replace('layers.', 'stages.').replace('.attn.', '.attn.w_msa.'): value
        for key, value in weights.items()
        if key.endswith('relative_position_index')
    }
    return swin_from_timm(weights) | indices


def _with_every_class(head: dict[str, Tensor]) -> dict[str, Tensor]:
    """SYNTHIA's heads have 16 outputs, and our configs Cityscapes' 19. The other three are never predicted."""
    classes = CityscapesDataset.METAINFO['classes']
    known = [label for label, name in enumerate(classes) if name not in NOT_IN_SYNTHIA]
    if len(head['conv_seg.bias']) != len(known):
        return head
    widened = {}
    for key, filler in (('conv_seg.weight', 0.0), ('conv_seg.bias', NEVER)):
        widened[key] = head[key].new_full((len(classes), *head[key].shape[1:]), filler)
        widened[key][known] = head[key]
    return head | widened


def from_transda(saved: Mapping[str, Mapping[str, Tensor]]) -> dict:
    """A plain checkpoint of the momentum network that their train.py saves. The discriminators are left out."""
    weights = {}
    for theirs, ours in PARTS.items():
        if theirs in saved:
            part = {key.removeprefix('module.'): value for key, value in saved[theirs].items()}
            part = _swin(part) if ours == 'backbone' else _with_every_class(part)
            weights.update({f'{ours}.{key}': value.contiguous() for key, value in part.items()})
    return dict(meta=dict(dataset_meta=dict(CityscapesDataset.METAINFO)), state_dict=weights)
