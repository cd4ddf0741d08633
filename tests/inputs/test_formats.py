# ruff: noqa: E501  (a file's content reads best on one line)
"""Each label format as its tool writes it, read without a toolbox. Images are 40 by 20 pixels."""

import base64
import io
import json
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from mmda_plugins.data.names import ClassNames
from mmda_plugins.data.owned import OwnedFolder
from mmda_plugins.errors import InputError
from mmda_plugins.formats import archives, coco, label_studio, masks, shapes
from mmda_plugins.formats.base import Context
from mmda_plugins.formats.label_set import paired, read_labels
from mmda_plugins.formats.predictions import LabelMap
from mmda_plugins.formats.writing import Entry

CLASSES = ['cat', 'big-dog']
IMAGE = Image.new('RGB', (40, 20))
BOX, CORNERS = [8, 4, 20, 10], [[8, 4], [20, 4], [20, 10], [8, 10]]
DOG = np.zeros((20, 40), bool)
DOG[4:10, 8:20] = True
VOC = '<annotation><object><name>big-dog</name><bndbox><xmin>9</xmin><ymin>5</ymin><xmax>21</xmax><ymax>11</ymax></bndbox></object></annotation>'
YOLO = '0 0.35 0.35 0.3 0.3'


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Image.Image):
            content.save(name)
        else:
            Path(name).write_text(content if isinstance(content, str) else json.dumps(content), 'utf-8-sig')


def zipped(name, folder):
    with zipfile.ZipFile(name, 'w') as archive:
        for path in Path(folder).rglob('*.*'):
            archive.write(path)
            archive.writestr(f'__MACOSX/{path.parent}/._{path.name}', 'litter')
    shutil.rmtree(folder)


def read(path, images=None, target=(), split='train', **options):
    return read_labels(path, images, target, Context(ClassNames(CLASSES), split=split), **options).images


def boxes(found):
    return [(shape.label, shape.box) for labels in found for shape in labels.shapes]


def in_coco(image='a b.png', extra=(), **item):
    annotation = dict(id=1, image_id=3, category_id=7) | item
    return dict(
        images=[dict(id=3, file_name=image, width=40, height=20)],
        categories=[dict(id=7, name='big-dog')],
        annotations=[annotation],
        **dict(extra),
    )


def in_cvat(*items):
    return f'<annotations><meta><job><labels><label><name>big-dog</name></label></labels></job></meta><image name="a b.png" width="40" height="20">{"".join(items)}</image></annotations>'


def in_labelme(*items):
    return dict(
        version='5',
        shapes=[dict(label='big-dog') | item for item in items],
        imagePath='..\\old\\a b.png',
        imageWidth=40,
        imageHeight=20,
    )


def in_label_studio(*values, image='/data/local-files/?d=images/a%20b.png', **annotation):
    result = [dict(id='x', from_name='label', original_width=40, original_height=20, value=value) for value in values]
    return [dict(data=dict(image=image), annotations=[dict(result=result, **annotation)])]


def png_text(mask):
    Image.fromarray(mask).save(file := io.BytesIO(), 'PNG')
    return base64.b64encode(file.getvalue()).decode()


