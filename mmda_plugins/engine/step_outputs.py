"""What the networks make of one iteration's batches. Every loss term reads these same outputs."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from torch import Tensor, nn

from ..errors import InputError
from .attributes import replaced
from .batch import Batch, View
from .parts import Losses

if TYPE_CHECKING:
    from .model import TeacherStudent

Pass = TypeVar('Pass')
PseudoLabels = TypeVar('PseudoLabels')
Method = TypeVar('Method', bound=Callable)


def once(method: Method) -> Method:
    """Compute a method of `StepOutputs` once for each argument, and keep the result for the rest of the step."""

    @functools.wraps(method)
    def cached(self: 'StepOutputs', *args: str) -> Any:
        key = method.__name__, *args
        if key not in self.computed:
            self.computed[key] = method(self, *args)
        return self.computed[key]

    return cached  # type: ignore[return-value]


@contextlib.contextmanager
def given_features(network: nn.Module, images: Tensor, features: Any) -> Iterator[None]:
    """Have the network's `extract_feat` return `features` for `images`, rather than compute them again."""
    extract = network.extract_feat

    def extract_feat(inputs: Tensor, *args: Any, **kwargs: Any) -> Any:
        if inputs is images and not args and not kwargs:
            return features
        return extract(inputs, *args, **kwargs)

    with replaced(network, extract_feat=extract_feat):
        yield


class StepOutputs(Generic[Pass, PseudoLabels]):
    """Each output is computed when a term first asks for it, and is the same whichever term that is.

    A *view* is a batch of images with its data samples. Each labelled stream is one, under its own name: 'source',
    'target_like' or 'target_labelled'. The unlabelled images are there as 'weak', which the teacher reads; as
    'target', which the student learns; and under each name in the `extra` of `DetViews` or `SegViews`.

    Args:
        teacher: the network that reads the weak view, if not the model's teacher.

    Attributes:
        labelled: the names of the labelled streams.
        target_weight: what a loss on pseudo-labels is to be multiplied by: 0 in the burn-in, and 1 after it unless
            the health guard has lowered it.
    """

    def __init__(self, model: 'TeacherStudent', batches: Mapping[str, Batch], teacher: nn.Module | None = None) -> None:
        self.model, self.batches, self.teacher_network = model, batches, teacher or model.teacher
        self.labelled = [stream for stream, batch in batches.items() if batch.weak is None]
        self.target_weight = model.target_weight.value if 'target' in batches else 0.0
        self.computed: dict[tuple[str, ...], Any] = {}
        self._views = {stream: View(batch.images, batch.samples) for stream, batch in batches.items()}
        if target := batches.get('target'):
            if target.weak is None:
                raise InputError("The target's pipeline must end in DetViews or SegViews.")
            self._views.update(target.extra or {}, weak=target.weak)

    @property
    def trained_streams(self) -> list[str]:
        """The streams that the student learns from in this step."""
        if self.target_weight and self.model.labeller.label_weight:
            return [*self.labelled, 'target']
        return self.labelled

    @property
    def has_pseudo_labels(self) -> bool:
        """Whether a term has asked for them in this step."""
        return ('pseudo_labels',) in self.computed

    def view(self, name: str) -> View:
        if name not in self._views:
            raise InputError(
                f'A part of the model asks for the view {name!r}, and the data has {", ".join(self._views)}. Further '
                "views of the target are named in a recipe's `extra_views`, or in the `extra` of DetViews or SegViews."
            )
        return self._views[name]

    def student(self, view: str) -> Pass:
        """The student's pass over a view, always with gradients."""
        raise NotImplementedError

    def teacher(self) -> Pass:
        """The teacher's pass over the weak view, without gradients."""
        raise NotImplementedError

    @once
    def pseudo_labels(self) -> PseudoLabels:
        """What the model's labeller makes of the weak view."""
        return self.model.labeller(self)

    def losses(self, view: str) -> Losses:
        """The student's own losses, unweighted: on a labelled stream's labels, or else on the pseudo-labels."""
        raise NotImplementedError
