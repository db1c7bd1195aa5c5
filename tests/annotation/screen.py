"""Real Labelme on a virtual screen, driven by mouse and keyboard."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import psutil
from PIL import ImageGrab

LABEL_DIALOG = "(?i)^(labelme|shape label)$"  # its title in Labelme 6 and in 7


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


class Screen:
    def __init__(self, display, home):
        self.display = display
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "QT_"))}
        self.env |= {"DISPLAY": display, "HOME": str(home), "LANG": "C.UTF-8"}

    def do(self, *words):
        result = subprocess.run(["xdotool", *map(str, words)], env=self.env, capture_output=True, text=True)
        return result.stdout.strip()

    def window(self, title, process, seconds=60):
        def shown():
            assert process.poll() is None, "Labelme has stopped"
            windows = self.do("search", "--onlyvisible", "--name", ".*").split()
            return next((window for window in windows if re.search(title, self.do("getwindowname", window))), None)

        return wait_for(shown, seconds)

    def picture(self):
        return ImageGrab.grab(xdisplay=self.display)

    def find(self, colour):
        """The corners of what has that colour on the screen."""
        ys, xs = np.nonzero((np.asarray(self.picture()) == colour).all(2))
        return (xs.min(), ys.min(), xs.max(), ys.max()) if len(xs) > 1000 else None

    def command(self, *arguments):
        return self.python("-m", "nodule_data", *arguments)

    @contextmanager
    def python(self, *arguments):
        command = [sys.executable, *map(str, arguments)]
        with psutil.Popen(command, env=self.env) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    for member in [*process.children(recursive=True), process]:
                        member.kill()


@contextmanager
def virtual_screen(home, size="1280x800"):
    # A reset, after each xdotool that was its only client, would turn away a program that is just starting.
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", f"{size}x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield Screen(f":{server.stdout.readline().strip()}", home)
        finally:
            server.terminate()
