"""Millimetres, regions, rules, ids and faces."""

import hashlib
import json
import threading

import cv2
import numpy as np
import pytest

from nodule_data.line import reload
from nodule_data.line.faces import FaceGroups
from nodule_data.line.inspect import inspect
from nodule_data.line.log import LineLog
from nodule_data.system.findings import NoduleError
from tests.inference.spots import write_plates
from tests.line.marks import GREEN, RED, line_file, mark_model, marked, save

BOXES = [(20, 20, 40, 30, RED), (100, 20, 106, 26, RED), (100, 100, 110, 110, GREEN)]
SCALE = "[[camera]]\nmm_per_pixel = 0.5\n"


@pytest.fixture
def grade(tmp_path):
    picture = save(tmp_path / "a.png", marked(boxes=BOXES))
    return lambda text, **options: inspect(mark_model(), picture, line=line_file(tmp_path, text), **options).plates[0]


@pytest.mark.parametrize(
    ("rule", "expected", "reason"),
    [
        ("size_mm = 9.9", "Poor", "any defect longer than 9.9 mm (found: 1, the longest 10.00 mm)"),
        ("size_mm = 10", "Good", "no rule is broken"),
        ("size_mm = 6\nlabel = 'pit'", "Good", "no rule is broken"),
        ("label = 'pit'\nname = 'A3'", "Poor", "A3: any defect of class pit (found: 1)"),
        ("count = 2", "Poor", "more than 2 defects (found: 3)"),
        ("count = 2\nsize_mm = 4", "Good", "no rule is broken"),
        ("area_percent = 1.2", "Poor", "defects on more than 1.2% of the area (found: 1.22%)"),
        ("area_percent = 1.3", "Good", "no rule is broken"),
    ],
)
def test_a_verdict_names_its_rule(grade, rule, expected, reason):
    plate = grade(f"{SCALE}[[rule]]\ngrade = 'Poor'\n{rule}")
    assert (plate.grade, plate.reason) == (expected, reason)


def test_the_worst_rule_decides_and_the_log_keeps_it_all(grade, tmp_path):
    rules = f"{SCALE}[[rule]]\ngrade = 'Neutral'\ncount = 1\n[[rule]]\ngrade = 'Poor'\nsize_mm = "
    assert grade(f"{rules}50").grade == "Neutral"
    assert grade(f"{rules}50", grades=["0,2"]).grade == "Poor"
    plate = grade(f"{rules}5", log=tmp_path / "line.sqlite")
    assert plate.rules == "Neutral: more than 1 defect. Poor: any defect longer than 5 mm."
    assert sorted((defect.size_mm, defect.area_mm2) for defect in plate.defects) == [(3, 9), (5, 25), (10, 50)]
    with LineLog(tmp_path / "line.sqlite") as log:
        assert log.latest(1) == [plate]
    assert (plate.id, grade("", log=tmp_path / "line.sqlite").id) == ("1", "2")


def test_only_defects_in_the_region_count(grade):
    assert grade("[[camera]]\nignore = [[[0, 90], [192, 90], [192, 144], [0, 144]]]").counts == {"nodule": 2, "pit": 0}
    assert grade("[[camera]]\nregion = [[28, 0], [99, 0], [99, 144], [28, 144]]").count == 1
    assert "leave none" in grade("[[camera]]\nregion = [[900, 0], [999, 0], [999, 144]]").error
    outside = grade("[[camera]]\nignore = [[[0, 144], [192, 144], [192, 200]]]")
    assert outside.grade == "Error" and "`ignore` area that starts at [0, 144] lies outside" in outside.error
    assert grade("[[camera]]\nignore = [[[0, 140], [900, 140], [900, 900]]]").count == 3
    assert "set up for 384 x 288" in grade("[[camera]]\nresolution = [384, 288]").error


@pytest.mark.parametrize("seed", range(4))
def test_sizes_are_right_on_a_plate_seen_at_an_angle(tmp_path, seed):
    rng, flat = np.random.default_rng(seed), marked(size=(1000, 800))
    for radius, centre in ((40, (150, 150)), (50, (800, 200)), (60, (300, 600)), (70, (780, 620))):
        cv2.circle(flat, centre, radius, RED, -1)
    upright = np.float32([(0, 0), (1000, 0), (1000, 800), (0, 800)])
    corners = (upright * 0.7 + 130 + rng.uniform(-110, 110, (4, 2))).astype(np.float32)
    seen = cv2.warpPerspective(flat, cv2.getPerspectiveTransform(upright, corners), (1000, 800))
    setup = line_file(tmp_path, f"[[camera]]\ncorners = {corners.tolist()}\nplate_mm = [500, 400]")
    (plate,) = inspect(mark_model(1000), save(tmp_path / "a.png", seen), line=setup).plates
    assert sorted(defect.size_mm for defect in plate.defects) == pytest.approx([40, 50, 60, 70], rel=0.05)


