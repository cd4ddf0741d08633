"""Translated data sets. Only `translate.cyclegan` imports mmagic, and only CycleGAN's configs and checkpoints load it."""