RUNS = [8 * 20 + 4, *[6, 14] * 11, 6, 10 + 20 * 20]
RECTANGLE = dict(x=20, y=20, width=30, height=30, rectanglelabels=['big-dog'])
OUTLINES = {
    'coco polygon': ('x.json', in_coco(segmentation=[np.ravel(CORNERS).tolist()])),
    'coco runs by cvat': ('x.json', in_coco(bbox=[8, 4, 12, 6], iscrowd=1, attributes=dict(occluded=False), segmentation=dict(size=[20, 40], counts=RUNS))),
    'coco brush': ('x.json', in_coco('a%20b.png', dict(info=dict(contributor='Label Studio Converter')), bbox=[8, 4, 12, 6], segmentation=[[8, 4, 8, 9, 19, 9, 19, 4]])),
    'cvat polygon': ('x.xml', in_cvat('<polygon label="big-dog" points="8,4;20,4;20,10;8,10"/><tag label="night"/><points label="nose" points="1,1"/>')),
    'cvat mask and group': ('x.xml', in_cvat('<mask label="big-dog" rle="0, 36" left="8" top="4" width="6" height="6" group_id="2"/><polygon label="big-dog" points="14,4;20,4;20,10;14,10" group_id="2"/>')),
    'labelme polygon': ('a b.json', in_labelme(dict(points=CORNERS))),
    'labelme mask': ('a b.json', in_labelme(dict(shape_type='mask', points=[[8, 4], [19, 9]], mask=png_text(np.ones((6, 12), np.uint8))))),
    'label studio polygon': ('x.json', in_label_studio(dict(points=(np.array(CORNERS) * [2.5, 5]).tolist(), polygonlabels=['big-dog']))),
    'label studio brush': ('x.json', in_label_studio(dict(rle=label_studio.brush_rle(DOG), brushlabels=['big-dog']))),
    'yolo polygon': ('a b.txt', '1 0.2 0.2 0.5 0.2 0.5 0.5 0.2 0.5'),
}  # fmt: skip
RECTANGLES = {
    'coco turned': ('x.json', in_coco(bbox=[11, 1, 6, 12], attributes=dict(rotation=90))),
    'cvat turned': ('x.xml', in_cvat('<box label="big-dog" xtl="11" ytl="1" xbr="17" ybr="13" rotation="90"/>')),
    'labelme, drawn upwards': ('a b.json', in_labelme(dict(shape_type='rectangle', points=[[20, 10], [8, 4]]))),
    'x-anylabeling': ('a b.json', in_labelme(dict(shape_type='rotation', points=CORNERS, difficult=False))),
    'label studio, uploaded': ('x.json', in_label_studio(RECTANGLE, image='/data/upload/4/cb0618f6-a_b.png')),
    'label studio turned': ('x.json', in_label_studio(dict(x=50, y=20, width=15, height=60, rotation=90), dict(labels=['big-dog']))),
    'json-min': ('x.json', [dict(image='s3://bucket/a b.png', annotation_id=1, label=[dict(RECTANGLE, original_width=40, original_height=20)])]),
    'voc': ('a b.XML', VOC),
    'yolo by savetxt, twice': ('a b.txt', '1.0e+00 3.5e-01 3.5e-01 3e-01 3e-01\r\n' * 2),
}  # fmt: skip


@pytest.mark.parametrize('case', [*OUTLINES, *RECTANGLES])
def test_each_format_gives_the_same_shape_from_a_folder_and_from_a_zip(case):
    name, content = (OUTLINES | RECTANGLES)[case]
    write({f'd/{name}': content, 'd/a b.png.aux.xml': '<PAMDataset/>', 'site/x/a b.png': IMAGE})
    found = [*read('d', 'site'), *read(f'd/{name}', target=['site'])]
    zipped('export.ZIP', 'd')
    for labels in [*found, *read('export.ZIP', target=['site/x/a b.png'])]:
        (shape,) = labels.shapes
        assert (shape.label, shape.box, shape.crowd, shape.is_box) == (1, BOX, False, case in RECTANGLES)
        assert np.array_equal(shapes.pixels(shape.region, labels.size), DOG)
        assert Path(labels.image).samefile('site/x/a b.png')
        assert labels.unlisted(2) == ([] if case.startswith('yolo') else [0])


def test_round_shapes_crowds_and_layers():
    write({'a b.png': IMAGE, 'a b.json': in_labelme(dict(shape_type='circle', points=[[10, 10], [13, 14]]))})
    assert boxes(read('a b.json')) == [(1, [5, 5, 15, 15])]
    write({'x.xml': in_cvat('<ellipse label="cat" cx="10" cy="10" rx="6" ry="2" rotation="90" z_order="3"><attribute name="is_crowd">true</attribute></ellipse>')})  # fmt: skip
    (shape,) = read('x.xml')[0].shapes
    assert (shape.box, shape.layer, shape.crowd) == ([8, 4, 12, 16], 3, True)
    write({'x.json': in_coco(iscrowd=1, segmentation=dict(size=[20, 40], counts=RUNS))})
    assert read('x.json')[0].shapes[0].crowd


def test_a_brush_that_lists_its_values_is_read():
    # Two pixels: four zeros as one repeated value, and then 9, 9, 9 and 255 one by one.
    bits = f'{8:032b}00111' + '0010001101111111' + '10001100000000' + '000011' + f'{9:08b}' * 3 + '11111111' + '0' * 7
    region = dict(original_width=2, original_height=1, rle=list(int(bits, 2).to_bytes(14, 'big')))
    assert label_studio.shape_of(0, region).box == [1, 0, 2, 1]


def test_only_submitted_annotations_are_labels():
    (task,) = in_label_studio(RECTANGLE, updated_at='2')
    task['annotations'] += [dict(result=[], updated_at='1'), dict(result=[], updated_at='3', was_cancelled=True)]
    write({'x.json': [task, dict(data=dict(image='absent.png'), annotations=[])], 'a b.png': IMAGE})
    assert boxes(read('x.json')) == [(1, BOX)]


def test_a_list_of_classes_says_that_one_was_looked_for():
    write({'d/a.xml': VOC, 'd/a.png': IMAGE, 'd/classes.txt': 'cat\nbig-dog'})
    assert read('d')[0].unlisted(2) == []


