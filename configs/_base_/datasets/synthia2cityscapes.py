_base_ = './gta2cityscapes.py'

train_dataloader = dict(dataset=dict(
    type='SynthiaDataset', data_root='data/synthia/RAND_CITYSCAPES',
    data_prefix=dict(img_path='RGB', seg_map_path='GT/LABELS'),
    pipeline=[
        _base_.load, dict(type='LoadSynthiaAnnotations'),
        dict(type='RandomResize', scale=(1280, 760), ratio_range=(0.5, 2.0), keep_ratio=True),
        dict(type='RandomCrop', crop_size=(760, 1280)), _base_.flip, _base_.jitter, dict(type='PackSegInputs')]))
thirteen = ['road', 'sidewalk', 'building', 'traffic light', 'traffic sign', 'vegetation', 'sky', 'person', 'rider',
            'car', 'bus', 'motorcycle', 'bicycle']
val_evaluator = test_evaluator = dict(means=dict(mIoU_16=thirteen + ['wall', 'fence', 'pole'], mIoU_13=thirteen))
