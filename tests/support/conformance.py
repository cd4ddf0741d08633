"""What must hold for any stock config that `mmda adapt` takes, checked against a stock model that is built apart."""

import contextlib
import copy
import io
import math
import re
from pathlib import Path

import torch
import torch.nn.functional as F
from mmcv.cnn.bricks import DropPath
from mmengine.config import ConfigDict
from mmengine.dataset import Compose, pseudo_collate
from mmengine.hooks import Hook
from mmengine.logging import MessageHub
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DATASETS, MODELS, init_default_scope
from torch import nn
from torchvision.ops import batched_nms, masks_to_boxes

import mmda_plugins.det  # noqa: F401 (without it, stock cannot predict with SSD)
from mmda_plugins.adapt.export import export
from mmda_plugins.assess import Predictor
from mmda_plugins.data.seeding import seeded
from mmda_plugins.det.passes import without_masks
from mmda_plugins.engine.attributes import evaluating, replaced
from mmda_plugins.engine.checkpoint_hook import last_checkpoint
from mmda_plugins.engine.configs import load_config
from mmda_plugins.engine.launch import build_runner
from mmda_plugins.inputs.classes import class_names
from mmda_plugins.inputs.usage import Usage
from mmda_plugins.inputs.user_config import read_user_config

from .tiny import mmda, refiner_of
from .zoo import write_config

STEPS = 20
HALF_STEP = 18  # in bfloat16; only one, since most CPUs are slow at it
BATCH_NORM = nn.modules.batchnorm._BatchNorm
DROPOUT = nn.modules.dropout._DropoutNd | DropPath


class StockFails(Exception):
    """The toolbox itself cannot do something with the config."""


@contextlib.contextmanager
def _stock_must(verb):
    try:
        yield
    except Exception as error:
        raise StockFails(f'stock cannot {verb}: {str(error) or type(error).__name__}') from error


def _stock_model(entries):
    return revert_sync_batchnorm(MODELS.build(ConfigDict(copy.deepcopy(entries['model']))))


def _stock_losses(network, batch):
    """As in the last epoch of its schedule."""
    with replaced(MessageHub.get_current_instance(), _runtime_info=dict(iter=0, epoch=1000)):
        return network.parse_losses(network(**network.data_preprocessor(copy.deepcopy(batch), True), mode='loss'))[1]


@torch.no_grad()
def _stir(network):
    """A new head gives every place almost the same score, and no threshold could then be told from rounding."""
    for layer in network.modules():
        if type(layer).__name__ == 'TridentConv':  # whatever was in memory, without pretrained weights
            layer.weight.zero_()
    for name, weight in network.named_parameters():
        if weight.dim() > 1 and 'offset' not in name:
            weight.add_(torch.randn_like(weight) * 0.5 / math.sqrt(weight[0].numel()))
        if 'fc_reg' in name:  # boxes stay in the image,
            weight.mul_(0.05)
        if re.search(r'(wh_head.2|rtm_reg.\d|conv_reg).bias', name):  # and have an area,
            weight.add_(2)
        if re.search(r'centripetal_shift.*\.1\.conv\.bias', name):  # corners point to a centre,
            weight.fill_(1.2)
        if re.search('conv_mask.*bias', name):  # and masks have an area
            weight.zero_()
    for layer in network.modules():
        if hasattr(layer, 'weight_gamma'):  # DetectoRS takes this scale from pretrained weights
            layer.weight_gamma.fill_(layer.weight[0].numel() ** -0.5)


def _scores(result):
    if 'pred_instances' in result:
        return result.pred_instances.scores
    return _stock_probabilities(result.seg_logits.data[None]).amax(1).flatten()


def _stock_probabilities(scores):
    """MaskFormer's scores are not logits, and are never negative."""
    return scores / scores.sum(1, keepdim=True) if scores.min() >= 0 else scores.softmax(1)


