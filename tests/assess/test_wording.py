import pytest

from mmda_plugins.assess.file_names import titles
from mmda_plugins.assess.training import Training
from mmda_plugins.assess.wording import number, shareable
from mmda_plugins.data.names import distinct


@pytest.mark.parametrize(
    ('note', 'expected'),
    [
        ("Left out ['bus'] in /srv/secret/data/train.json.", "Left out ['bus'] in train.json."),
        ("Compare '/a/b/c.png' with (/d/e/), ~/x/y.pth and /top", "Compare 'c.png' with (e/), y.pth and top"),
        ('Read {here}/Jo Bloggs/site 2/a b.png and {here}/scenes/x.png', 'Read a b.png and x.png'),
        ('Your home is {here}/Jo Bloggs.', 'Your home is ~.'),
        ('From https://me:pw@host.example/m/r18.pth?sig=abc and s3://bucket', 'From r18.pth and (a URL)'),
        ('It said a-long-customer-name.', 'It said (hidden).'),
        ('3/4 of day/night in cam1/a.jpg and/or ../b, 1 / 2', '3/4 of day/night in cam1/a.jpg and/or ../b, 1 / 2'),
    ],
)
def test_a_note_keeps_nothing_of_the_machine(note, expected, here, monkeypatch):
    (here / 'Jo Bloggs/site 2').mkdir(parents=True)
    for name, value in dict(HOME=f'{here}/Jo Bloggs', CUSTOMER='a-long-customer-name').items():
        monkeypatch.setenv(name, value)
    assert shareable(note.format(here=here)) == expected


def test_names_and_numbers():
    assert distinct(['all', 'a', 'a'], ['all']) == ['all (class 0)', 'a', 'a (class 2)']
    assert [number(value, '+') for value in (12.34, -0.04, 0.0, float('nan'))] == ['+12.3', '-0.04', '+0.0', 'n/a']
    assert titles('/u/old.pth', '/u/new.pth') == ('old.pth', 'new.pth')
    assert titles('/u/may/a.pth', '/u/june/a.pth') == ('may/a.pth', 'june/a.pth')
    assert titles('https://me:pw@one.example/a.pth?sig=1', '/u/a.pth') == ('a.pth', 'u/a.pth')
    assert titles('/u/x/a.pth', '/v/x/a.pth') == ('the first a.pth', 'the second a.pth')


def test_a_run_or_a_class_without_pseudo_labels_is_a_warning():
    def warnings(**record):
        return ' '.join(Training('default', **record).warnings(['cat', 'dog']))

    assert 'no pseudo-label was trained on' in warnings(pseudo_counts=[0, 0])
    assert warnings(pseudo_counts=[5, 0]).startswith('No pseudo-labels for dog:')
    assert warnings(pseudo_counts=[5, 1]) == warnings(pseudo_counts=None) == ''
    assert 'at 50% of their weight' in warnings(health=dict(readings=[dict(trust=0.5)]))
    assert 'with no pseudo-labels' in warnings(health=dict(readings=[dict(trust=0)]))
