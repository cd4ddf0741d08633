"""`kill -9` at seeded points, and a full disk, in training, saving, translating and labelling."""

import random
import shutil
from pathlib import Path

import pytest

from mmda_plugins.data.images import read_image
from mmda_plugins.engine.checkpoint_hook import last_checkpoint
from mmda_plugins.engine.safe_load import load_checkpoint
from support import jobs
from support.micro import unpack
from support.processes import finish, start
from support.tiny import same_weights

pytestmark = pytest.mark.slow

KILLS = 10  # for each of the two commands


def umt():
    """Translates, trains, saves, exports and reports."""
    words = 'adapt det.py --target scenes/murky --work-dir out --method umt --steps 4 --resume --set threshold=0.2'
    return [*words.split(), '--cfg-options', 'val_dataloader=None'], 'out/training'


def rounds():
    """Trains, labels and trains again."""
    words = (
        'rounds stage0.py stage1.py --work-dir out --cfg-options val_dataloader=None val_evaluator=None val_cfg=None'
    )
    return words.split(), 'out/stage1'


def all_usable():
    for path in Path('out').rglob('[!.]*'):
        if path.suffix in ('.jpg', '.png'):
            assert read_image(path).size
        elif path.suffix == '.pth':
            assert load_checkpoint(path)['state_dict']
        elif path.name == 'last_checkpoint':
            assert last_checkpoint(path.parent).exists()


@pytest.mark.parametrize('job', [umt, rounds])
def test_a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one(job):
    shutil.rmtree('scenes')
    unpack('.', 'det.py', 'stage', 'scenes')
    words, training = job()
    assert finish(start(jobs.command_killed_at, 0, *words)) == [0]
    unbroken, operations = load_checkpoint(last_checkpoint(training))['state_dict'], int(Path('operations').read_text())
    generator, kills = random.Random(0), 0
    shutil.rmtree('out')
    for room in (300, 100_000):  # too little for an image or a record; too little for a checkpoint
        assert finish(start(jobs.command_with_room_for, room, *words)) == [1]
        all_usable()
    while True:
        point = generator.randint(1, operations // 3) if kills < KILLS else 0
        (status,) = finish(start(jobs.command_killed_at, point, *words))
        all_usable()
        if status == -9:
            kills += 1
            continue
        assert status == 0 and same_weights(load_checkpoint(last_checkpoint(training))['state_dict'], unbroken)
        if not point:
            break
        shutil.rmtree('out')
