"""A helper program that must not outlive the command which started it, even if that is killed."""

import os
import threading
import time
from contextlib import suppress

_LOOK_EVERY_S = 0.5


def end_with(pid: int) -> None:
    """Exit soon after that process is gone."""

    def watch() -> None:
        time.sleep(_LOOK_EVERY_S)
        import psutil  # only now, so that a short job does not wait for it

        with suppress(psutil.Error):
            parent = psutil.Process(pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_LOOK_EVERY_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
