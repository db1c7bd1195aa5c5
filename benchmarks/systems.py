"""Which extras resolve on which system, with no compiler. Nothing is installed or run."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

from benchmarks.harness import print_table

PROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"
PYTHONS = ("3.11", "3.14")
# uv's name for the system, and the release of macOS.
SYSTEMS = {
    "Windows": ("x86_64-pc-windows-msvc", ""),
    "Linux, glibc 2.28": ("x86_64-manylinux_2_28", ""),
    "Linux on Arm, glibc 2.39": ("aarch64-manylinux_2_39", ""),
    "macOS 14, Apple": ("aarch64-apple-darwin", "14.0"),
    "macOS 13, Apple": ("aarch64-apple-darwin", "13.0"),
    "macOS 14, Intel": ("x86_64-apple-darwin", "14.0"),
    "macOS 13, Intel": ("x86_64-apple-darwin", "13.0"),
}
PLAIN_PYTHON = ("fiftyone-db", "glob2", "pymongo")  # these may have no wheel, and need no compiler


def resolves(extra: str, python: str, system: str, macos: str) -> bool:
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", str(PROJECT), "--only-binary", ":all:"]
    command += [f"--no-binary={name}" for name in PLAIN_PYTHON]
    command += ["--python-version", python, "--python-platform", system, *["--extra", extra] * (extra != "base")]
    result = subprocess.run(command, env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": macos}, capture_output=True)
    if result.returncode and b"No solution found" not in result.stderr:
        raise RuntimeError(result.stderr.decode())
    return not result.returncode


def lacking(python: str, system: str, macos: str) -> str:
    if resolves("dev", python, system, macos):  # it holds every other extra
        return "none"
    extras = ["base", *tomllib.loads(PROJECT.read_text("utf-8"))["project"]["optional-dependencies"]]
    failed = [extra for extra in extras if extra not in ("all", "dev") and not resolves(extra, python, system, macos)]
    return ", ".join(failed) or "dev"


def main() -> None:
    rows = [(name, *(lacking(python, *system) for python in PYTHONS)) for name, system in SYSTEMS.items()]
    print_table(("System", *(f"Cannot, on Python {python}" for python in PYTHONS)), rows)


if __name__ == "__main__":
    main()
