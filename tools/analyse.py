"""The papers' analyses. Each prints a table and saves a plot.

    python tools/analyse.py bias CONFIG CHECKPOINT [--method colour | --translator CYCLEGAN.pth]
    python tools/analyse.py errors CONFIG CHECKPOINT [CHECKPOINT ...]
    python tools/analyse.py iou CONFIG CHECKPOINT [CHECKPOINT ...]
    python tools/analyse.py features CONFIG CHECKPOINT [CHECKPOINT ...]
    python tools/analyse.py smoothness WORK_DIR [WORK_DIR ...]

CONFIG is ours or stock, and its test set is the labelled target. Checkpoints are ours (the teacher is used) or stock.
"""

import argparse
import contextlib
import sys
import warnings
from pathlib import Path

from matplotlib.figure import Figure
from mmengine.config import DictAction
from mmengine.logging import MMLogger

from analyses import bias, boxes, features, smoothness
from analyses.subject import Subject
from mmda_plugins.errors import InputError

ANALYSES = dict(bias=bias.analyse, errors=boxes.errors, iou=boxes.iou, features=features.analyse)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('analysis', choices=[*ANALYSES, 'smoothness'])
    parser.add_argument('paths', nargs='+')
    parser.add_argument('--out', type=Path, help='the plot; by default work_dirs/<analysis>.png')
    parser.add_argument('--method', default='colour', choices=['colour', 'histogram', 'fourier'], help='for bias')
    parser.add_argument('--translator', help='for bias: a CycleGAN checkpoint')
    parser.add_argument('--cfg-options', nargs='+', action=DictAction)
    args = parser.parse_args(argv)
    if args.analysis != 'smoothness' and len(args.paths) < 2:
        parser.error('give a config and at least one checkpoint')
    warnings.simplefilter('ignore')
    MMLogger.get_instance('analyse', log_level='ERROR')
    figure = Figure(figsize=(9, 3.6), layout='constrained')
    try:
        with contextlib.redirect_stdout(sys.stderr):
            if args.analysis == 'smoothness':
                table = smoothness.analyse(args.paths, figure)
            else:
                table = ANALYSES[args.analysis](Subject(args), figure)
    except InputError as error:
        sys.exit(str(error))
    print('', *next(iter(table.values())), sep=' | ')
    for name, row in table.items():
        print(name, *(f'{value:.3g}' for value in row.values()), sep=' | ')
    out = args.out or Path('work_dirs', f'{args.analysis}.png')
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out, dpi=110)
    print(f'Saved {out}')


if __name__ == '__main__':
    main()
