"""What `--tile` costs in score and in memory, and what adapting on huge frames gains.

    python tools/benchmark_tiles.py DATA [--out work_dirs/pairs] [--parts scores adapt tiff mask]

The models are those of tools/benchmark_pairs.py. SAHI is scored too, if it can be imported.
"""

import argparse
import importlib.util
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import tifffile
import torch
from mmengine.structures import PixelData
from pycocotools.coco import COCO

from benchmark_commands import TILE, TILED, checkpoint_of, cost_of, write_config
from cells import ROOT, link_data, run_cell
from mmda_plugins.apis import compare, predict
from mmda_plugins.assess import labelling
from mmda_plugins.data.images import read_image, read_mask
from mmda_plugins.data.terminal import quiet
from mmda_plugins.det.readers.matching import EVERY_BOX, SparseCocoEval
from mmda_plugins.seg.task import Segmentation
from mosaics import write_box_mosaics, write_mask_mosaics
from pairs import PAIRS, Pair

# For each model: a mosaic that holds each of its source's test images once, and the tile that keeps their scale.
MOSAICS = dict(
    visible2thermal=((3200, 1920), 320),
    pbc2bccd=((366 * 21, 369 * 7), 363),
    stained2fluorescent=((256 * 19, 512), 256),
    drive2chase=((495 * 5, 512 * 4), 512),
)
FRAME, HUGE = (4000, 3000), 20_000


def _score(pair: Pair, out: Path, labels: list[Path], **options: Any) -> float:
    weights, images = checkpoint_of(pair, out), labels[-1] / 'images' if pair.toolbox == 'mmseg' else labels[-1]
    with tempfile.TemporaryDirectory() as folder:
        result = compare(
            pair.config, weights, weights, images, folder, labels, 1, cfg_options=dict(val_evaluator=None), **options
        )
    assert result.target
    return result.target.scores[0].after


def _sahi_score(pair: Pair, out: Path, scratch: Path, tile: int) -> float:
    words = (
        write_config(pair, scratch / 'config.py'),
        checkpoint_of(pair, out),
        scratch / 'images',
        scratch / 'out',
        tile,
    )
    cost_of([[sys.executable, ROOT / 'tools/speed/peers.py', 'sahi', *words]], out, scratch)
    with quiet():
        truth = COCO(scratch / 'boxes.json')
        truth.dataset['info'], ids = {}, [category['id'] for category in truth.dataset['categories']]
        rows = json.loads((scratch / 'out/boxes.json').read_bytes())
        found = truth.loadRes([dict(row, category_id=ids[row['category_id']]) for row in rows])
        evaluation = SparseCocoEval(truth, found, 'bbox')
        evaluation.params.maxDets[-1] = EVERY_BOX
        for stage in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
            stage()
    return 100 * evaluation.stats[0]


def scores(out: Path) -> None:
    print('| images | one by one | with `--amp` | mosaic, `--tile` | with `--amp` | SAHI |\n' + '|---' * 6 + '|')
    for name, (size, tile) in MOSAICS.items():
        pair = PAIRS[name]
        with tempfile.TemporaryDirectory() as folder:
            root, scratch = out / 'data' / pair.data / pair.source, Path(folder)
            if pair.toolbox == 'mmseg':
                write_mask_mosaics(root / 'test', scratch, size, 1)
                own, joined = [root / 'test'], [scratch]
            else:
                write_box_mosaics(root / 'test.json', root / 'test', scratch, size, 1)
                own, joined = [root / 'test.json', root / 'test'], [scratch / 'boxes.json', scratch / 'images']
            cells = [
                f'{_score(pair, out, labels, tile=side, amp=amp):.1f}'
                for labels, side in ((own, 0), (joined, tile))
                for amp in (False, True)
            ]
            has_peer = pair.toolbox == 'mmdet' and importlib.util.find_spec('sahi')
            cells.append(f'{_sahi_score(pair, out, scratch, tile):.1f}' if has_peer else '')
        print(f'| {pair.data}, {pair.source} | {" | ".join(cells)} |', flush=True)


