"""Videos as cameras and editors really write them."""

from fractions import Fraction
from functools import partial

import av
import numpy as np
import pytest

from nodule_data.line.inspect import inspect as inspect_passages
from tests.inference.spots import HEIGHT, WIDTH, plate, write_video

inspect = partial(inspect_passages, trigger="frame")


def record(path, frames, ticks=None, sound_s=0, rotation=0, crf="5"):
    """H.264. `ticks` are the frames' times in 25ths of a second: those before 0 are hidden by an edit list."""
    with av.open(path, "w") as container:
        height, width = frames[0].shape[:2]
        options = {"crf": crf, "preset": "ultrafast", "g": "12"}
        video = container.add_stream("libx264", 25, options, width=width, height=height)
        video.set_display_rotation(rotation)
        sound = sound_s and container.add_stream("aac", 8000, layout="mono")
        for tick, pixels in zip(ticks or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "bgr24")
            frame.pts, frame.time_base = tick, Fraction(1, 25)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, int(8000 * sound_s)), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*sound.encode(silence), *sound.encode()])
    return path


def plates(number):
    return [plate(count) for count in range(1, number + 1)]


def counts(result):
    return [plate.error or plate.count for plate in result.plates]


def test_an_edit_list_is_no_damage(spot_model, tmp_path):
    assert counts(inspect(spot_model, record(tmp_path / "a.mp4", plates(12), range(-7, 5)))) == [8, 9, 10, 11, 12]


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts"])
def test_sound_that_outlasts_the_pictures_is_no_damage(spot_model, tmp_path, name):
    assert counts(inspect(spot_model, record(tmp_path / name, plates(5), sound_s=2))) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_every_follows_the_frames_own_times(spot_model, tmp_path, name):
    ticks = [*range(25), 25, 40, 50, 75, 110, 120, 125]  # fast for a second, and then slow
    video = record(tmp_path / name, plates(len(ticks)), ticks)
    assert counts(inspect(spot_model, video, every=1)) == [1, 26, 28, 29, 30, 32]


def test_tags_in_a_legacy_encoding_do_not_matter(spot_model, tmp_path):
    video = record(tmp_path / "a.mkv", plates(2))
    video.write_bytes(video.read_bytes().replace(b"Lavf", "相机".encode("gbk")))
    assert counts(inspect(spot_model, video)) == [1, 2]


def test_a_video_is_turned_upright(spot_model, tmp_path):
    pixels = plate(0)
    pixels[8:16, 8:16] = plate(1)[8:16, 8:16]
    video = record(tmp_path / "a.mp4", [np.rot90(pixels, -1)], rotation=90)
    inspect(spot_model, video, keep=tmp_path / "kept", conf=0.93)
    with av.open(next((tmp_path / "kept").iterdir())) as kept:
        shown = next(kept.decode()).to_ndarray(format="rgb24")
    assert shown.shape == (HEIGHT, WIDTH, 3) and shown[12, 12, 0] > 200


@pytest.mark.parametrize("name", ["a.avi", "a.mkv"])
def test_a_cut_off_video_ends_in_an_error(spot_model, tmp_path, name):
    video = write_video(tmp_path / name, plates(30), fps=10)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    *graded, last = counts(inspect(spot_model, video))
    assert graded[:10] == list(range(1, 11))
    assert "cut off" in last


def test_a_frozen_stream_is_one_plate_and_one_error_however_it_is_compressed(spot_model, tmp_path):
    result = inspect(spot_model, record(tmp_path / "a.mp4", [plate(3)] * 80 + [plate(40)] * 3, crf="23"))
    assert [plate.grade for plate in result.plates] == ["Good", "Error", "Neutral"]
    assert "frozen" in result.plates[1].error
    assert result.summary()["repeated"] == 80


def test_a_repeat_is_an_error_where_each_picture_stands_for_a_plate(spot_model, tmp_path):
    video = write_video(tmp_path / "a.avi", [plate(3)] * 6 + [plate(4)], fps=10)
    assert [plate.count for plate in inspect(spot_model, video, every=0.2).plates] == [3, None, None, 4]
