"""An NVIDIA GPU that the installed torch cannot use, and the line that fixes it."""

import logging
import os
import shutil
import subprocess
import sys
from functools import cache
from typing import NamedTuple

import torch

log = logging.getLogger(__name__)

_ASK_DRIVER = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
_DRIVER_TIMEOUT_S = 20
# uv picks the build that fits the driver.
REINSTALL = "--torch-backend auto --reinstall-package torch --reinstall-package torchvision torch torchvision"


class UnusedGpu(NamedTuple):
    cause: str
    remedy: str


def unused_gpu() -> UnusedGpu | None:
    """None also if the user has hidden the GPUs."""
    if torch.cuda.is_available() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (name := _first_gpu()):
        return None
    if not torch.version.cuda:
        return UnusedGpu(f"{name} is not used: torch {torch.__version__} is a build for the CPU", f"Run: {_fix()}")
    cause = f"{name} is not used: torch {torch.__version__} cannot start CUDA {torch.version.cuda} with its driver"
    return UnusedGpu(cause, f"Update the NVIDIA driver, or run: {_fix()}")


@cache
def warn_once() -> None:
    if unused := unused_gpu():
        log.warning("%s, so training is slow.\n%s", *unused)


def _first_gpu() -> str:
    try:
        answer = subprocess.run(_ASK_DRIVER, capture_output=True, check=True, timeout=_DRIVER_TIMEOUT_S)
    except (OSError, subprocess.SubprocessError):
        return ""
    return answer.stdout.decode(errors="replace").partition("\n")[0].strip()


def _fix() -> str:
    line = f'uv pip install --python "{sys.executable}" {REINSTALL}'
    return line if shutil.which("uv") else f"pip install uv, and then: {line}"
