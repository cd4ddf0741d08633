"""What a built segmentor predicts, and how its heads are scored."""

from collections.abc import Sequence
from typing import Any

from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.models.segmentors import EncoderDecoder
from torch import nn

from ..data.labels import IGNORE
from ..errors import InputError


def _listed(modules: Any) -> list:
    return list(modules) if isinstance(modules, nn.ModuleList) else [] if modules is None else [modules]


def last_head(network: EncoderDecoder) -> Any:
    return _listed(network.decode_head)[-1]


def auxiliary_heads(network: EncoderDecoder) -> dict[str, Any]:
    """By the prefix of their losses' names."""
    heads = getattr(network, 'auxiliary_head', None)
    return {f'aux_{index}' if head is not heads else 'aux': head for index, head in enumerate(_listed(heads))}


def losses_of(head: nn.Module) -> list:
    return _listed(getattr(head, 'loss_decode', None))


def class_weight(network: EncoderDecoder) -> Sequence[float] | None:
    """The first that a loss of the last head has."""
    weights = (getattr(loss, 'class_weight', None) for loss in losses_of(last_head(network)))
    return next((weight for weight in weights if weight is not None and len(weight) == network.num_classes), None)


def _inherits(head: nn.Module, *methods: str) -> bool:
    return all(getattr(type(head), name, None) is getattr(BaseDecodeHead, name) for name in methods)


def scores_each_pixel(head: nn.Module) -> bool:
    """Whether the head's losses compare one map of logits with the label map, pixel by pixel."""
    return _inherits(head, 'loss_by_feat')


def has_plain_loss(head: nn.Module) -> bool:
    """Whether the head's loss is that of the logits of its `forward`."""
    return _inherits(head, 'loss', 'loss_by_feat')


def is_plain(network: EncoderDecoder) -> bool:
    """Whether the decode head's logits are its `forward`, both for its losses and for its prediction."""
    own_pass = type(network).encode_decode is not EncoderDecoder.encode_decode
    return not own_pass and has_plain_loss(network.decode_head) and _inherits(network.decode_head, 'predict')


def classifies_masks(network: EncoderDecoder) -> bool:
    """Whether it predicts masks with a class each, as MaskFormer does. Its scores are then probabilities."""
    return not isinstance(last_head(network), BaseDecodeHead)


def pixel_classes(network: EncoderDecoder) -> int:
    """How many classes the segmentor has. Raises the reason if it cannot be adapted."""
    name = type(network).__name__
    if (
        not isinstance(network, EncoderDecoder)
        or type(network).postprocess_result is not EncoderDecoder.postprocess_result
    ):
        raise InputError(f'{name} cannot be adapted: it is not an encoder-decoder that predicts a class per pixel.')
    if network.num_classes > IGNORE:
        raise InputError(f'{name} cannot be adapted: a label map holds at most {IGNORE} classes.')
    return max(network.num_classes, 2)
