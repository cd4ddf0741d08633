import pytest

import pair_tables
from pairs import TWELVE, UNTUNED


def test_the_docs_hold_the_recorded_scores():
    stale = [page.name for page, text in pair_tables.rewritten_pages().items() if text != page.read_text('utf-8')]
    assert not stale, 'run tools/pair_tables.py'


def test_the_headline_leads_with_the_worst_untuned_pair():
    scores = {row: {pair.name: 40.0 for pair in UNTUNED + TWELVE} for row in ('stock', 'fair', 'default')}
    scores['default'].update(zip((pair.name for pair in UNTUNED), [41.0, 60.0, 37.0, 43.0, 42.0, 47.0], strict=True))
    means, worst = pair_tables.headline(scores).splitlines()[2:4]
    assert means.endswith('| **40.0** | **40.0** | **45.0** | **median +2.5** |')
    assert worst == '| blood cells: bccd → raabin (mAP) | 40.0 | 40.0 | 37.0 | −3.0 |'


def test_scores_from_two_checkpoints_are_not_set_side_by_side():
    cells = dict(stock=dict(a2b=dict(score=1, checkpoint='aa')), fair=dict(a2b=dict(score=2, checkpoint='bb')))
    with pytest.raises(ValueError, match='fair on a2b began from another checkpoint'):
        pair_tables.read_scores(cells)
    cells['stock']['a2b']['repeats'] = ['bb']
    assert pair_tables.read_scores(cells) == dict(stock=dict(a2b=1), fair=dict(a2b=2))
