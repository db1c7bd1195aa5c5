"""No fix is lost or misplaced when things are copied, moved, renamed, replaced or sent back twice."""

import json
import shutil

import pytest
from PIL import Image

from nodule_data import NoduleError, annotate, apply, convert, read_dataset
from nodule_data.annotation.hard_examples import hard_samples
from nodule_data.converters import table
from tests.annotation.reviewer import (
    FORMATS,
    PLATES,
    Folder,
    fix_plates,
    labelme_file,
    labels,
    make_source,
    move,
    rectangle,
    snapshot,
    suspect_run,
)


@pytest.fixture
def project(tmp_path):
    """A source, a converted copy and a folder of fixes to that; with the labels that the fixes lead to."""
    root = tmp_path / "project"
    convert(make_source(root / "source"), root / "data", "yolo")
    return root, fix_plates(Folder(root / "data", root / "work" / "fixes"))


def test_apply_and_undo_in_a_copied_project_change_only_the_copy(tmp_path, project):
    root, expected = project
    copy, original = shutil.copytree(root, tmp_path / "copy"), snapshot(root)
    apply(copy / "work/fixes")
    assert labels(copy / "source") == expected and snapshot(root) == original
    second, first = shutil.copytree(copy, tmp_path / "elsewhere" / "copy"), snapshot(copy)
    apply(second / "work/fixes", undo=True)
    assert snapshot(second / "source") == snapshot(root / "source") and snapshot(copy) == first


def test_a_moved_project_applies_and_undoes(tmp_path, project):
    root, expected = project
    before, moved = snapshot(root / "source"), root.rename(tmp_path / "moved")
    apply(moved / "work/fixes")
    assert labels(moved / "source") == expected
    again = moved.rename(tmp_path / "again")
    assert not apply(again / "work/fixes").files
    apply(again / "work/fixes", undo=True)
    assert snapshot(again / "source") == before


def test_a_source_that_moved_alone_is_named_with_into(tmp_path, project):
    root, expected = project
    moved = (root / "source").rename(tmp_path / "lot 7")
    with pytest.raises(NoduleError, match="--into"):
        apply(root / "work/fixes")
    apply(root / "work/fixes", into=moved)
    assert labels(moved) == expected


def test_a_format_that_cannot_be_edited_is_named_early_and_the_advice_works(tmp_path, send, monkeypatch):
    monkeypatch.setitem(table.FORMATS, "voc", table.FORMATS["voc"]._replace(editor=None))
    source = make_source(tmp_path / "source", "voc")
    folder = send(source)
    assert [(finding.code, finding.file) for finding in folder.sending.findings] == [("cannot-apply", str(source))]
    expected = fix_plates(folder)
    with pytest.raises(NoduleError, match=r"cannot edit the format voc.*convert.*--into"):
        apply(folder)
    convert(source, new := tmp_path / "new", "labelme")
    with pytest.raises(NoduleError, match=r"delete .*nodule-data\.json"):
        apply(folder, into=new)
    (new / "nodule-data.json").unlink()
    apply(folder, into=new)
    assert labels(new) == expected


def test_an_image_replaced_by_another_of_its_size_is_a_conflict(source, send):
    folder = send(source)
    fix_plates(folder)
    shutil.copyfile(source / "b.png", source / "c.png")
    before = snapshot(source)
    with pytest.raises(NoduleError, match="conflict") as error:
        apply(folder)
    assert "c.png is not the image that was sent" in error.value.findings[0].message and snapshot(source) == before


def rename(source, old, new):
    (source / new).parent.mkdir(exist_ok=True)
    (source / f"{old}.png").rename(source / f"{new}.png")
    document = json.loads((source / f"{old}.json").read_text())
    (source / f"{old}.json").unlink()
    (source / f"{new}.json").write_text(json.dumps(document | {"imagePath": f"{(source / new).name}.png"}))


def test_renamed_images_get_their_own_fixes(source, send):
    folder = send(source)
    expected = fix_plates(folder)
    for old, new in ("c", "lot1/d"), ("b", "c"), ("a", "b"):
        rename(source, old, new)
    apply(folder)
    assert labels(source) == {"b": expected["a"], "c": expected["b"], "d": expected["c"]}


