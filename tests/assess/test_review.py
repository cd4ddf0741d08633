"""The blind review, in Chromium."""

import math
import re
from fractions import Fraction
from pathlib import Path

import pytest

from mmda_plugins import assess
from mmda_plugins.assess.comparison import FEWEST_REVIEWED
from support.browser import CHROMIUM
from support.reports import write_report

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason='needs chromium on the PATH')]
SCRIPT = (Path(assess.__file__).parent / 'page/review.js').read_text('utf-8')
KEYS = dict(left='ArrowLeft', right='ArrowRight')


@pytest.fixture
def page(chromium):
    """At the first of 24 images."""
    chromium.resize(1280, 800)
    chromium.open(write_report(differing=24).report)
    chromium.click('#start')
    yield chromium
    chromium.run('localStorage.clear()')
    assert chromium.errors() == []


def side(page, after=True):
    """Where one model's prediction is now: 'after' has a box more."""
    return 'left' if page.run("!!document.querySelector('#pair .view').querySelector('.differs')") == after else 'right'


def pick(page, times, after=True):
    for _ in range(times):
        page.press(KEYS[side(page, after)])


def answered(page):
    return int(page.text('#count').split()[1]) - 1


def result(page):
    return page.text('#review-verdict'), re.findall(r'\d+', page.text('#review-counts'))[:3]


def reveal(page):
    page.click('#rest summary')
    # The page hears of it a moment later, and then hides this button.
    page.run("new Promise(done => setInterval(() => document.getElementById('back').hidden && done(), 5))")


def test_nothing_tells_the_sides_and_no_button_moves(page):
    sides, places = set(), set()
    for _ in range(24):
        markup = re.sub(r'data:[^")]+', '', page.run("document.querySelector('#trial').outerHTML"))
        assert not re.search(r'before|after|0\.[69]0"', markup) and 'By class' not in page.text()
        sides.add(side(page))
        places.add(str([page.box(button) for button in ('#left', '#right', '#tie', '#undo')]))
        page.press('s')
    assert sides == {'left', 'right'} and len(places) == 1 and result(page) == ('Cannot tell', ['0', '0', '24'])
    assert page.text('#verdict') == 'Not measured' and 'review: cannot tell' in page.text('#headline')
    assert 'Take the' not in page.text('#headline')


def test_the_headline_follows_the_verdict_and_the_deciding_pick_can_be_undone(page):
    pick(page, FEWEST_REVIEWED - 1)
    assert page.text('#verdict') == 'Not measured'
    page.click(f'#{side(page)}', count=2)
    assert result(page) == ('Better', ['8', '0', '0']) and page.text('#verdict') == 'Better, by eye'
    assert 'Use adapted.pth' in page.text('#headline') and 'Keep mine.pth' not in page.text('#headline')
    page.click('#back')
    assert answered(page) == 7 and page.text('#verdict') == 'Not measured'
    for _ in range(9):
        page.press('Backspace')
    pick(page, 8, after=False)
    assert page.text('#verdict') == 'Worse, by eye' and 'Do not use adapted.pth' in page.text('#headline')
    page.press('Backspace')
    assert answered(page) == 7


def test_a_reload_keeps_the_answers_the_sides_and_the_reveal(page):
    pick(page, 3)
    shown = page.run("document.querySelector('#pair').outerHTML")
    page.reload()
    assert answered(page) == 3 and page.run("document.querySelector('#pair').outerHTML") == shown
    page.click('#stop')
    assert result(page) == ('Cannot tell', ['3', '0', '0'])
    page.click('#back')
    pick(page, 5)
    reveal(page)
    page.reload()
    page.run("document.querySelector('#review').scrollIntoView()")
    page.press('Backspace')
    assert result(page) == ('Better', ['8', '0', '0']) and page.text('#verdict') == 'Better, by eye'
    assert 'Undo' not in page.text() and 'By class' in page.text()

    page.open(write_report('another', scope='mmseg').report)
    assert 'Start the review' in page.text()
    reveal(page)
    page.reload()
    assert result(page)[0] == 'Not reviewed' and not re.search('Start the review|Take the', page.text())


def test_only_answers_that_were_meant_are_recorded(page):
    page.click('#left', count=2)
    page.press('ArrowRight', repeats=5)
    assert answered(page) == 2
    page.run("document.querySelector('#tie').focus()")
    page.press('Enter', repeats=9)
    assert answered(page) == 3

    page.click('#pair .view')  # enlarges it, and the arrows then flip between the two
    page.press('ArrowLeft')
    page.press('Escape')
    page.run("document.querySelector('#tie').focus()")
    page.resize(1280, 300)
    page.run('scrollTo(0, 1e5)')
    for key in ('ArrowLeft', 's', 'Backspace', 'Backspace', 'Enter'):
        page.press(key)
    assert answered(page) == 3

    page.resize(1280, 800)
    page.click('#right')
    for key in ('ArrowDown', 'ArrowUp', ' '):  # these scroll
        page.press(key)
    assert answered(page) == 4


def test_the_plain_image_is_marked_and_lasts_for_one_image(page):
    page.press('p')
    assert page.text('[aria-pressed=true]').startswith('Plain image') and not page.box('#pair .box')['width']
    page.press('s')
    assert page.box('#pair .box')['width'] and not page.run("document.querySelector('[aria-pressed=true]')")


def test_both_pictures_and_every_answer_fit_a_phones_screen(page):
    page.resize(390, 700)
    page.run("document.querySelector('#review').scrollIntoView()")
    assert page.box('#pair')['top'] > 0 and page.box('#tie')['bottom'] < 700 and page.box('#left')['width'] > 320


def test_a_reader_who_tosses_a_coin_is_seldom_given_a_verdict(page):
    rows = page.run(f'{SCRIPT}; [...Array(61).keys()].map(w => [...Array(61).keys()].map(l => evidence(w, l)))')
    assert rows[9][2] == pytest.approx(2**11 * math.factorial(9) * 2 / math.factorial(12))
    going, wrong = {0: Fraction(1)}, 0
    for picks in range(1, 61):
        reached = {wins: (going.get(wins, 0) + going.get(wins - 1, 0)) / 2 for wins in range(picks + 1)}
        going = {wins: chance for wins, chance in reached.items() if rows[wins][picks - wins] < 20}
        wrong += sum(reached.values()) - sum(going.values())
    assert 0.01 < wrong < 0.05
