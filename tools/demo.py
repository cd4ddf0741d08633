"""`make demo`: train on clear scenes, adapt to murky ones without their labels, and score both models.

Every step is a command that you could type. They run in a new folder under work_dirs/.
"""

import json
import shlex
import subprocess
import sys
import time
from pathlib import Path

from scenes import write_scenes

FOLDER = Path('work_dirs', time.strftime('demo_%Y%m%d_%H%M%S')).absolute()


def run(what: str, command: str) -> None:
    print(f'\n{what}\n  $ {command}', flush=True)
    start = time.monotonic()
    with open(FOLDER / 'demo.log', 'a') as log:
        failed = subprocess.call(shlex.split(command), cwd=FOLDER, stdout=log, stderr=subprocess.STDOUT)
    if failed:
        sys.exit(f'{(FOLDER / "demo.log").read_text()[-3000:]}\nThat failed; the whole log is {FOLDER / "demo.log"}')
    print(f'  took {time.monotonic() - start:.0f} s', flush=True)


def test(toolbox: str, config: str, checkpoint: str, metric: str) -> float:
    out = f'{checkpoint}.test'
    run(
        f'Scoring {checkpoint} on murky test scenes (15 s)',
        f'mim test {toolbox} {config} --checkpoint {checkpoint} --work-dir {out}',
    )
    return json.loads(next((FOLDER / out).glob('*/*.json')).read_text())[metric]


def detection() -> str:
    """UMT, one step at a time."""
    config, source = 'configs/demo/detector.py', 'det_source/iter_500.pth'
    adapt = f'mmda adapt {config} --checkpoint {source} --target scenes/murky --work-dir det --method umt --steps 400'
    run('Training a detector on clear scenes (1 min)', f'mim train mmdet {config} --work-dir det_source')
    run('Writing a UMT config for it (10 s)', f'{adapt} --dry-run')
    run("Translating each domain into the other's look (10 s)", 'mmda translate det/config.py')
    run('Adapting to unlabelled murky scenes (2 min)', 'mim train mmdet det/config.py --work-dir det/training')
    run('Exporting the model, with pictures and a report (20 s)', f'{adapt} --resume')
    before, after = (100 * test('mmdet', config, weights, 'coco/bbox_mAP') for weights in (source, 'det/adapted.pth'))
    return f'Detection     mAP  {before:4.1f} -> {after:4.1f}   {FOLDER / "det/before_after.jpg"}'


def segmentation() -> str:
    """The default recipe, in one command."""
    config, source = 'configs/demo/segmentor.py', 'seg_source/iter_500.pth'
    run('Training a segmentor on clear scenes (1 min)', f'mim train mmseg {config} --work-dir seg_source')
    run(
        'Adapting to unlabelled murky scenes (1 min)',
        f'mmda adapt {config} --checkpoint {source} --target scenes/murky --work-dir seg --steps 500',
    )
    before, after = (test('mmseg', config, weights, 'mIoU') for weights in (source, 'seg/adapted.pth'))
    return f'Segmentation  mIoU {before:4.1f} -> {after:4.1f}   {FOLDER / "seg/before_after.jpg"}'


def main() -> None:
    start = time.monotonic()
    print(f'The demo takes about 7 minutes on 2 cores. Generating scenes in {FOLDER}', flush=True)
    write_scenes(FOLDER / 'scenes')
    run('Copying the configs', 'mmda configs --copy configs')
    results = detection(), segmentation()
    print(
        f'\nDone in {(time.monotonic() - start) / 60:.1f} minutes. On murky scenes, source only -> adapted:',
        *results,
        f'Reports: {FOLDER / "det/report.html"}',
        f'         {FOLDER / "seg/report.html"}',
        sep='\n',
    )


if __name__ == '__main__':
    main()
