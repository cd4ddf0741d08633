"""Time each command from start to exit, beside a peer where there is one, on a small input and on ten times that.

    python tools/benchmark_commands.py DATA [--out work_dirs/pairs] [--only predict ...] [--record]

The models are those of tools/benchmark_pairs.py, and are trained first if `--out` lacks them. The peer of `--tile` is
SAHI, and is left out unless that can be imported.
"""

import argparse
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmark_pairs import run
from cells import ROOT, commit, link_data, machine
from mmda_plugins.engine.configs import config_text, load_config
from mmda_plugins.engine.history import logged_series
from mosaics import write_box_mosaics
from pairs import PAIRS, Pair

SMALL = 40  # images
MODELS = dict(detector=PAIRS['pbc2raabin'], segmentor=PAIRS['idda2camvid'])
TILED, TILE, MOSAIC = PAIRS['visible2thermal'], 320, (1920, 1600)
STEPS = 30
Words = Sequence[object]


class Case(NamedTuple):
    name: str
    words: Words
    peer: Sequence[Words] = ()  # commands that do the same, in turn


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process


def cost_of(commands: Sequence[Words], cwd: Path, scratch: Path) -> Cost:
    """With no earlier results, and nothing cached about the files."""
    for name in ('out', 'cache'):
        shutil.rmtree(scratch / name, ignore_errors=True)
    hub = os.environ.get('HF_HOME', os.path.expanduser('~/.cache/huggingface'))
    environment, began, peak = dict(os.environ, XDG_CACHE_HOME=str(scratch / 'cache'), HF_HOME=hub), time.monotonic(), 0
    for words in commands:
        with open(log := scratch / 'log', 'w') as file:
            child = subprocess.Popen(list(map(str, words)), cwd=cwd, stdout=file, stderr=file, env=environment)
            _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode:
            sys.exit(f'{" ".join(map(str, words))} failed:\n{log.read_text()[-3000:]}')
        peak = max(peak, usage.ru_maxrss)
    return Cost(time.monotonic() - began, peak / 1e3)


def write_labelled(pair: Pair, out: Path, folder: Path, count: int) -> dict:
    """`count` copies of the pair's test images with their labels. Returns a data set's settings for them."""
    root = out / 'data' / pair.data / pair.target
    (folder / 'images').mkdir(parents=True)
    if pair.toolbox == 'mmseg':
        (folder / 'labels').mkdir()
        images = sorted((root / 'test/images').iterdir())
        for number in range(count):
            image = images[number % len(images)]
            _copy_apart(image, folder / f'images/{number:05}{image.suffix}', number)
            shutil.copyfile(root / f'test/labels/{image.stem}.png', folder / f'labels/{number:05}.png')
        return dict(data_root=str(folder))
    coco, entries, annotations = json.loads((root / 'test.json').read_bytes()), [], list[dict]()
    for number in range(count):
        entry = coco['images'][number % len(coco['images'])]
        name = f'{number:05}{Path(entry["file_name"]).suffix}'
        entries.append(dict(entry, id=number, file_name=name))
        _copy_apart(root / 'test' / entry['file_name'], folder / 'images' / name, number)
        for item in (item for item in coco['annotations'] if item['image_id'] == entry['id']):
            annotations.append(dict(item, id=len(annotations) + 1, image_id=number))
    (folder / 'test.json').write_text(json.dumps(dict(coco, images=entries, annotations=annotations)))
    return dict(data_root=str(folder), data_prefix=dict(img='images'))


def _copy_apart(image: Path, copy: Path, number: int) -> None:
    """With a few more bytes at its end, since copies of one file would be picked among as one."""
    copy.write_bytes(image.read_bytes() + bytes(number + 1))


def write_config(pair: Pair, file: Path, dataset: dict | None = None) -> Path:
    """The pair's config, which also tests on its validation set, as the toolboxes' own programs need."""
    entries = load_config(pair.config).to_dict()
    entries['val_dataloader']['dataset'].update(dataset or {})
    if dataset and 'ann_file' in entries['val_evaluator']:
        entries['val_evaluator']['ann_file'] = f'{dataset["data_root"]}/test.json'
    entries['model']['backbone']['init_cfg'] = None
    entries.update(test_dataloader=entries['val_dataloader'], test_evaluator=entries['val_evaluator'], test_cfg={})
    pipeline = entries['val_dataloader']['dataset']['pipeline']
    entries['test_pipeline'] = [transform for transform in pipeline if transform['type'] != 'LoadAnnotations']
    file.write_text(config_text(entries))
    return file


def checkpoint_of(pair: Pair, out: Path) -> Path:
    run(pair, 'stock', out)
    return next((out / pair.name / 'stock').glob('*.pth'))


def _with_and_without_amp(name: str, words: Words, peer: Sequence[Words] = ()) -> list[Case]:
    return [Case(name, words, peer), Case(f'{name} --amp', [*words, '--amp'], peer)]


