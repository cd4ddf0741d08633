"""How often `mmda compare` names the wrong side with few labelled images, on the runs of benchmark_pairs.py.

    python tools/benchmark_verdicts.py [--out FOLDER] [--pairs ...] [--rows ...] [--images 10 30] [--trials 100]

Each adapted model is compared with its pair's stock checkpoint. The truth is the difference on the whole test set, and
a trial draws its images from that set with replacement. Finished comparisons are kept in ROW.verdicts.json.
"""

import argparse
import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmda_plugins.assess import Predictor
from mmda_plugins.assess.bootstrap import class_mean, judge
from mmda_plugins.assess.scoring import evaluate
from mmda_plugins.data.atomic import write_atomic
from mmda_plugins.data.terminal import quiet
from mmda_plugins.data.walk import build_dataset
from mmda_plugins.engine.safe_load import load_checkpoint
from mmda_plugins.engine.weights import plain_weights
from mmda_plugins.inputs.classes import class_names
from mmda_plugins.inputs.labelled import validation_set
from mmda_plugins.inputs.user_config import read_user_config
from mmda_plugins.task import Tally
from pairs import PAIRS

OUTCOMES = ('right', 'cannot tell', 'wrong')


def tallies(pair: str, checkpoints: list[Path]) -> Iterator[Tally]:
    """Each checkpoint's main score on the pair's test images, which are its config's validation set."""
    with quiet():
        user_config = read_user_config(PAIRS[pair].config, {})
        if not (labelled := validation_set(user_config, class_names(user_config), [])):
            raise SystemExit(f'The test images of {pair} are missing.')
        dataset = build_dataset(labelled.dataset)
    for path in checkpoints:
        network = user_config.build_network(plain_weights(load_checkpoint(str(path))))
        predictor = Predictor(user_config, class_names(user_config), dict(model=network))
        evaluation = evaluate(predictor, dataset, labelled.metrics)['model']
        if not (tally := next(iter(evaluation.readings.values())).tally):
            raise SystemExit(f'The metric of {pair} has no interval.')
        yield tally


def trials(before: Tally, after: Tally, sizes: list[int], count: int) -> dict:
    """The whole set's difference and, for each number of images, the percentage of trials with each outcome."""
    whole, random = np.ones((1, len(before.outcomes()))), np.random.default_rng(0)
    truth = float((class_mean(after.scores(whole)) - class_mean(before.scores(whole)))[0])
    outcomes = {'cannot tell': 'cannot tell', 'better' if truth > 0 else 'worse': 'right' if truth else 'wrong'}
    shares = {}
    for size in sizes:
        verdicts = (judge(before, after, random.integers(whole.size, size=size)).verdict for _ in range(count))
        counts = Counter(outcomes.get(verdict, 'wrong') for verdict in verdicts)
        shares[str(size)] = [100 * counts[outcome] / count for outcome in OUTCOMES]
    return dict(difference=truth, shares=shares)


def results(pair: str, rows: list[str] | None, sizes: list[int], count: int) -> dict[str, dict]:
    adapted = [path for path in sorted(Path(pair).glob('*/adapted.pth')) if not rows or path.parent.name in rows]
    records = {path: Path(pair, f'{path.parent.name}.verdicts.json') for path in adapted}
    settings = {path: [sizes, count, path.stat().st_mtime_ns] for path in adapted}
    if todo := [
        path
        for path, record in records.items()
        if not record.exists() or json.loads(record.read_text())['settings'] != settings[path]
    ]:
        scored = tallies(pair, [next(Path(pair, 'stock').glob('*.pth')), *todo])
        before = next(scored)
        for path, after in zip(todo, scored, strict=True):
            write_atomic(records[path], json.dumps(dict(trials(before, after, sizes, count), settings=settings[path])))
    return {path.parent.name: json.loads(record.read_text()) for path, record in records.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('--out', type=Path, default=Path('work_dirs/pairs'))
    parser.add_argument('--pairs', nargs='+', choices=PAIRS, default=list(PAIRS), metavar='PAIR')
    parser.add_argument('--rows', nargs='+', help='by default, all that have been run')
    parser.add_argument('--images', nargs='+', type=int, default=[10, 30])
    parser.add_argument('--trials', type=int, default=100)
    args = parser.parse_args()
    os.chdir(args.out)
    print('pair | row | difference', *(f'{size} images: % {" / ".join(OUTCOMES)}' for size in args.images), sep=' | ')
    table = []
    for pair in args.pairs:
        for row, result in results(pair, args.rows, args.images, args.trials).items():
            table.append(list(result['shares'].values()))
            cells = (' / '.join(f'{share:.0f}' for share in shares) for shares in table[-1])
            print(pair, row, f'{result["difference"]:+.1f}', *cells, sep=' | ', flush=True)
    if not table:
        parser.error(f'{args.out} holds no adapted.pth of those pairs and rows; run benchmark_pairs.py first')
    print('mean | |', *(' / '.join(f'{share:.1f}' for share in shares) for shares in np.mean(table, 0)), sep=' | ')
    print('most wrong | |', *(f'{share:.1f}' for share in np.max(table, 0)[:, -1]), sep=' | ')


if __name__ == '__main__':
    main()
