"""The data: the user's own source with more augmentation, and the target in two views."""

import copy
from pathlib import Path

import numpy as np

from ...data.appearance import StrongColour
from ...data.loader import sampler_notes
from ...data.pictures import fit, spread
from ...data.seeding import seeded
from ...data.styles import colour_stats, opposite_polarity
from ...data.walk import branches, full_pipeline, kind, metainfo_of
from ...errors import InputError
from ...inputs.check import Inputs
from ...task import Pipelines, Task
from ..recipe import Recipe

LOOKED_AT = 48  # images of each domain
DRAWS = 6  # of the colour augmentation, for each of those of the source
BATCH_SIZE = 2  # for a config that has no training loader


def batch_size(user_entries: dict) -> int:
    return (user_entries.get('train_dataloader') or dict(batch_size=BATCH_SIZE)).get('batch_size', 1)


def augmented(dataset: dict, after_loading: list[dict], before_packing: list[dict]) -> dict:
    """A copy of a data set's config with more transforms after the first of its pipeline, and before the last."""
    dataset = copy.deepcopy(dataset)
    piped = [[level for level in branch if level.get('pipeline')] for branch in branches(dataset)]
    for level in {id(levels[0]): levels[0] for levels in piped}.values():
        level['pipeline'] = [level['pipeline'][0], *after_loading, *level['pipeline'][1:]]
    for level in {id(levels[-1]): levels[-1] for levels in piped}.values():
        level['pipeline'] = [*level['pipeline'][:-1], *before_packing, level['pipeline'][-1]]
    return dataset


def source_images(inputs: Inputs, count: int) -> list[str]:
    """The paths of evenly spaced ones."""
    if not inputs.source:
        return []
    indices = spread(range(len(inputs.source.dataset)), count)
    return [inputs.source.dataset.get_data_info(index)['img_path'] for index in indices]


def _loaded(inputs: Inputs, path: str) -> np.ndarray:
    return inputs.user_config.image_loader()(dict(img_path=path))['img']


def uncovered_share(covered: np.ndarray, others: np.ndarray, target: np.ndarray) -> float:
    """The share of the points `target` that lie further from all of `covered` than any of `others` does."""
    own, theirs = (np.linalg.norm(points[:, None] - covered, axis=2).min(1) for points in (others, target))
    return float((theirs > own.max()).mean())


def unfamiliar_share(source: list[np.ndarray], target: list[np.ndarray], augment: bool) -> float:
    """The share of the target's images whose colours the source never shows, even under `StrongColour`."""
    change = StrongColour().change if augment else np.asarray
    with seeded('looks'):
        drawn = np.array([colour_stats([change(image.astype(np.uint8))]) for image in source * DRAWS])
    held_out = np.arange(len(drawn)) % (DRAWS + 1) == 1
    return uncovered_share(drawn[~held_out], drawn[held_out], np.array([colour_stats([image]) for image in target]))


def _restyling(inputs: Inputs, recipe: Recipe) -> tuple[list[dict], list[str]]:
    """By default, source images get the target's colours as far as augmentation does not reach those already."""
    assert inputs.target
    if not (recipe.uses_target and inputs.source) or recipe.restyle == 0 and not recipe.negative:
        return [], []
    source, target = (
        [fit(np.float32(_loaded(inputs, path)), 128) for path in paths]
        for paths in (source_images(inputs, LOOKED_AT), spread([x.path for x in inputs.target.images], LOOKED_AT))
    )
    if any(image.shape[2:] != (3,) or image.min() < 0 or image.max() > 255.5 for image in source + target):
        if recipe.restyle or recipe.negative:
            raise InputError('--set restyle and negative need images with three channels of 8-bit values.')
        return [], []
    share = unfamiliar_share(source, target, 'StrongColour' in map(kind, recipe.labelled_augmentation))
    negative = opposite_polarity(source, target) if recipe.negative is None else recipe.negative
    if not (prob := recipe.restyle or (0.5 if recipe.negative else round(share / 2, 2))):
        return [], []
    like = {key: value for key, value in inputs.target.dataset([]).items() if value}
    transform = dict(type='RandomRestyle', like=like, prob=prob)
    note = f'{share:.0%} of the target has colours that the source lacks. {prob:.0%} of source images get those colours'
    if negative:
        return [dict(transform, invert=True)], [f'{note}, and are inverted first, since light and dark are swapped.']
    return [transform], [f'{note}.']


def _target_pipeline(task: Task, inputs: Inputs, recipe: Recipe, source: dict | None) -> list[dict]:
    assert inputs.target
    test = inputs.user_config.inference_pipeline()
    train = full_pipeline(source) if source else test
    shared = task.shared_transforms(Pipelines(train[1:-1], test[1:-1], _loaded(inputs, inputs.target.images[0].path)))
    teacher, student = list(recipe.teacher_augmentation), list(recipe.student_augmentation or ())
    if recipe.negative and not inputs.source:
        # The teacher reads the images as it was trained to. It is made of the student, which so has to keep that skill.
        teacher, student = [dict(type='Negative'), *teacher], [dict(type='Negative', prob=0.5), *student]
    views = dict(
        type=task.views_type,
        shared=shared,
        teacher=task.fitted(teacher, inputs.network),
        student=task.fitted(student, inputs.network),
        extra={name: task.fitted(transforms, inputs.network) for name, transforms in recipe.extra_views.items()},
    )
    return [test[0], {key: value for key, value in views.items() if value}]


def loader_entries(task: Task, inputs: Inputs, recipe: Recipe, work_dir: Path) -> tuple[dict, list[str]]:
    assert inputs.target
    source = inputs.source.config if inputs.source else inputs.user_config.dataset_config('source')
    strong = task.fitted(recipe.labelled_augmentation, inputs.network)
    restyle, notes = _restyling(inputs, recipe)
    streams: dict = dict(_delete_=True, type='DomainStreams')
    if inputs.source:
        streams.update(source=augmented(inputs.source.config, restyle, strong))
    if inputs.source and recipe.rare_classes:
        streams.update(rare_classes=True)
    if not inputs.source or list(metainfo_of(inputs.source.dataset).get('classes') or ()) != inputs.classes:
        streams.update(metainfo=dict(classes=tuple(inputs.classes)))
    if inputs.target_labels and source:
        streams.update(target_labelled=augmented(inputs.target_labels.for_training(source), [], strong))
    if recipe.uses_target:
        streams.update(target=inputs.target.dataset(_target_pipeline(task, inputs, recipe, source)))
    loader = inputs.user_config.entries.get('train_dataloader') or {}
    entries: dict = dict(train_dataloader=dict(dataset=streams, **({} if loader else dict(batch_size=BATCH_SIZE))))
    if recipe.translation and recipe.uses_target:
        streams.update({name: str(work_dir / 'translated' / name) for name in ('source_like', 'target_like')})
        entries.update(translation=recipe.translation)
    return entries, notes + sampler_notes(loader)