def cases(pair: Pair, out: Path, scratch: Path, count: int) -> Iterator[Case]:
    weights, images, results = checkpoint_of(pair, out), scratch / 'data/images', scratch / 'out'
    config = write_config(pair, scratch / 'config.py', write_labelled(pair, out, scratch / 'data', count))
    peer = [sys.executable, ROOT / 'tools/speed/peers.py', 'boxes' if pair.toolbox == 'mmdet' else 'masks']
    test = Path(importlib.import_module(pair.toolbox).__path__[0], '.mim/tools/test.py')
    adapt = 'mmda', 'adapt', config, '--checkpoint', weights, '--target', images, '--work-dir', results
    yield Case('check', ['mmda', 'check', config, '--checkpoint', weights, '--target', images])
    yield Case('plan', [*adapt, '--dry-run'])
    yield from _with_and_without_amp(
        'predict',
        ['mmda', 'predict', config, weights, '--target', images, '--out', results],
        [[*peer, config, weights, images, results]],
    )
    yield from _with_and_without_amp(
        'compare',
        ['mmda', 'compare', config, weights, weights, '--target', images, '--work-dir', results, '--max-images', 16],
        [[sys.executable, test, config, weights, '--work-dir', results]] * 2,
    )
    yield Case(
        'pick --amp', ['mmda', 'pick', config, weights, '--target', images, '--count', 5, '--out', results, '--amp']
    )
    source = out / pair.training_images(pair.source)
    yield Case('translate', ['mmda', 'translate', '--source', source, '--target', images, '--out', results])
    if count == SMALL:  # a step costs the same for any number of images
        yield Case('step --amp', [*adapt, '--steps', STEPS, '--set', 'burn_in=0', '--amp'])


def tiled_cases(out: Path, scratch: Path, count: int) -> list[Case]:
    root, weights, images = out / 'data' / TILED.data / TILED.source, checkpoint_of(TILED, out), scratch / 'data/images'
    write_box_mosaics(root / 'test.json', root / 'test', scratch / 'data', MOSAIC, count // SMALL)
    config, results = write_config(TILED, scratch / 'config.py'), scratch / 'out'
    words = 'mmda', 'predict', config, weights, '--target', images, '--out', results, '--score-thr', 0.05
    peer = sys.executable, ROOT / 'tools/speed/peers.py', 'sahi', config, weights, images, results, TILE
    return _with_and_without_amp(
        'predict --tile', [*words, '--tile', TILE], [peer] if importlib.util.find_spec('sahi') else []
    )


def measure(own: Sequence[Case], out: Path, scratch: Path, only: Sequence[str]) -> Iterator[tuple[str, dict]]:
    peers: dict[str, Cost] = {}
    for case in (case for case in own if not only or case.name.split()[0] in only):
        if case.peer and repr(case.peer) not in peers:
            peers[repr(case.peer)] = cost_of(case.peer, out, scratch)
        cost = cost_of([case.words], out, scratch)
        if case.name.startswith('step'):
            cost = cost._replace(seconds=statistics.median(logged_series(scratch / 'out/training')['time'][1]))
        row = dict(seconds=round(cost.seconds, 2), megabytes=round(cost.megabytes))
        if peer := peers.get(repr(case.peer)):
            row.update(peer_seconds=round(peer.seconds, 2), peer_megabytes=round(peer.megabytes))
        yield case.name, row


def line(model: str, command: str, size: str, row: dict) -> str:
    cells = [
        model,
        f'`{command}`',
        size,
        f'{row["seconds"]:.{2 if row["seconds"] < 1 else 1}f}',
        '',
        '',
        f'{row["megabytes"]:,}',
        '',
    ]
    if peer := row.get('peer_seconds'):
        cells[4:6], cells[7] = [f'{peer:.1f}', f'{peer / row["seconds"]:.2f}×'], f'{row["peer_megabytes"]:,}'
    return f'| {" | ".join(cells)} |'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('data', type=Path)
    parser.add_argument('--out', type=Path, default=Path('work_dirs/pairs'))
    parser.add_argument('--only', nargs='+', default=[], metavar='COMMAND')
    parser.add_argument('--models', nargs='+', default=[*MODELS, 'tiles'], choices=[*MODELS, 'tiles'])
    parser.add_argument('--record', action='store_true', help='write the times to docs/scores/commands.json')
    args, rows = parser.parse_args(), []
    link_data(args.data, out := args.out.absolute())
    print('| model | command | images | seconds | peer | speed-up | peak MB | peer |\n' + '|---' * 8 + '|')
    for model in args.models:
        for count in (SMALL, 10 * SMALL):
            with tempfile.TemporaryDirectory() as folder:
                scratch, images = Path(folder), count if model in MODELS else count // SMALL
                own = (
                    list(cases(MODELS[model], out, scratch, count))
                    if model in MODELS
                    else tiled_cases(out, scratch, count)
                )
                for name, row in measure(own, out, scratch, args.only):
                    print(line(model, name, str(images), row), flush=True)
                    rows.append(
                        dict(model=model, command=name, images=images, **row, commit=commit(), machine=machine())
                    )
    if args.record:
        (ROOT / 'docs/scores/commands.json').write_text('[\n' + ',\n'.join(map(json.dumps, rows)) + '\n]\n')


if __name__ == '__main__':
    main()
