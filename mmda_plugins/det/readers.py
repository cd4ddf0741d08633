"""Which of our by-name readers can stand in for a data set's class."""

from mmdet.datasets import CocoDataset, XMLDataset

from .coco import NamedCocoDataset
from .voc import NamedVOCDataset

PARSING = ('load_data_list', 'parse_data_info', '_parse_instance_info', 'COCOAPI')


def named_reader(reader: type) -> str | None:
    """Its registered name; None for a class that reads files in a way of its own.

    A subclass that only sets `METAINFO`, as many users write, reads as its parent does.
    """
    for ours, stock in ((NamedCocoDataset, CocoDataset), (NamedVOCDataset, XMLDataset)):
        same = all(getattr(reader, name, None) is getattr(stock, name, None) for name in PARSING)
        if reader is ours or issubclass(reader, stock) and same:
            return ours.__name__
    return None
