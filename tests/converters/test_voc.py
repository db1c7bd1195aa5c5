import pytest
from msgspec.structs import replace

from nodule_data import ReadOptions, write_dataset
from nodule_data.converters.edit import edit_source
from nodule_data.converters.edits.changes import Change, ImageChanges
from tests.converters.files import BOX, boxes, codes, image, put, read, splits, stops, voc, voc_object


@pytest.fixture
def plate(tmp_path):
    def write(text):
        image(tmp_path / "in/p.jpg")
        return put(tmp_path / "in/p.xml", text).parent

    return write


@pytest.mark.parametrize(
    ("xml", "picture", "split"),
    [
        ("Annotations/p.xml", "JPEGImages/p.jpg", "all"),
        ("p.XML", "p.JPG", "all"),
        ("ANNOTATIONS/p.xml", "photos/p.jpg", "all"),
        ("Train/annotations/p.xml", "Train/images/crazing/p.jpg", "train"),
        ("xml/p.xml", "validation/p.jpg", "val"),
    ],
)
def test_layouts(tmp_path, xml, picture, split):
    put(tmp_path / xml, voc())
    image(tmp_path / picture)
    assert splits(read(tmp_path)) == {picture: split}


def test_one_stem_in_two_splits(tmp_path):
    for split in ("train", "test"):
        put(tmp_path / f"Annotations/{split}/p.xml", voc(voc_object(split)))
        image(tmp_path / f"JPEGImages/{split}/p.jpg")
    assert all(sample.boxes[0].label == sample.split in sample.name for sample in read(tmp_path).samples)


def test_split_lists(tmp_path):
    for name in ("a", "b.1", "c d", "e", "f"):
        put(tmp_path / f"Annotations/{name}.xml", voc())
        image(tmp_path / f"JPEGImages/{name}.jpg")
    lists = {"trainval": "a\r\nb.1\r\ne", "val": "\ufeffb.1\n\n", "test": "JPEGImages/c d.jpg\ne", "pit_test": "a -1"}
    for name, text in lists.items():
        put(tmp_path / f"ImageSets/Main/{name}.txt", text)
    dataset = read(tmp_path)
    assert list(splits(dataset).values()) == ["train", "val", "test", "test", "all"]
    assert codes(dataset) == ["leakage", "no-split", "not-annotation"]


def test_split_lists_place_good_images_too(plate):
    folder = plate(voc())
    image(folder / "clean.jpg")
    put(folder / "ImageSets/Main/train.txt", "p")
    put(folder / "ImageSets/Main/test.txt", "clean")
    assert splits(read(folder, unlabelled="good")) == {"clean.jpg": "test", "p.jpg": "train"}


@pytest.mark.parametrize("filename", ["p", "other.jpg", "C:\\old\\p.bmp", ""])
def test_the_own_stem_pairs_first(plate, filename):
    folder = plate(voc(filename=filename))
    image(folder / "other.jpg")
    assert list(splits(read(folder))) == ["p.jpg"]


def test_filename_pairs_second(tmp_path):
    image(tmp_path / "p.jpg")
    put(tmp_path / "label1.xml", voc())
    assert list(splits(read(tmp_path))) == ["p.jpg"]


@pytest.mark.parametrize(
    "text",
    [
        voc(voc_object(" a\n", (" 10.0 ", "\n20", "3e1", 40))),
        voc(voc_object(more="<difficult/><!-- checked -->")),
        voc(size=("100.0", " 80 ")),
        '\n  <?xml version="1.0"?>' + voc(),
        "<!DOCTYPE annotation>" + voc(),
    ],
)
def test_spellings_of_one_file(plate, text):
    dataset = read(plate(text))
    assert boxes(dataset) == [("a", BOX)] and codes(dataset) == []


@pytest.mark.parametrize("size", [(0, 0), None])
def test_no_size(plate, size):
    dataset = read(plate(voc(size=size)))
    assert codes(dataset) == ["no-size"] and dataset.samples[0].width == 100


def test_another_size_stops(plate):
    assert "p.xml: declares 200x160, but p.jpg is 100x80" in stops(plate(voc(size=(200, 160))))


