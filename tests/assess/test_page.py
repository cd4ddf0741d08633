"""What a reader sees of the report, in Chromium, and of the same comparison in the terminal."""

import json
import re

import cv2
import numpy as np
import pytest

from mmda_plugins.assess import Files
from support.browser import CHROMIUM
from support.reports import scored, scored_alone, write_report

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason='needs chromium on the PATH')]
CAMERAS = dict(north=scored('better'), south=scored('worse'))
UNSURE = dict(north=scored('better'), south=scored('cannot tell'))
SCRATCH = Files(after='/runs/adapted.pth')
# What the comparison is made of; then its headline, the file to use, and words of the first step.
OUTCOMES = {
    'better': (dict(target=scored('better')), 'Better', 'Use adapted.pth on the target.', 'in place of mine.pth'),
    'better, and forgot': (
        dict(target=scored('better'), validation=scored('worse'), scope='mmseg'),
        'Better',
        'Use adapted.pth on the target. Keep mine.pth for images like',
        'in place of mine.pth',
    ),
    'worse': (dict(target=scored('worse')), 'Worse', 'Keep mine.pth. Do not use adapted.pth.', 'pick five'),
    'cannot tell': (dict(target=scored('cannot tell')), 'Cannot tell', 'Keep mine.pth for now', 'blind review'),
    'not measured': (dict(warnings=['No pseudo-labels.']), 'Not measured', 'Keep mine.pth for now', 'blind review'),
    'too few to review': (dict(differing=7), 'Not measured', 'Keep mine.pth for now', 'label about 30'),
    'alike': (dict(differing=0), 'Not measured', 'Keep mine.pth: adapted.pth changes nothing', 'pick five'),
    'one camera lost': (
        dict(target=scored('better', 40, **CAMERAS)),
        'Mixed',
        'Use adapted.pth for images like those of north, and keep mine.pth for the rest.',
        'one model for all',
    ),
    'one camera gained': (
        dict(target=scored('cannot tell', 40, **UNSURE)),
        'Cannot tell',
        'Use adapted.pth for images like those of north',
        'label more',
    ),
    'handed back': (
        dict(alone=True, target=scored_alone(), handed_back='its boxes vanished'),
        'Checkpoint handed back',
        'Keep mine.pth. adapted.pth holds the same weights.',
        'pick five',
    ),
    'from scratch': (dict(alone=True, files=SCRATCH), 'Not measured', 'adapted.pth, the only model', 'without it'),
    'worse than its burn-in': (
        dict(target=scored('worse'), files=SCRATCH),
        'Worse',
        'Do not use adapted.pth: train your config',
        'pick five',
    ),
}


@pytest.fixture
def page(chromium):
    chromium.resize(1280, 800)
    yield chromium
    assert chromium.errors() == []


@pytest.mark.parametrize(('fields', 'headline', 'use', 'step'), OUTCOMES.values(), ids=OUTCOMES)
def test_the_page_and_the_terminal_say_what_happened_what_to_use_and_what_next(page, here, fields, headline, use, step):
    comparison = write_report(**fields)
    page.resize(390, 844)
    page.open(comparison.report)
    steps = page.run("[...document.querySelectorAll('[data-advice=waiting] li')].map(li => li.firstChild.data)")
    assert page.text('#verdict') == headline and use in page.text('#headline .use') and step in steps[0]
    assert page.box('#headline .use')['bottom'] < 844 and page.run('document.documentElement.scrollWidth') == 390
    assert ('Start the review' in page.text()) == ('blind review' in step)
    terminal = re.sub('out/|/runs/', '', '\n'.join(comparison.summary()))
    assert f'{headline.upper()}.' in terminal
    assert all(text in terminal for text in (page.text('#headline .use'), *steps, *comparison.warnings))
    assert not re.search(f'{re.escape(str(here))}|/runs|site 2', comparison.report.read_text('utf-8'))


