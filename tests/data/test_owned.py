import json
import os
import signal
from pathlib import Path

import pytest

from mmda_plugins.data.atomic import write_atomic
from mmda_plugins.data.owned import OwnedFolder, locked
from mmda_plugins.errors import InputError


def write(*names):
    for name in names:
        write_atomic(Path('out', name), 'ours')


def edit(*names):
    for name in names:
        Path('out', name).write_text('theirs')


def test_a_lock_excludes_others_and_leaves_no_trace():
    with locked(Path('a/b')):
        for _ in range(2):  # a refused command must not free the folder
            with pytest.raises(InputError, match='in use'), locked(Path('a/b')):
                pass
    assert not Path('a').exists()


def test_only_files_that_we_wrote_and_nobody_changed_are_replaced_or_removed():
    with OwnedFolder('out').writing('page.html', 'labels', 'pictures'):
        write('page.html', 'labels/a.png', 'labels/b.png', 'pictures/deep/c.jpg')
    edit('labels/b.png', 'labels/added.png', 'notes.txt')
    folder = OwnedFolder('out')
    assert folder.foreign('page.html', 'labels', 'pictures') == ['labels/added.png', 'labels/b.png']
    with pytest.raises(InputError, match='labels/b.png'), folder.writing('labels'):
        pass
    folder.remove()
    left = sorted(str(path.relative_to('out')) for path in Path('out').rglob('*'))
    assert left == ['labels', 'labels/added.png', 'labels/b.png', 'notes.txt']


def test_after_a_kill_our_files_are_told_from_corrected_and_added_ones():
    if not (child := os.fork()):
        try:
            with OwnedFolder('out').writing('labels'):
                write('labels/a.png', 'labels/b.png', 'labels/a.png')
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    edit('labels/b.png', 'labels/b.xcf', 'labels/.DS_Store')
    write('export.pth')  # by another command, and not among the claimed names
    folder = OwnedFolder('out')
    assert not folder.complete and folder.foreign('labels') == ['labels/b.png', 'labels/b.xcf']
    folder.remove()
    assert sorted(os.listdir('out')) == ['export.pth', 'labels'] and len(os.listdir('out/labels')) == 3


def test_what_is_saved_while_we_write_is_neither_replaced_nor_taken_for_ours():
    with OwnedFolder('out').writing('labels'):
        write('labels/a.png')
        edit('labels/a.png', 'labels/b.png')
        for name in ('labels/a.png', 'labels/b.png'):
            with pytest.raises(InputError, match=f'{name} was not written by mmda'):
                write(name)
    assert OwnedFolder('out').foreign('labels') == ['labels/a.png', 'labels/b.png']
    assert {path.read_text() for path in Path('out/labels').iterdir()} == {'theirs'}


def test_format_2_does_not_vouch_for_what_a_killed_command_was_writing():
    write('labels/a.png')
    Path('out/.mmda.json').write_text(json.dumps(dict(format=2, command='', files=dict(labels=None))))
    assert OwnedFolder('out').foreign('labels') == ['labels/a.png']


def test_an_input_is_found_among_the_outputs_through_a_link():
    write('adapted.pth')
    Path('link.pth').symlink_to('out/adapted.pth')
    OwnedFolder('out').refuse_inputs(['out/mine.pth'], 'adapted.pth')
    with pytest.raises(InputError, match='link.pth is an input'):
        OwnedFolder('out').refuse_inputs(['link.pth'], 'adapted.pth')
