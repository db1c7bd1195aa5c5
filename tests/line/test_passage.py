"""One verdict for each plate that passes."""

import cv2
import numpy as np
import pytest

from nodule_data.line.inspect import inspect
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


def test_a_plate_that_is_cut_by_the_start_or_the_end_is_an_error(run):
    frames = belt([4, 5, 6])
    shown = [number for number, frame in enumerate(frames) if (frame[72, :, 2] > 80).mean() > 0.3]
    leaving = next(n for n in shown if frames[n][72, 0, 2] > 80 and frames[n][72, 90, 2] < 80)
    entering = max(n for n in shown if frames[n][72, -1, 2] > 80 and frames[n][72, 100, 2] < 80)
    assert run(frames[leaving:entering]) == [
        "the plate was never whole in view.",
        5,
        "the plate was never whole in view.",
    ]


def test_a_video_may_start_on_a_plate(run):
    frames = belt([4, 5], size=VIEW)
    start = next(number for number, frame in enumerate(frames) if (frame[72, :, 2] > 80).mean() > 0.93)
    assert run(frames[start:]) == [4, 5]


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