def test_a_checkpoint_that_is_handed_back_is_not_compared_with_itself(page):
    comparison = write_report(**OUTCOMES['handed back'][0])
    page.open(comparison.report)
    assert 'unchanged: its boxes vanished.' in page.text('#headline')
    assert not re.search('→|Cannot tell|forget|changed most', page.text().partition('Terms')[0])
    command = "mmda compare my.py mine.pth out/training/iter_9.pth --target 'site 2' --work-dir NEW_FOLDER"
    assert command in '\n'.join(comparison.summary())
    content = json.loads(comparison.to_json())
    assert (content['verdict'], content['outcome']) == ('not measured', 'checkpoint handed back')
    assert content['scores']['target']['before'] == content['scores']['target']['after']


@pytest.mark.parametrize(('verdict', 'answer'), [('worse', 'Yes'), ('better', 'No:'), (None, 'Not measured')])
def test_forgetting_is_always_answered_and_a_gain_is_not_called_so(page, verdict, answer):
    comparison = write_report(validation=verdict and scored(verdict))
    page.open(comparison.report)
    assert page.text('#forgetting b').startswith(answer) and f'Did it forget? {answer}' in comparison.summary()[-2]


def test_what_differs_is_marked_and_nothing_else_is_listed(page):
    page.open(write_report(differing=3, target=scored('better', 40, **CAMERAS)).report)
    captions = page.run("[...document.querySelectorAll('figcaption')].map(one => one.innerText.split(' · ')[1])")
    assert captions == ['1 box differs (only after: traffic light × 1)'] * 3
    marked = page.run("[...document.querySelectorAll('.example:first-of-type .differs')].map(one => one.dataset.tag)")
    assert marked == ['traffic light 0.60']
    rows = page.run(
        "[...document.querySelectorAll('#changes tr[class]')].map(r => [r.className, r.cells[0].innerText])"
    )
    assert rows == [['moved', 'traffic light'], ['still', 'class 1']] and '78 of the 80' in page.text('#changes')
    assert re.search(r'north.*\+9.0 · better.*south.*-7.0 · worse', page.text('.scores'), re.DOTALL)


def test_the_pixels_that_differ_are_marked_where_they_are(page):
    page.open(write_report(scope='mmseg', differing=1).report)
    page.click('.view.difference')
    frame, pixels = page.box('#stage .frame'), page.screenshot().astype(int)
    rows, columns = np.nonzero(pixels[..., 2] - pixels[..., 1] > 150)
    rows, columns = (part[rows < frame['bottom']] for part in (rows, columns))  # without the legend
    corners = np.array([[columns.min(), rows.min()], [columns.max(), rows.max()]]) - [frame['x'], frame['y']]
    assert (corners * 160 / frame['width']).ravel() == pytest.approx([45, 40, 60, 80], abs=1)


def test_a_picture_enlarges_flips_and_zooms(page):
    def tag():
        return page.run("getComputedStyle(document.querySelector('#stage .box'), '::after').content")

    page.open(write_report(differing=1).report)
    small = page.box('.view.after .frame')['width']
    page.click('.view.after')
    large = page.box('#stage .frame')
    assert large['width'] > 3 * small and page.text('#views [aria-pressed=true]') == 'After' and tag() == 'none'
    page.press('ArrowLeft')
    assert page.text('#views [aria-pressed=true]') == 'Before' and page.box('#stage .frame') == large
    page.click('#tags')
    page.click('#zoom-in')
    assert tag() == '"class 1 0.90"' and page.box('#stage .frame')['width'] == pytest.approx(2 * large['width'], 0.03)
    page.press('Escape')
    assert not page.run("document.querySelector('#viewer').open")


def test_it_reads_on_a_phone_in_the_dark(page):
    page.resize(390, 844, dark=True)
    page.open(write_report(differing=1, target=scored('better')).report)
    assert page.box('.view.after .frame')['width'] > 320 and page.box('.folders td')['width'] > 110
    assert page.box('.folders')['right'] <= page.box('#changes .columns')['right']
    grey = cv2.cvtColor(page.screenshot(), cv2.COLOR_BGR2GRAY)
    assert np.median(grey) < 50 and np.quantile(grey, 0.995) > 180  # the paper, and the text on it
