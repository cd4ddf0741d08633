"""A frozen foundation model as a segmentor's second teacher, and how far it is trusted beside the first."""

import copy
import itertools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from mmcv.transforms import Compose
from mmengine.dist import barrier, broadcast, get_dist_info
from mmengine.logging import print_log
from mmengine.runner import Runner
from mmseg.registry import MODELS
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..data.labels import IGNORE
from ..data.pictures import spread
from ..data.seeding import seeded
from ..data.streams import collate_streams
from ..engine.attributes import evaluating
from ..engine.batch import View
from ..engine.model import TeacherStudent, unwrapped
from ..engine.outputs import SECOND_TEACHER
from ..engine.parts import Refiner
from ..engine.probe import weak_views
from ..engine.sharding import on_main_rank
from ..errors import InputError
from ..foundation import DEFAULT_MODEL, FitCosts, FrozenEncoder, PixelProbe, PredictionStore
from ..foundation.store import compact, sampled
from .maps import labels_of, likeliest, likeliest_resized, mean_iou
from .networks import last_head
from .passes import predict_pass
from .views import frame_positions

JUDGED = 24  # images of each domain on which the two teachers are compared
EQUAL_SHARE = 0.5  # of two teachers that are equally good


def foundation_shares(own: float, first: float, on_source: float, on_target: float) -> tuple[float, float]:
    """The second teacher's share at the start and at the end of self-training.

    `own` and `first` are the two teachers' mean IoU with the labels, and the others their mean IoU with each other.
    The foundation model is taken to be as good on the target as on the source, so what their agreement loses there, the
    first teacher has lost. By the end of the run it should have won that back.

    The better teacher of the two counts by inverse squared error. A second teacher that is the worse gets no share: the
    first one learns whatever it is taught, so any share would in time make it a copy of the second.
    """
    kept = min(on_target / max(on_source, 1e-6), 1)
    start, end = (
        (1 - skill) ** 2 / max((1 - skill) ** 2 + (1 - own) ** 2, 1e-12) if own > skill else 0.0
        for skill in (first * kept, first)
    )
    return start, end


class _WholeImages(Dataset):
    """Each image as it is tested, without any padding."""

    def __init__(self, paths: Sequence[str], pipeline: Compose) -> None:
        self.paths, self.steps = paths, pipeline

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Tensor:
        packed = self.steps(dict(img_path=self.paths[index]))
        rows, columns = ((packed['data_samples'].positions >= 0).any(axis) for axis in (1, 0))
        return packed['inputs'][:, rows][:, :, columns]


