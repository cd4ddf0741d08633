"""Translated data sets. Only `translate.cyclegan` imports mmagic, and only CycleGAN's users load it."""
