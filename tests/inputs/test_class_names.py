import shutil
from pathlib import Path

import pytest
import torch

from mmda_plugins.errors import InputError
from mmda_plugins.inputs.classes import check_outputs, class_names
from support.micro import unpack
from support.tiny import mmda
from support.user_configs import BOXES, PIXELS, det_user_config, seg_user_config

TASKS = pytest.mark.parametrize(('make', 'classes'), [(det_user_config, BOXES), (seg_user_config, PIXELS)])


def check(make, names, outputs, checkpoint, **entries):
    user_config = make(**entries)
    model = user_config.entries['model']
    (model.get('bbox_head') or model['decode_head'])['num_classes'] = outputs
    check_outputs(user_config, user_config.build_network(), list(names), checkpoint)


def trained(*classes):
    return dict(meta=dict(iter=1, dataset_meta=dict(classes=classes)))


@TASKS
def test_a_shorter_list_does_not_select_classes(make, classes):
    for names in (classes[-1:], classes[:2]):
        with pytest.raises(InputError, match=f'predicts {len(classes)} classes.* trained with .*disc'):
            check(make, names, len(classes), trained(*classes), spare_outputs=True)


@TASKS
def test_more_names_than_outputs_are_refused(make, classes):
    with pytest.raises(InputError, match=f'predicts 2 classes, and there are names for {len(classes)}'):
        check(make, classes, 2, trained(*classes))


@TASKS
def test_spare_outputs_need_the_checkpoints_word_or_the_users(make, classes):
    check(make, classes, 80, trained(*classes))
    for checkpoint in (trained(), None):
        with pytest.raises(InputError, match='spare_outputs=True'):
            check(make, classes, 80, checkpoint)
        check(make, classes, 80, checkpoint, spare_outputs=True)


def test_one_logit_stands_for_two_classes():
    check(seg_user_config, PIXELS[:2], 1, trained())
    with pytest.raises(InputError, match='predicts 2 classes'):
        check(seg_user_config, PIXELS[:3], 1, trained())


@TASKS
def test_a_name_may_not_move_to_another_output_with_or_without_the_source(make, classes):
    with pytest.raises(InputError, match='would be swapped'):
        class_names(make(), trained(classes[-1]))
    shutil.rmtree('scenes/clear')
    with pytest.raises(InputError, match='would be swapped'):
        class_names(make(), trained(*classes[1:], 'other'))


@pytest.mark.parametrize(
    'command',
    [
        'check seg.py --checkpoint seg.pth',
        'adapt seg.py --checkpoint seg.pth --no-source --work-dir out',
        'predict seg.py seg.pth --out out',
        'pick seg.py seg.pth --count 1 --out out',
        'compare seg.py seg.pth seg.pth --work-dir out',
    ],
)
def test_every_command_refuses_fewer_names_than_the_checkpoint_was_trained_with(command, capsys):
    unpack('.', 'seg.p')
    torch.save({**torch.load('seg.pth', weights_only=False), **trained(*PIXELS)}, 'seg.pth')
    shorter = [f'{role}_dataloader.dataset.metainfo.classes=[ground,disc]' for role in ('train', 'val', 'test')]
    assert mmda(*command.split(), '--target', 'scenes/murky/images', '--cfg-options', *shorter) == 1
    assert 'predicts 4 classes, and there are names for 2' in ' '.join(capsys.readouterr().err.split())
    assert not list(Path('out').glob('[!.]*'))
