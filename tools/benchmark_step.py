"""Time each adaptation step beside its peer, interleaved in one run, on the same model, images and sizes.

    python tools/benchmark_step.py [--json] [--cases umt ...] [--device cuda [--amp]] [--sizes small|paper]

Weights are random and images generated, so nothing is downloaded. docs/speed.md describes the cases.
"""

import argparse
import contextlib
import gc
import itertools
import json
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from mmengine.logging import MMLogger

from speed import detection, segmentation, translation
from speed.setting import Setting

CASES = dict(
    mean_teacher=detection.mean_teacher,
    umt=detection.umt,
    loading=detection.loading,
    transda=segmentation.transda,
    translate=translation.translate,
)


def seconds(step: Callable[[], object], device: str) -> float:
    start = time.perf_counter()
    step()
    if device == 'cuda':
        torch.cuda.synchronize()
    return time.perf_counter() - start


def peak_megabytes(step: Callable[[], object], device: str) -> float:
    """The most that tensors take during one step, over what they took before it."""
    if device == 'cuda':
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        return (torch.cuda.max_memory_allocated() - before) / 1e6
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        step()
    events = sorted(
        (event for event in profile.kineto_results.events() if event.name() == '[memory]'),
        key=lambda event: event.start_ns() if hasattr(event, 'start_ns') else event.start_us(),
    )
    return max(itertools.accumulate(event.nbytes() for event in events)) / 1e6


def measure(case: str, setting: Setting, repeats: int) -> dict:
    steps = CASES[case](setting)
    times: list[list[float]] = [[], []]
    for repeat in range(-2, repeats):  # two rounds of warming up
        for side in (0, 1) if repeat % 2 else (1, 0):
            taken = seconds(steps[side], setting.device)
            if repeat >= 0:
                times[side].append(taken)
    ours, peer = map(statistics.median, times)
    memory = [round(peak_megabytes(step, setting.device), 1) for step in steps]
    return dict(
        case=case,
        seconds=round(ours, 4),
        peer_seconds=round(peer, 4),
        speedup=round(peer / ours, 2),
        peak_mb=memory[0],
        peer_peak_mb=memory[1],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('--cases', nargs='+', choices=CASES, default=list(CASES))
    parser.add_argument('--device', choices=['cpu', 'cuda'], default='cpu')
    parser.add_argument('--amp', action='store_true', help='float16 autocast on both sides; needs --device cuda')
    parser.add_argument(
        '--sizes', choices=['small', 'paper'], help="by default small on a CPU, and the papers' on a GPU"
    )
    parser.add_argument('--repeats', type=int, default=15)
    parser.add_argument('--json', action='store_true', help='one line of JSON for each case')
    args = parser.parse_args()
    if args.device == 'cuda' and not torch.cuda.is_available() or args.amp and args.device != 'cuda':
        parser.error('--amp needs --device cuda, and that needs a GPU')
    warnings.simplefilter('ignore')
    MMLogger.get_instance('benchmark', log_level='ERROR')
    if not args.json:
        print(torch.cuda.get_device_name() if args.device == 'cuda' else f'CPU, {torch.get_num_threads()} threads')
        print(f'{"case":14}{"seconds":>9}{"peer":>9}{"speed-up":>10}{"peak MB":>10}{"peer":>8}')
    for case in args.cases:
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
            paper = (args.sizes or ('paper' if args.device == 'cuda' else 'small')) == 'paper'
            result = measure(case, Setting(args.device, args.amp, paper, Path(folder)), args.repeats)
        gc.collect()
        print(
            json.dumps(result) if args.json else '{:14}{:9.3f}{:9.3f}{:9.2f}x{:10.0f}{:8.0f}'.format(*result.values()),
            flush=True,
        )


if __name__ == '__main__':
    main()
