"""The training data loader, made from the user's `train_dataloader` config."""

import shlex
from typing import Any

from mmengine.dist import get_dist_info
from mmengine.logging import print_log
from mmengine.registry import DATA_SAMPLERS
from torch.utils.data import DataLoader

from .sampling import StepSampler
from .streams import as_streams, collate_source, collate_streams, has_streams
from .walk import registered

# The toolboxes' samplers keep state, which a resumed run could only replay. Ours draws alike without it.
PLAIN = {'DefaultSampler', 'InfiniteSampler', 'BatchSampler'}
BY_CLASS, BY_ASPECT_RATIO = 'ClassAwareSampler', 'AspectRatioBatchSampler'
NOT_PASSED_ON = ('dataset', 'sampler', 'batch_sampler', 'collate_fn', 'worker_init_fn', 'persistent_workers')


def _lineage(config: Any) -> list[str]:
    """The names of a sampler's class and of its bases."""
    if not isinstance(config, dict):
        return []
    kind = registered(DATA_SAMPLERS, config)
    return [base.__name__ for base in kind.__mro__] if kind else [config['type']]


def sampler_notes(options: dict) -> list[str]:
    """A sentence for each of the loader's samplers whose way of drawing is not kept."""
    return [
        f'{names[0]} is not used: images are drawn evenly, in an order that the seed fixes.'
        for names in (_lineage(options.get(key)) for key in ('sampler', 'batch_sampler'))
        if names and names[0] not in {*PLAIN, BY_CLASS, BY_ASPECT_RATIO}
    ]


def build_loader(options: dict, config_path: str | None = None) -> DataLoader:
    """Check the data and draw from it, grouped by aspect ratio or balanced by class if the config's samplers are."""
    dataset, batch_size = as_streams(options['dataset']), options.get('batch_size', 1)
    dataset.check(shlex.quote(config_path or 'CONFIG'))
    dataset.plan_batches(
        batch_size,
        by_aspect_ratio=BY_ASPECT_RATIO in _lineage(options.get('batch_sampler')),
        by_class=BY_CLASS in _lineage(options.get('sampler')),
    )
    for note in sampler_notes(options):
        print_log(note, logger='current')
    return DataLoader(
        dataset,
        sampler=StepSampler(batch_size, *get_dist_info()),
        collate_fn=collate_streams if has_streams(options['dataset']) else collate_source,
        **{key: value for key, value in options.items() if key not in (*NOT_PASSED_ON, 'num_batch_per_epoch')},
    )
