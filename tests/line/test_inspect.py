import csv
import json
import os
import re
import sqlite3
import subprocess
import sys
import time
from datetime import datetime, timedelta

import cv2
import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from nodule_data.inference.predictor import Predictor
from nodule_data.line import doubtful_folder
from nodule_data.line.inspect import inspect
from nodule_data.line.log import LineLog, read_log
from nodule_data.line.options import LineOptions
from nodule_data.line.pictures import UNFAMILIAR_COLOUR
from nodule_data.line.plate import Plate
from nodule_data.line.sources.files import list_folder, read_frame
from nodule_data.system.findings import NoduleError
from tests.inference.spots import CARD, encoded, plate, write_plates, write_video

EDGES = [(0, "Good"), (30, "Good"), (31, "Neutral"), (100, "Neutral"), (101, "Poor")]

# Runs the command as an install with only the `inspect` extra would, and notes any use of the network.
LIGHT = """
import sys
sys.modules.update(dict.fromkeys(["torch", "torchvision", "timm", "ultralytics", "nncf", "onnx", "PySide6"]))
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and print(event, file=sys.stderr))
from nodule_data.cli.main import main
main()
"""


def outcomes(result):
    return [(plate.count, plate.grade) for plate in result.plates]


def rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_commands_grade_at_the_limits_with_no_torch_and_no_telemetry(spot_files, tmp_path):
    plates, home = write_plates(tmp_path / "plates", [count for count, _ in EDGES]), tmp_path / "home"
    home.mkdir()

    def run(*args):
        # Without the opt-outs of this process, or a CI flag.
        environment = dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA"), str(home)) | {"LANG": "C"}
        environment["SYSTEMROOT"] = os.environ.get("SYSTEMROOT", "")
        done = subprocess.run([sys.executable, "-c", LIGHT, *args, "--json"], capture_output=True, env=environment)
        assert done.returncode == 0
        # It has no picture check. Under Wine, ONNX Runtime also says that it finds no graphics.
        assert [line for line in done.stderr.splitlines() if not re.search(b"Export its run again|DXGI", line)] == []
        return json.loads(done.stdout)

    result = run("inspect", spot_files["onnx"], plates)
    assert [(plate["count"], plate["grade"]) for plate in result["plates"]] == EDGES
    assert result["plates"][0]["file"] == str(plates / "000.png")
    assert 0 < result["latency_ms"]["median"] <= result["latency_ms"]["p99"]
    assert run("predict", spot_files["openvino"], plates, "--out", tmp_path / "p.json", "--confident")["boxes"] == 262
    assert not list(home.iterdir())  # each library's telemetry starts by storing an id here


def test_grades_can_be_set_for_all_and_for_a_class(spot_model, tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(plate(5, pits=1)))
    assert inspect(spot_model, tmp_path).plates[0].counts == {"nodule": 5, "pit": 1}
    for grades, expected in ((None, "Good"), (["5,10"], "Neutral"), (["pit=0,0"], "Poor")):
        assert outcomes(inspect(spot_model, tmp_path, grades=grades)) == [(6, expected)]
    with pytest.raises(NoduleError, match="nodule, pit"):
        inspect(spot_model, tmp_path, grades=["pits=0,0"])


def test_unreadable_and_unlit_frames_are_errors_and_the_run_goes_on(spot_model, tmp_path):
    plates = write_plates(tmp_path / "plates", [1])
    (plates / "1-empty.png").touch()
    (plates / "2-cut.jpg").write_bytes(encoded(plate(50), ".jpg")[:3000])
    (plates / "3-black.png").write_bytes(encoded(plate(0) * 0))
    (plates / "4-fine.png").write_bytes(encoded(plate(40)))
    result = inspect(spot_model, plates, log=tmp_path / "log.sqlite")
    assert outcomes(result) == [(1, "Good"), *[(None, "Error")] * 3, (40, "Neutral")]
    with LineLog(tmp_path / "log.sqlite") as log:
        assert log.latest(9)[::-1] == result.plates


def test_exit_1_when_nothing_could_be_graded(cli, spot_files, tmp_path):
    (tmp_path / "a.jpg").write_text("not a picture")
    assert "a.jpg: the image cannot be read" in cli("inspect", spot_files["openvino"], tmp_path, code=1).stderr


def test_deep_and_rotated_images_are_read_as_in_training(spot_model, tmp_path):
    (tmp_path / "deep.png").write_bytes(encoded(plate(12).astype(np.uint16) * 4))
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(plate(12)[..., ::-1])).save(tmp_path / "turned.png", exif=exif)
    for intensity, count in (((0, 1020), 12), ((0, 4080), 0)):
        mapped = Predictor(replace(CARD, intensity=intensity), spot_model.forward)
        assert [plate.count for plate in inspect(mapped, tmp_path).plates] == [count, 12]


