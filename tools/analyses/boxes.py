"""A detector's errors by kind, as in UMT's appendix A, and its AP against the IoU threshold."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from mmda_plugins.data.walk import build_dataset
from mmda_plugins.errors import InputError

from .subject import Subject, Table, draw_bars

# One image's true boxes (N, 4) with 'labels' and ignored ones, and its detections (M, 5) with their labels (M,).
Image = tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]


def _images(subject: Subject) -> Iterator[tuple[str, list[Image]]]:
    if subject.user_config.task.unit != 'boxes':
        raise InputError('This analysis is for detectors.')
    dataset = build_dataset(subject.test_set)
    for name, network in subject.networks():
        images = []
        for index, row in enumerate(subject.predictor(network).infer(map(dataset.__getitem__, range(len(dataset))))):
            truth, found = {}, row['model'].result.pred_instances.numpy()
            for suffix, flag in (('', 0), ('_ignore', 1)):
                items = [item for item in dataset.get_data_info(index)['instances'] if item['ignore_flag'] == flag]
                truth[f'bboxes{suffix}'] = np.array([item['bbox'] for item in items], np.float32).reshape(-1, 4)
                truth[f'labels{suffix}'] = np.array([item['bbox_label'] for item in items], int)
            images.append((truth, np.c_[found.bboxes, found.scores], found.labels))
        yield name, images


def breakdown(images: list[Image]) -> dict[str, float]:
    """In percent. Of each class's top-ranked detections, as many as it has true boxes: those that are correct
    (IoU ≥ 0.5), mislocalised (over 0.3) and background. Of the true boxes: those whose best-overlapping detection has
    the right class, has a wrong one, or does not exist.
    """
    from mmdet.evaluation import bbox_overlaps

    ranked: dict[int, list[tuple[float, float]]] = {}
    verdicts = []
    for truth, found, labels in images:
        overlaps = bbox_overlaps(found[:, :4], truth['bboxes'])  # (M, N)
        own_class = np.where(labels[:, None] == truth['labels'], overlaps, 0).max(1, initial=0)
        for label, score, overlap in zip(labels.tolist(), found[:, 4], own_class, strict=True):
            ranked.setdefault(label, []).append((score, overlap))
        for column, label in zip(overlaps.T, truth['labels'], strict=True):
            verdicts.append(
                'missed' if not column.any() else 'right class' if labels[column.argmax()] == label else 'wrong class'
            )
    true_labels = np.concatenate([truth['labels'] for truth, _, _ in images])
    top = np.array(
        [
            overlap
            for label, items in ranked.items()
            for _, overlap in sorted(items, key=lambda item: -item[0])[: (true_labels == label).sum()]
        ]
    )
    kinds = dict(correct=top >= 0.5, mislocalised=(top > 0.3) & (top < 0.5), background=top <= 0.3)
    return {
        **{kind: 100 * chosen.sum() / max(len(top), 1) for kind, chosen in kinds.items()},
        **{kind: 100 * verdicts.count(kind) / len(verdicts) for kind in ('right class', 'wrong class', 'missed')},
    }


def errors(subject: Subject, figure: Figure) -> Table:
    table = {name: breakdown(images) for name, images in _images(subject)}
    draw_bars(figure.subplots(), table, '% of top detections | of true boxes')
    return table


def iou(subject: Subject, figure: Figure) -> Table:
    from mmdet.evaluation import eval_map

    table, axes, thresholds = {}, figure.subplots(), np.arange(50, 100, 5) / 100
    for name, images in _images(subject):
        by_class = [[found[labels == label] for label in range(len(subject.classes))] for _, found, labels in images]
        table[name] = {
            f'{threshold:.2f}': 100
            * eval_map(by_class, [truth for truth, _, _ in images], iou_thr=threshold, logger='silent', nproc=1)[0]
            for threshold in thresholds
        }
        axes.plot(thresholds, list(table[name].values()), marker='o', label=name)
    axes.set(xlabel='IoU threshold', ylabel='mean AP (area under the curve)')
    axes.legend()
    return table
