# Full UMT: SCA with the confidence branch.
_base_ = './umt-sca_faster-rcnn_r101-c4_voc2watercolor.py'

model = dict(detector=dict(roi_head=dict(type='ConfidenceBranchRoIHead', confidence_weight=0.1)))
