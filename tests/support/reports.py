"""Reports of made-up results, which need no model."""

from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from mmda_plugins.assess import Comparison, Files
from mmda_plugins.assess.changes import find_changes
from mmda_plugins.assess.pictures import background, picture
from mmda_plugins.assess.report import embedded, render
from mmda_plugins.assess.scoring import Score, SetScores
from mmda_plugins.formats.predictions import Boxes, LabelMap
from mmda_plugins.inputs.target import TargetImage

CLASSES = ['ground', *(f'class {number}' for number in range(1, 79)), 'traffic light']
SIZES = (90, 160), (160, 90), (120, 120)
FOLDERS = 'north_gate_camera/2026-03-14', 'south_gate_camera/night'
CHANGES = {'better': 9.0, 'worse': -7.0, 'cannot tell': 0.5}


def scored(verdict, images=20, **label_sets):
    change, unscored = CHANGES[verdict], [np.nan] * 78
    classes = dict(before=[60, *unscored, 20], after=[60, *unscored, 20 + 2 * change])
    reason = 'The interval includes zero.' if verdict == 'cannot tell' else ''
    score = Score('mAP', 40 + change, 40, verdict, (change - 3, change + 3), reason, classes)
    return SetScores(images, 0, [score], label_sets=label_sets)


def scored_alone():
    return SetScores(20, 0, [Score('mAP', 40, classes=dict(after=[60, *[np.nan] * 78, 20]))])


class Scenes:
    """Image N has two objects. Both models find the first; 'after' also finds the second, if N < `differing`."""

    chosen = SimpleNamespace(names=CLASSES)

    def __init__(self, scope, differing):
        self.task, self.differing = SimpleNamespace(unit='boxes' if scope == 'mmdet' else 'pixels'), differing

    def _objects(self, number):
        return np.array([[8, 30, 40, 70], [45 + number, 40, 60 + number, 80]]), SIZES[number % len(SIZES)]

    def load(self, record):
        boxes, size = self._objects(int(record['img_path']))
        image = np.full((*size, 3), (120, 140, 130), np.uint8)
        for left, top, right, bottom in boxes.tolist():
            cv2.rectangle(image, (left, top), (right, bottom), (60, 60, 70), cv2.FILLED)
        return dict(img=image)

    def _predict(self, number, when):
        boxes, size = self._objects(number)
        count = 2 if when == 'after' and number < self.differing else 1
        boxes, labels = boxes[:count], np.array([1, 79])[:count]
        if self.task.unit == 'boxes':
            return Boxes.of(size, boxes, np.array([0.9, 0.6])[:count], labels)
        mask = np.zeros(size, np.uint16)
        for (left, top, right, bottom), label in zip(boxes, labels, strict=True):
            mask[top:bottom, left:right] = label
        return LabelMap(mask)

    def __call__(self, paths, side):
        return ({when: self._predict(int(path), when) for when in self.networks} for path in paths)


def write_report(name='report', scope='mmdet', differing=12, alone=False, training=None, **fields):
    """The comparison of mine.pth with out/adapted.pth on 24 images. `alone` leaves only one model."""
    scenes = Scenes(scope, differing)
    images = [TargetImage(str(n), f'{FOLDERS[n % 2]}/{n:04}.jpg', FOLDERS[n % 2]) for n in range(24)]
    scenes.networks = ['after'] if alone else ['before', 'after']
    changes, *examples = find_changes(scenes, images)
    paths = [str(Path(path).absolute()) for path in ('mine.pth', 'out/adapted.pth', 'my.py', 'site 2')]
    defaults = dict(
        before='' if alone else 'your checkpoint',
        after='your checkpoint' if 'handed_back' in fields else 'the adapted model',
        target=None,
        validation=None,
        warnings=[],
        notes=[],
        files=Files(*paths[:3], paths[3:], str(Path('out/training/iter_9.pth').absolute())),
    )
    comparison = Comparison(
        classes=CLASSES, changes=changes, reviewable=len(examples[1]), report=Path(f'{name}.html'), **defaults | fields
    )
    gallery, review = (
        embedded(picture(example, scenes.load, len(CLASSES), background(changes), 200) for example in some)
        for some in examples
    )
    comparison.report.write_text(render(comparison, gallery, review, training), 'utf-8')
    return comparison