def _splitting(scores):
    """A threshold with a third of the scores under it, and none on it."""
    scores = scores.unique()
    return float(scores[max(len(scores) // 3 - 1, 0) :][:2].mean())


def try_stock(entries, attempts=4):
    """Build, train and predict with the toolbox alone, and save start.pth. Returns a score that splits the others."""
    init_default_scope(entries['default_scope'])
    with _stock_must('build it'):
        network = _stock_model(entries)
        network.init_weights()
    _stir(network)
    with _stock_must('load its data'):
        source = DATASETS.build(copy.deepcopy(entries['train_dataloader']['dataset']))
        batch = pseudo_collate([source[0], source[1]])
    with _stock_must('train it'), contextlib.ExitStack() as stack:
        network.train()
        for layer in network.modules():
            if isinstance(layer, BATCH_NORM):  # take the statistics that training would soon give them
                stack.enter_context(replaced(layer, momentum=0.9))
        _stock_losses(network, batch)['loss'].backward()
    steps = [step for step in entries['test_dataloader']['dataset']['pipeline'] if 'Annotations' not in step['type']]
    images = [Compose(steps)(dict(img_path=str(path), img_id=0)) for path in Path('scenes/murky/images').iterdir()]
    with _stock_must('predict with it'), torch.no_grad(), evaluating(network):
        scores = torch.cat([_scores(network.test_step(pseudo_collate([image]))[0]) for image in images])
    torch.save(dict(state_dict=network.state_dict(), meta={}), 'start.pth')
    found, scores = scores, scores[scores > 0].unique()
    if len(scores) < 6:  # all the masks of a new model may be empty
        assert attempts, f'The shrunk model finds too little to be tested: {found}'
        return try_stock(entries, attempts - 1)
    return _splitting(scores)


def _assert_close(ours, stock, what, tolerance=1e-3):
    assert ours.shape == stock.shape, f'{what}: {tuple(ours.shape)} where stock has {tuple(stock.shape)}'
    assert (ours - stock).norm() <= tolerance * stock.norm() + 1e-6, (
        f'{what}: {(ours - stock).norm() / stock.norm():.1%} off'
    )


def _losses(model, data):
    return model(**model.data_preprocessor(copy.deepcopy(data), True), mode='loss')


@contextlib.contextmanager
def _evaluated(kinds, *networks):
    with contextlib.ExitStack() as stack:
        for layer in (layer for network in networks for layer in network.modules() if isinstance(layer, kinds)):
            stack.enter_context(evaluating(layer))
        yield


def check_source_loss(model, stock, data):
    """Each of stock's losses, and the gradient of their sum."""

    def stock_losses(seed):
        with seeded(seed):
            return _stock_losses(stock, data['source'])

    def compared():
        if hasattr(head := getattr(stock, 'decode_head', None), 'ema_module'):  # whose bases the target has moved too
            head.ema_module.bases = model.student.decode_head.ema_module.bases.clone()
        with seeded('loss'):
            ours = _losses(model, data)
        wanted = stock_losses('loss')
        names = [name for name in wanted if 'loss' in name and name != 'loss']
        for name in names:
            _assert_close(ours[f'source.{name}'].detach(), wanted[name].detach(), name)
        return sum(ours[f'source.{name}'] for name in names), wanted['loss']

    def gradient(network, total):
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        found = torch.autograd.grad(total, weights, allow_unused=True)
        return torch.cat([part.flatten() for part in found if part is not None])

    if getattr(model, 'joint_batch', False):
        with _evaluated(BATCH_NORM | DROPOUT, model.student, stock):
            if stock_losses('one')['loss'] == stock_losses('other')['loss']:
                _assert_close(*map(gradient, (model.student, stock), compared()), "the joint batch's gradient", 0.02)
    with replaced(model, joint_batch=False):  # or dropout and BatchNorm would see a larger batch
        with _evaluated(BATCH_NORM, model.student, stock):  # statistics of two tiny maps would magnify rounding
            _assert_close(*map(gradient, (model.student, stock), compared()), 'the gradient', 0.02)
        if any(isinstance(layer, BATCH_NORM) and layer.training for layer in stock.modules()):
            with torch.no_grad():
                compared()


def _stock_objects(stock, image, sample):
    alone = type(sample)(metainfo=dict(sample.metainfo, ori_shape=sample.img_shape, scale_factor=(1.0, 1.0)))
    rescores = hasattr(getattr(stock, 'roi_head', None), 'mask_iou_head')  # a box is judged by its own score
    with without_masks(stock) if rescores else contextlib.nullcontext():
        found = stock.predict(image[None].contiguous(), [alone])[0].pred_instances
    if len(found) and not found.bboxes.any():  # SOLO gives masks alone
        found = found[found.masks.flatten(1).any(1)]
        found.bboxes = masks_to_boxes(found.masks) + torch.tensor([0, 0, 1, 1])
    return found


@torch.no_grad()
def check_boxes(model, stock, data):
    weak = model.data_preprocessor(copy.deepcopy(data), True)['inputs']['target'].weak
    predicted = [_stock_objects(stock, *pair) for pair in zip(*weak, strict=True)]
    scores = torch.cat([found.scores for found in predicted])
    if not scores.min() < model.labeller.threshold < scores.max():  # these views are not the test's
        model.labeller.threshold = _splitting(scores)
    threshold = model.labeller.threshold
    assert (scores > threshold).any() and (scores <= threshold).any(), 'The threshold decides nothing.'
    for ours, found in zip(model.outputs_on(weak).pseudo_labels(), predicted, strict=True):
        found = found[found.scores > threshold]
        found = found[batched_nms(found.bboxes.float(), found.scores.float(), found.labels, 0.3)]
        for key in ('scores', 'labels', 'bboxes', 'masks')[: 3 + ('masks' in ours)]:
            _assert_close(ours[key].float(), found[key].float(), f'pseudo-{key}', 0.05 if key == 'masks' else 1e-3)
    for emptied in (1, 2):  # stock training may never meet an image without objects

        def empty(prediction, weak, emptied=emptied):
            return [found[torch.full((len(found),), index >= emptied)] for index, found in enumerate(prediction)]

        with replaced(model.labeller, refiners=[refiner_of(empty)]):
            losses = _losses(model, data)
        assert all(value.isfinite() for name, value in losses.items() if 'loss' in name), losses
    assert not any(value for name, value in losses.items() if name.startswith('target.') and 'loss' in name)


def check_pixels(model, stock, data):
    from mmda_plugins.seg.passes import predict_pass

    target = model.data_preprocessor(copy.deepcopy(data), True)['inputs']['target']
    weak, size = target.weak, target.images.shape[2:]
    padding = torch.cat([sample.gt_sem_seg.data for sample in weak.samples])
    with torch.no_grad(), replaced(model.labeller, refiners=[]):
        with seeded('prediction'):
            logits = predict_pass(model.teacher, weak.images).logits
        with seeded('prediction'):
            metas = [dict(img_shape=size, ori_shape=size, pad_shape=size) for _ in weak.images]
            wanted = _stock_probabilities(stock.encode_decode(weak.images.contiguous(), metas))

    def enlarged(maps):
        return F.interpolate(maps, size, mode='bilinear', align_corners=stock.align_corners)

    _assert_close(enlarged(logits).softmax(1), wanted, "the teacher's probabilities")
    confidence, likeliest = enlarged(logits.softmax(1)).max(1)
    if not confidence.quantile(0.1) < model.labeller.threshold < confidence.quantile(0.7):  # these are other crops
        model.labeller.threshold = _splitting(confidence)
    labels = model.labeller.select(logits.softmax(1), weak).labels
    kept = (confidence >= model.labeller.threshold) & (padding != 255)
    assert kept.any() and not kept[padding != 255].all(), 'The threshold decides nothing.'
    assert (labels != likeliest.masked_fill(~kept, 255)).sum() <= 2, 'These are not the pixels over the threshold.'
    _check_ignored_pixels(model, data)


def _check_ignored_pixels(model, data):
    """The teacher is made sure of the left of the first image, and of nothing else."""

    def sure_of_the_left(probabilities, weak):
        made = torch.full_like(probabilities, 1 / probabilities.shape[1])
        made[0, :, :, : max(made.shape[3] // 4, 1)] = torch.eye(made.shape[1])[1].view(-1, 1, 1)
        return made

    student, term = model.student, model.self_training
    for soft in (True, False):
        batches = model.data_preprocessor(copy.deepcopy(data), True)['inputs']
        images, maps = batches['target'].images.requires_grad_(), []
        with contextlib.ExitStack() as stack:
            stack.enter_context(replaced(term, soft=soft, class_mix=False))
            stack.enter_context(replaced(model.labeller, refiners=[refiner_of(sure_of_the_left)], threshold=0.9))
            stack.enter_context(_evaluated(BATCH_NORM, student))  # or one image's loss would reach the other
            if isinstance(getattr(student.decode_head, 'conv_seg', None), nn.Module):
                hook = student.decode_head.conv_seg.register_forward_hook(lambda *call, to=maps: to.append(call[2]))
                stack.enter_context(hook)
            losses = term(model.outputs_type(model, batches))
        total = sum(value for name, value in losses.items() if 'loss' in name)
        on_images, *on_maps = torch.autograd.grad(total, [images, *maps])
        assert total.isfinite() and on_images[0].any(), 'Confident pixels teach nothing.'
        assert not on_images[1].any(), 'An image that is ignored has a gradient.'
        assert not any(found[..., -1].any() for found in on_maps if found.shape[3] > 3), 'Ignored pixels are taught.'


class Examiner(Hook):
    """Compares the model with stock before the first step, and makes one of the steps in half precision."""

    priority = 'LOWEST'

    def __init__(self, stock, check_labels):
        self.stock, self.check_labels, self.steps = stock, check_labels, []

    def before_train(self, runner):
        model, data = runner.model.train(), next(iter(runner.train_dataloader))
        state = model.state_dict()
        now, before = list(state.values()), [value.clone() for value in state.values()]
        with replaced(model.target_weight, burn_in=0):
            untouched = copy.deepcopy(self.stock)
            untouched.eval()
            self.stock.train()
            check_source_loss(model, self.stock, data)  # first, since some heads remember their past losses
            torch._foreach_copy_(now, before)
            self.check_labels(model, untouched, data)
        torch._foreach_copy_(now, before)
        for layer in model.modules():
            if isinstance(layer, BATCH_NORM):  # so that the scores stay around the threshold
                layer.momentum = 1e-4

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        runner.optim_wrapper.half_type = torch.bfloat16 if batch_idx == HALF_STEP else None

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        assert runner.optim_wrapper.stepped
        self.steps.append(sum(float(v) for name, v in outputs.items() if name.startswith('target.') and 'loss' in name))


def _plan(entries, *words):
    """The exit status of a dry run with a rehearsal, and its message."""
    with contextlib.redirect_stderr(io.StringIO()) as message:
        status = mmda(
            *('adapt', write_config(entries), '--target', 'scenes/murky', '--work-dir', 'out', '--dry-run'),
            *('--steps', STEPS, *words),
            rehearse=True,
        )
    return status, message.getvalue()


def check_predictor(start):
    """Batches, the quicker layout, tiles and half precision, against the network's own step on one image."""
    user_config, paths = read_user_config('my_config.py'), sorted(map(str, Path('scenes/murky/images').iterdir()))
    classes, network = class_names(user_config), user_config.build_network(start)
    predictor = Predictor(user_config, classes, dict(own=network))
    for data, row in zip(predictor.packed(paths), predictor(paths, score_thr=0), strict=True):
        with torch.no_grad():
            (result,) = user_config.task.infer(network, [data], [data['data_samples'].ori_shape], len(classes))
        differing, total = row['own'].difference(user_config.task.prediction(result, len(classes), 0))
        assert not network.training and (differing <= 0.2 * total or not predictor.networks['own'].batch_pixels)
    (row,) = Predictor(user_config.used(Usage(amp=True)), classes, dict(own=network))(paths[:1], score_thr=0, tile=96)
    assert row['own'].size == (96, 128)


def conform(entries, seed=0):
    """Returns 'adapted', 'refused: why' or 'stock cannot ...: why'. Anything else is a failure."""
    for extra in sorted(Path('scenes/murky/images').iterdir())[2:]:
        extra.unlink()
    try:
        with seeded('stock', *[seed] * bool(seed)):
            threshold = try_stock(entries)
    except StockFails as failure:
        status, message = _plan(entries)
        assert status == 1, f'{failure}, and yet it is planned.'
        refusal = re.search(r'(?:cannot be adapted: |(?=already wraps))(.*)', message)
        return f'refused: {refusal[1]}' if refusal else str(failure)
    settings = f'threshold={threshold:.12f}', 'foundation=None'  # the pseudo-labels are to be the model's own
    status, message = _plan(entries, '--checkpoint', 'start.pth', '--set', *settings)
    if refusal := re.search('cannot be adapted: (.*)', message):
        return f'refused: {refusal[1]}'
    assert status == 0, message

    config = load_config('out/config.py', {'default_hooks.checkpoint.interval': STEPS})
    config.custom_hooks[-1].update(interval=STEPS, act=False)  # the health guard
    stock = _stock_model(entries)
    start = torch.load('start.pth', weights_only=True)['state_dict']
    assert not stock.load_state_dict(start, strict=False).missing_keys
    check_predictor(start)
    runner = build_runner(config, 'run')
    for key, hidden in vars(runner.model.student).items():
        if isinstance(hidden, nn.Module):  # a distilling detector's own teacher, which no checkpoint holds
            getattr(stock, key).load_state_dict(hidden.state_dict())
    runner.register_hook(examiner := Examiner(stock, check_boxes if config.default_scope == 'mmdet' else check_pixels))
    model = runner.train()
    assert len(examiner.steps) == STEPS, 'A loss was not finite.'
    assert model.pseudo_counts.any() and any(examiner.steps[:HALF_STEP]), 'No pseudo-label was trained on.'
    assert examiner.steps[HALF_STEP], 'No pseudo-label was trained on in half precision.'

    export(str(last_checkpoint('run')), 'exported.pth')
    weights = torch.load('exported.pth', weights_only=True)['state_dict']
    fresh = _stock_model(entries).load_state_dict(weights, strict=False)
    assert not fresh.missing_keys and set(fresh.unexpected_keys) <= set(start)
    assert any(not torch.equal(weights[name], start[name]) for name, _ in stock.named_parameters())
    return 'adapted'
