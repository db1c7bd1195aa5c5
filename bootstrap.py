"""Set up .venv in this folder, then run the demo or the tests. It needs only Python 3.11 or newer.

python bootstrap.py            install everything
python bootstrap.py demo       install, then run the demo; further arguments go to `nodule-data demo`
python bootstrap.py test       install, then lint and test; further arguments go to pytest
"""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / "python"
# For the tests: a browser, a virtual screen and what Qt needs on it, and the means to watch a network namespace.
# For the line's: a broker and certificates.
DEBIAN_PACKAGES = """
chromium xvfb xauth xdotool iproute2 strace fonts-dejavu-core libdbus-1-3 libegl1 libgl1 libxcb-cursor0 libxcb-icccm4
libxcb-image0 libxcb-keysyms1 libxcb-render-util0 libxcb-shape0 libxcb-xinerama0 libxkbcommon-x11-0
mosquitto openssl
"""


def run(*command):
    print("+", *command, flush=True)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "DEBIAN_FRONTEND": "noninteractive"}
    environment["PATH"] = f"{PROGRAMS}{os.pathsep}{environment.get('PATH', '')}"
    if code := subprocess.call([str(part) for part in command], cwd=ROOT, env=environment):
        sys.exit(code)


def install(extra):
    """Does nothing if this extra was installed from this pyproject.toml before."""
    stamp = VENV / f"installed-{extra}"
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == digest:
        return
    if not (VENV / "pyvenv.cfg").exists():
        run(sys.executable, "-m", "venv", VENV)
    # Python compiles the few modules that get imported, when they are. Compiling all of them takes minutes.
    run(PYTHON, "-m", "pip", "install", "--no-compile", "--editable", f".[{extra}]")
    stamp.write_text(digest)


def install_system_packages():
    """Only as root on Debian, as in CI. Elsewhere, tests that lack a program skip and name it."""
    if not (shutil.which("apt-get") and os.geteuid() == 0):
        return
    packages = DEBIAN_PACKAGES.split()
    if subprocess.run(["dpkg", "--status", *packages], capture_output=True).returncode:
        run("apt-get", "update")
        run("apt-get", "install", "--yes", "--no-install-recommends", *packages)


def test(arguments):
    install_system_packages()
    install("dev")
    run(PROGRAMS / "ruff", "check")
    run(PROGRAMS / "ruff", "format", "--check")
    run(PROGRAMS / "lint-imports")
    run(PROGRAMS / "mypy")
    run(PYTHON, "-m", "pytest", "--numprocesses=2", "--dist=loadfile", *arguments)


def main(task="install", *arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("nodule-data needs Python 3.11 or newer.")
    if task == "test":
        test(arguments)
    elif task == "demo":
        install("all")
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the demo, which stops what it started
        run(PYTHON, "-m", "nodule_data", "demo", "demo", *arguments)
    elif task == "install":
        install("all")
        print(f"Installed. The command is {PROGRAMS / 'nodule-data'}")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
