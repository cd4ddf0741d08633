# UMT-SC: the teacher reads source-like translations of the target. `mmda translate` on this config writes them.
_base_ = './umt-s_faster-rcnn_vgg16_sim10k2cityscapes.py'

translation = dict(method='cyclegan', checkpoint='work_dirs/cyclegan_sim10k2cityscapes/iter_100000.pth')
train_dataloader = dict(dataset=dict(source_like='work_dirs/translated/sim10k2cityscapes/source_like'))
