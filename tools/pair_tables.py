"""Rewrite the tables of the README and docs/results.md from docs/scores/pairs.json.

    python tools/pair_tables.py

Each stands between the lines `<!-- table: NAME -->` and `<!-- end -->`.
"""

import json
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from pairs import PAIRS, TEN, TWELVE, UNTUNED, Pair

ROOT = Path(__file__).resolve().parent.parent
PAGES = (ROOT / 'README.md', ROOT / 'docs' / 'results.md')
Scores = dict[str, dict[str, float]]  # by row and pair

PARTS = {  # of the recipes: a row with each, and a row without
    'zoom (boxes)': ('fair', 'fair+zoom=1'),
    'masking (boxes)': ('default', 'default+masking=0'),
    'soft classes (boxes)': ('default', 'default:hard'),
    "pseudo-boxes' edges": ('default', 'default+SoftDistillHead.regress=False'),
    'restyling': ('default', 'default+restyle=0'),
    'colour, on labelled images': ('fair', 'fair+colour=False'),
    'Dice (masks)': ('fair', 'fair+SupervisedLoss.dice=0'),
    'rare classes (masks)': ('fair', 'fair:even'),
    'the second teacher (masks)': ('default', 'default+foundation=None'),
    'soft labels (masks)': ('default+colour=True', 'default+colour=True+SelfTraining.soft=False'),
    'the joint batch (masks)': ('default', 'default+model.joint_batch=False'),
    "colour, on a segmentor's target: left out": ('default+colour=True', 'default'),
    'box voting: left out, unless there are target labels': ('default+TeacherLabeller.voting=True', 'default'),
}


def read_scores(cells: dict[str, dict[str, dict]]) -> Scores:
    """To one decimal, so that a table's differences are those of its columns."""
    for row, columns in cells.items():
        for name, cell in columns.items():
            stock = cells['stock'][name]
            if cell['checkpoint'] not in (stock['checkpoint'], *stock.get('repeats', ())):
                raise ValueError(f'{row} on {name} began from another checkpoint than the row stock; run it again.')
    return {row: {name: round(cell['score'], 1) for name, cell in columns.items()} for row, columns in cells.items()}


def signed(value: float) -> str:
    return f'{round(value, 1) + 0.0:+.1f}'.replace('-', '−')


def markdown(head: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    first, *others = (f'| {" | ".join(line)} |' for line in (head, *lines))
    return '\n'.join([first, '|---' * len(head) + '|', *others])


def _group(scores: Scores, pairs: Sequence[Pair], title: str) -> list[list[str]]:
    """A line of means, and then the pairs from the worst to the best."""
    columns = [scores[row] for row in ('stock', 'fair', 'default')]
    gains = {pair: scores['default'][pair.name] - scores['fair'][pair.name] for pair in pairs}
    means = [f'{statistics.mean(column[pair.name] for pair in pairs):.1f}' for column in columns]
    lines = [[f'**{text}**' for text in (title, *means, f'median {signed(statistics.median(gains.values()))}')]]
    for pair in sorted(pairs, key=gains.__getitem__):
        title = f'{pair.title} ({"mAP" if pair.toolbox == "mmdet" else "mIoU"})'
        lines.append([title, *(f'{column[pair.name]:.1f}' for column in columns), signed(gains[pair])])
    return lines


def headline(scores: Scores) -> str:
    return markdown(
        ['source → target', 'your model', 'fair baseline', '`mmda adapt`', 'gain over the baseline'],
        _group(scores, UNTUNED, 'six pairs kept back: mean') + _group(scores, TWELVE, 'twelve tuned on: mean'),
    )


def side_by_side(scores: Scores, rows: Sequence[str], pairs: Sequence[Pair]) -> str:
    lines = [[pair.title, *(f'{scores[row][pair.name]:.1f}' for row in rows)] for pair in pairs]
    means = (f'{statistics.mean(scores[row][pair.name] for pair in pairs):.1f}' for row in rows)
    if len(pairs) > 1:
        lines.append(['mean', *means])
    return markdown(['source → target', *(f'`{row}`' for row in rows)], lines)


def ablations(scores: Scores) -> str:
    lines = []
    for part, (row, without) in PARTS.items():
        names = scores[row].keys() & scores[without].keys()
        gains = sorted(((scores[row][name] - scores[without][name], name) for name in names), reverse=True)
        listed = ', '.join(f'{PAIRS[name].source} → {PAIRS[name].target} {signed(gain)}' for gain, name in gains)
        lines.append([part, listed, f'`{row}` less `{without}`'])
    return markdown(['part', 'what it adds', 'rows'], lines)


def unhelpful(scores: Scores) -> str:
    rows = [target + steps for steps in ('', '@200') for target in ('itself', 'unrelated', 'empty')]
    names = list(scores['itself'])
    return markdown(['row', *names], ([f'`{row}`', *(signed(scores[row][name]) for name in names)] for row in rows))


def tables(scores: Scores) -> dict[str, str]:
    return dict(
        headline=headline(scores),
        limited=side_by_side(scores, ['stock', 'default', 'quick', 'no-source'], TEN),
        labels=side_by_side(scores, ['default', 'labels'], TEN),
        sizes=side_by_side(scores, ['fair', 'default', 'fair+zoom=3', 'default+zoom=3'], [PAIRS['real2carla']]),
        ablations=ablations(scores),
        unhelpful=unhelpful(scores),
    )


def rewritten_pages() -> dict[Path, str]:
    made = tables(read_scores(json.loads((ROOT / 'docs' / 'scores' / 'pairs.json').read_bytes())))
    return {
        page: re.sub(
            r'(<!-- table: (\w+) -->\n).*?(<!-- end -->)',
            lambda found: f'{found[1]}{made[found[2]]}\n{found[3]}',
            page.read_text('utf-8'),
            flags=re.DOTALL,
        )
        for page in PAGES
    }


if __name__ == '__main__':
    for page, text in rewritten_pages().items():
        page.write_text(text, 'utf-8')
