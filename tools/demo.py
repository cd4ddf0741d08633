"""`make demo`: train on clear scenes, then adapt to murky ones, judge, label five images, and adapt again.

Every step is a command that you could type. They run in a new folder under work_dirs/.
"""

import json
import shlex
import subprocess
import sys
import time
from pathlib import Path

from scenes import write_scenes, write_split

FOLDER = Path('work_dirs', time.strftime('demo_%Y%m%d_%H%M%S')).absolute()
MURKY = 100  # unlabelled images
CONFIG = """_base_ = './configs/demo/detector.py'
val_dataloader = dict(dataset=dict(ann_file='clear_test/boxes.json', data_prefix=dict(img='clear_test/images')))
val_evaluator = dict(ann_file='scenes/clear_test/boxes.json')
"""


def run(what: str, command: str) -> None:
    """Show what `mmda` prints; the toolbox's own log goes to a file."""
    print(f'\n{what}\n  $ {command}', flush=True)
    start = time.monotonic()
    with open(FOLDER / 'demo.log', 'a') as log:
        output = None if command.startswith('mmda') else log
        failed = subprocess.call(shlex.split(command), cwd=FOLDER, stdout=output, stderr=output)
    if failed:
        sys.exit(f'{(FOLDER / "demo.log").read_text()[-3000:] * bool(output)}\nThat failed, in {FOLDER}')
    print(f'  took {time.monotonic() - start:.0f} s', flush=True)


def correct(picked: Path, truth: Path) -> None:
    """In place of a labelling tool: replace the predicted boxes with those that the scenes were drawn from."""
    predicted, known = (json.loads(path.read_bytes()) for path in (picked, truth))
    names = {image['id']: image['file_name'] for image in known['images']}
    ids = {image['file_name']: image['id'] for image in predicted['images']}
    predicted['annotations'] = [
        dict(item, image_id=ids[names[item['image_id']]])
        for item in known['annotations']
        if names[item['image_id']] in ids
    ]
    picked.write_text(json.dumps(predicted))


def target_scores(work_dir: str) -> tuple[float, float]:
    scores = json.loads((FOLDER / work_dir / 'scores.json').read_bytes())['scores']['target']
    return scores['before']['all'], scores['after']['all']


def main() -> None:
    start = time.monotonic()
    print(f'The demo takes about 4 minutes. Generating scenes in {FOLDER}', flush=True)
    write_scenes(FOLDER / 'scenes', unlabelled=MURKY)
    write_split(FOLDER / 'scenes/clear_test', 30, seed=3, murky=False)
    write_split(FOLDER / 'truth', MURKY, seed=1, murky=True)
    (FOLDER / 'my_config.py').write_text(CONFIG)
    trained, target, tests = (
        'trained/iter_500.pth',
        '--target scenes/murky/images',
        '--target-val scenes/murky_test/boxes.json',
    )
    run('Copying the configs', 'mmda configs --copy configs')
    run('Training a detector on clear scenes', 'mim train mmdet my_config.py --work-dir trained')
    run(
        '1. Look, and adapt to murky scenes without labels',
        f'mmda adapt my_config.py --checkpoint {trained} {target} --steps 500 --work-dir first',
    )
    run(
        '2. Judge, on murky test scenes that have labels',
        f'mmda compare my_config.py {trained} first/adapted.pth {target} {tests} --work-dir verdict',
    )
    run('3. Pick five images to label', f'mmda pick my_config.py first/adapted.pth {target} --count 5 --out to_label')
    correct(FOLDER / 'to_label/annotations.json', FOLDER / 'truth/boxes.json')
    print('  The demo has corrected their boxes, as you would in a labelling tool.')
    run(
        '4. Adapt again, with those labels',
        f'mmda adapt my_config.py --checkpoint first/adapted.pth {target} --target-labels to_label {tests} '
        '--steps 250 --work-dir second',
    )
    (source_only, adapted), (_, labelled) = target_scores('verdict'), target_scores('second')
    print(
        f'\nDone in {(time.monotonic() - start) / 60:.1f} minutes. COCO mAP on the murky test scenes:',
        f'  source only {source_only:.1f} -> adapted {adapted:.1f} -> with five labels {labelled:.1f}',
        *(f'Report: {FOLDER / name / "report.html"}' for name in ('first', 'verdict', 'second')),
        sep='\n',
    )


if __name__ == '__main__':
    main()