FACES = "[plate]\nid = '^(P\\d+)_'\nfaces = 2\nwait_s = 1\n[[rule]]\ngrade = 'Poor'\ncount = 3\n"


def test_faces_make_one_plate_and_a_missing_one_is_an_error(tmp_path):
    files = {"front/P1_a": 2, "back/P1_b": 1, "front/P02_a": 0, "front/P3_a": 4, "back/P3_b": 0, "back/other": 0}
    for seed, (name, count) in enumerate(files.items()):
        save(tmp_path / "in" / f"{name}.png", marked(count, seed))
    plates = inspect(mark_model(), tmp_path / "in", line=line_file(tmp_path, FACES)).plates
    assert "has no plate id" in plates[0].error
    assert [(plate.id, plate.grade, plate.error or plate.count) for plate in plates[1:]] == [
        ("P02", "Error", "a face is missing: 1 of 2 arrived."),
        ("P1", "Good", 3),
        ("P3", "Poor", 4),
    ]


def test_a_watched_folder_waits_for_faces_and_a_restart_repeats_none(tmp_path, stop):
    def watch(limit, *names):
        for name in names:
            save(tmp_path / "in" / f"{name}.png", marked(1, int.from_bytes(name.encode())))
        plates = inspect(mark_model(), line=setup, limit=limit, stop=stop).plates
        return [(plate.id, plate.grade) for plate in plates]

    setup = line_file(tmp_path, f"source = 'in'\nwatch = true\nlog = 'line.sqlite'\n{FACES}")
    assert watch(2, "P1_a", "P2_a", "P1_b") == [("P1", "Good"), ("P2", "Error")]
    assert watch(1, "P3_a", "P3_b") == [("P3", "Good")]


def test_a_watched_folder_must_know_how_many_faces_an_id_has(tmp_path, stop):
    (tmp_path / "in").mkdir()
    with pytest.raises(NoduleError, match="needs `faces`"):
        inspect(mark_model(), tmp_path / "in", watch=True, stop=stop, line=line_file(tmp_path, "[plate]\nid = 'P.'"))


@pytest.mark.parametrize(
    ("name", "seed", "expected"),
    [
        ("P1_1.jpg", 1, "Error"),
        ("P1_1 (2).png", 1, "Error"),
        ("P1_1_retake.png", 1, "Error"),
        ("P1_2.png", 0, "Error"),
        ("P1_10.png", 1, "Good"),
        ("back/P1_1.png", 1, "Good"),
    ],
)
def test_one_face_twice_is_not_two_faces(tmp_path, name, seed, expected):
    save(tmp_path / "in" / "P1_1.png", marked())
    other = save(tmp_path / "in" / name, marked(seed=seed))
    other.write_bytes(other.read_bytes() + bytes(200))  # as if another program had saved it
    (plate,) = inspect(mark_model(), tmp_path / "in", line=line_file(tmp_path, FACES)).plates
    assert plate.grade == expected


def test_a_plate_that_a_stop_cuts_in_two_gets_one_row_after_the_restart(tmp_path, stop, monkeypatch):
    setup = line_file(tmp_path, f"source = 'in'\nwatch = true\nlog = 'line.sqlite'\n{FACES}".replace("s = 1", "s = 50"))
    save(tmp_path / "in" / "P1_a.png", marked())
    placed, place = threading.Event(), FaceGroups._place
    monkeypatch.setattr(FaceGroups, "_place", lambda *arguments: placed.set() or place(*arguments))
    inspect(mark_model(), line=setup, stop=placed)
    save(tmp_path / "in" / "P1_b.png", marked(seed=1))
    inspect(mark_model(), line=setup, limit=1, stop=stop)
    with LineLog(tmp_path / "line.sqlite") as log:
        assert [(plate.id, plate.grade) for plate in log.latest(9)] == [("P1", "Good")]


