"""What a window needs of its environment."""

import os
import sys


def has_screen() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")))


def opencv_qt_variables() -> list[str]:
    """Importing opencv-python points Qt at its own plugins, which no other Qt can load."""
    return [name for name, value in os.environ.items() if name.startswith("QT_") and "cv2" in value]
