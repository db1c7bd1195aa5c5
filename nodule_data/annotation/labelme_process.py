"""Labelme as a separate process, with settings of its own."""

import os
import shutil
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import platformdirs
import yaml

from nodule_data.annotation.fix_folder import Sent
from nodule_data.system import extras
from nodule_data.system.findings import NoduleError
from nodule_data.system.screen import opencv_qt_variables

# Labels are cool colours and suggestions warm ones.
_LABELS = ((0, 220, 90), (0, 200, 255), (70, 120, 255), (170, 255, 200), (0, 150, 140), (180, 200, 255))
_SUGGESTIONS = {
    "missing": (255, 0, 200),
    "badly_placed": (255, 200, 0),
    "wrong_class": (255, 130, 0),
    "spurious": (255, 30, 30),
}


def labelme_command() -> list[str]:
    """The `annotate` extra's Labelme, else one on PATH."""
    if extras.missing_modules("annotate") and (found := shutil.which("labelme")):
        return [found]
    extras.require("annotate")
    return [sys.executable, "-P", "-m", "labelme"]


def open_labelme(folder: Path, sent: Sent) -> None:
    """Returns when the window is closed."""
    colours = {s.shown_as: _SUGGESTIONS[s.kind] for page in sent.pages for s in page.suggestions}
    command = [*labelme_command(), str(folder.resolve()), "--logger-level", "warning", "--config"]
    with _running(command, folder, _settings(sent.data.classes, colours)) as window:
        window.wait()


def labelme_with_done_key(folder: Path, classes: Sequence[str]) -> AbstractContextManager[subprocess.Popen[bytes]]:
    """The window of `label`."""
    command = [sys.executable, "-P", "-m", "nodule_data.annotation.done_window", str(os.getpid())]
    return _running(command, folder, _settings(classes, {}) | {"with_image_data": False})


@contextmanager
def _running(command: list[str], folder: Path, settings: dict[str, Any]) -> Iterator[subprocess.Popen[bytes]]:
    """`command` gets the path of the settings as its last word."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        tempfile.TemporaryFile("w+", errors="replace") as errors,
    ):
        config = Path(scratch, "labelmerc")
        # All in quotes: Labelme 7 reads YAML 1.2, in which a class named 08 would be a number.
        config.write_text(yaml.safe_dump(settings, default_style='"'), "ascii")
        with subprocess.Popen(
            [*command, str(config)], cwd=folder, env=_environment(), stdout=subprocess.DEVNULL, stderr=errors
        ) as window:
            try:
                yield window
            finally:
                window.kill()
        errors.seek(0)
        if window.returncode:
            cause = _cause(window.returncode, errors.read())
            raise NoduleError(f"{folder}: is written, but Labelme stopped ({cause}). Open the folder in any Labelme.")


def _cause(code: int, errors: str) -> str:
    if "no Qt platform plugin" in errors:
        return "Qt cannot open a window. On Debian or Ubuntu, run: apt install libxcb-cursor0 libxcb-xinerama0"
    return " ".join([f"exit code {code}.", *errors.strip().splitlines()[-3:]])


def _own_file() -> Path:
    return Path("~/.labelmerc").expanduser()


def _settings(classes: Sequence[str], suggestions: dict[str, tuple[int, int, int]]) -> dict[str, Any]:
    """The user's shortcuts and layout, with this folder's classes and colours."""
    try:
        own = yaml.safe_load(_own_file().read_bytes())
    except (OSError, yaml.YAMLError):
        own = None
    colours = dict(zip(classes, cycle(_LABELS), strict=False)) | suggestions
    return {
        # With Labelme's defaults the handles hide a small defect, and every click on it grabs one of them.
        "shape": {"point_size": 4},
        "epsilon": 4.0,
        **(own if isinstance(own, dict) else {}),
        "labels": list(classes),
        "flags": None,
        "label_flags": None,  # with any set, the label dialog drops the flags that a shape has
        "validate_label": None,
        "shape_color": "manual",
        "label_colors": {label: list(colour) for label, colour in colours.items()},
        "auto_save": True,
        "keep_prev": False,  # it would copy the last image's labels on to a good one
        "file_search": None,
    }


def _environment() -> dict[str, str]:
    """Labelme saves its window's state, and makes a `.labelmerc` if there is none: both go to a folder of ours."""
    env = {name: os.environ[name] for name in os.environ.keys() - opencv_qt_variables()}
    env["ORT_DISABLE_TELEMETRY"] = "1"  # Labelme loads ONNX Runtime, which would report home
    home = platformdirs.user_state_path("nodule-data", False, ensure_exists=True) / "labelme"
    home.mkdir(exist_ok=True)
    if sys.platform == "linux":
        env["XDG_CONFIG_HOME"] = str(home)
        input_method = platformdirs.user_config_path("ibus")
        if input_method.is_dir() and not os.path.lexists(home / "ibus"):
            (home / "ibus").symlink_to(input_method)
    if not _own_file().exists():
        env.setdefault("XAUTHORITY", str(Path("~/.Xauthority").expanduser()))
        env.setdefault("PYTHONUSERBASE", site.getuserbase())
        env["HOME"] = env["USERPROFILE"] = str(home)
    return env
