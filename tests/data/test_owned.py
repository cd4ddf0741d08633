from pathlib import Path

import pytest

from mmda_plugins.data.owned import OwnedFolder, locked
from mmda_plugins.errors import InputError


def write(*names, text='ours'):
    for name in names:
        Path('out', name).parent.mkdir(parents=True, exist_ok=True)
        Path('out', name).write_text(text)


def test_a_lock_excludes_others_and_leaves_no_trace():
    with locked(Path('a/b')):
        for _ in range(2):  # a refused command must not free the folder
            with pytest.raises(InputError, match='in use'), locked(Path('a/b')):
                pass
    assert not Path('a').exists()


def test_only_files_that_we_wrote_and_nobody_changed_are_replaced_or_removed():
    with OwnedFolder('out').writing('page.html', 'labels', 'pictures'):
        write('page.html', 'labels/a.png', 'labels/b.png', 'pictures/deep/c.jpg')
    write('labels/b.png', 'labels/added.png', 'notes.txt', text='theirs')
    folder = OwnedFolder('out')
    assert folder.foreign('page.html', 'labels', 'pictures') == ['labels/added.png', 'labels/b.png']
    with pytest.raises(InputError, match='labels/b.png'), folder.writing('labels'):
        pass
    folder.remove()
    left = sorted(str(path.relative_to('out')) for path in Path('out').rglob('*'))
    assert left == ['labels', 'labels/added.png', 'labels/b.png', 'notes.txt']


def test_what_a_killed_command_was_writing_is_still_ours():
    with OwnedFolder('out').writing('labels'):
        write('labels/a.png')
        assert OwnedFolder('out').foreign('labels') == []


def test_an_input_is_found_among_the_outputs_through_a_link():
    write('adapted.pth')
    Path('link.pth').symlink_to('out/adapted.pth')
    OwnedFolder('out').refuse_inputs(['out/mine.pth'], 'adapted.pth')
    with pytest.raises(InputError, match='link.pth is an input'):
        OwnedFolder('out').refuse_inputs(['link.pth'], 'adapted.pth')
