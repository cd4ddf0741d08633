"""Run the pairs of docs/results.md as a user would: train the stock config, then adapt its checkpoint.

    python tools/benchmark_pairs.py DATA [--out work_dirs/pairs] [--jobs 2] [--pairs ...] [--rows ...]

Each run gets one thread, and its CPU time is recorded. Finished runs are kept and unfinished ones resumed, so it can be
stopped and started again. A row such as `default+masking=0` is an ablation: that row with that `--set`.
One such as `default:hard` has a change that no setting makes, from `CHANGES`, and `default@200` has 200 steps.
"""

import argparse
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from cells import last_logged, link_data, record, recorded, run_cell
from mmda_plugins.data.atomic import write_atomic
from mmda_plugins.data.owned import file_digest
from pairs import PAIRS, TWELVE, Pair

LABELS = 5  # target images that the row `labels` learns from


UNHELPFUL = ('itself', 'unrelated', 'empty')  # targets; their score is the change on the source's test images
ROWS = ('stock', 'fair', 'default', 'oracle', 'quick', 'no-source', 'labels', 'umt', 'transda', *UNHELPFUL)
CHANGES = dict(  # as lines of a recipe
    hard="model = dict(terms=[dict(type='SupervisedLoss'), dict(type='CrossDomainDistillHead', loss_weight=1.0)])",
    even='rare_classes = False',
)


