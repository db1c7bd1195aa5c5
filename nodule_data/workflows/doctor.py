"""`doctor`: what is installed, what is missing and how to fix it."""

import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from typing import Literal

from msgspec import Struct

from nodule_data.system import extras
from nodule_data.system.findings import NoduleError
from nodule_data.system.parallel import cores

# What each part must be able to do. Our own packages come first where they switch a library's telemetry off.
# Each runs in a process of its own, since a broken library can take its process down. What it prints is shown.
_PROBES = {
    "base": "import cv2, hotcoco, lxml.etree, pandas, scipy; print('OpenCV', cv2.__version__)",
    "train": "import nodule_data.train.adapter, timm, torch, torchvision.ops, ultralytics\n"
    "from nodule_data.train.machine import find_machine\n"
    "print(f'torch {torch.__version__}, Ultralytics {ultralytics.__version__}; trains on {find_machine(None)}')",
    "review": "import fiftyone, psutil, rattler; print('FiftyOne', fiftyone.__version__)",
    "annotate": "import nodule_data.inference, labelme.__main__; print('Labelme', labelme.__version__)",
    "inspect": "import nodule_data.inference, av, openvino, watchdog\n"
    "print('OpenVINO', openvino.__version__.partition('-')[0])",
    "station": "import PySide6.QtWidgets; print('PySide6', PySide6.__version__)",
    "plant": "import asyncua, paho.mqtt.client, pymodbus; print('pymodbus', pymodbus.__version__)",
}
_PROBE_TIMEOUT_S = 180
_OPENCV_WHEELS = ("opencv-python", "opencv-contrib-python", "opencv-python-headless", "opencv-contrib-python-headless")
_LEAST_FREE_BYTES = 2**30


class Check(Struct, frozen=True):
    """Only `broken` is a failure: what is `missing` is optional, or fetched when it is first needed."""

    name: str
    status: Literal["ok", "missing", "warning", "broken"]
    detail: str
    remedy: str = ""


class Checkup(Struct, frozen=True):
    ok: bool
    checks: list[Check]

    def text(self) -> str:
        lines = []
        for check in self.checks:
            lines.append(f"{check.status:<8} {check.name:<14} {check.detail}")
            if check.remedy:
                lines.append(f"{'':<23} {check.remedy}")
        return "\n".join(lines)


def doctor(fetch: bool = False) -> Checkup:
    """Try each part. Nothing is downloaded, except a missing MongoDB with `fetch`."""
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {cores()} cores"
    with ThreadPoolExecutor(cores()) as pool:
        parts = dict(zip(_PROBES, pool.map(_check_part, _PROBES), strict=True))
    checks = [Check("nodule-data", "ok", f"{metadata.version('nodule-data')}, {system}"), *parts.values()]
    checks += _check_opencv()
    if parts["train"].status == "ok":
        checks += [*_check_gpu(), _check_weights()]
    if parts["review"].status == "ok":
        checks += [_check_database(fetch), _check_review_folder()]
    return Checkup(all(check.status != "broken" for check in checks), checks)


def _check_part(name: str) -> Check:
    install = "pip install ." if name == "base" else extras.install_line(name)
    if name != "base" and (missing := extras.missing_modules(name)):
        return Check(name, "missing", f"{', '.join(missing)} not installed", f"In the nodule-data folder: {install}")
    try:
        command = [sys.executable, "-P", "-c", _PROBES[name]]
        probe = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_PROBE_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return Check(name, "broken", f"did not load in {_PROBE_TIMEOUT_S} s", "Close other programs and try again.")
    last = (probe.stderr if probe.returncode else probe.stdout).strip().rpartition("\n")[2]
    if not probe.returncode:
        return Check(name, "ok", last)
    remedy = f"In the nodule-data folder: {install} --force-reinstall"
    if "cannot open shared object file" in last:
        remedy = "Install that system library. On Debian: apt install libgl1 libegl1 libglib2.0-0 libxkbcommon0"
    return Check(name, "broken", last or f"crashed with exit code {probe.returncode}", remedy)


def _check_opencv() -> list[Check]:
    wheels = [name for name in _OPENCV_WHEELS if any(metadata.distributions(name=name))]
    if len(wheels) < 2:
        return []
    detail = f"{' and '.join(wheels)} overwrite each other, and can break Labelme and the station"
    return [Check("opencv", "warning", detail, f"pip uninstall {' '.join(wheels)}; pip install opencv-python-headless")]


def _check_gpu() -> list[Check]:
    from nodule_data.train.unused_gpu import unused_gpu

    unused = unused_gpu()
    return [Check("gpu", "warning", unused.cause, unused.remedy)] if unused else []


def _check_weights() -> Check:
    from nodule_data.runs.recipe import Recipe
    from nodule_data.train.fit.pretrained import WEIGHTS_FOLDER, cached_backbone
    from nodule_data.train.models.table import build_network, model_spec

    name = str(build_network(model_spec(Recipe()), 1).backbone.pretrained)
    if path := cached_backbone(name):
        return Check("weights", "ok", str(path))
    remedy = f"The first `train` downloads them. Offline, set {WEIGHTS_FOLDER} to a folder with {name}.safetensors."
    return Check("weights", "missing", f"timm/{name} is not on this machine", remedy)


def _check_database(fetch: bool) -> Check:
    from nodule_data.review_app import database, mongod

    try:
        if not (fetch or os.environ.get(mongod.URI_VARIABLE) or mongod.installed_mongod()):
            remedy = f"The first `review` fetches one, as does `doctor --fetch`. Offline: {mongod.REMEDY}"
            return Check("mongodb", "missing", "no mongod found", remedy)
        with database.connect() as connection:
            version = connection.database.client.server_info()["version"]
        # The address is not shown: it may hold a password.
        where = f"at {mongod.URI_VARIABLE}" if os.environ.get(mongod.URI_VARIABLE) else mongod.installed_mongod()
        return Check("mongodb", "ok", f"{version}, {where}")
    except (NoduleError, OSError) as error:
        cause, _, remedy = str(error).partition(". ")
        return Check("mongodb", "broken", cause, remedy)


def _check_review_folder() -> Check:
    from nodule_data.review_app.database import FOLDER_VARIABLE, review_folder

    folder = review_folder()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    free, remedy = shutil.disk_usage(nearest).free, f"Set {FOLDER_VARIABLE} to a folder on a local disk with room."
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        return Check("review folder", "broken", f"{folder} cannot be written", remedy)
    detail = f"{folder}, {free / 2**30:,.1f} GB free"
    return (
        Check("review folder", "ok", detail)
        if free >= _LEAST_FREE_BYTES
        else Check("review folder", "warning", detail, remedy)
    )
