"""Write format1.tar.xz: what users stored with the code of commit a67cc5a, made as small as it can be.

    git archive a67cc5a | tar -x -C OLD
    PYTHONPATH=OLD:OLD/tools python tests/formats/make_format1.py

The archive is made once and kept. A later format gets a script and an archive of its own.
"""

import os
import shutil
import tarfile
from pathlib import Path

from mmengine.config import Config

from mmda_plugins import config_root
from mmda_plugins.cli import main
from mmda_plugins.engine import AtomicCheckpointHook
from mmda_plugins.engine.configs import config_text, load_config
from mmda_plugins.engine.launch import train
from scenes import write_scenes

ROOT, ARCHIVE = Path('/tmp/format1'), Path(__file__).resolve().with_name('format1.tar.xz')
BACKBONE = dict(base_channels=4, stem_channels=4, num_stages=2, strides=(1, 1), dilations=(1, 1), out_indices=(0, 1))
DETECTOR = dict(
    backbone=dict(BACKBONE, norm_cfg=dict(num_groups=2)),
    neck=dict(in_channels=[4, 8], out_channels=4),
    rpn_head=dict(in_channels=4, feat_channels=4, anchor_generator=dict(strides=[4, 4])),
    roi_head=dict(
        bbox_roi_extractor=dict(featmap_strides=[4], out_channels=4, roi_layer=dict(output_size=2)),
        bbox_head=dict(in_channels=4, fc_out_channels=8, roi_feat_size=2),
    ),
)
SEGMENTOR = dict(
    backbone=BACKBONE,
    neck=dict(in_channels=[4, 8], out_channels=4, num_outs=2),
    decode_head=dict(in_channels=[4, 4], in_index=[0, 1], feature_strides=[4, 4], channels=4),
)


def write_config(name, base, options):
    config = Config.fromfile(str(base))
    config.merge_from_dict(options)
    Path(name).write_text(config_text(config.to_dict()))


def mmda(command, stop_after=None):
    """Run a command; with `stop_after`, interrupt it once the checkpoint of that name has been saved."""
    save = AtomicCheckpointHook._save_checkpoint_with_step

    def save_and_stop(hook, *args, **kwargs):
        save(hook, *args, **kwargs)
        if stop_after and hook.last_ckpt.endswith(stop_after):
            raise KeyboardInterrupt

    AtomicCheckpointHook._save_checkpoint_with_step = save_and_stop
    assert main(command.split()) == (130 if stop_after else 0)
    AtomicCheckpointHook._save_checkpoint_with_step = save


def write_stages():
    stock = Config.fromfile('seg.py').to_dict()
    views = dict(type='SegViews', shared=[dict(type='RandomCrop', crop_size=(64, 64))])
    target = dict(type='ImageFolder', root='scenes/murky/images', pipeline=[dict(type='LoadImageFromFile'), views])
    warm_up = {
        'model': dict(
            _delete_=True,
            type='MomentumSegmentor',
            segmentor=stock['model'],
            discriminator=dict(type='DynamicWeightDiscriminator', in_channels=8, in_index=1),
        ),
        'train_dataloader.dataset': dict(
            _delete_=True, type='DomainStreams', source=stock['train_dataloader']['dataset'], target=target
        ),
        'train_cfg': dict(_delete_=True, type='AdaptationLoop', max_iters=2),
        'custom_hooks': [dict(type='MeanTeacher', momentum=0.75)],
        'default_hooks.checkpoint': dict(interval=1, max_keep_ckpts=1),
    }
    write_config('stage0.py', 'seg.py', warm_up)
    labelled = dict(type='PseudoLabelledFolder', labels='labels')
    write_config(
        'stage1.py',
        'stage0.py',
        {'model.self_training': dict(online=False), 'train_dataloader.dataset.target': labelled},
    )


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ''
    # A log describes the machine, and the previews are large.
    return None if member.name.endswith(('.log', '_preview.jpg')) else member


if __name__ == '__main__':
    ROOT.mkdir()
    os.chdir(ROOT)
    write_scenes(ROOT / 'scenes', train=3, test=2)
    for name, base, model in (('det.py', 'detector.py', DETECTOR), ('seg.py', 'segmentor.py', SEGMENTOR)):
        write_config(name, config_root() / 'demo' / base, {'model': model, 'train_dataloader.batch_size': 2})
    train(load_config('seg.py', {'train_cfg.max_iters': 2, 'default_hooks.checkpoint.save_optimizer': False}), 'stock')
    shutil.move('stock/iter_2.pth', 'seg.pth')
    shutil.rmtree('stock')
    adapt = 'adapt {} --target scenes/murky/images --steps 6 --work-dir {}'.format
    mmda(adapt('det.py', 'unfinished_det'), stop_after='iter_4.pth')
    mmda(adapt('seg.py --checkpoint seg.pth', 'unfinished_seg'), stop_after='iter_4.pth')
    mmda(adapt('seg.py --checkpoint seg.pth', 'finished_seg'))
    write_stages()
    mmda('rounds stage0.py stage1.py --work-dir rounds', stop_after='stage1/iter_1.pth')
    mmda('translate --source scenes/clear/images --target scenes/murky/images --out translated')
    with tarfile.open(ARCHIVE, 'w:xz') as archive:
        archive.add('.', filter=anonymous)
    shutil.rmtree(ROOT)
