"""`make demo`: train on clear scenes, and adapt to murky ones by UMT, by TransDA and by `mmda adapt`.

Every step is a command that you could type. They run in a new folder under work_dirs/, two at a time.
"""

import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cells import last_logged
from scenes import write_scenes, write_split

FOLDER = Path('work_dirs', time.strftime('demo_%Y%m%d_%H%M%S')).absolute()
MURKY = 100  # unlabelled images
# A user's config validates on the source, so that the report can say what the adapted model forgot.
CONFIG = """_base_ = './configs/demo/detector.py'
val_dataloader = dict(dataset=dict(ann_file='clear_test/boxes.json', data_prefix=dict(img='clear_test/images')))
val_evaluator = dict(ann_file='scenes/clear_test/boxes.json')
"""


def run(name: str, what: str, command: str) -> str:
    """Returns what the command printed, which is also kept in logs/."""
    print(f'\n{what}\n  $ {command}\n', end='', flush=True)
    log = FOLDER / 'logs' / f'{name}.log'
    with open(log, 'w') as file:
        environment = {**os.environ, 'OMP_NUM_THREADS': str(max((os.cpu_count() or 2) // 2, 1))}
        failed = subprocess.call(shlex.split(command), cwd=FOLDER, stdout=file, stderr=file, env=environment)
    if failed:
        sys.exit(f'{log.read_text()[-3000:]}\nThat failed; see {log}')
    return log.read_text()


def train(toolbox: str, name: str, what: str) -> None:
    run(name, what, f'mim train {toolbox} configs/demo/{name}.py')


def umt() -> float:
    train('mmdet', 'umt', 'UMT: adapting the detector, with those translations')
    command = 'mim test mmdet configs/demo/umt.py --checkpoint work_dirs/umt/iter_300.pth --work-dir tested'
    run('test', 'UMT: testing', command)
    return 100 * json.loads(max(FOLDER.glob('tested/*/*.json')).read_bytes())['coco/bbox_mAP']


def transda() -> tuple[float, float]:
    train('mmseg', 'segmentor', 'Training a segmentor on clear scenes')
    train('mmseg', 'transda', 'TransDA: adapting the segmentor')
    before, after = (last_logged(FOLDER / 'work_dirs' / name)['mIoU'] for name in ('segmentor', 'transda'))
    return before, after


def adapt() -> tuple[float, float]:
    printed = run(
        'adapt',
        'mmda adapt: the default recipe for the detector, and its report',
        'mmda adapt my_config.py --checkpoint work_dirs/detector/iter_500.pth --target scenes/murky/images '
        '--target-val scenes/murky_test/boxes.json --steps 500 --work-dir adapted',
    )
    print(f'\nmmda adapt said:\n{printed}', end='', flush=True)
    scores = json.loads((FOLDER / 'adapted/scores.json').read_bytes())['scores']['target']
    return scores['before']['all'], scores['after']['all']


def main() -> None:
    start = time.monotonic()
    print(f'The demo takes about 4 minutes on 2 cores. Generating scenes in {FOLDER}', flush=True)
    write_scenes(FOLDER / 'scenes', unlabelled=MURKY)
    write_split(FOLDER / 'scenes/clear_test', 30, seed=3, murky=False)
    (FOLDER / 'my_config.py').write_text(CONFIG)
    (FOLDER / 'logs').mkdir()
    run('configs', 'Copying the configs', 'mmda configs --copy configs')
    with ThreadPoolExecutor(2) as pool:
        first = [
            pool.submit(train, 'mmdet', 'detector', 'Training a detector on clear scenes'),
            pool.submit(train, 'mmagic', 'cyclegan', 'Training a CycleGAN between clear and murky scenes'),
        ]
        for job in first:
            job.result()
        by_umt, by_transda, by_default = pool.submit(umt), pool.submit(transda), pool.submit(adapt)
    source_only, adapted = by_default.result()
    print(
        f'\nDone in {(time.monotonic() - start) / 60:.1f} minutes. On murky test scenes, source only -> adapted:',
        f'  UMT         {source_only:5.1f} -> {by_umt.result():5.1f} mAP',
        '  TransDA     {:5.1f} -> {:5.1f} mIoU'.format(*by_transda.result()),
        f'  mmda adapt  {source_only:5.1f} -> {adapted:5.1f} mAP',
        f'The report: {FOLDER / "adapted/report.html"}',
        f"The CycleGAN's translations: {FOLDER / 'work_dirs/umt/translated'}",
        sep='\n',
    )


if __name__ == '__main__':
    main()