def test_a_hard_example_stays_one_under_another_name(source, send):
    def mark(stem):
        folder = send(source)
        with folder.page(stem) as page:
            page["flags"]["hard example"] = True
        return apply(folder).hard

    mark("b")
    for old, new in ("b", "d"), ("a", "b"):
        rename(source, old, new)
    assert [sample.name for sample in hard_samples(read_dataset(source).samples)] == ["d.png"]
    assert (mark("d"), mark("b")) == (0, 1)
    assert [sample.name for sample in hard_samples(read_dataset(source).samples)] == ["b.png", "d.png"]


def test_a_run_sends_renamed_images_and_leaves_out_replaced_ones(tmp_path, source, send):
    run = suspect_run(tmp_path / "run", source)
    rename(source, "a", "z")
    Image.new("RGB", (200, 100)).save(source / "b.png")
    folder = send(run)
    assert [(finding.code, finding.file) for finding in folder.sending.findings] == [("not-in-source", "b.png")]
    with folder.shapes("a") as shapes:
        shapes[3]["flags"]["accept"] = True
    apply(folder)
    assert labels(source)["z"] == sorted(PLATES["a"][1:])


@pytest.fixture
def returned_twice(tmp_path, source, send):
    """A copy of the folder is applied, and the reviewer goes on in their own."""

    def first_return(place):
        folder = send(source)
        fix_plates(folder)
        apply(shutil.copytree(folder, tmp_path / place))
        return folder

    return first_return


@pytest.mark.parametrize("enlarged", [(5, 6, 27, 38), (0, 0, 60, 70)])
def test_a_second_return_revises_the_first(source, returned_twice, enlarged):
    folder = returned_twice("returned")
    with folder.shapes("c") as added, folder.shapes("a") as moved:
        move(added[0], enlarged)
        move(moved[0], (53, 20, 75, 44))
    apply(folder)
    assert labels(source)["c"] == [("裂纹", enlarged)]
    assert labels(source)["a"] == [("pit", (53, 20, 75, 44)), ("pit", (90, 50, 130, 80))]


@pytest.mark.parametrize("enlarged", [(5, 6, 27, 38), (0, 0, 60, 70)])
def test_with_the_first_return_out_of_sight_it_is_a_conflict(returned_twice, enlarged):
    folder = returned_twice("archive/returned")
    with folder.shapes("c") as shapes:
        move(shapes[0], enlarged)
    with pytest.raises(NoduleError, match="conflict"):
        apply(folder)


def test_two_people_share_one_folder(tmp_path, source, send):
    folder = send(source)
    untouched = folder.file("c").read_bytes()
    with folder.shapes("c") as shapes:
        shapes.append(rectangle("pit", (1, 1, 9, 9)))
    apply(shutil.copytree(folder, tmp_path / "colleague"))
    folder.file("c").write_bytes(untouched)
    with folder.shapes("c") as shapes:
        shapes.append(rectangle("pit", (50, 50, 60, 60)))
    assert "earlier-return" in [finding.code for finding in apply(folder).findings]
    assert labels(source)["c"] == [("pit", (1, 1, 9, 9)), ("pit", (50, 50, 60, 60))]


@pytest.mark.parametrize("format", [*FORMATS[2:], "yolo with classes.txt"])
def test_an_undo_never_takes_a_class_from_under_other_labels(tmp_path, send, format):
    source = make_source(tmp_path / "source", format[:4])
    if format.endswith("txt"):
        (source / "classes.txt").write_text("\n".join(read_dataset(source).classes))
        (source / "data.yaml").unlink()
    folders = [send(source) for _ in range(3)]
    for folder, stem, label in zip(folders, "abc", ["crack", "crack", "stain"], strict=True):
        with folder.shapes(stem) as shapes:
            shapes.append(rectangle(label, (1, 1, 9, 9)))
    apply(folders[0])
    apply(folders[1])
    if format == "coco":  # one file holds both folders' fixes
        with pytest.raises(NoduleError, match="later work"):
            apply(folders[0], undo=True)
    else:
        assert {finding.code for finding in apply(folders[0], undo=True).findings} == {"class-in-use"}
        assert labels(source)["a"] == sorted(PLATES["a"])
    apply(folders[2])
    assert ("crack", (1, 1, 9, 9)) in labels(source)["b"] and labels(source)["c"] == [("stain", (1, 1, 9, 9))]


