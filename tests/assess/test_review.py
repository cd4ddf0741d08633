import math
import re
from fractions import Fraction
from pathlib import Path

import pytest

from mmda_plugins import assess
from scenes import write_split
from support.browser import CHROMIUM, browser
from support.painted import classifier, segmentor

pytestmark = pytest.mark.skipif(not CHROMIUM, reason='needs chromium on the PATH')
SCRIPT = (Path(assess.__file__).parent / 'page/review.js').read_text('utf-8')
KEYS = dict(left='ArrowLeft', right='ArrowRight')


def test_the_blind_review_in_a_browser(seg):
    write_split(Path('site'), 24, seed=7, murky=True, labelled=False)
    report = assess.compare(segmentor(), classifier('a.pth', 'scenes/clear'), classifier('b.pth'), 'site', 'out').report
    adapted = set(re.findall(r'"after": "([^"]+)"', report.read_text('utf-8')))
    assert len(adapted) == 24

    def start():
        page.open(report)
        page.click('#start')

    def side(after=True):
        """Where one model's prediction is now."""
        return 'left' if (page.run("document.querySelector('#left img').src") in adapted) == after else 'right'

    def result():
        return page.text('#review-verdict'), re.findall(r'\d+', page.text('#review-counts'))[:3]

    with browser() as page:
        # Nothing says which side is which, or how the models differ, while the review is open.
        start()
        sides = []
        for _ in range(24):
            markup = re.sub(r'data:[^")]+', '', page.run("document.querySelector('#trial').outerHTML"))
            assert not re.search('before|after', markup) and 'By class' not in page.text()
            sides.append(side())
            page.press('ArrowDown')
        assert set(sides) == {'left', 'right'} and result() == ('Cannot tell', ['0', '0', '24'])
        assert 'By class' in page.text() and 'changed most' in page.text()

        # Seven in a row are not enough (2^7 / 8 = 16), and eight are (2^8 / 9 = 28).
        start()
        page.press('Backspace')
        page.click(f'#{side(after=False)}', count=2)
        assert page.text('#count') == 'Image 2 of at most 24'
        page.click('#undo')
        page.click('#tie')
        for _ in range(7):
            page.click(f'#{side()}')
        assert page.run("document.querySelector('#result').hidden")
        page.click(f'#{side()}')
        page.press('Backspace')
        assert result() == ('Better', ['8', '0', '1'])

        start()
        page.press(KEYS[side()])
        page.press('Backspace')
        page.press('ArrowUp')
        assert page.run("document.querySelector('#trial').className") == 'bare'
        for _ in range(8):
            page.press(KEYS[side(after=False)])
        assert result() == ('Worse', ['0', '8', '0'])

        start()
        page.press(KEYS[side()])
        page.click('#stop')
        assert result() == ('Cannot tell', ['1', '0', '0'])

        page.open(report)
        page.click('#rest summary')
        page.run('new Promise(done => setTimeout(done, 50))')
        assert result()[0] == 'Not reviewed' and 'Start the review' not in page.text()
        assert page.errors() == []

        rows = page.run(f'{SCRIPT}; [...Array(61).keys()].map(w => [...Array(61).keys()].map(l => evidence(w, l)))')
    assert rows[9][2] == pytest.approx(2**11 * math.factorial(9) * 2 / math.factorial(12))
    # The exact chance that a reader who tosses a coin is ever given a verdict.
    going, wrong = {0: Fraction(1)}, 0
    for picks in range(1, 61):
        reached = {wins: (going.get(wins, 0) + going.get(wins - 1, 0)) / 2 for wins in range(picks + 1)}
        going = {wins: chance for wins, chance in reached.items() if rows[wins][picks - wins] < 20}
        wrong += sum(reached.values()) - sum(going.values())
    assert 0.01 < wrong < 0.05
