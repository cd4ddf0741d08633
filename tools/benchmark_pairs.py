"""Reproduce the table of docs/results.md from a folder that holds cells/, camvid/ and wbc/.

    python tools/benchmark_pairs.py DATA [--out work_dirs/pairs] [--jobs 2] [--amp] [--pairs ...] [--rows ...]

Each run gets one thread. Finished runs are kept and unfinished ones resumed, so it can be stopped and started again.
A row such as `default+masking=0` is an ablation: the default with that `--set`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mmda_plugins import config_root

# The toolbox, the source-only config, and the target's unlabelled training images.
PAIRS = {
    'pbc2bccd': ('mmdet', 'umt/source-only_faster-rcnn_r18_pbc2bccd.py', 'cells/bccd/train'),
    'pbc2raabin': ('mmdet', 'default/source-only_faster-rcnn_r18_pbc2raabin.py', 'cells/raabin/train'),
    'day2dusk': ('mmseg', 'transda/source-only_fpn_r18_day2dusk.py', 'camvid/dusk/train/images'),
    'jiangxi2cellavision': (
        'mmseg',
        'default/source-only_fpn_r18_jiangxi2cellavision.py',
        'wbc/cellavision/train/images',
    ),
}
ADAPTING = {'fair': ['--method', 'source'], 'default': [], 'default-seed1': ['--seed', '1']}
ROWS = ['source-only', *ADAPTING, 'oracle']


def command(pair: str, row: str, amp: bool) -> list[str]:
    toolbox, config, target = PAIRS[pair]
    if row in ('source-only', 'oracle'):
        return ['mim', 'train', toolbox, str(config_root() / config.replace('source-only', row)), '--resume']
    name, *settings = row.split('+')
    return [
        'mmda',
        'adapt',
        str(config_root() / config),
        '--target',
        f'data/{target}',
        '--resume',
        *ADAPTING[name],
        *['--amp'] * amp,
        *(['--set', *settings] if settings else []),
    ]


def score_in(folder: Path) -> float:
    """The score on the target's test images, which is each config's validation set."""
    if (folder / 'scores.json').exists():
        return json.loads((folder / 'scores.json').read_text())['scores']['validation']['after']['all']
    last = json.loads(max(folder.glob('*/vis_data/scalars.json')).read_text().splitlines()[-1])
    return last['mIoU'] if 'mIoU' in last else 100 * last['coco/bbox_mAP']


def run(out: Path, pair: str, row: str, amp: bool) -> str:
    folder = out / pair / (row + '_amp' * (amp and row not in ('source-only', 'oracle')))
    result = folder / 'result.json'
    if not result.exists():
        folder.mkdir(parents=True, exist_ok=True)
        print(f'Running {pair} {row}', flush=True)
        start = time.monotonic()
        with open(folder / 'output.log', 'a') as log:
            failed = subprocess.call(
                [*command(pair, row, amp), '--work-dir', str(folder)],
                cwd=out,
                stdout=log,
                stderr=subprocess.STDOUT,
                env={**os.environ, 'OMP_NUM_THREADS': '1'},
            )
        if failed:
            sys.exit(f'{pair} {row} failed; see {folder / "output.log"}')
        result.write_text(json.dumps(dict(score=score_in(folder), minutes=(time.monotonic() - start) / 60)))
    return '{score:.1f} ({minutes:.1f} min)'.format(**json.loads(result.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('data', type=Path)
    parser.add_argument('--out', type=Path, default=Path('work_dirs/pairs'))
    parser.add_argument('--pairs', nargs='+', choices=PAIRS, default=list(PAIRS))
    parser.add_argument('--rows', nargs='+', default=ROWS, help=f'from {", ".join(ROWS)}')
    parser.add_argument('--jobs', type=int, default=2)
    parser.add_argument('--amp', action='store_true', help='pass --amp to mmda adapt')
    args = parser.parse_args()
    if unknown := [row for row in args.rows if row not in ROWS and row.split('+')[0] not in ADAPTING]:
        parser.error(f'unknown rows: {unknown}')
    out = args.out.absolute()
    out.mkdir(parents=True, exist_ok=True)
    if not (out / 'data').is_symlink():
        (out / 'data').symlink_to(args.data.resolve(strict=True))
    if (out / 'data').resolve() != args.data.resolve():
        parser.error(f'{out} holds runs on other data; name another --out')
    with ThreadPoolExecutor(args.jobs) as pool:
        table = {row: [pool.submit(run, out, pair, row, args.amp) for pair in args.pairs] for row in args.rows}
    print('', *args.pairs, sep=' | ')
    for row, cells in table.items():
        print(row, *(cell.result() for cell in cells), sep=' | ')


if __name__ == '__main__':
    main()
