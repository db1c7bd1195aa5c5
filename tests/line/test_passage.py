"""One verdict for each plate that passes."""

import itertools
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from nodule_data.line.faces import FaceGroups
from nodule_data.line.frame import Frame
from nodule_data.line.inspect import inspect
from nodule_data.line.intake import Intake
from nodule_data.line.line_file import CameraSetup, LineFile
from nodule_data.line.options import LineOptions
from nodule_data.line.sources import python_frames
from nodule_data.line.sources.source import Context
from nodule_data.workflows.conveyor import conveyor, write_video
from tests.line.marks import line_file, mark_model, marked, save

VIEW = 192, 144
COUNTS = [3, 0, 12, 12, 1, 7]


def belt(counts=COUNTS, size=(128, 104), seed=0):
    return list(conveyor([marked(count, number, size) for number, count in enumerate(counts)], VIEW, seed))


@pytest.fixture
def run(tmp_path):
    def run(frames, **options):
        video = write_video(tmp_path / "belt.avi", [frame[..., ::-1] for frame in frames], frames[0].shape[1::-1])
        return [plate.error or plate.count for plate in inspect(mark_model(), video, **options).plates]

    return run


@pytest.mark.parametrize(("seed", "size"), [(0, (128, 104)), (1, (64, 104)), (2, (192, 144))])
@pytest.mark.parametrize("turns", [0, 1, 2])
def test_each_plate_gets_one_verdict_whichever_way_the_belt_runs(run, seed, size, turns):
    assert run([np.rot90(frame, turns) for frame in belt(size=size, seed=seed)]) == COUNTS


def test_every_does_not_sample_the_empty_belt(run, caplog):
    assert run(belt(), every=2) == COUNTS
    assert "--every is not used" in caplog.text


def test_a_belt_that_stands_still_is_no_error(run):
    frames = belt([4, 5])
    assert run([frame for number, frame in enumerate(frames) for _ in range(70 if number % 19 == 0 else 1)]) == [4, 5]


@pytest.fixture
def known_belt(tmp_path):
    save(tmp_path / "empty.png", belt()[0])
    return line_file(tmp_path, '[[camera]]\nbelt = "empty.png"')


def test_a_plate_that_is_cut_by_the_start_or_the_end_is_an_error(run, known_belt):
    frames = belt([4, 5, 6])
    shown = [number for number, frame in enumerate(frames) if (frame[72, :, 2] > 80).mean() > 0.3]
    leaving = next(n for n in shown if frames[n][72, 0, 2] > 80 and frames[n][72, 90, 2] < 80)
    entering = max(n for n in shown if frames[n][72, -1, 2] > 80 and frames[n][72, 100, 2] < 80)
    cut = "the plate was never whole in view."
    assert run(frames[leaving:entering], line=known_belt) == [cut, 5, cut]
    errors = run(frames[leaving:entering])
    assert errors and all(isinstance(error, str) for error in errors)


def test_a_video_that_starts_on_a_plate_needs_a_picture_of_the_belt(run, known_belt):
    frames = belt([4, 5], size=VIEW)
    start = next(number for number, frame in enumerate(frames) if (frame[72, :, 2] > 80).mean() > 0.93)
    assert run(frames[start:], line=known_belt) == [4, 5]
    errors = run(frames[start:])
    assert errors and all(isinstance(error, str) for error in errors) and "`belt`" in errors[0]


def test_a_patterned_belt_on_which_the_model_finds_defects_is_not_taken_for_a_plate(run):
    frames = [marked(2) for _ in range(70)]
    for number, frame in enumerate(frames[10:]):
        left = number % 30 * 12 - 160
        cv2.rectangle(frame, (left, 2), (left + 150, 141), (200, 200, 200), -1)
    errors = run(frames)
    assert errors and all("`belt`" in str(error) for error in errors)


def test_a_plate_that_looks_like_the_belt_in_part_is_still_one_plate(run):
    plate = marked(size=(128, 104), boxes=[(96, 0, 110, 104, (45, 45, 45)), (115, 50, 122, 57, (255, 0, 0))])
    assert run(list(conveyor([plate], VIEW))) == [1]


def test_a_plate_that_seems_to_grow_sideways_is_not_graded_before_it_is_whole(run):
    plate = marked(size=(160, 140), boxes=[(0, 30, 20, 140, (45, 45, 45)), (140, 50, 147, 57, (255, 0, 0))])
    strip = np.full((144, 600, 3), 45, np.uint8)
    strip[2:142, 200:360] = plate
    frames = [strip[:, left : left + 192] for left in range(0, 400, 8)]
    assert run(frames[:12]) == ["the plate was never whole in view."]
    assert run(frames) == [1]


