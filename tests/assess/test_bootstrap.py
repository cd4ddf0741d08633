import numpy as np
import pytest
import torch
from mmengine.evaluator import Evaluator

from mmda_plugins.assess.bootstrap import class_mean, judge, tail_share
from mmda_plugins.assess.scoring import SetScores, _conclude, _score
from mmda_plugins.seg.tallies import PixelTally
from mmda_plugins.task import task_of

CLASSES = ('a', 'b', 'never labelled')


def random_detections(random, number, masks=False):
    """One image's sample, with near misses, duplicates, false boxes and ignored objects."""
    corners = random.uniform(0, 40, (random.integers(0, 6), 2))
    truth = np.hstack([corners, corners + random.uniform(8, 20, corners.shape)]).round()
    labels, ignored = random.integers(0, 2, len(truth)), random.random(len(truth)) < 0.15
    boxes = np.vstack([truth, truth, [[1, 1, 9, 9]] * 2]) + random.normal(0, 1.5, (2 * len(truth) + 2, 4))
    found = dict(
        bboxes=torch.tensor(boxes).float(),
        scores=torch.tensor(random.random(len(boxes))).float(),
        labels=torch.tensor([*labels, *labels, 0, 2]),
    )
    if masks:
        grid = np.arange(64)
        found['masks'] = torch.tensor(
            np.array([((grid >= y) & (grid < v))[:, None] & (grid >= x) & (grid < u - 1) for x, y, u, v in boxes])
        )
    return dict(
        img_id=number,
        ori_shape=(64, 64),
        pred_instances=found,
        instances=[
            dict(bbox=[x, y, u, v], bbox_label=label, ignore_flag=int(flag), mask=[[x, y, u, y, u, v, x, v]])
            for (x, y, u, v), label, flag in zip(truth.tolist(), labels, ignored, strict=True)
        ],
        **{
            name: dict(bboxes=torch.tensor(truth[kept]).float(), labels=torch.tensor(labels[kept]))
            for name, kept in (('gt_instances', ~ignored), ('ignored_instances', ignored))
        },
    )


def random_masks(random, number):
    truth = torch.tensor(random.choice([0, 1, 255], (1, 8, 8)))
    found = torch.where(torch.tensor(random.random((1, 8, 8)) < 0.7), truth % 3, int(random.integers(3)))
    return dict(img_id=number, gt_sem_seg=dict(data=truth), pred_sem_seg=dict(data=found))


def concluded(metric, samples, scope):
    evaluator = Evaluator([metric])
    evaluator.dataset_meta = dict(classes=CLASSES)
    evaluator.process([dict(sample, img_id=number) for number, sample in enumerate(samples)])
    return _conclude(evaluator, task_of(scope), list(range(len(samples))))


@pytest.mark.parametrize(
    ('metric', 'keys'),
    [
        (dict(type='CocoMetric', metric=['bbox', 'segm']), {'COCO mAP': 'bbox_mAP', 'COCO mask mAP': 'segm_mAP'}),
        (dict(type='CocoMetric', metric_items=['mAP_50']), {'COCO AP50': 'bbox_mAP_50'}),
        (dict(type='NamedVOCMetric', eval_mode='11points'), {'VOC AP50': 'mAP'}),
        (dict(type='NamedVOCMetric', eval_mode='area', iou_thrs=[0.5, 0.7]), {'VOC mAP': 'mAP'}),
        (dict(type='IoUMetric', iou_metrics=['mDice', 'mIoU']), {'mDice': 'mDice', 'mIoU': 'mIoU'}),
        (dict(type='IoUMetric', iou_metrics=['mFscore'], beta=2, nan_to_num=0), {'mFscore': 'mFscore'}),
    ],
    ids=str,
)
def test_a_weighted_tally_gives_what_the_stock_metric_gives_on_that_resample(metric, keys, request):
    pixels, random = metric['type'] == 'IoUMetric', np.random.default_rng(1)
    request.getfixturevalue('seg' if pixels else 'det')
    scope, scale = ('mmseg', 1) if pixels else ('mmdet', 100)
    samples = [random_masks(random, n) if pixels else random_detections(random, n, len(keys) > 1) for n in range(8)]
    weights = np.array([3, 0, 1, 2, 0, 0, 1, 1])
    readings = concluded(metric, samples, scope).readings
    stock = concluded(metric, [samples[n] for n in np.repeat(range(8), weights)], scope).evaluator
    assert list(readings) == list(keys)
    for name, key in keys.items():
        expected = scale * next(value for full, value in stock.items() if full.rpartition('/')[2] == key)
        assert 5 < expected < 95 and abs(expected - readings[name].value) > 0.2
        assert class_mean(readings[name].tally.scores(weights[None].astype(float)))[0] == pytest.approx(
            expected, abs=0.051
        )