def test_a_large_jpeg_is_decoded_small(spot_model, tmp_path):
    path = tmp_path / "large.jpg"
    path.write_bytes(encoded(cv2.resize(plate(33), None, fx=4, fy=4, interpolation=cv2.INTER_NEAREST), ".jpg"))
    frame = read_frame(CARD, str(path))
    assert (frame.pixels.shape, frame.size) == ((288, 384, 3), (1536, 1152))
    assert read_frame(replace(CARD, scale=0.5), str(path)).pixels.shape == (576, 768, 3)
    assert outcomes(inspect(spot_model, path)) == [(33, "Neutral")]


def test_doubtful_plates_are_kept_untouched_up_to_a_limit(spot_model, tmp_path, monkeypatch):
    monkeypatch.setattr(doubtful_folder, "MAX_KEPT", 2)
    plates = tmp_path / "plates"
    plates.mkdir()
    for name, pixels in zip("abcd", [plate(20, 0, 1), plate(30, 0, 1), plate(1, 0, 3), plate(30, 0, 2)], strict=True):
        (plates / f"{name}.png").write_bytes(encoded(pixels))
    result = inspect(spot_model, plates, log=tmp_path / "line.sqlite")
    assert [plate.doubtful for plate in result.plates] == [False, True, True, True]
    kept = sorted((tmp_path / "line-doubtful").iterdir())
    assert [plate.kept for plate in result.plates] == [None, *map(str, kept), None]
    assert [path.read_bytes() for path in kept] == [(plates / name).read_bytes() for name in ("b.png", "c.png")]
    assert "Doubtful: 3, of which 1 not kept" in result.text()
    assert "Doubtful: 3, of which 3 not kept" in inspect(spot_model, plates, log=tmp_path / "line.sqlite").text()


def test_annotated_pictures_show_boxes_and_replace_nothing(spot_model, tmp_path):
    for lot, count in (("a", 1), ("b", 2)):
        write_plates(tmp_path / "plates" / lot, [count])
    inspect(spot_model, tmp_path / "plates", annotated=tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["000-2.jpg", "000.jpg"]
    picture = cv2.imread(str(tmp_path / "out" / "000.jpg"))[-480:]
    assert picture[5:35, 40, 1].min() > 120 > picture[5:35, 60, 1].max()  # the box's right edge, and beyond it
    with pytest.raises(NoduleError, match="inside"):
        inspect(spot_model, tmp_path / "plates", annotated=tmp_path / "plates" / "out")


def test_video_frames_are_plates_with_the_trigger_frame(spot_model, tmp_path):
    video = write_video(tmp_path / "line.avi", [plate(count) for count, _ in EDGES], fps=10)
    each = LineOptions(trigger="frame")
    assert outcomes(inspect(spot_model, video, each)) == EDGES
    assert [plate.file for plate in inspect(spot_model, video, each, every=0.2).plates] == [
        f"{video}#{n}" for n in (1, 3, 5)
    ]
    assert outcomes(inspect(spot_model, video, each, limit=2)) == EDGES[:2]


def test_options_are_one_value_or_keywords(spot_model, tmp_path):
    plates, options = write_plates(tmp_path / "plates", [3, 4]), LineOptions(grades=["1,3"])
    assert outcomes(inspect(spot_model, plates, options)) == [(3, "Neutral"), (4, "Poor")]
    assert outcomes(inspect(spot_model, plates, options, limit=1)) == [(3, "Neutral")]


def test_a_file_that_repeats_the_one_before_is_an_error(spot_model, tmp_path):
    plates = inspect(spot_model, write_plates(tmp_path, [3, 3, 3, 4])).plates
    assert [plate.count for plate in plates] == [3, None, None, 4]
    assert f"same picture as {tmp_path / '000.png'}" in plates[2].error


def test_an_unfamiliar_region_is_drawn_and_keeps_a_plate_from_good(wary_model, tmp_path):
    result = inspect(wary_model, write_plates(tmp_path / "in", [1, 101]), annotated=tmp_path / "out")
    assert outcomes(result) == [(1, "Neutral"), (101, "Poor")]
    assert all(plate.doubtful and "unlike anything" in plate.reason for plate in result.plates)
    edge = cv2.imread(str(tmp_path / "out" / "000.jpg"), cv2.IMREAD_COLOR_RGB)[-480:][250, 200]
    assert np.abs(edge - np.array(UNFAMILIAR_COLOUR)).max() < 60


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("absent", {}, "no such file"),
        ("absent", {"watch": True}, "no such folder to watch. Make it"),
        (".", {}, "holds no images"),
        ("notes.doc", {}, "not an image or a video"),
        ("notes.doc", {"watch": True}, "takes one folder"),
        (".", {"conf": 0}, "above 0"),
    ],
)
def test_a_wrong_source_is_named(spot_model, tmp_path, name, options, message):
    (tmp_path / "notes.doc").write_text("hello")
    with pytest.raises(NoduleError, match=message):
        inspect(spot_model, tmp_path / name, **options)