def points(*values):
    return [[x, y] for x, y in zip(values[::2], values[1::2], strict=True)]


# A tile shows x up to 110: 26 px of a defect that is 62 px wide.
DIAMOND = points(84, 50, 115, 30, 146, 50, 115, 70)
CUT_EDITS = {
    "dragged": (lambda x, y: (x - 3, y + 2), (81, 32, 143, 72), []),
    "its own edge moved": (lambda x, y: (80 if x == 84 else x, y), (80, 30, 146, 70), []),
    "the cut edge pulled in": (lambda x, y: (107 if x == 110 else x, y), (84, 30, 146, 70), ["cut-by-tile"]),
}


@pytest.mark.parametrize("case", CUT_EDITS)
@pytest.mark.parametrize(("kind", "tiles"), [("polygon", "labelme"), ("polygon", "voc"), ("rectangle", "labelme")])
def test_a_fix_on_a_tile_keeps_what_the_tile_does_not_show(tmp_path, send, kind, tiles, case):
    drawn = {"label": "pit", "points": DIAMOND if kind == "polygon" else points(84, 30, 146, 70), "shape_type": kind}
    file = labelme_file(tmp_path / "source", "a", [drawn])
    convert(file.parent, tmp_path / "tiles", tiles, tile=110)
    folder, (edit, expected, codes) = send(tmp_path / "tiles"), CUT_EDITS[case]
    with folder.shapes("a_x0_y0") as shapes:
        shapes[0]["points"] = [edit(*point) for point in shapes[0]["points"]]
    assert [finding.code for finding in apply(folder).findings] == codes
    assert labels(file.parent)["a"] == [("pit", expected)]
    assert json.loads(file.read_text())["shapes"][0]["shape_type"] == kind


HORSESHOE = points(84, 50, 146, 30, 146, 90, 84, 80, 130, 70, 130, 50)  # the tile shows its two ends


@pytest.mark.parametrize("drawn", [DIAMOND, HORSESHOE])
def test_a_polygon_redrawn_on_a_tile_keeps_its_points_outside(tmp_path, send, drawn):
    file = labelme_file(tmp_path / "source", "a", [{"label": "pit", "points": drawn, "shape_type": "polygon"}])
    convert(file.parent, tmp_path / "tiles", "labelme", tile=110)
    folder = send(tmp_path / "tiles")
    with folder.shapes("a_x0_y0") as shapes:
        for shape in shapes:
            shape["points"] = [[84, 44] if point == [84, 50] else point for point in shape["points"]]
    apply(folder)
    (written,) = (shape["points"] for shape in json.loads(file.read_text())["shapes"])
    assert all(point in written for point in [[84, 44], *drawn[1:]]) and [84, 50] not in written


def test_annotate_does_not_overwrite_an_image_that_the_reviewer_added(source, send):
    folder = send(source)
    added = labelme_file(folder.path, "mine", [rectangle("pit", (1, 1, 9, 9))])
    with pytest.raises(NoduleError, match=r"mine\.json was added"):
        annotate(source, folder.path, app=False, overwrite=True)
    assert added.exists()


@pytest.mark.parametrize("out", ["work/fixes", "data"])
def test_no_command_overwrites_fixes_that_are_not_applied(project, out):
    root, _ = project
    shutil.copytree(root / "work/fixes", root / "data/fixes")
    before = snapshot(root / out)
    for command in convert, lambda *paths, **options: annotate(*paths, app=False, **options):
        with pytest.raises(NoduleError, match="fixes"):
            command(root / "source", root / out, overwrite=True)
    assert snapshot(root / out) == before
