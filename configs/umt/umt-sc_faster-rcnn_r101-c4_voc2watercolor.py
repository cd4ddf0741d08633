# UMT-SC: the teacher reads source-like translations of the target. `mmda translate` on this config writes them.
_base_ = './umt-s_faster-rcnn_r101-c4_voc2watercolor.py'

translation = dict(method='cyclegan', checkpoint='work_dirs/cyclegan_voc2watercolor/iter_100000.pth')
train_dataloader = dict(dataset=dict(source_like='work_dirs/translated/voc2watercolor/source_like'))
