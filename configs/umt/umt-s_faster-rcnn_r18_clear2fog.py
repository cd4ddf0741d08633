# UMT-S: a plain mean teacher. For this short schedule λ is 1, not 0.01.
_base_ = './source-only_faster-rcnn_r18_clear2fog.py'

model = dict(distill=dict(type='CrossDomainDistillHead', loss_weight=1.0, score_thr=0.8))
train_dataloader = dict(dataset=dict(target=_base_.target))
