from pathlib import Path

import pytest
import torch
from PIL import Image

from mmda_plugins.assess.scoring import unseen_indices
from mmda_plugins.data.images import read_image, write_image
from mmda_plugins.data.walk import build_dataset
from mmda_plugins.engine.provenance import trained_on
from mmda_plugins.engine.safe_load import load_checkpoint
from support.tiny import LOAD, mmda, seg_config, train

pytestmark = pytest.mark.slow


def unseen(checkpoint, folder):
    """How many of the folder's images `mmda compare` would score."""
    dataset = build_dataset(dict(type='ImageFolder', root=folder, pipeline=[LOAD]))
    return len(unseen_indices(dataset, trained_on(load_checkpoint(checkpoint))))


def test_labelled_images_are_known_through_a_resume_an_export_and_the_next_run():
    first = seg_config(1, {'default_hooks.checkpoint.type': 'CheckpointHook'})
    first.train_dataloader.dataset.target_labelled = first.test_dataloader.dataset | dict(test_mode=False)
    first.train_dataloader.dataset.target_labelled.pipeline = first.train_dataloader.dataset.source.pipeline
    train(first)
    train(seg_config(2, dict(resume=True)))  # which has no labelled target images any more
    assert mmda('export', 'run/iter_2.pth', 'exported.pth') == 0
    train(seg_config(1, dict(load_from='exported.pth', work_dir='next')))
    write_image('copies/resaved.png', read_image('scenes/murky_test/images/0000.jpg'))
    Image.new('RGB', (8, 8)).save('copies/new.png')
    for path in ('run/iter_1.pth', 'run/iter_2.pth', 'exported.pth', 'next/iter_1.pth'):
        folders = ('scenes/clear/images', 'scenes/murky_test/images', 'copies', 'scenes/murky/images')
        assert [unseen(path, folder) for folder in folders] == [0, 0, 1, 8]
    assert b'0000.jpg' not in Path('exported.pth').read_bytes() and torch.load('exported.pth', weights_only=True)
