"""The cases of benchmark_step.py. Each returns two functions that do one step: ours, and the peer's."""
