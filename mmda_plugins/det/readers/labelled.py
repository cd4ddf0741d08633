"""The boxes that people have after labelling a few images, in whichever form their tool saved them."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATASETS

from ...data.facts import facts_of
from ...data.images import list_folder
from ...data.names import ClassNames, counted, some
from ...data.pairing import ImageIndex, images_beside, images_in, label_sets, stem, unchanged
from ...errors import InputError, raise_if_any
from . import voc, yolo
from .coco import labelled_annotations, read_coco

NOT_LABELS = re.compile(r'(^|/)(ImageSets/|(classes|labelmap|train|val|valid|test|readme[^/]*)\.txt$)', re.I)
ADVICE = 'If the images are elsewhere, name their folder after the labels: LABELS IMAGES.'


def _is_coco(path: str) -> bool:
    content = Path(path).read_bytes().replace(b'\0', b'')  # which UTF-16 puts between the letters
    return b'"images"' in content and b'"file_name"' in content


def _is_yolo(path: str) -> bool:
    """Whether a text file is empty or starts with two numbers. Any other text may lie among the labels too."""
    return bool(re.match(rb'\W*(\d[\d.]*[\s,;]+-?[\d.]|$)', Path(path).read_bytes().replace(b'\0', b'')))


def label_files(path: str) -> dict[str, list[str]]:
    """The label files in and below a folder, by format, the preferred format first."""
    if os.path.isfile(path):
        return dict(COCO=[path])
    listing = list_folder(path)
    json, xml, text = ([os.path.join(path, name) for name in listing.ending(end)] for end in ('.json', '.xml', '.txt'))
    found = dict(
        COCO=[file for file in json if _is_coco(file)],
        VOC=xml,
        YOLO=[file for file in text if not NOT_LABELS.search(os.path.relpath(file, path)) and _is_yolo(file)],
    )
    # What `mmda pick` wrote gives way to the corrections that a tool has saved beside it.
    if sum(map(len, found.values())) > len(predicted := unchanged(found['COCO'])):
        found['COCO'] = [file for file in found['COCO'] if file not in predicted]
    return {form: files for form, files in found.items() if files}


def _coco_folder(file: str, names: list[str]) -> str | None:
    """Where a COCO file's images are, of the places that tools and people put them in."""
    here, subset = Path(file).parent, stem(file).removeprefix('instances_')
    near = [here / stem(file), here, here / 'images']
    far = [here.parent / 'images' / subset, here.parent / subset, here.parent / 'images', here.parent]
    for places in (near, far):
        held = {str(place): sum((place / name).is_file() for name in names[:20]) for place in places}
        best = {os.path.realpath(Path(place, names[0])): place for place in held if held[place] == max(held.values())}
        if any(held.values()):
            if len(best) > 1:
                raise InputError(f'{file} names images that are in each of {some(list(best.values()))}. {ADVICE}')
            return next(iter(best.values()))
    return None


