# The fair baseline: the default recipe, less everything that looks at an unlabelled image.
task = 'seg'
model = dict(terms=[dict(type='SupervisedLoss', dice=1.0)])
labelled_augmentation = [dict(type='StrongColour')]
rare_classes = True
length, burn_in, rate, averaging = 3.0, 0.5, 1.0, 0.0333
