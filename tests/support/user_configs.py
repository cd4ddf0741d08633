"""Stock configs of the generated scenes that are quick to read, as `UserConfig`s."""

from mmda_plugins.inputs.user_config import user_config_of

LOAD, LABELS = dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')
RESIZE = dict(type='Resize', scale=(64, 48), keep_ratio=True)
BOXES, PIXELS = ('disc', 'square', 'triangle'), ('ground', 'disc', 'square', 'triangle')
BACKBONE = dict(
    type='ResNet',
    depth=18,
    base_channels=8,
    stem_channels=8,
    num_stages=1,
    strides=(1,),
    dilations=(1,),
    out_indices=(0,),
)


def det_user_config(source=(), validation=(), load=LOAD, **entries):
    """`source` and `validation` change those data sets, and `entries` the top level."""

    def data(split, steps, changes):
        files = dict(data_root=f'scenes/{split}', ann_file='boxes.json', data_prefix=dict(img='images'))
        own = dict(type='CocoDataset', metainfo=dict(classes=BOXES), serialize_data=False, **files)
        return dict(dataset=own | dict(pipeline=[load, *steps, dict(type='PackDetInputs')]) | dict(changes))

    head = dict(
        type='FCOSHead',
        num_classes=3,
        in_channels=8,
        feat_channels=32,
        stacked_convs=1,
        strides=[4],
        regress_ranges=[(-1, 999)],
    )
    own = dict(
        default_scope='mmdet',
        model=dict(type='FCOS', backbone=BACKBONE, neck=None, bbox_head=head),
        train_dataloader=data('clear', [LABELS, RESIZE], source),
        val_dataloader=data('murky_test', [RESIZE, LABELS], dict(validation, test_mode=True)),
        val_evaluator=dict(type='CocoMetric', ann_file='scenes/murky_test/boxes.json'),
    )
    return user_config_of(own | entries, 'my.py')


def seg_user_config(source=(), validation=(), load=LOAD, labels=(LABELS,), **entries):
    def data(split, steps, changes):
        files = dict(data_root=f'scenes/{split}', data_prefix=dict(img_path='images', seg_map_path='labels'))
        own = dict(type='BaseSegDataset', metainfo=dict(classes=PIXELS), serialize_data=False, **files)
        return dict(dataset=own | dict(pipeline=[load, *steps, dict(type='PackSegInputs')]) | dict(changes))

    crop = dict(type='RandomCrop', crop_size=(32, 32), cat_max_ratio=0.9)
    head = dict(type='FCNHead', num_classes=4, in_channels=8, channels=8)
    own = dict(
        default_scope='mmseg',
        model=dict(type='EncoderDecoder', backbone=BACKBONE, decode_head=head),
        train_dataloader=data('clear', [labels[0], RESIZE, *labels[1:], crop], source),
        val_dataloader=data('murky_test', [RESIZE, *labels], validation),
        val_evaluator=dict(type='IoUMetric'),
    )
    return user_config_of(own | entries, 'my.py')
