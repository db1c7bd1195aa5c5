"""The formats that are only read: CVAT, CSV, DOTA and iSAT."""

import json

import pytest

from nodule_data.dataset.masks import decode_mask
from tests.converters.files import BOX, boxes, codes, image, put, read, splits, stops

CVAT_BOX = '<box label="a" xtl="10" ytl="20" xbr="30" ybr="40" {}/>'


def cvat(*drawings, more=""):
    images = (
        f'<image id="{i}" name="{"pq"[i]}.jpg" width="100" height="80">{drawing}</image>'
        for i, drawing in enumerate(drawings)
    )
    return f"<annotations>\n<version>1.1</version>\n{more}{''.join(images)}\n</annotations>\n"


def isat(*objects):
    triangle = {"category": "a", "group": 1, "segmentation": [[10, 20], [30, 20], [30, 40]]}
    info = {"description": "ISAT", "name": "p.jpg", "width": 100, "height": 80}
    return json.dumps({"info": info, "objects": [triangle | keys for keys in objects]}, indent=1)


CLEAN = {
    "cvat": ("annotations.xml", cvat(CVAT_BOX.format(""))),
    "csv": ("boxes.csv", "filename,xmin,ymin,xmax,ymax,label\np.jpg,10,20,30,40,a\n"),
    "dota": ("labelTxt/p.txt", "imagesource:camera\ngsd:0.1\n20 20 30 30 20 40 10 30 a 0\n"),
    "isat": ("images/p.json", isat({})),
}


def source(folder, format, text=None, images=("p",)):
    for name in images:
        image(folder / "images" / f"{name}.jpg")
    put(folder / CLEAN[format][0], CLEAN[format][1] if text is None else text)
    return folder


@pytest.mark.parametrize("format", CLEAN)
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_a_file_as_people_save_it(tmp_path, format, encoding, line_end):
    dataset = read(source(tmp_path, format, CLEAN[format][1].replace("\n", line_end).encode(encoding), "pq"))
    assert (dataset.format, boxes(dataset), codes(dataset)) == (format, [("a", BOX)], ["unlabelled"])


@pytest.mark.parametrize("format", CLEAN)
def test_an_annotation_with_no_image_stops(tmp_path, format):
    assert "[missing-image]" in stops(source(tmp_path, format, images="q"))


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("cvat", cvat(CVAT_BOX.format('skew_angle="30"'))),
        ("cvat", cvat(CVAT_BOX.format("").replace("/>", '><attribute name="skew_angle">30</attribute></box>'))),
        ("csv", "file,x1,y1,x2,y2,class,skew_angle\np.jpg,10,20,30,40,a,0\np.jpg,1,2,3,4,a,30"),
        ("isat", isat({"skew_angle": 30})),
    ],
)
def test_an_unknown_field_is_named(tmp_path, format, text):
    (finding,) = read(source(tmp_path, format, text)).findings
    assert finding.severity == "warning" and "skew_angle" in finding.message


@pytest.mark.parametrize(
    ("drawing", "xyxy"),
    [
        ('<box label="a" xtl="10" ytl="35" xbr="50" ybr="45" rotation="90"/>', (25, 20, 35, 60)),
        ('<polygon label="a" points="10,20;30,20;30,40"/>', BOX),
        ('<polyline label="a" points="10,20;30,20"/>', (10, 18, 30, 22)),
        ('<points label="a" points="10,20"/>', (8, 18, 12, 22)),
        ('<ellipse label="a" cx="30" cy="40" rx="20" ry="5" rotation="90"/>', (25, 20, 35, 60)),
    ],
)
def test_cvat_shapes(tmp_path, drawing, xyxy):
    assert boxes(read(source(tmp_path, "cvat", cvat(drawing)))) == [("a", xyxy)]


def test_a_cvat_mask_runs_row_by_row(tmp_path):
    drawing = '<mask label="a" rle="1, 3, 2" left="10" top="20" width="3" height="2"/>'
    (box,) = read(source(tmp_path, "cvat", cvat(drawing))).samples[0].boxes
    assert box.xyxy == (10, 20, 13, 22) and decode_mask(box.shapes[0].mask).tolist() == [[0, 1, 1], [1, 0, 0]]


@pytest.mark.parametrize(("drawing", "kept"), [("", 2), ('<tag label="OK"/>', 2), ('<tag label="crack"/>', 1)])
def test_a_cvat_image_with_only_a_defect_tag_is_not_good(tmp_path, drawing, kept):
    assert len(read(source(tmp_path, "cvat", cvat(CVAT_BOX.format(""), drawing), "pq")).samples) == kept


