# Full UMT: SCA with the confidence branch, which is detached, as the authors have it for fog.
_base_ = './umt-sca_faster-rcnn_r18_clear2fog.py'

model = dict(detector=dict(roi_head=dict(type='ConfidenceBranchRoIHead', confidence_weight=0.1, detach=True)))
