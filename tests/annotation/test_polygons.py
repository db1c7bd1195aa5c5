"""A predicted outline on its way through Labelme into each kind of source, and out again."""

import json
import shutil

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image

from nodule_data import NoduleError, annotate, apply, label, read_dataset, write_dataset
from nodule_data.annotation.polygons import MAX_POINTS, editable_polygon
from nodule_data.annotation.suggestions import Proposals, Suggestion, from_suspects
from nodule_data.evaluation.suspects.ranking import load_suspects, rank_suspects, save_suspects
from nodule_data.inference.card import ModelCard
from nodule_data.inference.predictor import Predictor
from nodule_data.runs.run import Run
from nodule_data.system.extras import missing_modules
from nodule_data.system.output import MANIFEST
from nodule_data.workflows.label.prelabels import Prelabels
from tests.annotation.reviewer import SIZE, Folder, labelme_file, make_source, snapshot, suspect_run
from tests.annotation.screen import LABEL_DIALOG, virtual_screen, wait_for
from tests.evaluation.scenes import detector, plates
from tests.inference.test_outline_maps import painted, see_red
from tests.workflows.label.person import photographs
from tests.workflows.label.stand_in import stand_in

COPPER = (60, 60, 30)
CRESCENT = shapely.Point(100, 50).buffer(35) - shapely.Point(120, 40).buffer(25)
TRIANGLE = {"label": "pit", "shape_type": "polygon", "points": [[10, 10], [40, 10], [10, 40]]}
OPEN_FOLDER = """
import pathlib, sys
from nodule_data.annotation import fix_folder, labelme_process
from nodule_data.system import records
folder = pathlib.Path(sys.argv[1])
labelme_process.open_labelme(folder, records.load(folder / "nodule-data.json", fix_folder.Sent))
"""


def iou(points, shape):
    drawn = shapely.make_valid(shapely.Polygon(points))
    return (drawn & shape).area / (drawn | shape).area


def rings(*shapes):
    return tuple(np.array(shape.exterior.coords[:-1], np.float32) for shape in shapes)


@given(st.floats(4, 300), st.floats(0, 180), st.sampled_from([1, 2, 30]))
def test_an_outline_gets_few_points_and_keeps_its_shape(radius, angle, stretch):
    disc = shapely.Point(0, 0).buffer(radius, quad_segs=64)
    shape = shapely.affinity.rotate(shapely.affinity.scale(disc, stretch), angle)
    polygon = editable_polygon(rings(shape))
    assert len(polygon) <= MAX_POINTS and iou(polygon, shape) > 0.88


def test_parts_become_one_polygon_without_specks():
    parts = shapely.box(0, 0, 30, 30), shapely.box(40, 5, 60, 25), shapely.box(90, 90, 92, 92)
    polygon = editable_polygon(rings(*parts))
    assert shapely.Polygon(polygon).is_valid and iou(polygon, parts[0] | parts[1]) > 0.95
    assert editable_polygon(()) == editable_polygon((np.zeros((3, 2), np.float32),)) == ()


def source_with_new_image(folder, format):
    """One image with a polygon, and an unlabelled one with a red crescent."""
    drawn = folder / ("source" if format == "labelme" else "drawn")
    labelme_file(drawn, "old", [TRIANGLE])
    if format != "labelme":
        write_dataset(read_dataset(drawn), folder / "source", format)
        (folder / "source" / MANIFEST).unlink()
    red = painted(CRESCENT, *SIZE)
    pixels = np.where(red.any(axis=2, keepdims=True), red, np.array(COPPER, np.uint8))
    Image.fromarray(pixels).save(next((folder / "source").rglob("old.png")).with_name("new.png"))
    return folder / "source"


def prelabel(folder, format):
    """The source, and the page that `annotate --model` writes for its new image."""
    source, run = source_with_new_image(folder, format), suspect_run(folder / "run", make_source(folder / "other"))
    with pytest.MonkeyPatch.context() as patch:
        predictor = Predictor(ModelCard(("dent", "pit"), SIZE[0], outlines=True), see_red)
        patch.setattr("nodule_data.workflows.proposals.open_model", lambda _: predictor)
        (page,) = annotate(source, folder / "fixes", model=run, app=False).files
    return source, folder / "fixes" / page


@pytest.fixture(scope="module")
def corrected(tmp_path_factory):
    """The page as it was sent, and as Labelme saves it once a person has moved a point and accepted the polygon."""
    if missing_modules("annotate") or not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Labelme, Xvfb and xdotool")
    folder = tmp_path_factory.mktemp("labelme")
    _, page = prelabel(folder, "labelme")
    sent = page.read_bytes()
    x, y = min(json.loads(sent)["shapes"][0]["points"])
    with virtual_screen(folder) as screen, screen.python("-c", OPEN_FOLDER, page.parent) as process:
        window = screen.window("new.png", process)
        left, top, right, _ = wait_for(lambda: screen.find(COPPER))

        def pointer(x, y):
            zoom = (right - left) / SIZE[0]
            return "mousemove", round(left + x * zoom), round(top + y * zoom), "sleep", 0.3

        screen.do("windowfocus", "--sync", window)
        screen.do(*pointer(x, y), "mousedown", 1, *pointer(x - 5, y), *pointer(x - 10, y), "mouseup", 1)
        screen.do(*pointer(85, 60), "click", 1, "sleep", 0.3, "key", "ctrl+e")
        screen.do("windowfocus", "--sync", screen.window(LABEL_DIALOG, process), "key", "ctrl+a", *"pit", "Return")
        wait_for(lambda: b'"label": "pit"' in page.read_bytes())
        screen.do("windowfocus", "--sync", window, "key", "ctrl+q")
        assert process.wait(30) == 0
    return sent, page.read_bytes()


@pytest.mark.parametrize("format", ["labelme", "coco", "yolo-seg", "yolo", "voc"])
def test_a_predicted_outline_goes_through_labelme_into_the_source_and_is_undone(tmp_path, corrected, format):
    source, page = prelabel(tmp_path, format)
    assert page.read_bytes() == corrected[0]
    page.write_bytes(corrected[1])
    (suggested,), (saved,) = (json.loads(data)["shapes"] for data in corrected)
    assert len(suggested["points"]) <= MAX_POINTS and iou(suggested["points"], CRESCENT) > 0.9
    drawn = shapely.Polygon(saved["points"])
    assert drawn.bounds[0] == pytest.approx(CRESCENT.bounds[0] - 10, abs=2)

    before = snapshot(source)
    assert apply(page.parent).added == 1
    (box,) = next(sample for sample in read_dataset(source).samples if "new" in sample.name).boxes
    assert box.label == "pit" and box.made_by.prelabel and box.made_by.corrected
    assert box.xyxy == pytest.approx(drawn.bounds, abs=0.51 if format == "voc" else 0.01)
    if format in ("yolo", "voc"):
        assert box.shapes == ()
    else:
        (shape,) = box.shapes
        assert shape.kind == "polygon" and np.allclose(shape.points, saved["points"], atol=0.01)
    applied = snapshot(source)
    assert apply(page.parent).added == 0 and snapshot(source) == applied
    apply(page.parent, undo=True)
    assert {name: data for name, data in snapshot(source).items() if data} == {n: d for n, d in before.items() if d}


@pytest.mark.parametrize("format", ["labelme", "coco", "yolo", "voc"])
def test_a_new_image_in_a_converted_copy_is_labelled_in_that_copy(tmp_path, format):
    source, copy = labelme_file(tmp_path / "source", "old", [TRIANGLE]).parent, tmp_path / "copy"
    write_dataset(read_dataset(source), copy, format)
    Image.new("RGB", SIZE, COPPER).save(next(copy.rglob("old.png")).with_name("new.png"))
    folder, before = Folder(copy, tmp_path / "fixes", images=["new"]), snapshot(source)
    with folder.shapes("new") as shapes:
        shapes.append(TRIANGLE)
    assert apply(folder).added == 1 and snapshot(source) == before
    new, old = read_dataset(copy).samples
    assert [box.xyxy for box in new.boxes] == [pytest.approx((10, 10, 40, 40), abs=0.01)]
    assert (new.origin.root, old.origin.root) == (str(copy), str(source))
    assert format != "yolo" or (copy / "labels/all/new.txt").is_file()


def test_a_move_with_no_outline_as_in_a_shifted_lot_takes_the_label_s_polygon_along(tmp_path, source):
    document = json.loads((source / "a.json").read_bytes())
    document["shapes"][2] |= {"shape_type": "polygon", "points": [[90, 50], [130, 60], [100, 80]]}
    (source / "a.json").write_bytes(json.dumps(document).encode())
    run = Run(suspect_run(tmp_path / "run", source))
    suspects = load_suspects(run).query("kind == 'badly_placed'")
    save_suspects(run, suspects.assign(sx0=96, sy0=47, sx1=136, sy1=77))
    folder = Folder(run, tmp_path / "fixes", images=["a"])
    with folder.shapes("a") as shapes:
        shapes[-1]["flags"]["accept"] = True
    assert apply(folder).moved == 1
    shape = json.loads((source / "a.json").read_bytes())["shapes"][2]
    assert (shape["shape_type"], shape["points"]) == ("polygon", [[96, 47], [136, 57], [106, 77]])


def test_a_suggestion_to_move_a_label_gives_it_the_outline_and_leaves_its_notes(tmp_path, source):
    document = json.loads((source / "a.json").read_bytes())
    document["shapes"][2] |= {"description": "deep", "flags": {"checked": True}}
    (source / "a.json").write_bytes(json.dumps(document).encode())
    run, ring = Run(suspect_run(tmp_path / "run", source)), [92, 48, 136, 60, 100, 82]
    suspects = load_suspects(run)
    save_suspects(run, suspects.assign(suggested_outline=[[ring]] * len(suspects)))
    folder = Folder(run, tmp_path / "fixes", images=["a"])
    with folder.shapes("a") as shapes:
        assert [shape["shape_type"] for shape in shapes[3:]] == ["rectangle", "rectangle", "polygon"]
    assert "moved-not-accepted" not in {finding.code for finding in apply(folder).findings}
    with folder.shapes("a") as shapes:
        shapes[5]["flags"]["accept"] = True
    assert apply(folder).moved == 1
    shape = json.loads((source / "a.json").read_bytes())["shapes"][2]
    assert (shape["description"], shape["flags"], shape["shape_type"]) == ("deep", {"checked": True}, "polygon")
    assert sorted(shape["points"]) == [[92, 48], [100, 82], [136, 60]]


def test_a_missing_label_is_suggested_with_the_outline_of_its_own_prediction():
    data = plates(20)
    frame = detector(data, 0, found=1, jitter=0.01, strays=0)
    frame["segmentation"] = [[[r.x0, r.y0, r.x1, r.y0, r.x0, r.y1]] for r in frame.itertuples()]
    first, *others = data.samples
    suspects = rank_suspects(replace(data, samples=(replace(first, boxes=first.boxes[1:]), *others)), frame)
    (suggestion,) = from_suspects(suspects[suspects.likely]).suggestions[first.name]
    assert len(suggestion.polygon) == 3 and suggestion.box.xyxy == pytest.approx(first.boxes[0].xyxy, abs=1)


def test_label_offers_polygons_and_takes_them_in(tmp_path, monkeypatch):
    stand_in(photographs(tmp_path / "photos", 5), monkeypatch.setattr)
    suggestion = Suggestion("missing", "pit", (9, 9, 41, 41), 0.9, polygon=tuple(map(tuple, TRIANGLE["points"])))
    monkeypatch.setattr(
        "nodule_data.workflows.label.learner.prelabel",
        lambda _, pool, *__, **___: Prelabels(list(pool), [], Proposals({s.name: [suggestion] for s in pool}, {})),
    )
    while (step := label(tmp_path / "photos", tmp_path / "work", app=False)).files:
        for file in (tmp_path / step.folder / name for name in step.files):
            page = json.loads(file.read_bytes())
            file.write_bytes(
                json.dumps(page | {"shapes": page["shapes"] or [TRIANGLE], "flags": {"done": True}}).encode()
            )
    suggested = [box for sample in read_dataset(tmp_path / "photos").samples for box in sample.boxes if box.made_by]
    assert suggested and {(box.shapes[0].points, box.made_by.corrected) for box in suggested} == {
        (suggestion.polygon, False)
    }


def test_a_polygon_that_both_sides_changed_inside_its_box_is_a_conflict(tmp_path, send):
    def notched(x):
        return [TRIANGLE | {"points": [[10, 10], [40, 10], [x, 20], [10, 40]]}]

    file = labelme_file(tmp_path / "source", "a", notched(20))
    folder = send(file.parent)
    for x in (30, 33):  # a second fix follows the first
        with folder.shapes("a") as shapes:
            shapes[0]["points"][2][0] = x
        assert apply(folder).edited == 1
    theirs = labelme_file(file.parent, "a", notched(15)).read_bytes()
    with folder.shapes("a") as shapes:
        shapes[0]["points"][2][0] = 36
    with pytest.raises(NoduleError) as error:
        apply(folder)
    assert "another way in the source" in error.value.findings[0].message and file.read_bytes() == theirs
