"""A real broker and a web server on loopback, for the line to deliver to."""

import json
import shutil
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


def without_repeats(messages):
    return list({message["key"]: message["id"] for message in list(messages)}.values())


class Broker:
    """Mosquitto, with a subscriber whose session outlasts a restart."""

    def __init__(self, folder, settings=""):
        self.port, self.messages, self._settings = free_port(), [], folder / "mosquitto.conf"
        self._settings.write_text(
            f"per_listener_settings true\nuser root\npersistence true\npersistence_location {folder}/\n"
            f"max_queued_messages 0\nlistener {self.port} 127.0.0.1\nallow_anonymous true\n{settings}"
        )
        self._client = Client(CallbackAPIVersion.VERSION2, "mes", clean_session=False)
        self._client.on_message = lambda _client, _data, message: self.messages.append(json.loads(message.payload))
        self._client.reconnect_delay_set(0.1, 0.1)

    def __enter__(self):
        self.start()
        subscribed = threading.Event()
        self._client.on_subscribe = lambda *_: subscribed.set()
        self._client.connect("127.0.0.1", self.port)
        self._client.subscribe("#", 1)
        self._client.loop_start()
        assert subscribed.wait(60)
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()
        self.stop()

    def start(self):
        self._process = subprocess.Popen([MOSQUITTO, "-c", self._settings], stderr=subprocess.DEVNULL)
        wait(self._answers)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def _answers(self):
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))


class WebServer(ThreadingHTTPServer):
    """While `answering` is not set it hangs, and then drops the request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.messages, self.answering, self.status = [], threading.Event(), 204
        self.answering.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05]).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """The line is killed in mid-request."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.server.answering.is_set():
            self.server.answering.wait()
            return
        self.server.messages.append(message | {"headers": dict(self.headers)})
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass
