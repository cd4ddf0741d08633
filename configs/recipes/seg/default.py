# A burn-in on strongly augmented source images, and then self-training on the soft labels of two teachers.
_base_ = './source.py'

model = dict(
    terms=[dict(type='SupervisedLoss', dice=1.0), dict(type='SelfTraining', soft=True)],
    # A segmentor that learns its own labels locks its errors in, and blurs thin classes.
    labeller=dict(type='TeacherLabeller', refiners=[dict(type='FoundationProbe', fall_back=False)]),
    joint_batch=True)
student_augmentation = []  # it reads the target as the teachers do
restyle = None  # as far as the target has colours that the augmented source lacks
hooks = [dict(type='HealthGuard')]