def test_a_frozen_camera_is_an_error_and_not_ready_but_a_still_belt_is_neither(tmp_path, monkeypatch):
    still = belt()[0]
    noisy = [still + np.random.default_rng(n).integers(0, 2, still.shape, np.uint8) for n in range(30)]
    clock = itertools.count()
    monkeypatch.setattr(python_frames, "time", SimpleNamespace(monotonic=lambda: next(clock) / 2))
    intake = Intake(iter([*noisy, *[still] * 30, *noisy]), LineOptions(trigger="passage"), LineFile())
    plates = intake.plates(Context(mark_model().card, threading.Event()), lambda frame: 0)
    states = [(intake.healthy, faces and "frozen" in faces[0].error) for faces in itertools.islice(plates, 80)]
    runs = [state for state, _ in itertools.groupby(states)]
    assert runs == [(True, ()), (False, True), (False, ()), (True, ())]
    assert states.index((False, True)) == 40


@pytest.mark.parametrize("first", [[], [Frame("b1", error="cut", camera="b", plate_box=(0, 0, 1, 1))]])
def test_a_camera_that_fails_on_one_plate_does_not_shift_the_later_ones(first):
    def seen(name, seconds):
        return Frame(name, marked(seed=round(seconds * 10)), seconds=seconds, camera=name[0], plate_box=(0, 0, 1, 1))

    frames = [*first, seen("a1", 0.1), seen("b2", 2), seen("a2", 2.1), seen("b3", 4), seen("a3", 4.1)]
    groups = FaceGroups(LineFile(camera=(CameraSetup("a"), CameraSetup("b"))), live=False)
    names = [sorted(face.name for face in faces) for faces in groups.plates(frames)]
    assert names == [["a1", "b1"] if first else ["", "a1"], ["a2", "b2"], ["a3", "b3"]]


def test_a_picture_of_the_belt_lets_plain_plates_pass_on_a_patterned_one(run, tmp_path):
    pattern = marked(seed=9) - 80
    frames = []
    for left in range(-100, 200, 10):
        frames.append(frame := pattern.copy())
        cv2.rectangle(frame, (left, 20), (left + 90, 120), (170, 170, 170), -1)
        cv2.rectangle(frame, (left + 40, 60), (left + 48, 68), (255, 0, 0), -1)
    assert all("`belt`" in error for error in run(frames))
    save(tmp_path / "empty.png", pattern)
    assert run(frames, line=line_file(tmp_path, '[[camera]]\nbelt = "empty.png"')) == [1]


def test_a_plate_that_is_longer_than_the_view_is_never_good(run):
    (error,) = run(belt([0], size=(320, 104)))
    assert "longer than the view" in error


@pytest.mark.parametrize("frames", [[marked(2)] * 9, [marked(n) + 30 * (n % 2) for n in range(9)]])
def test_a_video_with_no_belt_says_what_to_do(run, frames):
    errors = run(frames)
    assert errors and all("--trigger frame" in error for error in errors)


def test_a_clock_on_a_frozen_picture_does_not_make_it_new(run):
    frames = [
        cv2.putText(marked(2), f"12:00:{n // 25:02}", (60, 138), cv2.FONT_HERSHEY_PLAIN, 1, (255, 255, 255), 2)
        for n in range(130)
    ]
    first, *later = run(frames, trigger="frame")
    assert first == 2 and ["frozen" in str(plate) for plate in later] == [True], later


def test_two_cameras_make_one_verdict_and_a_plate_that_one_missed_is_an_error(tmp_path):
    for name, counts in (("front", [1, 2, 3]), ("back", [4, 5, 6])):
        frames = belt(counts, size=(64, 104), seed=3)
        frames = frames if name == "front" else frames[: len(frames) // 2]
        write_video(tmp_path / f"{name}.avi", [frame[..., ::-1] for frame in frames], VIEW)
    cameras = "".join(f'[[camera]]\nname = "{name}"\nsource = "{name}.avi"\n' for name in ("front", "back"))
    plates = inspect(mark_model(), line=line_file(tmp_path, cameras)).plates
    assert (plates[0].count, {defect.camera for defect in plates[0].defects}) == (5, {"front", "back"})
    assert plates[-1].error == "a face is missing: 1 of 2 arrived."


def test_area_and_place_are_of_the_plate_and_not_of_the_view(tmp_path):
    plate = marked(size=(80, 80), boxes=[(50, 10, 70, 30, (255, 0, 0))])  # 6% of the plate, and 1.4% of the view
    video = write_video(tmp_path / "belt.avi", conveyor([plate[..., ::-1]], VIEW), VIEW)
    setup = line_file(tmp_path, "[[rule]]\ngrade = 'Poor'\narea_percent = 4")
    (graded,) = inspect(mark_model(), video, line=setup).plates
    assert (graded.grade, graded.defects[0].place) == ("Poor", pytest.approx([0.75, 0.25], abs=0.04))
