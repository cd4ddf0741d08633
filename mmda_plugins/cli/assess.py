"""The commands that judge and use a trained model. The docstrings are the help."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    """Options that were left out keep the function's defaults."""
    return {
        name: getattr(args, name)
        for name in (*names, 'fps', 'overwrite', 'cfg_options', 'tile', 'classes', 'amp')
        if getattr(args, name) is not None
    }


def compare(args: Namespace) -> None:
    """Say whether one checkpoint is better than another on the target, in a report."""
    from ..assess import compare

    options = _given(args, 'target_val', 'max_images')
    result = compare(args.config, args.before, args.after, args.target, args.work_dir, **options)
    print(*result.notes, *result.summary(), sep='\n')


def predict(args: Namespace) -> None:
    """Write a model's predictions as a COCO file or masks, and for CVAT and Label Studio."""
    from ..assess import predict

    print(
        *predict(args.config, args.checkpoint, args.target, args.out, **_given(args, 'score_thr')).summary(), sep='\n'
    )


def pick(args: Namespace) -> None:
    """Copy the images most worth labelling, with predictions to correct."""
    from ..assess import pick

    result = pick(args.config, args.checkpoint, args.target, args.count, args.out, **_given(args, 'score_thr'))
    print(*result.summary(), 'Correct every image, then pass the result to mmda adapt as --target-labels.', sep='\n')


def add_config_and_target(add: Callable) -> None:
    add('config', help='your unchanged mmdet or mmseg config')
    add(
        '--target',
        required=True,
        nargs='+',
        action='extend',
        metavar='PATH',
        help='unlabelled images from where the model should work: folders, images or videos',
    )


def add_tile_and_classes(add: Callable) -> None:
    add(
        '--tile',
        type=int,
        metavar='SIZE',
        help='read large target images in tiles of this side: that of the images that the model was trained on',
    )
    add(
        '--classes',
        nargs='+',
        action='extend',
        metavar='CLASS',
        help="only these of the model's classes. NAME=CLASS,CLASS joins several: person vehicle=car,truck. "
        'Put it after the config and any checkpoint',
    )


def add_commands(command: Callable[..., Callable]) -> None:
    """`command(run, options=True)` adds a subcommand, and returns its `add_argument`."""
    for run in (compare, predict, pick):
        add = command(run, options=True)
        add_config_and_target(add)
        add_tile_and_classes(add)
        add('--amp', action='store_true', help='mixed precision: float16 on a GPU, bfloat16 on a CPU that has it')
        add('--fps', type=float, help='frames taken from each second of a video (1)')
        if run is compare:
            add('before', help='the checkpoint in use')
            add('after', help='the checkpoint that might replace it')
            add('--work-dir', required=True, metavar='FOLDER', help='where the report goes')
            add('--target-val', nargs='+', action='extend', metavar='PATH', help='labelled target images, to score on')
            add('--max-images', type=int, metavar='N', help='look at a random N images of a larger target (2000)')
            add('--overwrite', action='store_true', help='replace an earlier comparison')
            continue
        add('checkpoint')
        if run is pick:
            add('--count', required=True, type=int, metavar='N', help='how many images to pick')
        add('--out', required=True, metavar='FOLDER', help='a new or empty folder')
        add('--score-thr', type=float, metavar='SCORE', help='write the boxes with at least this score (0.3)')
        add('--overwrite', action='store_true', help='replace earlier predictions, unless they have been corrected')
