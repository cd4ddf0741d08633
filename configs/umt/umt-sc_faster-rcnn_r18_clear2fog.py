# UMT-SC: the teacher reads source-like translations of the target. `mmda translate` on this config writes them.
_base_ = './umt-s_faster-rcnn_r18_clear2fog.py'

translation = dict(method='cyclegan', checkpoint='work_dirs/cyclegan-small_clear2fog/iter_800.pth')
train_dataloader = dict(dataset=dict(source_like='work_dirs/translated/clear2fog/source_like'))
