"""Watched folders, and streams from a server that the test starts on loopback."""

import shutil
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nodule_data.inference.detector import Detector
from nodule_data.line.inspect import inspect
from nodule_data.line.log import read_log
from nodule_data.line.sources import files, video
from nodule_data.line.sources.files import watched_frames
from nodule_data.system.findings import NoduleError
from tests.inference.spots import CARD, encoded, plate


@pytest.fixture
def stop(monkeypatch):
    """Ends a source that would otherwise hang a failing test."""
    monkeypatch.setattr(files, "SETTLE_S", 0.1)
    monkeypatch.setattr(video, "RETRY_S", 0.05)
    event = threading.Event()
    timer = threading.Timer(60, event.set)
    timer.start()
    yield event
    timer.cancel()


@pytest.mark.parametrize(("extension", "reserved"), [(".jpg", False), (".jpg", True), (".bmp", True)])
def test_a_file_is_read_once_it_is_whole_and_again_if_rewritten(tmp_path, stop, extension, reserved):
    data, path = encoded(plate(9), extension), tmp_path / f"a{extension}"
    path.write_bytes(data[:2000].ljust(len(data) * reserved, b"\0"))
    threading.Timer(0.6, path.write_bytes, [data]).start()
    source = watched_frames(CARD, str(tmp_path), stop, lambda _: False)
    first = next(source)
    assert (first.error, first.size) == (None, (384, 288))
    assert first.pixels[12, 12, 0] > 200  # the first nodule
    path.write_bytes(encoded(plate(9)[:100], extension))
    assert next(source).size == (384, 100)
    (tmp_path / "b.png").write_bytes(encoded(plate(1)))
    assert next(source).name.endswith("b.png")


def test_a_file_that_stays_broken_and_a_folder_that_goes_are_errors(tmp_path, stop):
    folder = tmp_path / "in"
    folder.mkdir()
    (folder / "a.jpg").write_bytes(encoded(plate(9), ".jpg")[:2000])
    source = watched_frames(CARD, str(folder), stop, lambda _: False, patience=0.3)
    assert "cannot be read" in next(source).error
    shutil.rmtree(folder)
    assert "folder is gone" in next(source).error
    folder.mkdir()
    (folder / "b.png").write_bytes(encoded(plate(1)))
    assert next(source).error is None


@pytest.fixture
def camera(monkeypatch):
    """An MJPEG camera. It shows `count` nodules, and drops its connections while that is None."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if server.count is None:
                return
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            while (count := server.count) is not None:
                data = encoded(plate(count), ".jpg")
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

    result = inspect(Detector(CARD, slow), camera.address, log=tmp_path / "line.sqlite", limit=5, stop=stop)
    numbers = [int(plate.file.rpartition("#")[2]) for plate in result.plates]
    assert result.skipped == numbers[-1] - 5 > 5


def test_a_camera_that_never_answers_is_named_without_its_password(spot_model, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"127.0.0.1:{closed.getsockname()[1]}/video"
        with pytest.raises(NoduleError, match=f"^http://{address}: does not answer"):
            inspect(spot_model, f"http://operator:secret@{address}", log=tmp_path / "line.sqlite")
