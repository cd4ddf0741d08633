# UMT-SC: the teacher reads source-like translations of the target. `mmda translate` on this config writes them.
_base_ = './umt-s_faster-rcnn_r18_pbc2bccd.py'

translation = dict(method='colour')
train_dataloader = dict(dataset=dict(source_like='work_dirs/translated/pbc2bccd/source_like'))