def test_cvat_tracks(tmp_path):
    def video(*steps):
        track = "".join(CVAT_BOX.format(f'frame="{frame}" outside="{outside}"') for frame, outside in steps)
        meta = "<meta><task><start_frame>0</start_frame><stop_frame>3</stop_frame></task></meta>"
        text = cvat(more=f'{meta}<track id="0" label="a">{track}</track>')
        return source(tmp_path, "cvat", text, [f"frame_{i:06}" for i in range(5)])

    assert [len(sample.boxes) for sample in read(video((0, 0), (1, 0), (2, 1))).samples] == [1, 1, 0, 0]
    assert "frame_000001: a track passes through it" in stops(video((0, 0), (2, 0)))


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\np.jpg,100,80,a,10,20,30,40",
        "Plates of May\n\nImage Name;Label;X Min (px);Y Min;X Max;Y Max;;\n P.JPG ;a;10,0;20;30,00;40;;\n;;;;;",
        "sep=\t\nimage_id\tclass\tx\ty\tw\th\np\ta\t10\t20\t20\t20",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\na,10,20,20,20,p.jpg,100,80",
        'image_id,width,height,bbox,name\np,100,80,"[10, 20, 20, 20]",a',
        'path,bbox_xyxy,class\nC:\\lot\\p.jpg,"10 20 30 40",a',
        "ImageID,LabelName,XMin,XMax,YMin,YMax\np,a,0.1,0.3,0.25,0.5",
        "file|category|x_center|y_center|width|height\np.jpg|a|0.2|0.375|0.2|0.25",
    ],
)
def test_csv_layouts(tmp_path, text):
    dataset = read(source(tmp_path, "csv", text))
    assert boxes(dataset) == [("a", BOX)] and not codes(dataset)


def test_a_csv_row_with_no_box_is_a_good_image_and_a_split_is_kept(tmp_path):
    text = "file,x1,y1,x2,y2,split\np.jpg,10,20,30,40,Training\nq.jpg,,,,,val"
    dataset = read(source(tmp_path, "csv", text, "pq"))
    assert boxes(dataset) == [("defect", BOX)] and splits(dataset) == {"images/p.jpg": "train", "images/q.jpg": "val"}


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("csv", 'image,bbox\np,"[10,20,30,40]"', "bbox_xyxy for two corners"),
        ("csv", "image,x,y,w,h\np,.2,.3,.1,.1", "centre or its corner"),
        ("csv", "p.jpg,10,20,30,40,a", "no header"),
        ("csv", "file;x1;y1;x2;y2\np.jpg;1;2;1,030;40", "line 2: the mark in 1,030"),
        ("csv", "file;x1;y1;x2;y2\np.jpg;1;2;1.030;40", "line 2: the mark in 1.030"),
        ("csv", "file,x1,y1,x2,y2\np.jpg,10,5,20,30,40", "line 2 has more cells"),
        ("csv", "file,x1,y1,x2,y2,x2\np.jpg,10,5,20,30,40", "two columns named 'x2'"),
        ("csv", "file,x1,y1,x2,y2,class\np.jpg,,,,,pit", "line 2 has the class 'pit', but no box"),
        ("csv", "file,x1,y1,x2,y2\np.jpg,1,2,,4", "line 2: '' is not a finite number"),
        ("cvat", cvat('<skeleton label="a"/>'), "<skeleton> cannot be read"),
        ("cvat", cvat("")[:-9], "cut off"),
        ("dota", "20 20 30 30 20 40 10 30 a 45 0", "more than a class"),
        ("dota", "20,5 20 30 30 20 40 10 30 a 0", "more than a class"),
        ("isat", isat({"segmentation": [1, 2]}), "not a list of points"),
    ],
)
def test_what_is_unclear_stops(tmp_path, format, text, message):
    assert message in stops(source(tmp_path, format, text), format=format)


def test_isat_polygons_of_one_group_are_one_defect(tmp_path):
    near = {"group": 1.0, "segmentation": [[32, 20], [40, 20], [40, 40]]}
    dataset = read(source(tmp_path, "isat", isat({}, near, {"group": 2})))
    assert boxes(dataset) == [("a", (10, 20, 40, 40)), ("a", BOX)]


def test_a_finding_about_one_file_of_many_images_belongs_to_none_of_them(tmp_path):
    dataset = read(source(tmp_path, "cvat", cvat("", CVAT_BOX.format('skew_angle="30"')), "pq"))
    assert "annotations.xml" not in dataset.by_finding()
    assert list(splits(read(tmp_path, need_images=False))) == ["images/p.jpg", "images/q.jpg"]
