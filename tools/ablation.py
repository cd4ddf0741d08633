"""The papers' ablations in miniature: UMT's ladder on fog_cars, and TransDA's table on city_masks.

    python tools/ablation.py umt|transda DATA [--out work_dirs/ablation] [--seeds 0 1 2] [--jobs 2] [--record]

Finished runs are kept and unfinished ones resumed, so it can be stopped and started again. It prints the table and
saves a plot. With --record, the scores and plots are written to docs/scores/.
"""

import argparse
import json
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from matplotlib.figure import Figure

from analyses import smoothness
from cells import ROOT, last_logged, link_data, record, run_cell
from mmda_plugins import config_root

STREAMS = 'train_dataloader.dataset'
# Both domains hold the same frames, so each is the other's perfect translation.
PERFECT = [f'{STREAMS}.source_like=data/fog_cars/clear/train', f'{STREAMS}.target_like=data/fog_cars/fog/train']
UMT_ROWS = {
    'source only': ('source-only', []),
    'S': ('umt-s', []),
    'SC': ('umt-sc', []),
    'SCA': ('umt-sca', []),
    'UMT': ('umt', []),
    'UMT, perfect translations': ('umt', PERFECT),
    'oracle': ('oracle', []),
}
BIAS_ROWS = ('burn-in, on fog', 'burn-in, on its source-like translation')
TRANSDA_ROWS = {
    'source only': ('source-only', []),
    'self-training': ('transda', ['model.discriminator=None', 'model.mopl=False']),
    '+ discriminator': (
        'transda',
        ['model.discriminator.dynamic_weights=False', 'model.mopl=False', 'model.mofa=False'],
    ),
    '+ MoPL and MoFA': ('transda', ['model.discriminator.dynamic_weights=False']),
    '+ dynamic weights': ('transda', []),
    'oracle': ('oracle', []),
}


def _folder(out: Path, paper: str, seed: int, row: str) -> Path:
    return out / paper / f'seed{seed}' / '-'.join(row.replace(',', '').strip('+ ').lower().split())


def _umt_config(name: str) -> Path:
    return config_root() / 'umt' / f'{name}_faster-rcnn_r18_clear2fog.py'


def _translate(out: Path) -> None:
    """Train the CycleGAN, which all seeds share, and translate the training and the test images."""
    name = 'cyclegan-small_clear2fog'
    tests = '--source', 'data/fog_cars/clear/test', '--target', 'data/fog_cars/fog/test', '--out', 'translated_test'
    commands: list[list] = [
        ['mim', 'train', 'mmagic', config_root() / 'cyclegan' / f'{name}.py', '--resume'],
        ['mmda', 'translate', _umt_config('umt')],
        ['mmda', 'translate', *tests, '--checkpoint', f'work_dirs/{name}/iter_800.pth'],
    ]
    run_cell(out / 'umt' / 'cyclegan', out, lambda: commands, lambda: 0.0)


def umt_cell(out: Path, seed: int, row: str) -> dict:
    folder, burn_in = _folder(out, 'umt', seed, row), _folder(out, 'umt', seed, BIAS_ROWS[0]) / 'iter_400.pth'

    def commands() -> list[list]:
        name, options = UMT_ROWS.get(row, ('burn-in', []))
        if row != BIAS_ROWS[0]:
            umt_cell(out, seed, BIAS_ROWS[0])
        if row in ('SC', 'SCA', 'UMT', BIAS_ROWS[1]):
            _translate(out)
        words = ['mmdet', _umt_config(name), '--work-dir', folder]
        if row == BIAS_ROWS[1]:
            images = f'test_dataloader.dataset.data_prefix.img={out}/translated_test/source_like'
            return [['mim', 'test', *words, '--checkpoint', burn_in, '--cfg-options', images]]
        if (folder / 'last_checkpoint').exists():
            words.append('--resume')
        elif row in UMT_ROWS:
            options = [*options, f'load_from={burn_in}']
        return [['mim', 'train', *words, '--cfg-options', f'randomness.seed={seed}', *options]]

    def score() -> float:
        metrics = json.loads(max(folder.glob('*/*.json')).read_text()) if row == BIAS_ROWS[1] else last_logged(folder)
        return 100 * metrics['coco/bbox_mAP_50']

    return run_cell(folder, out, commands, score)