def test_a_declared_encoding(plate):
    text = '<?xml version="1.0" encoding="GBK"?>' + voc(voc_object("结瘤"))
    assert read(plate(text.encode("gbk"))).classes == ("结瘤",)


@pytest.mark.parametrize("to", ["voc", "coco", "labelme"])
def test_difficult_is_kept(plate, tmp_path, to):
    write_dataset(read(plate(voc(voc_object(more="<difficult>1</difficult>") + voc_object()))), tmp_path / "out", to)
    assert [box.difficult for box in read(tmp_path / "out").samples[0].boxes] == [True, False]


def test_devkit_coordinates(plate):
    assert boxes(read(plate(voc()), voc_devkit=True)) == [("a", (9, 19, 30, 40))]


@pytest.mark.parametrize("value", ["nan", "inf", "12,5", ""])
def test_a_bad_number_stops(plate, value):
    assert "p.xml: shape 1" in stops(plate(voc(voc_object(box=(value, 2, 30, 40)))))


def test_entities_are_not_expanded(plate, tmp_path):
    secret = put(tmp_path / "secret.txt", "swordfish")
    told = stops(plate(f'<!DOCTYPE annotation [<!ENTITY e SYSTEM "{secret.as_uri()}">]>' + voc(voc_object("&e;"))))
    assert "p.xml" in told and "swordfish" not in told
    levels = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))
    assert "p.xml" in stops(plate(f'<!DOCTYPE annotation [<!ENTITY e0 "x">{levels}]>' + voc(voc_object("&e9;"))))


def tags(parent, **values):
    return f"<{parent}>{''.join(f'<{tag}>{value}</{tag}>' for tag, value in values.items())}</{parent}>"


SECOND = tags("bndbox", xmin=50, ymin=50, xmax=60, ymax=70)
TURNED = f"<object><name>a</name>{tags('robndbox', cx=50, cy=40, w=60, h=10, angle=1.570796)}</object>"


def test_an_object_may_have_several_boxes(plate):
    dataset = read(plate(voc(voc_object(more=SECOND) + voc_object("b"))))
    assert boxes(dataset) == [("a", (50, 50, 60, 70)), ("a", BOX), ("b", BOX)]
    assert [box.id for box in dataset.samples[0].boxes] == [0, 1, 2]


@pytest.mark.parametrize(
    "drawn",
    [
        TURNED,
        voc_object(box=(20, 35, 80, 45), more=tags("attributes", attribute="<name>rotation</name><value>90</value>")),
        voc_object(box=(45, 10, 55, 70), more=tags("polygon", x1=55, y1=10, x2=55, y2=70, x3=45, y3=70)),
    ],
)
def test_turned_boxes_and_polygons(plate, drawn):
    dataset = read(plate(voc(drawn)))
    assert boxes(dataset) == [("a", (45, 10, 55, 70))] and codes(dataset) == []
    assert dataset.samples[0].boxes[0].shapes[0].points[:2] == ((55, 10), (55, 70))


def test_a_parts_box_is_named_but_not_read(plate):
    dataset = read(plate(voc(voc_object(more=voc_object("b", (1, 2, 3, 4)).replace("object", "part")))))
    assert boxes(dataset) == [("a", BOX)] and codes(dataset) == ["unread-field"]


@pytest.mark.parametrize("edited", range(4))
@pytest.mark.parametrize("change", [None, {"label": "b"}, {"xyxy": (1, 2, 8, 9)}])
def test_a_fix_reaches_only_its_own_box(plate, edited, change):
    folder = plate(voc(voc_object(more=SECOND) + TURNED + voc_object("c")))
    dataset = read(folder)
    before = dataset.samples[0].boxes[edited]
    after = change and replace(before, **change)
    changes = [ImageChanges(dataset.samples[0], [Change(before, after)])]
    put(folder / "p.xml", edit_source(str(folder), dataset, ReadOptions(), changes).new[str(folder / "p.xml")])
    expected = [after if box is before else box for box in dataset.samples[0].boxes]
    assert sorted(boxes(read(folder))) == sorted((box.label, box.xyxy) for box in expected if box)