def test_the_log_survives_a_kill_and_a_restart_takes_up_the_rest(spot_files, spot_model, tmp_path):
    plates, log = write_plates(tmp_path / "plates", range(120)), tmp_path / "line.sqlite"
    command = [sys.executable, "-m", "nodule_data", "inspect", spot_files["openvino"], plates, "--watch", "--log", log]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        shown = [process.stdout.readline() for _ in range(10)]
        process.kill()
        shown += process.stdout.readlines()
    logged = sum(read_log(log).values())
    assert len(shown) <= logged < 120
    inspect(spot_model, plates, watch=True, log=log, limit=120 - logged)
    with LineLog(log) as logbook:
        assert sorted(plate.count for plate in logbook.latest(999)) == list(range(120))


def test_csv_holds_text_as_text_and_a_column_for_each_class(cli, tmp_path):
    log, out = tmp_path / "line.sqlite", tmp_path / "line.csv"
    with LineLog(log) as logbook:
        logbook.add(Plate(time.time() - 7200, "=1+1.jpg", "Good", 3, {"瘤": 2, "'; DROP": 1}))
        logbook.add(Plate(time.time(), "b.jpg", "Error", error="cut off"))
    assert cli("log", log, "--csv", out, "--json").json["grades"] == {"Good": 1, "Neutral": 0, "Poor": 0, "Error": 1}
    assert [(row["file"], row["count"], row["count:瘤"]) for row in rows(out)] == [
        ("'=1+1.jpg", "3", "2"),
        ("b.jpg", "", ""),
    ]
    with pytest.raises(NoduleError, match="--overwrite"):
        read_log(log, out)
    read_log(log, out, datetime.now() - timedelta(hours=1), overwrite=True)
    assert [row["error"] for row in rows(out)] == ["cut off"]
    with pytest.raises(NoduleError, match="never replaced"):
        read_log(log, log, overwrite=True)


def test_csv_needs_no_log(spot_model, tmp_path):
    inspect(spot_model, write_plates(tmp_path / "plates", [3, 101]), csv=tmp_path / "out.csv")
    assert [(row["count"], row["grade"]) for row in rows(tmp_path / "out.csv")] == [("3", "Good"), ("101", "Poor")]


def test_a_file_that_is_not_our_log_is_left_alone(tmp_path):
    (tmp_path / "text").write_text("hello, this is not a database")
    LineLog(tmp_path / "newer").close()
    for name, sql in (("theirs", "CREATE TABLE orders (id)"), ("newer", "PRAGMA user_version = 99")):
        connection = sqlite3.connect(tmp_path / name)
        connection.execute(sql)
        connection.close()
    for name, message in (("text", "cannot be used"), ("theirs", "not a line log"), ("newer", "newer nodule-data")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(NoduleError, match=message):
            LineLog(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_frozen_picture_with_a_new_time_in_its_exif_is_a_repeat(spot_model, tmp_path):
    for second in range(2):
        exif = Image.Exif()
        exif[0x0132] = f"2026:03:02 10:00:0{second}"
        Image.fromarray(plate(3)[..., ::-1]).save(tmp_path / f"{second}.png", exif=exif)
    assert outcomes(inspect(spot_model, tmp_path)) == [(3, "Good"), (None, "Error")]


@pytest.mark.wine_lacks("symbolic links")
def test_nothing_in_a_folder_is_passed_over_in_silence_or_graded_twice(cli, spot_files, tmp_path):
    folder = write_plates(tmp_path / "in", [1, 2])
    Image.fromarray(plate(0)).save(folder / "stack.tif", save_all=True, append_images=[Image.fromarray(plate(101))])
    for name in ("a.ppm", "b.mp4", "unnamed"):
        (folder / name).write_bytes(encoded(plate(5)))
    (folder / "dead.jpg").symlink_to(tmp_path / "absent.jpg")
    (folder / "notes.txt").write_text("no picture")
    done = cli("inspect", spot_files["openvino"], folder, folder / "000.png", "--grades", "pit=0,0")
    assert "7 plates: 2 Good, 0 Neutral, 0 Poor, 5 Error" in done.stdout and "it has 2 pages" in done.stdout
    assert done.stderr.count("Grades: For pit: any defect fails") == 1
    assert list_folder(str(folder)).others == [str(folder / "notes.txt")]
