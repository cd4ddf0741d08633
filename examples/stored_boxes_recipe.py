# A detector learns another model's stored boxes, on its usual view and on MIC's.
_base_ = './mic_recipe.py'

model = dict(
    terms=[dict(type='SupervisedLoss'), dict(type='CrossDomainDistillHead', loss_weight=1.0)],
    labeller=dict(_delete_=True, type='StoredBoxes', file='predicted/annotations.json'))
