"""Two views of one target image: the teacher's weak one and the student's strong one."""

import copy
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from mmcv.transforms import BaseTransform, Compose

from ..errors import InputError
from .images import read_image
from .layout import interleaved, planar
from .seeding import seeded

# The toolboxes' transforms that move no pixel. A transform of your own says so with `keeps_pixels = True`.
KEEP_PIXELS = frozenset(
    [
        'AdjustGamma',
        'AutoContrast',
        'Brightness',
        'CLAHE',
        'Color',
        'ColorTransform',
        'Contrast',
        'CutOut',
        'Equalize',
        'Invert',
        'Normalize',
        'PhotoMetricDistortion',
        'Posterize',
        'RandomErasing',
        'RandomGrayscale',
        'Rerange',
        'RGB2Gray',
        'Sharpness',
        'Solarize',
        'SolarizeAdd',
        'YOLOXHSVRandomAug',
    ]
)


def unwrap(transform: BaseTransform | list) -> Iterator[BaseTransform]:
    """The transforms that do the work, under Compose, RandomChoice, RandomApply, RandomResize and their kin."""
    inner = getattr(transform, 'transforms', None) or getattr(transform, 'resize', None)
    if isinstance(transform, list):
        for part in transform:
            yield from unwrap(part)
    elif inner is not None:
        yield from unwrap(inner)
    elif not isinstance(transform, Compose):
        yield transform


def keeps_pixels(transform: BaseTransform) -> bool:
    return getattr(transform, 'keeps_pixels', type(transform).__name__ in KEEP_PIXELS)


class Views(BaseTransform):
    """Make the teacher's and the student's sample from one loaded image. Each task's subclass packs them.

    Args:
        shared: applied with the same random draws to both views, even when the teacher reads a translation.
        teacher: applied next, to the teacher's view only.
        student: applied next, to the student's view only.
        extra: by name, the transforms of further views, which also start from `shared`. A loss term asks for them.
    """

    def __init__(
        self,
        shared: Sequence[dict] = (),
        teacher: Sequence[dict] = (),
        student: Sequence[dict] = (),
        extra: Mapping[str, Sequence[dict]] | None = None,
    ) -> None:
        self.shared, self.teacher, self.student = (Compose(list(part)) for part in (shared, teacher, student))
        self.extra = {name: Compose(list(transforms)) for name, transforms in (extra or {}).items()}
        for name, transforms in (('teacher', self.teacher), ('student', self.student), *self.extra.items()):
            for transform in unwrap(transforms):
                if reason := self.why_refused(transform):
                    raise InputError(
                        f'{type(transform).__name__} cannot be in the `{name}` list of {type(self).__name__}: {reason}'
                    )

    def why_refused(self, transform: BaseTransform) -> str | None:
        """Why pseudo-labels would land in the wrong place if one view alone had this transform, if they would."""
        raise NotImplementedError

    def prepare(self, results: dict) -> dict:
        return results

    def pack(self, results: dict) -> dict:
        raise NotImplementedError

    def transform(self, results: dict) -> dict | None:
        results = self.prepare(results)
        seed = np.random.randint(2**31)
        if 'teacher_img_path' in results:
            translated = copy.deepcopy({**results, 'img': None})
            translated['img'] = read_image(results['teacher_img_path']).astype(results['img'].dtype, copy=False)
            with seeded(seed):
                teacher = self.shared(translated)
        with seeded(seed):
            student = self.shared(results)
        if student is None:
            return None
        student['img'] = interleaved(student['img'])
        if 'teacher_img_path' not in results:
            teacher = copy.deepcopy(student)
        if teacher is None:
            return None
        extra = {name: copy.deepcopy(student) for name in self.extra}
        teacher, student = self.teacher(teacher), self.student(student)
        extra = {name: self.extra[name](view) for name, view in extra.items()}
        if any(view is None for view in (teacher, student, *extra.values())):
            return None
        extra = {name: self.pack(planar(view)) for name, view in extra.items()}
        return dict(self.pack(planar(student)), weak=self.pack(planar(teacher)), extra=extra)
