"""Finding bad data before the first step, and counting what is there."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError, raise_if_any
from .facts import Facts, facts_of
from .walk import leaves, records

IGNORE = 255


@dataclass
class Census:
    """A data set's images, and its objects or pixels by class name."""

    images: int = 0
    unit: str = ''
    counts: Counter = field(default_factory=Counter)


def mask_label(value: int, record: dict) -> int:
    """The class number that mmseg's `LoadAnnotations` gives a stored value."""
    if record.get('reduce_zero_label') and value != IGNORE:
        value = value - 1 if value else IGNORE
    return (record.get('label_map') or {}).get(value, value)


def _examined(leaf: Any) -> Iterator[tuple[dict, Facts, Facts | None]]:
    """Each record, with the facts of its image and, in a segmentation set, of its mask."""
    if not len(leaf):
        return
    first = leaf.get_data_info(0)
    images = facts_of(record['img_path'] for record in records(leaf))
    masks = None
    if 'reduce_zero_label' in first and first.get('seg_map_path'):
        kind = 'red' if first.get('red_channel') else 'mask'
        masks = facts_of((record['seg_map_path'] for record in records(leaf)), kind)
    for record, image in zip(records(leaf), images, strict=True):
        yield record, image, next(masks) if masks else None


def _label_counts(record: dict, mask: Facts | None, ignore_index: int) -> Counter:
    if mask is None:
        return Counter(item['bbox_label'] for item in record.get('instances', ()) if not item.get('ignore_flag'))
    counts: Counter = Counter()
    for value, pixels in mask.values or ():
        counts[mask_label(value, record)] += pixels
    del counts[IGNORE], counts[ignore_index]
    return counts


def label_counts(dataset: Any) -> dict[str, Counter]:
    """Each image's objects or pixels by class number, by the image's path."""
    return {
        record['img_path']: _label_counts(record, mask, getattr(leaf, 'ignore_index', IGNORE))
        for leaf in leaves(dataset)
        for record, _, mask in _examined(leaf)
    }


def _problems(leaf: Any, census: Census) -> Iterator[str]:
    classes = leaf.metainfo.get('classes') or ()
    for record, image, mask in _examined(leaf):
        census.images += 1
        path, size = record['img_path'], f'{image.width}x{image.height}'
        if image.problem:
            yield f'{path} {image.problem}'
        elif record.get('width') and (int(record['width']), int(record['height'])) != (image.width, image.height):
            yield (
                f'{path} is {size} when upright (after any EXIF rotation), but its annotation is for '
                f'{record["width"]}x{record["height"]}'
            )
        elif mask and mask.problem:
            yield f'{record["seg_map_path"]} {mask.problem}'
        elif mask and (mask.width, mask.height) != (image.width, image.height):
            yield f'{record["seg_map_path"]} is {mask.width}x{mask.height}, but its image {path} is {size}'
        elif mask or 'instances' in record:
            census.unit = 'pixels' if mask else 'objects'
            counts = _label_counts(record, mask, getattr(leaf, 'ignore_index', IGNORE))
            if outside := sorted(label for label in counts if not 0 <= label < len(classes)):
                yield (
                    f'{record["seg_map_path"] if mask else path} has the labels {outside[:8]}, outside the '
                    f'{len(classes)} classes (0 to {len(classes) - 1}{", or 255 to ignore" if mask else ""})'
                )
            else:
                census.counts.update({classes[label]: count for label, count in counts.items()})


def check_dataset(dataset: Any, role: str) -> Census:
    """Raise an error that names every unusable file of `dataset`, or return its counts."""
    census = Census()
    for leaf in leaves(dataset):
        if not len(leaf):
            raise InputError(f'The {role} data set has no images: looked at {leaf.ann_file or leaf.data_prefix}.')
        census.counts.update(dict.fromkeys(leaf.metainfo.get('classes') or (), 0))
        raise_if_any(f'The {role} data cannot be used', _problems(leaf, census))
    return census