def test_the_named_yaml_says_which_images_and_names():
    files = {f'set/{part}': IMAGE for part in ('images/t/a.png', 'images/v/a.png', 'images/v/empty.png')}
    write(files | {'set/labels/t/a.txt': '1 0.5 0.5 1 1 0 0 1 1', 'set/labels/v/a.txt': f'{YOLO} 0.1 0.1 0.9 0.9'})
    write({'set/classes.txt': 'cat\nbig-dog', 'set/boxes.json': in_coco(), 'set/t.txt': './images/t/a.png'})
    write(
        {'pets.yml': 'path: set\ntrain: [t.txt]\nval: ../images/v\nkpt_shape: [2, 2]\nnames:\n  0: big-dog\n  1: cat'}
    )
    assert boxes(read('pets.yml')) == [(0, [0, 0, 40, 20])]
    found = read('pets.yml', split='val')
    assert boxes(found) == [(1, BOX)] and [Path(labels.image).name for labels in found] == ['a.png', 'empty.png']
    write({'set/classes.txt': 'big-dog', 'set/labels/v/a.txt': YOLO})
    assert boxes(read('set/labels/v')) == [(1, BOX)]


@pytest.mark.parametrize(
    ('files', 'message'),
    [
        ({'d/x.json': in_coco(bbox=[1, 1, 2, 2]), 'd/a b.xml': VOC}, 'as .* and as .*Name the ones to use'),
        ({'d/x.json': in_coco(bbox=[1, 1, 2, 2]) | dict(images=[dict(id=3, file_name='a'), dict(id=3, file_name='b')])}, "'a' and 'b' share the id 3"),
        ({'d/x.json': in_coco(segmentation=dict(size=[20, 40], counts=[5, 9000]))}, 'do not add up to 40x20'),
        ({'d/x.json': in_coco(segmentation=dict(size=[2, 2], counts=[1, 3]))}, 'is not 40x20'),
        ({'d/x.json': json.dumps(in_label_studio(RECTANGLE))[:-30]}, "x.json cannot be read as Label Studio's JSON"),
        ({'d/x.json': [dict(data=dict(image='a b.png'), predictions=[])]}, 'no submitted annotation'),
        ({'d/x.json': in_label_studio(dict(RECTANGLE, rectanglelabels=CLASSES))}, 'exactly one class'),
        ({'d/x.xml': in_cvat('<polyline label="cat" points="1,1;2,2"/>')}, "marks a 'cat' with a polyline"),
        ({'d/x.xml': in_cvat('<mask label="cat" rle="1" left="0" top="0" width="99999" height="99999"/>')}, '99999x99999'),
        ({'d/a b.json': in_labelme(dict(points=[[0, 0], [1, 1], [2, 'nan']]))}, 'the coordinate nan'),
        ({'d/a b.txt': YOLO, 'd/c.txt': f'class x y w h\n{YOLO}', 'd/c.png': IMAGE}, 'are not YOLO:\n.*c.txt'),
        ({'d/a b.txt': YOLO, 'd/classes.txt': 'cat', 'd/pets.yaml': 'names: [big-dog]'}, 'list other classes'),
        ({'d/masks/a b.png': IMAGE, 'd/class_names.txt': ''}, r'class_names.txt names \[\]'),
        ({'d/x.json': in_coco(bbox=[1, 1, 2, 2]), 'd/images/a b.png': IMAGE.convert('L')}, 'images that are in each of'),
        ({'d/x.zip': 'cut short'}, 'x.zip cannot be unpacked'),
        ({'d/task-1-annotation-1-by-1-tag-cat-0.png': IMAGE.convert('L')}, 'Export the project as JSON'),
    ],
)  # fmt: skip
def test_what_is_damaged_or_ambiguous_is_named(files, message):
    write(files | {'d/a b.png': IMAGE})
    with pytest.raises(InputError, match=message):
        read('d')


def test_a_yaml_that_leads_nowhere_and_a_huge_archive_are_refused(monkeypatch):
    write({'d/data.yaml': 'path: /content/pets\nval: images\nnc: 2', 'd/images/a.png': IMAGE, 'd/labels/a.txt': YOLO})
    with pytest.raises(InputError, match='/content/pets/images, which is not there'):
        read('d/data.yaml')
    write({'d/data.yaml': 'val: images'})
    with pytest.raises(InputError, match="it has no 'names'"):
        read('d/data.yaml')
    zipped('d.zip', 'd')
    monkeypatch.setattr(archives, 'MOST_BYTES', 10)
    with pytest.raises(InputError, match='Unpack it, and name the folder'):
        read('d.zip')


