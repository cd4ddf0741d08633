"""`mmda pick` against random picks, on the stock checkpoints of benchmark_pairs.py.

    python tools/benchmark_picks.py [--out work_dirs/pairs] [--pairs ...] [--count 5] [--draws 3] [--steps 100]

The picked target images get their true labels. The checkpoint is then trained briefly on those and the source, with no
pseudo-labels, and scored on the target's test images. It can be stopped and started again.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from benchmark_pairs import score_in
from pairs import PAIRS, Pair

SMALL = ['jiangxi2cellavision', 'stained2fluorescent', 'crack5002masonry']


def mmda(log: Path, *words: object) -> None:
    log.parent.mkdir(parents=True, exist_ok=True)
    with open(log, 'a') as file:
        environment = {**os.environ, 'OMP_NUM_THREADS': '1'}
        if subprocess.call(['mmda', *map(str, words)], stdout=file, stderr=file, env=environment):
            sys.exit(f'mmda {words[0]} failed; see {log.absolute()}')


def score(pair: Pair, draw: int | None, count: int, steps: int) -> float:
    """After training on the images of one random draw or, with None, on those that `mmda pick` gives."""
    folder = Path(pair.name, f'picks-{count}-{steps}', 'rule' if draw is None else f'random{draw}')
    if not (folder / 'run/scores.json').exists():
        checkpoint, log = next(Path(pair.name, 'stock').glob('*.pth')), folder / 'output.log'
        if draw is None:
            options = ('--target', pair.images, '--count', count, '--out', folder / 'pick', '--overwrite')
            mmda(log, 'pick', pair.config, checkpoint, *options)
            names = os.listdir(folder / 'pick/images')
        else:
            names = random.Random(draw).sample(sorted(os.listdir(pair.images)), count)
        for part, files in (('images', names), ('labels', [f'{Path(name).stem}.png' for name in names])):
            (folder / 'few' / part).mkdir(parents=True, exist_ok=True)
            for name in files:
                shutil.copyfile(Path(pair.target_root, part, name), folder / 'few' / part / name)
        # This method reads the target only for the report, which a few images keep short.
        mmda(
            log,
            *('adapt', pair.config, '--checkpoint', checkpoint, '--method', 'source', '--steps', steps, '--resume'),
            *('--target', folder / 'few/images', '--target-labels', folder / 'few', '--work-dir', folder / 'run'),
        )
    return score_in(folder / 'run')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('--out', type=Path, default=Path('work_dirs/pairs'))
    segmentation = [name for name, pair in PAIRS.items() if pair.toolbox == 'mmseg']
    parser.add_argument('--pairs', nargs='+', choices=segmentation, default=SMALL, metavar='PAIR')
    parser.add_argument('--count', type=int, default=5, help='images to label')
    parser.add_argument('--draws', type=int, default=3, help='random picks of each pair')
    parser.add_argument('--steps', type=int, default=100)
    args = parser.parse_args()
    os.chdir(args.out)
    if missing := [name for name in args.pairs if not any(Path(name, 'stock').glob('*.pth'))]:
        parser.error(f'no stock checkpoint of {missing}; run benchmark_pairs.py --rows stock first')
    print('pair | mmda pick | random: mean | each draw')
    for name in args.pairs:
        rule, *draws = (score(PAIRS[name], draw, args.count, args.steps) for draw in (None, *range(args.draws)))
        each = ', '.join(f'{value:.1f}' for value in draws)
        print(name, f'{rule:.1f}', f'{statistics.mean(draws):.1f}', each, sep=' | ', flush=True)


if __name__ == '__main__':
    main()
