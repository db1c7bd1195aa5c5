"""Numbered cameras, and streams from a server that the test starts on loopback."""

import socket
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest

from nodule_data.inference.predictor import Predictor
from nodule_data.line.inspect import inspect as inspect_passages
from nodule_data.line.log import read_log
from nodule_data.line.triggers import each_picture
from nodule_data.system.findings import NoduleError
from nodule_data.workflows.conveyor import conveyor
from tests.inference.spots import CARD, encoded, plate
from tests.line.marks import mark_model, marked

inspect = partial(inspect_passages, trigger="frame")


@pytest.fixture
def camera(monkeypatch):
    """An MJPEG camera. It shows `count` nodules, and drops its connections while that is None.

    Unless it is `frozen`, a mark that is no defect moves along its height.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if server.count is None:
                return
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            while (count := server.count) is not None:
                pixels = plate(count)
                server.mark += not server.frozen
                pixels[:, server.mark % 48 * 8 :][:, :8, 0] = 30
                data = encoded(pixels, ".jpg")
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(data)}\r\n\r\n"
                try:
                    self.wfile.write(head.encode() + data + b"\r\n")
                except OSError:
                    return
                time.sleep(0.005)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.count, server.address = 5, f"http://operator:secret@127.0.0.1:{server.server_port}/video?key=secret"
        server.frozen, server.mark = False, 0
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.count = None
        server.shutdown()


def test_a_lost_camera_is_one_error_and_the_run_goes_on(spot_model, camera, stop, tmp_path):
    def react(plate):
        if plate.count == 5:
            camera.count = None
        elif plate.error:
            threading.Timer(0.3, setattr, [camera, "count", 120]).start()
        else:
            stop.set()

    result = inspect(spot_model, camera.address, log=tmp_path / "line.sqlite", on_plate=react, stop=stop)
    assert [plate.grade for plate in result.plates][-3:] == ["Good", "Error", "Poor"]
    assert read_log(tmp_path / "line.sqlite")["Error"] == 1
    assert b"secret" not in (tmp_path / "line.sqlite").read_bytes()


def test_a_slow_model_skips_live_frames(spot_model, camera, stop, tmp_path):
    def slow(images):
        time.sleep(0.15)
        return spot_model.forward(images)

    result = inspect(Predictor(CARD, slow), camera.address, log=tmp_path / "line.sqlite", limit=5, stop=stop)
    numbers = [int(plate.file.rpartition("#")[2]) for plate in result.plates]
    assert result.skipped == numbers[-1] - 5 - result.repeated > 5


def test_a_camera_that_never_answers_is_named_without_its_password(spot_model, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"127.0.0.1:{closed.getsockname()[1]}/video"
        with pytest.raises(NoduleError, match=f"^http://{address}: does not answer"):
            inspect(spot_model, f"http://operator:secret@{address}", log=tmp_path / "line.sqlite")


def test_a_frozen_camera_is_one_plate_and_one_error(spot_model, camera, stop, tmp_path, monkeypatch):
    monkeypatch.setattr(each_picture, "FROZEN_S", 0.2)
    camera.frozen = True

    def thaw(plate):
        if plate.error:
            camera.count = 120

    result = inspect(spot_model, camera.address, log=tmp_path / "line.sqlite", limit=3, on_plate=thaw, stop=stop)
    assert [plate.grade for plate in result.plates] == ["Good", "Error", "Poor"]
    assert "frozen" in result.plates[1].error


class Webcam:
    """Stands in for a driver: it starts at its smallest size, and takes the nearest to what it is asked for."""

    SIZES = {cv2.CAP_PROP_FRAME_WIDTH: (384, 768, 1536), cv2.CAP_PROP_FRAME_HEIGHT: (288, 576, 1152)}  # noqa: RUF012

    def __init__(self, number):
        self.size = {side: sizes[0] for side, sizes in self.SIZES.items()}
        self.get = self.size.get

    def set(self, side, wanted):
        self.size[side] = min(self.SIZES[side], key=lambda size: abs(size - wanted))

    def read(self):
        time.sleep(0.01)
        return True, cv2.resize(plate(30, faint=1), list(self.size.values()), interpolation=cv2.INTER_NEAREST)

    def isOpened(self):
        return True

    def release(self):
        pass


@pytest.mark.parametrize(("resolution", "shape"), [(None, (1152, 1536, 3)), ("768x576", (576, 768, 3))])
def test_a_numbered_camera_opens_at_its_largest_size(spot_model, tmp_path, monkeypatch, resolution, shape):
    monkeypatch.setattr(cv2, "VideoCapture", Webcam)
    (graded,) = inspect(spot_model, 0, log=tmp_path / "line.sqlite", limit=1, resolution=resolution).plates
    assert np.shape(cv2.imread(graded.kept)) == shape
    with pytest.raises(NoduleError, match="Its nearest is 768x576"):
        inspect(spot_model, 0, log=tmp_path / "line.sqlite", resolution="800x600")


def test_a_slow_model_misses_no_plate_that_passes_a_camera(tmp_path, monkeypatch, stop):
    frames = list(conveyor([marked(count, size=(128, 104)) for count in (1, 2, 3)], (192, 144)))
    played = threading.Event()

    def read(_):
        if not frames:
            played.set()
            return False, None
        return True, frames.pop(0)[..., ::-1].copy()

    monkeypatch.setattr(cv2, "VideoCapture", type("Belt", (Webcam,), {"read": read}))
    result = inspect_passages(mark_model(), 0, log=tmp_path / "l", limit=3, on_plate=lambda _: played.wait(), stop=stop)
    assert [plate.count for plate in result.plates] == [1, 2, 3]


def test_a_basler_camera_on_its_emulator(spot_model, tmp_path, monkeypatch, stop):
    monkeypatch.setenv("PYLON_CAMEMU", "1")
    result = inspect(spot_model, "basler://emulator", log=tmp_path / "line.sqlite", limit=2, stop=stop)
    assert all(plate.file.startswith("basler://emulator#") and plate.brightness for plate in result.plates)
    assert len(result.plates) == 2
    with pytest.raises(NoduleError, match="serial numbers found are: 0815-0000"):
        inspect(spot_model, "basler://emulator/1234", log=tmp_path / "line.sqlite")