def adapt(out: Path) -> None:
    root, folder = out / 'data' / TILED.data / TILED.target, out / TILED.name / 'tiles'
    train, test = (folder.with_name(f'mosaics_{split}') for split in ('train', 'test'))
    write_box_mosaics(root / 'train.json', root / 'train', train, FRAME, 3)
    write_box_mosaics(root / 'test.json', root / 'test', test, FRAME, 3)
    words = [
        *('mmda', 'adapt', TILED.config, '--checkpoint', checkpoint_of(TILED, out), '--target', train / 'images'),
        *(
            '--target-val',
            test / 'boxes.json',
            test / 'images',
            '--tile',
            TILE,
            '--amp',
            '--resume',
            '--work-dir',
            folder,
        ),
    ]

    def score(when: str = 'after') -> float:
        return json.loads((folder / 'scores.json').read_bytes())['scores']['target'][when]['all']

    cell = run_cell(folder, out, lambda: [words], score)
    print(f'On held-out mosaics: {score("before"):.1f} -> {score():.1f} mAP, in {cell["minutes"]:.1f} CPU minutes.')


def tiff(out: Path) -> None:
    for pair, tile in ((TILED, 1024), (PAIRS['stained2fluorescent'], 1024)):
        first = min((out / pair.training_images(pair.source)).iterdir())
        with tempfile.TemporaryDirectory() as folder:
            scratch, part = Path(folder), cv2.resize(read_image(first), (1024, 1024))[..., ::-1]
            tiles = (part for _ in range((-(-HUGE // 1024)) ** 2))
            tifffile.imwrite(scratch / 'huge.tif', tiles, shape=(HUGE, HUGE, 3), dtype=np.uint8, tile=(1024, 1024))
            words = pair.config, checkpoint_of(pair, out), '--target', scratch / 'huge.tif', '--out', scratch / 'out'
            cost = cost_of([['mmda', 'predict', *words, '--tile', tile, '--amp']], out, scratch)
        print(
            f'{pair.toolbox}: {HUGE:,} pixels a side in {cost.seconds:.0f} s and {cost.megabytes:,.0f} MB.', flush=True
        )


def mask(out: Path, count: int = 20) -> None:
    """With a stand-in for a GPU, which waits a quarter of a second and gives a street scene's labels."""
    pair, root = PAIRS['idda2camvid'], out / 'data/streets/camvid/test'
    image, spent, write = min((root / 'images').iterdir()), [], labelling._write
    labels = cv2.resize(read_mask(root / 'labels' / f'{image.stem}.png'), (2048, 1024), interpolation=cv2.INTER_NEAREST)
    found = PixelData(data=torch.from_numpy(labels).long()[None])

    def infer(task: Segmentation, network: Any, batch: list[dict], sizes: list, classes: int) -> list:
        time.sleep(0.25)
        return [data['data_samples'].new(pred_sem_seg=found) for data in batch]

    def timed(*arguments: Any) -> Any:
        thread, process, result = time.thread_time(), time.process_time(), write(*arguments)
        spent.extend([time.thread_time() - thread, time.process_time() - process])
        return result

    with tempfile.TemporaryDirectory() as folder, patch.object(Segmentation, 'infer', infer):
        (images := Path(folder, 'images')).mkdir()
        cv2.imwrite(str(images / '0.png'), cv2.resize(read_image(image), (2048, 1024)))
        for number in range(1, count):
            shutil.copyfile(images / '0.png', images / f'{number}.png')
        with patch.object(labelling, '_write', timed):
            predict(pair.config, checkpoint_of(pair, out), images, Path(folder, 'out'), tile=0)
    thread, process = (1000 * seconds / count for seconds in spent)
    print(f"A 2048x1024 mask: {thread:.0f} ms on the network's thread, and {process:.0f} ms with the workers.")


def main() -> None:
    parts: dict[str, Callable] = dict(scores=scores, adapt=adapt, tiff=tiff, mask=mask)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('data', type=Path)
    parser.add_argument('--out', type=Path, default=Path('work_dirs/pairs'))
    parser.add_argument('--parts', nargs='+', choices=parts, default=list(parts))
    args = parser.parse_args()
    link_data(args.data, out := args.out.absolute())
    os.chdir(out)  # the configs read their data from there
    for name in args.parts:
        parts[name](out)


if __name__ == '__main__':
    main()