def _stages(name: str) -> list[Path]:
    return sorted((config_root() / 'transda').glob(f'{name}_upernet_swin-t_idda2cityscapes*.py'))


def transda_cell(out: Path, seed: int, row: str) -> dict:
    folder, (name, options) = _folder(out, 'transda', seed, row), TRANSDA_ROWS[row]
    words = ['mmda', 'rounds', *_stages(name), '--work-dir', folder, '--cfg-options', f'randomness.seed={seed}']
    return run_cell(
        folder, out, lambda: [[*words, *options]], lambda: last_logged(folder / _stages(name)[-1].stem)['mIoU']
    )


def draw_scores(table: dict[str, dict[str, dict]], metric: str) -> Figure:
    """A bar for each row's mean, and a dot for each seed."""
    figure = Figure(figsize=(7, 0.4 * len(table) + 0.8), layout='constrained')
    axes = figure.subplots()
    for index, cells in enumerate(table.values()):
        scores = [cell['score'] for cell in cells.values()]
        axes.barh(index, statistics.mean(scores), color='#9ec5e8')
        axes.plot(scores, [index] * len(scores), 'o', color='#16324a', markersize=4)
    axes.set_yticks(range(len(table)), list(table))
    axes.invert_yaxis()
    axes.set_xlabel(f'{metric}: the mean, and each seed')
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('paper', choices=['umt', 'transda'])
    parser.add_argument('data', type=Path)
    parser.add_argument('--out', type=Path, default=Path('work_dirs/ablation'))
    parser.add_argument('--seeds', nargs='+', type=int, default=[0, 1, 2])
    parser.add_argument('--rows', nargs='+', help='by default all')
    parser.add_argument('--jobs', type=int, default=2)
    parser.add_argument('--record', action='store_true')
    args = parser.parse_args()
    out, is_umt = args.out.absolute(), args.paper == 'umt'
    cell, known = (umt_cell, [*UMT_ROWS, *BIAS_ROWS]) if is_umt else (transda_cell, list(TRANSDA_ROWS))
    if unknown := set(args.rows or ()) - set(known):
        parser.error(f'there are no rows {unknown}, only {known}')
    link_data(args.data, out)
    rows = args.rows or known
    with ThreadPoolExecutor(args.jobs) as pool:
        futures = {(row, seed): pool.submit(cell, out, seed, row) for seed in args.seeds for row in rows}
    table = {row: {f'seed {seed}': futures[row, seed].result() for seed in args.seeds} for row in rows}
    for row, cells in table.items():
        scores = [cell['score'] for cell in cells.values()]
        print(f'| {row} | {statistics.mean(scores):.1f} | {", ".join(f"{score:.1f}" for score in scores)} |')
    plots = ROOT / 'docs' / 'scores' if args.record else out
    if args.record:
        table = record(args.paper, table)
    ladder = {row: cells for row, cells in table.items() if row not in BIAS_ROWS}
    draw_scores(ladder, 'AP50' if is_umt else 'mIoU').savefig(plots / f'{args.paper}.png', dpi=100)
    if '+ dynamic weights' in rows:
        figure = Figure(figsize=(9, 3.6), layout='constrained')
        full = _folder(out, 'transda', args.seeds[0], '+ dynamic weights')
        smoothness.analyse([str(full / _stages('transda')[1].stem)], figure)
        figure.savefig(plots / 'transda_smoothness.png', dpi=100)


if __name__ == '__main__':
    main()