def test_a_scale_that_does_not_fit_the_picture_passes_no_plate(grade, tmp_path):
    rule = "\n[[rule]]\ngrade = 'Poor'\nsize_mm = 5"
    corners = "corners = [[0, 0], [2000, 0], [2000, 2000], [0, 2000]]\nplate_mm = [200, 200]"
    assert "`corners` lie outside" in grade(f"[[camera]]\n{corners}{rule}").error
    assert "can never be broken" in grade(f"[[camera]]\nmm_per_pixel = 0.001{rule}").error
    for name, size in (("a", (192, 144)), ("b", (96, 72))):
        save(tmp_path / "in" / f"{name}.png", marked(size=size))
    first, second = inspect(mark_model(), tmp_path / "in", line=line_file(tmp_path, SCALE + rule)).plates
    assert first.grade == "Good" and "the first had 192 x 144" in second.error


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[rule]]\ngrade = 'Poor'\nsize = 5", "unknown field `size`"),
        ("[[rule]]\ngrade = 'Poor'\nsize_mm = 5", "needs `mm_per_pixel`"),
        ("[[rule]]\ngrade = 'Poor'\nlabel = 'pits'", "classes are: nodule, pit"),
        ("[[camera]]\nmm_per_pixel = nan", "mm_per_pixel"),
        ("[[camera]]\ncorners = [[0, 0], [9, 9], [9, 0], [0, 9]]\nplate_mm = [1, 1]", "crosses itself"),
        ('[plate]\nid = "P\\d"', "single quotes"),
        ("[[camera]]\nregion = [[0, 0], [1, 0], [1, 1], [0, 1]]", "points in pixels"),
        ("[[camera]]\ncorners = [[0, 0], [0, 99], [99, 99], [99, 0]]\nplate_mm = [50, 200]", "clockwise"),
        ("[plate]\nfaces = 2", "needs `id`"),
        ("trigger = 'plc'", 'line.toml: `trigger = "plc"` needs a live camera'),
        ("trigger = 'passage'", "needs a camera or a video"),
        ("[[output]]\nmqtt = 'me:secret@127.0.0.1'", "may not hold a password"),
    ],
)
def test_a_wrong_line_file_is_refused_with_the_cause(grade, text, message):
    with pytest.raises(NoduleError, match=message):
        grade(text)


def test_the_command_takes_all_from_a_file_that_notepad_saved(cli, spot_files, tmp_path):
    write_plates(tmp_path / "铜板", [1, 2])
    text = f"model = '{spot_files['openvino']}'\r\nsource = '铜板'\r\n[[rule]]\r\ngrade = 'Poor'\r\ncount = 1"
    (tmp_path / "line.toml").write_bytes(text.encode("utf-16"))
    plates = list(map(json.loads, cli("inspect", "--line", tmp_path / "line.toml", "--jsonl").stdout.splitlines()))
    assert [(plate["id"], plate["grade"], len(plate["defects"])) for plate in plates] == [
        ("1", "Good", 1),
        ("2", "Poor", 2),
    ]
    assert plates[0]["model_hash"] == hashlib.sha256(spot_files["openvino"].read_bytes()).hexdigest()


def test_a_replaced_file_is_taken_between_plates_and_a_bad_one_is_not(spot_files, tmp_path, monkeypatch, caplog, stop):
    monkeypatch.setattr(reload, "CHECK_S", 0.01)
    caplog.set_level("INFO")
    model, rule = tmp_path / "model.zip", "[[rule]]\ngrade = 'Poor'\ncount = "
    model.write_bytes(spot_files["openvino"].read_bytes())
    setup = line_file(tmp_path, f"{rule}9000")
    changes = [
        lambda: setup.write_text("[[rule]"),
        lambda: setup.write_text(f"{rule}0"),
        lambda: model.write_text("half a model"),
        lambda: model.write_bytes(spot_files["onnx"].read_bytes()),
    ]

    def pictures():
        yield marked(1, size=(384, 288))
        for number, change in enumerate(changes, 1):
            change()
            while caplog.text.count("was not taken") + caplog.text.count("Now grading") < number:
                stop.wait(0.01)
                yield None
            yield marked(1, number, (384, 288))

    plates = inspect(model, pictures(), line=setup, log=tmp_path / "line.sqlite", stop=stop, conf=0.3).plates
    assert [plate.grade for plate in plates] == ["Good", "Good", "Poor", "Poor", "Poor"]
    assert [plate.model_hash == plates[0].model_hash for plate in plates] == [True] * 4 + [False]


def test_a_trigger_that_does_not_fit_is_named_as_it_was_given(grade):
    with pytest.raises(NoduleError, match=r"^--trigger plc needs a live camera"):
        grade("", trigger="plc")