def test_a_folder_holds_the_images_of_the_labels_before_it_unless_it_is_another_set():
    write({'a/x.json': in_coco(bbox=[1, 1, 2, 2]), 'b/a b.png': IMAGE, 'b/a b.xml': VOC})
    context = Context(ClassNames(CLASSES))
    assert len(paired(['a/x.json', 'b'], [], context)) == 1
    write({'a/a b.png': IMAGE})
    assert len(paired(['a/x.json', 'b'], [], context)) == 2


def predictions(segmentor):
    """A folder as `mmda pick` writes it, in the target. Each image has one cat, in a place of its own."""
    folder, names = Path('site/picked').absolute(), ['z.png', 'a b.png']
    write({folder / 'images' / name: IMAGE for name in names})
    if segmentor:
        tasks = label_studio.write(folder / 'label-studio', CLASSES, [(0, 0, 0)] * 2, 'brushlabels')
        with masks.write(folder / 'labels', [0, 1]) as add_mask, tasks as add_task:
            for shift, name in enumerate(names):
                for add in (add_mask, add_task):
                    add(Entry(name, name[:-4], name), LabelMap(np.roll(DOG, shift).astype(np.uint8)))
    else:
        with open(folder / 'annotations.json', 'wb') as file, coco.write(file, CLASSES, [1, 2]) as add:
            for shift, name in enumerate(names):
                found = dict(boxes=np.array([BOX], float) + shift, scores=np.ones(1), labels=[0], masks=None)
                add(Entry(name, '', ''), SimpleNamespace(size=(20, 40), **found))
    (owned := OwnedFolder(folder)).adopt('images', 'labels', 'annotations.json', 'label-studio')
    owned.save()
    return folder


@pytest.mark.parametrize('place', ['x.json', 'label-studio/x.json', 'x.zip'])
def test_an_export_takes_the_place_of_picked_predictions(place):
    folder = predictions(segmentor=False)
    write({'e/x.json': in_label_studio(RECTANGLE)})
    assert boxes(read('e/x.json', target=['site'])) == [(1, BOX)]
    zipped(folder / place, 'e') if place == 'x.zip' else write({folder / place: in_label_studio(RECTANGLE)})
    (labels,) = read(folder)
    assert boxes([labels]) == [(1, BOX)] and not labels.predicted and labels.unlisted(2) == []
    write({folder / 'annotations.json': in_coco(bbox=[1, 1, 2, 2])})
    with pytest.raises(InputError, match='has corrections both in'):
        read(folder)


def test_an_export_may_bring_its_own_copies_of_the_picked_images():
    folder = predictions(segmentor=False)
    write({folder / 'Annotations/a b.xml': VOC, folder / 'JPEGImages/a b.png': IMAGE})
    assert boxes(read(folder)) == [(1, BOX)]


def test_predictions_never_stand_in_for_an_export_that_is_not_understood():
    write({predictions(segmentor=False) / 'export.csv': 'image,label'})
    with pytest.raises(InputError, match="still the model's predictions.*export.csv"):
        read('site/picked')


def test_predictions_are_known_image_by_image_wherever_they_are_copied():
    content = json.loads((predictions(segmentor=False) / 'annotations.json').read_text())
    content['annotations'][1]['bbox'][0] += 1
    write({'copy.json': content})
    assert [labels.predicted for labels in read('copy.json', target=['site'])] == [True, False]
    shutil.rmtree('site')
    shutil.copytree(predictions(segmentor=True) / 'labels', 'masks')
    with Image.open('masks/a b.png') as mask:  # an editor that keeps the file's text
        text = masks.PngImagePlugin.PngInfo()
        text.add_text(masks.FINGERPRINT, mask.info[masks.FINGERPRINT])
        mask.transpose(Image.FLIP_TOP_BOTTOM).save('masks/a b.png', pnginfo=text)
    assert [labels.predicted for labels in read('masks', target=['site'], for_segmentor=True)] == [False, True]


@pytest.mark.parametrize(
    ('shifts', 'images'),
    [({8: 5, 9: 6}, ['z.png', 'a b.png']), ({9: 1}, ['a b.png']), ({9: 5}, None), ({8: 1, 9: 0}, None)],
    ids=['all changed', 'one, as predicted', 'one, changed', 'in another order'],
)
def test_brush_files_go_with_the_picked_tasks_only_if_that_is_certain(shifts, images):
    folder = predictions(segmentor=True)
    for task, shift in shifts.items():
        mask = Image.fromarray(np.roll(DOG, shift) * np.uint8(255))
        write({folder / f'task-{task}-annotation-3-by-me@lab.org-my-tool-big-dog-0.png': mask})
    if images is None:
        with pytest.raises(InputError, match='not certain which image'):
            read(folder, for_segmentor=True)
    else:
        found = read(folder, for_segmentor=True)
        assert [Path(labels.image).name for labels in found] == images
        assert boxes(found) == [(1, [8 + shift, 4, 20 + shift, 10]) for shift in shifts.values()]