@MODELS.register_module()
class FoundationProbe(Refiner[Tensor]):
    """Averages the probabilities with those of a second teacher: a small head on DINOv2 (Oquab et al., 2023).

    The head is fitted on the labelled streams before the first step. It then reads each target image that the run
    will draw, once, and its predictions are kept in the work folder. `foundation_shares` decides how much they count.

    Args:
        name: a timm model.
        weights: a file of that model's weights, in place of the download.
        whole: the steps between loading and packing that give a whole image at the scale at which it is tested.
        examples: how many labelled images the head is fitted on.
        steps: of that fit; by default 100, and 2 for each example.
        fall_back: learn the first teacher's labels where this one has no say. Otherwise pseudo-labels count in full
            only while this is the better teacher, and fade with its share.

    Example:
        refiners=[dict(type='FoundationProbe', whole=[dict(type='Resize', scale=(2048, 512), keep_ratio=True)])]
    """

    name = 'foundation'
    value_range: Tensor
    shares: Tensor

    def __init__(
        self,
        name: str = DEFAULT_MODEL,
        weights: str | None = None,
        whole: Sequence[dict] = (),
        examples: int = 64,
        steps: int | None = None,
        fall_back: bool = True,
    ) -> None:
        super().__init__()
        self.encoder, self.whole, self.examples = FrozenEncoder(name, weights), list(whole), examples
        self.steps, self.fall_back = steps, fall_back
        self.register_buffer('value_range', torch.zeros(2))  # of the images' pixels; all zero until it is fitted
        self.register_buffer('shares', torch.full((2,), -1.0))  # until the teachers have been compared
        self.seconds: list[float] = []  # that each prediction took

    @property
    def share(self) -> Tensor:
        return self.shares[0].lerp(self.shares[1], unwrapped(self._runner).target_weight.progress)

    @property
    def label_weight(self) -> float:
        if self.fall_back or self.shares[0] < 0:
            return 1.0
        return min(float(self.share) / EQUAL_SHARE, 1.0)

    def attach(self, model: TeacherStudent) -> None:
        self.probe = PixelProbe(self.encoder, model.num_classes)

    def prepare(self, runner: Runner) -> None:
        streams = runner.train_dataloader.dataset.streams
        self._runner, self._labelled = runner, [stream for stream in streams.values() if stream.labelled]
        if not self._labelled or 'target' not in streams:
            raise InputError('FoundationProbe needs labelled images to be fitted on, and a target.')
        self._target = streams['target']
        load = self._target.dataset.pipeline.transforms[0]
        self._pipeline = Compose([load, dict(type='SegViews', shared=copy.deepcopy(self.whole))])
        if not self.value_range.any():  # or else a checkpoint has brought the head along
            self._find_value_range()
            self.fit()
        self.store = PredictionStore(Path(runner.work_dir, SECOND_TEACHER), self.probe.state_dict())
        self.is_to_read_ahead = True

    def _as_rgb(self, image: Tensor) -> Tensor:
        """A packed image of any range as RGB from 0 to 1. Other than three channels are averaged into grey."""
        low, high = self.value_range
        image = ((image.to(low.device).float() - low) / (high - low)).clamp(0, 1)
        return image.flip(0) if len(image) == 3 else image.mean(0, keepdim=True).expand(3, -1, -1)

    def _drawn(self, seed: int, count: int) -> Iterator[dict]:
        """Packed samples of the labelled streams in turn."""
        streams = self._labelled
        return (streams[index % len(streams)].draw(seed, index // len(streams)) for index in range(count))

    def _example(self, packed: dict) -> tuple[Tensor, Tensor]:
        sample = packed['data_samples']
        labels = sample.gt_sem_seg.data[0]
        if sample.get('unlisted'):  # what is called background may be of a class that was not labelled
            labels = labels.masked_fill(labels == sample.background, IGNORE)
        ignore_index = getattr(last_head(unwrapped(self._runner).student), 'ignore_index', IGNORE)
        return self._as_rgb(packed['inputs']), labels.masked_fill(labels == ignore_index, IGNORE)

    def _paths(self, indices: Sequence[int]) -> list[str]:
        return [self._target.dataset.get_data_info(index)['img_path'] for index in indices]

    def _find_value_range(self) -> None:
        images = _WholeImages(self._paths(spread(range(len(self._target.dataset)), 8)), self._pipeline)
        values = torch.cat([images[index].flatten()[::7] for index in range(len(images))])
        is_8_bit = values.dtype == torch.uint8 or values.min() >= 0 and 16 < values.max() <= 255
        self.value_range.copy_(torch.tensor([0, 255] if is_8_bit else [values.min(), values.max() + 1e-6]))

    def fit(self) -> FitCosts:
        costs = self.probe.fit(map(self._example, self._drawn(0, self.examples)), self.examples, self.steps)
        weights = {key: value.cpu() for key, value in self.probe.state_dict().items()}
        self.probe.load_state_dict(on_main_rank(dict, weights))  # GPUs add in any order, and ranks share predictions
        return costs

    def _predict(self, paths: Sequence[str], workers: int = 0) -> None:
        if not (paths := [path for path in paths if path not in self.store]):
            return
        images = DataLoader(_WholeImages(paths, self._pipeline), None, num_workers=workers, generator=torch.Generator())
        for path, image in zip(paths, images, strict=True):
            began = time.monotonic()
            self.store.write(path, *compact(self.probe(self._as_rgb(image))))
            self.seconds.append(time.monotonic() - began)

    def _read_ahead(self) -> None:
        """Predict on the images that the rest of the run will draw. The ranks share them out."""
        runner, sampler, (rank, ranks) = self._runner, self._target.sampler, get_dist_info()
        per_step = sampler.batch_size * ranks
        # Any two epochs' worth of draws hold every image.
        positions = itertools.islice(range(runner.iter * per_step, runner.max_iters * per_step), 2 * sampler.epoch_size)
        drawn = {sampler.index(runner.seed, position) for position in positions}
        self._predict(self._paths(sorted(drawn)[rank::ranks]), runner.train_dataloader.num_workers)
        barrier()
        self.is_to_read_ahead = False

    def probabilities(self, weak: View, size: Sequence[int]) -> Tensor:
        """Its own, (N, K, *size), on views of the target."""
        paths, own = [sample.img_path for sample in weak.samples], []
        self._predict(list(dict.fromkeys(paths)))
        for path, positions in zip(paths, frame_positions(weak, size)[0], strict=True):
            classes, values = (maps.to(positions.device) for maps in self.store.read(path))
            own.append(sampled(classes, values, positions, self.probe.num_classes))
        return F.normalize(torch.stack(own), p=1)

    def _on_labelled(self, model: TeacherStudent, packed: dict) -> list[Tensor]:
        """A sample's labels, and the second and the first teacher's."""
        image, truth = self._example(packed)
        images = model.data_preprocessor(collate_streams([[('source', packed)]]), True)['inputs']['source'].images
        first = likeliest_resized(predict_pass(model.teacher, images).logits, images.shape[2:])[0]
        first, truth = first[: len(truth), : truth.shape[1]], truth.to(image.device, torch.uint8)
        second = likeliest_resized(self.probe(image)[None], truth.shape)[0]
        return [labels.masked_fill(truth == IGNORE, IGNORE).flatten() for labels in (truth, second, first)]

    def _on_target(self, model: TeacherStudent, weak: View) -> list[Tensor]:
        """The second and the first teacher's labels."""
        logits, known = predict_pass(model.teacher, weak.images).logits, labels_of(weak.samples)
        return [likeliest(scores, known).flatten() for scores in (self.probabilities(weak, logits.shape[2:]), logits)]

    def _compare_teachers(self, model: TeacherStudent) -> None:
        count = min(JUDGED, self.examples)
        with seeded('teachers'), evaluating(model.teacher):
            labelled = [self._on_labelled(model, packed) for packed in self._drawn(1, count)]
            target = [self._on_target(model, weak) for weak in weak_views(model, self._target, count)]
        truth, own, first = map(torch.cat, zip(*labelled, strict=True))
        pairs = (truth, own), (truth, first), (own, first), tuple(map(torch.cat, zip(*target, strict=True)))
        scores = [mean_iou(one, other, model.num_classes) for one, other in pairs]
        self.shares.copy_(torch.tensor(foundation_shares(*scores)))
        broadcast(self.shares)
        print_log(
            'On labelled images the second teacher has an mIoU of {:.0%}, and the first of {:.0%}. They agree by '
            '{:.0%} there, and {:.0%} on the target. The second gets a share of {:.0%}, falling to {:.0%}.'.format(
                *scores, *self.shares.tolist()
            ),
            logger='current',
        )

    def forward(self, prediction: Tensor, weak: View) -> Tensor:
        if self.shares[0] < 0:
            self._compare_teachers(unwrapped(self._runner))
        if not self.shares.any():
            return prediction
        if self.is_to_read_ahead:
            self._read_ahead()
        return prediction.lerp(self.probabilities(weak, prediction.shape[2:]), self.share)