def test_resamples_score_the_same_in_batches(det, monkeypatch):
    random = np.random.default_rng(0)
    samples = [random_detections(random, n) for n in range(8)]
    matches = concluded(dict(type='CocoMetric'), samples, 'mmdet').readings['COCO mAP'].tally
    weights = random.multinomial(8, [1 / 8] * 8, 5).astype(float)
    together = matches.scores(weights)
    monkeypatch.setattr('mmda_plugins.det.tallies.AT_ONCE', 1)
    np.testing.assert_allclose(matches.scores(weights), together, atol=1e-4)
    assert len(set(together[:, 0])) == 5


def test_a_detector_that_finds_nothing_scores_zero(det):
    random = np.random.default_rng(0)
    samples = [random_detections(random, n) for n in range(8)]
    some = concluded(dict(type='CocoMetric'), samples, 'mmdet').readings['COCO mAP']
    for sample in samples:
        sample['pred_instances'] = {key: value[:0] for key, value in sample['pred_instances'].items()}
    none = concluded(dict(type='CocoMetric'), samples, 'mmdet').readings['COCO mAP']
    score = _score('COCO mAP', none, some)
    assert (score.after, score.verdict) == (0, 'worse')


def test_a_metric_that_is_computed_another_way_keeps_its_score_and_gets_no_interval(seg):
    from mmseg.evaluation import IoUMetric

    class Halved(IoUMetric):
        def compute_metrics(self, results):
            return {key: value / 2 for key, value in super().compute_metrics(results).items()}

    class Renamed(IoUMetric):
        def compute_metrics(self, results):
            return dict(aAcc=99.0, boundary=0.25, table=[1, 2])

    samples = [random_masks(np.random.default_rng(n), n) for n in range(8)]
    whole = concluded(dict(type='IoUMetric'), samples, 'mmseg').readings['mIoU']
    half = concluded(dict(type=Halved), samples, 'mmseg').readings['mIoU']
    score = _score('mIoU', half, whole)
    assert (score.after, score.verdict, score.interval) == (whole.value / 2, 'cannot tell', None)
    assert 'cannot be split by image' in score.reason
    assert concluded(dict(type=Renamed), samples, 'mmseg').readings == dict(boundary=(0.25, [], None))


def tally(right):
    """One class, with 100 pixels labelled and 100 predicted in each image: Dice is the mean of `right`."""
    return PixelTally('mDice', np.array([right, [100] * len(right), [100] * len(right)], float)[..., None])


def test_the_tails_are_those_of_students_t():
    # t(0.975, 9) = 2.262 and Φ(−2.262 · √(10 / 9)) = Φ(−2.384), from tables.
    assert tail_share(10) == pytest.approx(0.00855, abs=1e-4) and tail_share(10**6) == pytest.approx(0.025, abs=1e-4)


def test_the_interval_of_a_mean_is_the_paired_t_interval():
    before = np.random.default_rng(0).uniform(20, 80, 30)
    change = np.tile([-1, 1, 3, 5, 7], 6)  # a mean of 3 and a deviation of 2.877: 3 ± 2.045 · 2.877 / √30
    verdict, interval, _ = judge(tally(before), tally(before + change))
    assert verdict == 'better' and interval == pytest.approx((1.93, 4.07), abs=0.12)
    assert judge(tally(before + change), tally(before)).verdict == 'worse'
    assert judge(tally(before), tally(before + change - 3)).verdict == 'cannot tell'


@pytest.mark.parametrize(
    ('images', 'differing', 'verdict'),
    [(1, 1, 'cannot tell'), (5, 5, 'cannot tell'), (6, 6, 'better'), (30, 5, 'cannot tell'), (30, 6, 'better')],
)
def test_a_verdict_takes_six_images_that_differ(images, differing, verdict):
    assert judge(tally([10] * images), tally([90] * differing + [10] * (images - differing))).verdict == verdict


def test_equally_good_models_are_seldom_told_apart_on_ten_images():
    random = np.random.default_rng(0)
    verdicts = [judge(tally(random.normal(50, 9, 10)), tally(random.normal(50, 9, 10))).verdict for _ in range(600)]
    assert 5 < verdicts.count('better') < 30 and 5 < verdicts.count('worse') < 30  # 15 each, at exactly 5%


def test_better_boxes_with_worse_masks_are_no_verdict():
    from mmda_plugins.assess.scoring import Score

    boxes, masks = Score('boxes', 2, 1, 'better'), Score('masks', 1, 2, 'worse')
    assert SetScores(9, 0, [boxes]).verdict == 'better' and SetScores(9, 0, [boxes, masks]).verdict == 'cannot tell'
