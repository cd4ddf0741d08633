# Full UMT: SCA with the confidence branch.
_base_ = './umt-sca_faster-rcnn_vgg16_cityscapes2foggy.py'

model = dict(detector=dict(roi_head=dict(type='ConfidenceBranchRoIHead', confidence_weight=0.1, detach=True)))
