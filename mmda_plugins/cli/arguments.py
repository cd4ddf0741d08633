"""What each command accepts."""

import argparse
from collections.abc import Callable
from typing import Any

from .. import __version__
from ..adapt.settings import SETTINGS
from . import assess, commands


class _Options(argparse.Action):
    """KEY=VALUE words, parsed by mmengine as for its own `--cfg-options`."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        from mmengine.config import DictAction

        if wrong := [word for word in values if '=' not in word]:
            parser.error(f'{option_string} takes KEY=VALUE, not {wrong[0]!r}')
        DictAction(self.option_strings, self.dest)(parser, namespace, values)


def _positive(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f'{text!r} is not a whole number from 1')
    return int(text)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog='mmda', description='Adapt mmdet and mmseg models to unlabelled images.')
    parser.add_argument('--version', action='version', version=f'mmda-plugins {__version__}')
    subparsers = parser.add_subparsers(dest='command', required=True, metavar='COMMAND')

    def command(run: Callable, options: bool = False, launcher: bool = False) -> Any:
        sub = subparsers.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        sub.set_defaults(run=run)
        if options:
            sub.add_argument(
                '--cfg-options',
                nargs='+',
                action=_Options,
                default={},
                metavar='KEY=VALUE',
                help='change the config, as for mim train',
            )
        if launcher:
            sub.add_argument(
                '--launcher',
                choices=['none', 'pytorch', 'slurm'],
                default='none',
                help='when started by torchrun or srun',
            )
            sub.add_argument('--local-rank', '--local_rank', help=argparse.SUPPRESS)
        return sub.add_argument

    add = command(commands.adapt, options=True, launcher=True)
    assess.add_config_and_target(add)
    add('--work-dir', required=True, metavar='FOLDER', help='where the results go')
    add('--checkpoint', metavar='FILE', help='your trained model, to start from and to compare with')
    add(
        '--method',
        choices=['default', 'umt', 'transda', 'source'],
        default='default',
        help="'source' is the fair baseline: the default without target images",
    )
    add('--recipe', metavar='FILE', help='a recipe of your own, in place of a method')
    add(
        '--steps',
        type=_positive,
        metavar='N',
        help="training steps (by default, from the config and the target's size)",
    )
    add('--time', metavar='DURATION', help='instead, as many steps as let the whole command end in this time: 30m, 2h')
    labels = 'a file, zip or folder from a labelling tool (see docs/data.md) [and the folder of its images]'
    add(
        '--target-val',
        nargs='+',
        action='extend',
        metavar='PATH',
        help=f'labelled target images, for the verdict only: {labels}',
    )
    add(
        '--target-labels',
        nargs='+',
        action='extend',
        metavar='PATH',
        help="labelled target images to train on, in the same forms, or `mmda pick`'s folder once corrected",
    )
    assess.add_tile_and_classes(add)
    add('--no-source', action='store_true', help="adapt the checkpoint without the config's training data")
    add('--fps', type=float, default=1.0, help='frames taken from each second of a video (default: 1)')
    add(
        '--set',
        nargs='+',
        action=_Options,
        default={},
        dest='settings',
        metavar='NAME=VALUE',
        help=f'change the recipe (see docs/recipes.md): {", ".join(SETTINGS)}, or Part.argument',
    )
    add('--seed', type=int, help="by default the config's, or 0")
    add('--amp', action='store_true', help='mixed precision: float16 on a GPU, bfloat16 on a CPU that has it')
    add('--gpus', type=_positive, default=1, metavar='N', help='start this many processes on this machine')
    add('--resume', action='store_true', help='go on with the run in the work folder, with any changed options')
    add('--overwrite', action='store_true', help='start again, removing only what the earlier run wrote')
    add(
        '--dry-run',
        action='store_true',
        help='stop after checking, rehearsing, printing the plan and writing the config',
    )

    assess.add_commands(command)

    add = command(commands.translate, options=True, launcher=True)
    add('config', nargs='?', help='a UMT config; or else give --source, --target and --out')
    add('--checkpoint', metavar='FILE', help='a trained CycleGAN')
    add(
        '--method',
        choices=['colour', 'histogram', 'fourier', 'cyclegan'],
        help="by default cyclegan with a checkpoint, else the config's, else colour",
    )
    add('--source', metavar='FOLDER')
    add('--target', metavar='FOLDER')
    add('--out', metavar='FOLDER', help='gets source_like/ and target_like/')
    add('--overwrite', action='store_true', help='replace sets made by another translator or for another domain')

    add = command(commands.rounds, options=True, launcher=True)
    add('stages', nargs='+', metavar='CONFIG', help='the warm-up, then each round')
    add('--work-dir', default='work_dirs', metavar='FOLDER', help='gets a folder for each stage')
    add('--overwrite', action='store_true', help='start again, removing only what these stages wrote')

    add = command(commands.label, options=True, launcher=True)
    add('config', help='the round that will train on the labels')
    add('checkpoint', help='of the stage before')
    add('--overwrite', action='store_true', help='replace labels that another checkpoint or config made')

    add = command(commands.export)
    add('checkpoint')
    add('out', nargs='?', help='the new .pth file (by default CHECKPOINT_stock.pth); the config gets the same name')
    add('--network', choices=['teacher', 'student'], help='by default the one that the config tests')

    add = command(commands.check, options=True)
    add('config')
    add('--checkpoint', metavar='FILE', help='as for mmda adapt')
    for option in ('--target', '--target-val', '--target-labels'):
        add(option, nargs='+', action='extend', default=[], metavar='PATH', help='as for mmda adapt')
    add('--fps', type=float, default=1.0, help='as for mmda adapt')
    assess.add_tile_and_classes(add)
    add('--no-source', action='store_true', help='as for mmda adapt')

    command(commands.configs)('--copy', metavar='FOLDER', help='copy them there, to run or inherit from')
    command(commands.doctor)
    return parser