def write_labelled_few(pair: Pair, out: Path) -> list[str]:
    """Set aside the labels of evenly spaced training images of the target; returns the words that name them."""
    folder, root = out / pair.name / 'few', out / pair.target_root
    images = sorted((out / pair.images).iterdir())
    chosen = [images[(2 * index + 1) * len(images) // (2 * LABELS)] for index in range(LABELS)]
    (folder / 'images').mkdir(parents=True, exist_ok=True)
    for image in chosen:
        shutil.copyfile(image, folder / 'images' / image.name)
    if pair.toolbox == 'mmseg':
        (folder / 'labels').mkdir(exist_ok=True)
        for image in chosen:
            shutil.copyfile(root / 'labels' / f'{image.stem}.png', folder / 'labels' / f'{image.stem}.png')
        return [str(folder)]
    coco = json.loads((root / 'train.json').read_bytes())
    coco['images'] = [item for item in coco['images'] if item['file_name'] in {image.name for image in chosen}]
    coco['annotations'] = [
        item for item in coco['annotations'] if item['image_id'] in {x['id'] for x in coco['images']}
    ]
    (folder / 'annotations.json').write_text(json.dumps(coco))
    return [str(folder / 'annotations.json'), str(folder / 'images')]


def write_empty_images(pair: Pair, out: Path) -> str:
    """Target images with nothing left but their broad colours, and some grain; returns their folder."""
    folder, grain = out / pair.name / 'empty_images', np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    for path in sorted((out / pair.images).iterdir())[:50]:
        with Image.open(path) as image:
            smooth = np.array(image.convert('RGB').resize((2, 2)).resize(image.size))
        Image.fromarray(grain.normal(smooth, 4).clip(0, 255).astype(np.uint8)).save(folder / f'{path.stem}.png')
    return str(folder)


def row_target(pair: Pair, row: str, out: Path) -> str:
    if row == 'unrelated':
        return PAIRS['kvasir2clinic' if pair.data == 'cracks' else 'crack5002masonry'].images
    if row == 'empty':
        return write_empty_images(pair, out)
    return pair.training_images(pair.source) if row == 'itself' else pair.images


def row_options(pair: Pair, row: str, out: Path) -> list[str]:
    if row in UNHELPFUL:
        return ['--target-val', *pair.source_test]
    if row == 'oracle':  # the fair baseline's recipe, with the target's labels in place of the source's
        return ['--method', 'source', '--cfg-options', f'train_dataloader.dataset.data_root={pair.target_root}']
    if row == 'quick':
        return ['--time', f'{60 * run(pair, "stock", out)["minutes"]:.0f}s']
    if row == 'labels':
        has_no_up = pair.data in ('cells', 'aerial_cars')  # which a user would know, and say
        return ['--target-labels', *write_labelled_few(pair, out), *(['--set', 'turn=True'] if has_no_up else [])]
    if row == 'no-source':
        return ['--no-source', *(['--set', 'negative=True'] if pair.data == 'nuclei' else [])]  # likewise
    return ['--method', row.replace('fair', 'source')]


def write_recipe(row: str, change: str, out: Path) -> str:
    path = out / f'{row}_{change}.py'
    write_atomic(path, f'based_on = {row.replace("fair", "source")!r}\n{CHANGES[change]}\n')
    return str(path)


def command(pair: Pair, row: str, out: Path) -> list[str]:
    if row == 'stock':
        return ['mim', 'train', pair.toolbox, pair.config, '--gpus', '0']
    run(pair, 'stock', out)
    checkpoint = next((out / pair.name / 'stock').glob('*.pth'))
    name, *settings = row.split('+')
    name, _, steps = name.partition('@')
    name, _, change = name.partition(':')
    return [
        *('mmda', 'adapt', pair.config, '--checkpoint', str(checkpoint), '--amp', '--resume'),
        *('--target', row_target(pair, name, out)),
        *(['--recipe', write_recipe(name, change, out)] if change else row_options(pair, name, out)),
        *(['--steps', steps] if steps else []),
        *(['--set', *settings] if settings else []),
    ]


def score_in(folder: Path) -> float:
    """The score on the target's test images, which are each config's validation set."""
    if (folder / 'scores.json').exists():
        scores = json.loads((folder / 'scores.json').read_text())['scores']
        if on_source := scores.get('target'):  # only an unhelpful target's run has --target-val
            return on_source['after']['all'] - on_source['before']['all']
        return scores['validation']['after']['all']
    last = last_logged(folder)
    return last['mIoU'] if 'mIoU' in last else 100 * last['coco/bbox_mAP']


def run(pair: Pair, row: str, out: Path) -> dict:
    folder = out / pair.name / row
    return run_cell(folder, out, lambda: [[*command(pair, row, out), '--work-dir', folder]], lambda: score_in(folder))


def starting_checkpoint(folder: Path) -> str:
    """The start of its SHA-256: of the one that a run began from, or that the row `stock` made."""
    if folder.name == 'stock':
        return file_digest(next(folder.glob('*.pth')))[:8]
    return json.loads((folder / 'run.json').read_bytes())['snapshot']['checkpoint'][:8]


def with_checkpoint(name: str, row: str, cell: dict, out: Path) -> dict:
    """A checkpoint holds its date, so a repeat of `stock` makes another file. Those that scored the same are listed."""
    cell = dict(cell, checkpoint=starting_checkpoint(out / name / row))
    earlier = recorded('pairs').get(row, {}).get(name) if row == 'stock' else None
    if earlier and earlier['score'] == round(cell['score'], 2):
        cell['repeats'] = sorted({earlier['checkpoint'], *earlier.get('repeats', ())} - {cell['checkpoint']})
    return cell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('data', type=Path)
    parser.add_argument('--out', type=Path, default=Path('work_dirs/pairs'))
    parser.add_argument('--pairs', nargs='+', choices=PAIRS, default=[pair.name for pair in TWELVE], metavar='PAIR')
    parser.add_argument('--rows', nargs='+', default=ROWS[:4], help=f'from {", ".join(ROWS)}')
    parser.add_argument('--jobs', type=int, default=2)
    parser.add_argument(
        '--record', action='store_true', help='write the scores to docs/scores/pairs.json, for pair_tables.py'
    )
    args = parser.parse_args()
    if unknown := [row for row in args.rows if re.split('[+@:]', row)[0] not in ROWS[1:] and row != 'stock']:
        parser.error(f'unknown rows: {unknown}')
    out = args.out.absolute()
    link_data(args.data, out)
    with ThreadPoolExecutor(args.jobs) as pool:
        table = {row: [pool.submit(run, PAIRS[name], row, out) for name in args.pairs] for row in args.rows}
    print('', *args.pairs, 'mean', sep=' | ')
    for row, futures in table.items():
        cells = [future.result() for future in futures]
        mean = sum(cell['score'] for cell in cells) / len(cells)
        print(row, *('{score:.1f} ({minutes:.1f} min)'.format(**cell) for cell in cells), f'{mean:.1f}', sep=' | ')
        if args.record:
            for name, cell in zip(args.pairs, cells, strict=True):
                record('pairs', {row: {name: with_checkpoint(name, row, cell, out)}})


if __name__ == '__main__':
    main()
