_base_ = '../_base_/benchmark_seg.py'

metainfo = dict(classes=('background', 'vessel'))
scale, crop_size, max_iters = (448, 448), (128, 128), 300
model = dict(data_preprocessor=dict(size=crop_size), decode_head=dict(num_classes=2))
train_dataloader = dict(dataset=dict(metainfo=metainfo, data_root='data/vessels/drive/train', pipeline=[
    _base_.load, _base_.labels, dict(_base_.zoom, scale=scale), dict(type='RandomCrop', crop_size=crop_size),
    _base_.flip, _base_.pack]))
val_dataloader = dict(dataset=dict(metainfo=metainfo, data_root='data/vessels/chase/test', pipeline=[
    _base_.load, dict(type='Resize', scale=scale, keep_ratio=True), _base_.labels, _base_.pack]))

train_cfg = dict(type='IterBasedTrainLoop', max_iters=max_iters, val_interval=max_iters)
param_scheduler = [dict(type='LinearLR', by_epoch=False, end=30, start_factor=0.05),
                   dict(type='PolyLR', by_epoch=False, begin=30, end=max_iters)]
