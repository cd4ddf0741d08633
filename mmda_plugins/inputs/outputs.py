"""Whether a list of class names fits the outputs of a built model."""

from torch import nn

from ..data.names import counted, some
from ..errors import InputError
from .stock import Stock, recorded_classes


def _count_outputs(network: nn.Module, scope: str) -> int | None:
    """How many classes a model predicts; None if it does not say, or takes its classes from a text prompt."""
    head = network
    if scope == 'mmdet' and not hasattr(network, 'language_model'):
        from ..det.anatomy import class_head

        head = getattr(network, 'panoptic_fusion_head', None) or class_head(network)
    return getattr(head, 'num_classes', None)


def check_outputs(stock: Stock, network: nn.Module, names: list[str], checkpoint: dict | None) -> None:
    """Refuse more names than the model has outputs, and fewer unless it is known to be trained with as few.

    Stock training allows a head with outputs to spare. The checkpoint's recorded names vouch for such a head; where
    there are none, the user can, with `spare_outputs=True` in the config.
    """
    outputs, recorded = _count_outputs(network, stock.scope) or len(names), recorded_classes(checkpoint)
    if stock.scope == 'mmseg' and outputs == 1 and len(names) > 1:  # one logit stands for two classes
        outputs = 2
    if len(names) == outputs:
        return
    mismatch = (
        f'The model of {stock.path} predicts {outputs} classes, and there are names for {len(names)} '
        f"({some(names, 8)}). List all of its classes, in the order of training, in the data sets' "
        'metainfo=dict(classes=(...)); a shorter list does not select classes. To train for other classes, set the '
        "head's num_classes, and give any checkpoint as the config's load_from."
    )
    if len(names) > outputs:
        raise InputError(mismatch)
    if len(recorded) > len(names):
        raise InputError(
            f'{mismatch} The checkpoint was trained with {counted(len(recorded), "name")} ({some(recorded, 8)}).'
        )
    if not recorded and not stock.entries.get('spare_outputs'):
        raise InputError(f'{mismatch} If the other outputs were never trained, add --cfg-options spare_outputs=True.')
