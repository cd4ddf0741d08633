"""What the user brings: a config, its data sets, a checkpoint, target images, and labels for some of them."""