@DATASETS.register_module()
class LabelledBoxes(BaseDetDataset):
    """Images labelled as COCO, VOC XML or YOLO text. Classes are matched by name; images without labels are left out.

    Args:
        paths: COCO files and folders of labels, each followed by the folder of its images if they are elsewhere.
        ignore_classes: names in the files to leave out.
    """

    def __init__(self, paths: Sequence[str], ignore_classes: Sequence[str] = (), **stock: Any) -> None:
        self.paths, self.ignore_classes = paths, ignore_classes
        self.notes: list[str] = []
        super().__init__(serialize_data=False, **stock)

    def load_data_list(self) -> list[dict]:
        self.names, found = ClassNames(self.metainfo['classes'], self.ignore_classes), list[dict]()
        for labels, images in label_sets(self.paths, lambda path: bool(label_files(path))):
            forms = label_files(labels)
            if not forms:
                raise InputError(f'{labels} holds no labels: no COCO file, VOC XML files or YOLO text files.')
            form, files = next(iter(forms.items()))
            if len(forms) > 1:
                self.notes.append(f'{labels} holds labels as {" and ".join(forms)}; the {form} ones are read.')
            if form == 'COCO':
                own = [record for file in files for record in self._coco(file, images, labels)]
            else:
                own = self._one_file_each(form, files, images, labels)
            found += [dict(record, label_set=labels) for record in own]
        twice = [path for path, count in Counter(record['img_path'] for record in found).items() if count > 1]
        if twice:
            files = [record['label_path'] for record in found if record['img_path'] == twice[0]]
            raise InputError(f'{twice[0]} is labelled more than once, in {some(files)}. Name the labels to use.')
        sizeless = [record for record in found if not (record['width'] and record['height'])]
        for record, facts in zip(sizeless, facts_of(record['img_path'] for record in sizeless), strict=True):
            record.update(width=facts.width, height=facts.height)
        flat = 0
        for index, record in enumerate(found):
            kept = [item for item in record['instances'] if voc.short_side(item['bbox']) > 0]
            flat += len(record['instances']) - len(kept)
            record.update(img_id=index, instances=kept)
        if flat:
            self.notes.append(f'Left out of {some(self.paths)}: {counted(flat, "object")} of no area.')
        return found

    def _coco(self, file: str, folder: str | None, given: str) -> Iterator[dict]:
        content = read_coco(file)
        names = [image['file_name'] for image in content['images']]
        if not names:
            raise InputError(f'{file} lists no images.')
        folder = folder or _coco_folder(file, names)
        paths: list[Any] = [os.path.normpath(os.path.join(folder or '', name)) for name in names]
        if not folder or not all(map(os.path.isfile, paths)):  # some tools write the path that it had on their server
            index = ImageIndex(images_in(folder or (given if os.path.isdir(given) else os.path.dirname(file))))
            paths = [
                path if folder and os.path.isfile(path) else index.find(stem(name), name)
                for path, name in zip(paths, names, strict=True)
            ]
        absent = (name for name, path in zip(names, paths, strict=True) if not path)
        raise_if_any(f'{file} names images that are not in {folder or "its folder"}', absent, ADVICE)
        objects: dict[Any, list[dict]] = {}
        for item in labelled_annotations(content, self.names, file):
            left, top, width, height = item['bbox']
            (left, right), (top, bottom) = sorted((left, left + width)), sorted((top, top + height))
            instance = dict(
                bbox=[left, top, right, bottom], bbox_label=item['category_id'], ignore_flag=item['iscrowd']
            )
            if item.get('segmentation'):
                instance['mask'] = item['segmentation']
            objects.setdefault(item['image_id'], []).append(instance)
        if left_out := len(content['annotations']) - sum(map(len, objects.values())):
            self.notes.append(f'Left out of {file}: {counted(left_out, "annotation")} of other classes or images.')
        for image, path in zip(content['images'], paths, strict=True):
            size = {side: image[side] for side in ('width', 'height')}
            yield dict(img_path=path, label_path=file, instances=objects.get(image['id'], []), **size)

    def _one_file_each(self, form: str, files: list[str], folder: str | None, given: str) -> list[dict]:
        candidates = images_in(folder or given) or images_beside(given)
        index = ImageIndex(path for path in candidates if 'Segmentation' not in Path(path).parent.name)
        images = {file: index.find(stem(file), file) for file in files}
        strays = [file for file, image in images.items() if not image]
        if form == 'VOC' and strays and voc.parse_xml(strays[0]).tag == 'annotations':
            raise InputError(f"{strays[0]} is in CVAT's own format. Export the task as COCO, Pascal VOC or YOLO.")
        raise_if_any(f'Some {form} label files have no image of their name', strays, ADVICE)
        pairs = {file: image for file, image in images.items() if image}
        if unlabelled := sorted(set(index.paths) - set(pairs.values())):
            self.notes.append(
                f'Not used, having no label file: {counted(len(unlabelled), "image")} ({some(unlabelled)}). '
                'Give an image with no objects an empty one.'
            )
        read = self._voc(pairs) if form == 'VOC' else self._yolo(pairs, given)
        return [dict(record, img_path=pairs[file], label_path=file) for file, record in zip(pairs, read, strict=True)]

    def _voc(self, pairs: dict[str, str]) -> Iterator[dict]:
        for file in pairs:
            root = voc.parse_xml(file)
            yield dict(instances=voc.read_objects(root, self.names, file), **voc.read_size(root, file))

    def _yolo(self, pairs: dict[str, str], given: str) -> Iterator[dict]:
        lists = {folder: yolo.find_names(folder, given) for folder in set(map(os.path.dirname, pairs))}
        names = {folder: yolo.read_names(file) if file else None for folder, file in lists.items()}
        if None in lists.values():
            self.notes.append(
                f"{given} has no classes.txt, obj.names or data.yaml, so its class numbers are taken as the model's: "
                f'{some([f"{number} is {name}" for number, name in enumerate(self.names.classes)], 5)}.'
            )
        for file, image in zip(pairs, facts_of(pairs.values()), strict=True):
            objects = yolo.read_objects(file, names[os.path.dirname(file)], self.names, image.width, image.height)
            yield dict(instances=objects, width=image.width, height=image.height)
