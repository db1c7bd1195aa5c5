"""The three-way merge."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from nodule_data import NoduleError, ReadOptions, apply, convert, read_dataset
from nodule_data.annotation.edits import Edits, ImageEdits
from nodule_data.annotation.hard_examples import hard_examples
from nodule_data.annotation.plan import plan_fixes
from tests.annotation.reviewer import (
    FORMATS,
    PLATES,
    Folder,
    fix_plates,
    image,
    labelme_file,
    labels,
    make_source,
    move,
    rectangle,
    snapshot,
)


def edit_meanwhile(source, stem, change):
    document = json.loads((source / f"{stem}.json").read_text())
    change(document["shapes"])
    (source / f"{stem}.json").write_text(json.dumps(document))


def test_edits_to_other_boxes_are_kept_and_named(source, send):
    folder = send(source)
    expected = fix_plates(folder)
    edit_meanwhile(source, "a", lambda shapes: shapes.insert(0, rectangle("dent", (160, 60, 190, 90))))
    result = apply(folder)
    assert labels(source)["a"] == [("dent", (160, 60, 190, 90)), *expected["a"]]
    assert [(f.code, f.file) for f in result.findings] == [("source-edited", str(source / "a.json"))]


CONFLICTS = {
    "both moved it": ("a", lambda shapes: move(shapes[1], (48, 18, 70, 40))),
    "deleted what was moved": ("a", lambda shapes: shapes.pop(1)),
    "moved what was deleted": ("a", lambda shapes: move(shapes[0], (12, 10, 30, 30))),
    "moved far what was deleted": ("a", lambda shapes: move(shapes[0], (160, 10, 180, 30))),
    "both renamed it": ("a", lambda shapes: shapes[2].update(label="crack")),
    "both added it, as different classes": ("c", lambda shapes: shapes.append(rectangle("pit", (5, 6, 25, 35)))),
    "broke the file": ("a", lambda shapes: shapes.append({"label": "pit"})),
}


@pytest.mark.parametrize("case", CONFLICTS)
def test_a_conflict_is_named_and_stops_everything(source, send, case):
    folder = send(source)
    fix_plates(folder)
    stem, change = CONFLICTS[case]
    edit_meanwhile(source, stem, change)
    before = snapshot(source)
    with pytest.raises(NoduleError, match="conflict") as error:
        apply(folder)
    assert [f.file for f in error.value.findings if f.code == "conflict"] == [str(source / f"{stem}.json")]
    assert snapshot(source) == before


@pytest.mark.parametrize("change", [lambda s: (s / "a.json").unlink(), lambda s: labelme_file(s, "a", [], (400, 200))])
def test_a_lost_annotation_or_a_replaced_image_is_a_conflict(source, send, change):
    folder = send(source)
    fix_plates(folder)
    change(source)
    with pytest.raises(NoduleError, match="conflict"):
        apply(folder)


def test_keep_source_applies_the_rest(source, send):
    folder = send(source)
    expected = fix_plates(folder)
    edit_meanwhile(source, *CONFLICTS["both moved it"])
    apply(folder, keep_source=True)
    assert labels(source) == expected | {"a": [("pit", (48, 18, 70, 40)), ("pit", (90, 50, 130, 80))]}
    assert not apply(folder).applied


@pytest.mark.parametrize("format", FORMATS)
def test_the_same_fixes_from_two_folders_land_once(tmp_path, send, format):
    source = make_source(tmp_path / "source", format)
    first, second = send(source), send(source)
    fix_plates(first)
    expected = fix_plates(second)
    assert apply(first).applied and not apply(second).applied
    assert labels(source) == expected


def test_work_goes_on_after_an_apply_and_undoes_in_order(source, send):
    folder, states = send(source), [snapshot(source)]
    expected = fix_plates(folder)
    apply(folder)
    states.append(snapshot(source))
    with folder.shapes("c") as shapes:
        move(shapes[0], (5, 6, 28, 36))
    with folder.shapes("a") as shapes:
        move(shapes[0], (53, 20, 75, 44))
    apply(folder)
    assert labels(source)["c"] == [("裂纹", (5, 6, 28, 36))]
    assert labels(source)["a"] == [("pit", (53, 20, 75, 44)), expected["a"][1]]
    for state in reversed(states):
        apply(folder, undo=True)
        assert snapshot(source) == state
    with pytest.raises(NoduleError, match="left to undo"):
        apply(folder, undo=True)


def test_a_fix_that_a_colleague_took_back_is_not_applied_again(source, send):
    folder = send(source)
    fix_plates(folder)
    apply(folder)
    edit_meanwhile(source, "c", list.clear)
    assert not apply(folder).applied and labels(source)["c"] == []


def test_a_copied_shape_is_a_new_box(source, send):
    edit_meanwhile(source, "b", lambda shapes: shapes[0].update(by="line 2"))
    folder = send(source)
    with folder.shapes("b") as shapes:
        shapes.insert(0, shapes[0] | rectangle("dent", (22, 62, 62, 92)))
    result = apply(folder)
    assert (result.added, result.moved) == (1, 0)
    assert labels(source)["b"] == sorted([*PLATES["b"], ("dent", (22, 62, 62, 92))])


def test_a_flag_goes_only_when_it_is_unticked(source, send):
    edit_meanwhile(source, "b", lambda shapes: [shape.update(flags={"difficult": True}) for shape in shapes])
    folder = send(source)
    with folder.shapes("b") as shapes:
        shapes[0] |= {"label": "pit", "flags": {}}
        shapes[1]["flags"]["difficult"] = False
    apply(folder)
    assert [(box.label, box.difficult) for box in read_dataset(source).samples[1].boxes] == [
        ("pit", True),
        ("pit", False),
    ]


def test_a_missing_file_does_not_mean_no_defects(source, send):
    folder, before = send(source), snapshot(source)
    folder.file("a").unlink()
    assert [finding.code for finding in apply(folder).findings] == ["not-returned"]
    assert snapshot(source) == before


@pytest.mark.parametrize("content", [b"", b"{}", b'{"shapes": [', b'{"shapes": [{"label": "x"}]}', "b"])
def test_a_broken_or_swapped_file_stops_apply(source, send, content):
    folder, before = send(source), snapshot(source)
    fix_plates(folder)
    folder.file("a").write_bytes(folder.file("b").read_bytes() if content == "b" else content)
    with pytest.raises(NoduleError) as error:
        apply(folder)
    assert [finding.file for finding in error.value.findings] == ["a.json"] and snapshot(source) == before


def test_a_folder_can_travel_and_lose_its_images(tmp_path, source, send):
    folder, before = send(source), snapshot(source)
    expected = fix_plates(folder)
    moved = shutil.copytree(folder, tmp_path / "returned", ignore=shutil.ignore_patterns("*.png"))
    apply(moved)
    assert labels(source) == expected
    apply(moved.rename(tmp_path / "archived"), undo=True)
    assert snapshot(source) == before


def test_hard_examples_are_kept_with_the_source(source, send):
    folder, before = send(source), snapshot(source)
    with folder.page("b") as page:
        page["flags"]["hard example"] = True
    assert apply(folder).hard == 1 and list(hard_examples(str(source))) == ["b.png"]
    assert labels(source)["b"] == sorted(PLATES["b"])
    apply(folder, undo=True)
    assert snapshot(source) == before


@pytest.mark.parametrize("to", FORMATS)
def test_a_fix_on_a_flipped_tile_lands_on_the_original(tmp_path, source, send, to):
    convert(source, tmp_path / "first", "coco", options=ReadOptions(rename={"pit": "hole"}))
    convert(tmp_path / "first", tmp_path / "tiles", to, tile=110, flip="hv", flip_splits="all", empty=1)
    folder = send(tmp_path / "tiles", options=ReadOptions(rename={"hole": "nodule"}))
    with folder.shapes("a_x0_y0_hv") as shapes:  # the tile is 110x100, and cuts the dent at x=110
        assert (shapes[2]["label"], shapes[2]["points"]) == ("dent", [[0, 20], [20, 50]])
        move(shapes[2], (0, 15, 25, 50))
        shapes.append(rectangle("nodule", (100, 0, 108, 10)))
    apply(folder)
    assert labels(source)["a"] == [("dent", (85, 50, 130, 85)), ("pit", (2, 90, 10, 100)), *PLATES["a"][:2]]


def test_copies_of_one_image_agree_or_conflict(tmp_path, source, send):
    convert(source, tmp_path / "tiles", tile=120, empty=1)
    folder = send(tmp_path / "tiles")
    with folder.shapes("c_x0_y0") as left, folder.shapes("c_x80_y0") as right:
        left.append(rectangle("pit", (70, 10, 120, 20)))
        right.append(rectangle("pit", (0, 10, 60, 20)))
    apply(folder)
    assert labels(source)["c"] == [("pit", (70, 10, 140, 20))]
    with folder.shapes("a_x0_y0") as left, folder.shapes("a_x80_y0") as right:
        left[2]["label"] = "pit"
        right.clear()
    with pytest.raises(NoduleError) as error:
        apply(folder)
    assert "in one way on" in error.value.findings[0].message


def test_a_box_from_the_app_stretches_its_drawing(tmp_path):
    shapes = [
        {"label": "pit", "points": [[10, 10], [20, 10], [15, 20]]},
        {"label": "pit", "points": [[50, 50], [60, 50]], "shape_type": "circle", "by": "line 2"},
        {"label": "pit", "points": [[100, 50], [110, 50]], "shape_type": "circle"},
    ]
    dataset = read_dataset(labelme_file(tmp_path / "source", "a", shapes).parent)
    sent = dataset.samples[0]
    places = [(10, 10, 30, 20), (40, 40, 70, 60), (95, 40, 115, 60)]
    boxes = tuple(replace(box, xyxy=xyxy) for box, xyxy in zip(sent.boxes, places, strict=True))
    (rewrite,) = plan_fixes(Edits("app", dataset, (ImageEdits(sent, boxes),)), tmp_path / "store").rewrites
    assert json.loads(rewrite.new)["shapes"] == [
        {"label": "pit", "points": [[10, 10], [30, 10], [20, 20]]},
        {"label": "pit", "points": [[40, 40], [70, 60]], "shape_type": "rectangle", "by": "line 2"},
        {"label": "pit", "points": [[105, 50], [115, 50]], "shape_type": "circle"},
    ]


BOXES = st.tuples(
    st.sampled_from(["pit", "dent", "0"]),
    st.builds(lambda x, y, w, h: (x, y, x + w, y + h), *(st.integers(1, n) for n in (150, 60, 40, 30))),
)


@settings(max_examples=30)
@given(
    st.sampled_from(FORMATS),
    st.lists(st.tuples(BOXES, st.sampled_from(["keep", "delete", "replace"]), BOXES), min_size=1, max_size=6),
    st.lists(BOXES, max_size=3),
    st.sampled_from(["", "h", "v", "hv"]),
    st.randoms(),
)
def test_the_source_ends_as_the_reviewer_left_the_image(tmp_path_factory, format, fates, added, flip, random):
    tmp = tmp_path_factory.mktemp("round")
    source = make_source(tmp / "source", format, {"a": [box for box, _, _ in fates], "b": PLATES["b"]})
    convert(source, tmp / "copy", random.choice(FORMATS), flip="h,v,hv", flip_splits="all")
    folder = Folder(tmp / "copy", tmp / "fixes", images=[stem := f"a_{flip}".rstrip("_")])

    def shown(label, xyxy):
        x0, y0, x1, y1 = xyxy
        x0, x1 = (200 - x1, 200 - x0) if "h" in flip else (x0, x1)
        y0, y1 = (100 - y1, 100 - y0) if "v" in flip else (y0, y1)
        return rectangle(label, (x0, y0, x1, y1))

    with folder.shapes(stem) as shapes:
        pairs = [(shape, fate, new) for shape, (_, fate, new) in zip(shapes, fates, strict=True) if fate != "delete"]
        shapes[:] = [shape | shown(*new) if fate == "replace" else shape for shape, fate, new in pairs]
        shapes += [shown(*box) for box in added]
        random.shuffle(shapes)
    apply(folder)
    expected = [new if fate == "replace" else old for old, fate, new in fates if fate != "delete"] + added
    assert labels(source) == {"a": sorted(expected), "b": sorted(PLATES["b"])}


def test_bare_images_get_labelme_files(tmp_path, send):
    image(tmp_path / "new" / "lot 1" / "x.tif")
    folder = send(tmp_path / "new")
    assert folder.file("x").with_suffix(".png").is_file()
    with folder.shapes("x") as shapes:
        shapes.append(rectangle("pit", (1, 2, 30, 40)))
    apply(folder)
    assert labels(tmp_path / "new") == {"x": [("pit", (1, 2, 30, 40))]}


@pytest.mark.parametrize("name", ["alu-sheet", "droplets", "steel-bars"])
def test_real_files_lose_only_the_shape_that_was_deleted(tmp_path, real_data, send, name):
    source = shutil.copytree(real_data / name, tmp_path / name, copy_function=shutil.copyfile)
    for folder in (source, *filter(lambda path: path.is_dir(), source.rglob("*"))):
        folder.chmod(0o755)
    expected, folder = labels(source), send(source, limit=8)
    for file in folder.sending.files.values():
        with folder.shapes(file.rpartition("/")[2].rpartition(".")[0]) as shapes:
            shapes.pop()
    result = apply(folder)
    assert result.deleted == len(result.changes) == len(result.files) == 8
    assert sum(map(len, labels(source).values())) == sum(map(len, expected.values())) - 8
    for file in result.files:
        old, new = (open(path, "rb").read() for path in (file.replace(str(tmp_path), str(real_data)), file))  # noqa: SIM115
        same = next(at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
        assert len(new) < len(old) and old.endswith(new[same:])
