# The fair baseline: the default recipe, less everything that looks at an unlabelled image.
task = 'det'
model = dict(terms=[dict(type='SupervisedLoss')])
labelled_augmentation = [dict(type='RandomZoom', factors=(0.71, 1.4)), dict(type='StrongColour')]
length, burn_in, rate, averaging = 3.0, 0.5, 1.0, 0.0333
