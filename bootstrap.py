"""Set up .venv in this folder, then run the demo or the tests. It needs only Python 3.11 to 3.14.

python bootstrap.py                 install everything
python bootstrap.py install EXTRAS  install only these extras, such as: station,plant
python bootstrap.py demo            install, then run the demo; further arguments go to `nodule-data demo`
python bootstrap.py test            install, then lint and test; further arguments go to pytest

NODULE_DATA_VENV names another folder than .venv.
"""

# This file keeps to the syntax of Python 3.6, so that an old Python gets as far as being told that it is too old.

import ast
import hashlib
import importlib.util
import os
import platform
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = Path(os.environ.get("NODULE_DATA_VENV") or ROOT / ".venv").absolute()
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / "python"
UV = "uv>=0.14,<0.15"  # its --torch-backend is a preview, which may change with any minor release
OLDEST_PYTHON, NEWEST_PYTHON = (3, 11), (3, 14)
EXTRAS_WITH_TORCH = {"train", "ray", "all", "dev"}
# Compiling these fails, after a long time. Without a wheel for this system, take an older release or say so.
NEVER_COMPILED = "av,imagecodecs,opencv-python-headless"
# uv reads none of pip's settings. Each is passed on as a variable, so that no password shows in a command line.
PIP_SETTINGS = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_INDEX",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "constraint": "UV_CONSTRAINT",
    "timeout": "UV_HTTP_TIMEOUT",
    "default-timeout": "UV_HTTP_TIMEOUT",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
}
# For the tests: a browser, a virtual screen and what Qt needs on it, and the means to watch a network namespace.
# For the line's: a broker and certificates.
DEBIAN_PACKAGES = """
chromium xvfb xauth xdotool iproute2 strace fonts-dejavu-core libdbus-1-3 libegl1 libgl1 libxcb-cursor0 libxcb-icccm4
libxcb-image0 libxcb-keysyms1 libxcb-render-util0 libxcb-shape0 libxcb-xinerama0 libxkbcommon-x11-0
mosquitto openssl
"""


def call(command, variables=None, **options):
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "DEBIAN_FRONTEND": "noninteractive"}
    environment["PATH"] = f"{PROGRAMS}{os.pathsep}{environment.get('PATH', '')}"
    environment.update(variables or {})
    return subprocess.run([str(part) for part in command], cwd=ROOT, env=environment, **options)


def run(*command, variables=None, failure=None):
    """Stop if the command fails: with the sentence `failure`, or else with its exit code."""
    print("+", *command, flush=True)
    code = call(command, variables).returncode
    if code:
        sys.exit(failure or code)


def this_system():
    """As the names of wheels have it. It is this Python's, so an Intel Python on an Apple chip counts as Intel."""
    if sys.platform == "darwin":
        return f"macos-{platform.mac_ver()[0].partition('.')[0]}-{platform.machine()}"
    return sysconfig.get_platform()


def refusal(python, system, extras):
    """Why the extras cannot be installed with that Python on that system, or None."""
    if not OLDEST_PYTHON <= python <= NEWEST_PYTHON:
        this, oldest, newest = (f"{major}.{minor}" for major, minor in (python, OLDEST_PYTHON, NEWEST_PYTHON))
        return f"This is Python {this}, and nodule-data needs {oldest} to {newest}. Run this file with Python {newest}."
    if system.startswith("win") and system != "win-amd64":
        return "On Windows, nodule-data needs the 64-bit Python for Intel and AMD (x64). Install that Python."
    if system.startswith("macos"):
        _, release, chip = system.split("-")
        if int(release) < 14:
            return "On a Mac, nodule-data needs macOS 14 or newer. docs/install.md says what works on macOS 13."
        if chip != "arm64" and EXTRAS_WITH_TORCH & set(extras):
            return (
                "Training needs PyTorch, which on a Mac needs an Apple chip and a Python made for it. "
                "For the other commands, run: python3 bootstrap.py install review,station,plant"
            )
    elif system not in ("win-amd64", "linux-x86_64", "linux-aarch64"):
        return f"nodule-data needs 64-bit Windows, Linux or macOS. This Python is for {system}."
    return None


def pip_settings(python):
    """What `pip install` would use: its variables, then the [install] part of its files, then the [global] part."""
    command = [python, "-m", "pip", "config", "list"]
    listing = call(command, {"PYTHONIOENCODING": "utf-8"}, capture_output=True, encoding="utf-8").stdout
    found = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    return {
        key[len(part) :]: ast.literal_eval(value)
        for part in ("global.", "install.", ":env:.")
        for key, value in found.items()
        if key.startswith(part)
    }


def uv_variables(pip):
    """pip's settings, as uv reads them. A variable that is set for uv already stays."""
    # pip passes over a folder that is missing, such as a network drive. uv would stop.
    links = [link for link in pip.get("find-links", "").split() if "://" in link or os.path.exists(link)]
    lists = {key: " ".join(pip.get(key, "").split()) for key in ("extra-index-url", "trusted-host", "constraint")}
    pip = {**pip, **lists, "find-links": ",".join(links)}
    variables = {name: pip[key] for key, name in PIP_SETTINGS.items() if pip.get(key)}
    variables["UV_SYSTEM_CERTS"] = "1"  # like pip, trust a certificate that the factory has put in the system
    if "UV_INDEX" in variables or "UV_FIND_LINKS" in variables:
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # like pip, take the newest release in any of them
    variables = {name: value for name, value in variables.items() if not (name[:3] == "UV_" and name in os.environ)}
    if pip.get("proxy"):
        variables["HTTP_PROXY"] = variables["HTTPS_PROXY"] = pip["proxy"]
    return variables


def torch_options(command, variables, offline):
    """The build of torch that fits this machine, from PyTorch's own index. If that fails, the usual index's."""
    if sys.platform == "darwin" or "UV_TORCH_BACKEND" in os.environ:  # a Mac has only one build
        return []
    nvidia = shutil.which("nvidia-smi")
    # Not always `auto`: for Intel's graphics it takes a large build that training does not use.
    backend = ["--torch-backend", "auto" if nvidia else "cpu"]
    trial = [*command, *backend, "--dry-run"]
    if not offline and not call(trial, {**variables, "UV_HTTP_RETRIES": "0"}, capture_output=True).returncode:
        return backend
    print("PyTorch's own index gave no torch for this machine, so torch comes from the usual index.")
    if nvidia and os.name == "nt":
        print("That torch cannot use your NVIDIA GPU. Afterwards, `nodule-data doctor` shows how to change it.")
    if nvidia or os.name == "nt":
        return []
    print("That torch does not start without NVIDIA's libraries (3 GB), although this machine has no NVIDIA GPU.")
    unused = VENV / "not-installed.txt"
    unused.write_text("triton\n")  # torch's compiler for GPUs, 0.9 GB
    return ["--excludes", os.path.relpath(unused, ROOT)]  # uv would split a path at its spaces


def install_uv():
    if not importlib.util.find_spec("ensurepip"):
        sys.exit("This Python has no `venv` part. On Debian and Ubuntu, run: sudo apt install python3-venv")
    if not shutil.which("pip", path=PROGRAMS):
        run(sys.executable, "-m", "venv", VENV)
    failure = "pip could not fetch uv, the installer. Check the network, and pip's index and proxy: pip config list"
    run(PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", UV, failure=failure)


def install(extras="all"):
    """Does nothing if these extras were installed from this pyproject.toml before."""
    names = extras.replace(" ", "").split(",")
    reason = refusal(sys.version_info[:2], this_system(), names)
    if reason:
        sys.exit(reason)
    project = (ROOT / "pyproject.toml").read_bytes()
    known = importlib.import_module("tomllib").loads(project.decode())["project"]["optional-dependencies"]
    if not set(names) <= set(known):
        sys.exit(f"{extras}: choose from {', '.join(known)}.")
    stamp, digest = VENV / f"installed-{'-'.join(names)}", hashlib.sha256(project).hexdigest()
    if stamp.exists() and stamp.read_text() == digest:
        return
    install_uv()
    pip = pip_settings(PYTHON)
    variables, offline = uv_variables(pip), pip.get("no-index", "").lower() in ("1", "true", "yes", "on")
    command = [PROGRAMS / "uv", "pip", "install", "--python", VENV, "--editable", f".[{','.join(names)}]"]
    command += ["--only-binary", NEVER_COMPILED, *["--no-index"] * offline]
    if EXTRAS_WITH_TORCH & set(names):
        command += torch_options(command, variables, offline)
    failure = (
        "The packages could not be installed: the lines above say why. docs/install.md lists what each system has."
    )
    run(*command, variables=variables, failure=failure)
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
    install("dev")
    install_system_packages()
    run(PROGRAMS / "ruff", "check")
    run(PROGRAMS / "ruff", "format", "--check")
    run(PROGRAMS / "lint-imports")
    run(PROGRAMS / "mypy")
    run(PYTHON, "-m", "pytest", "--numprocesses=2", "--dist=loadfile", *arguments)


def main(task="install", *arguments):
    if task == "test":
        test(arguments)
    elif task == "demo":
        install()
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the demo, which stops what it started
        run(PYTHON, "-m", "nodule_data", "demo", "demo", *arguments)
    elif task == "install":
        install(",".join(arguments) or "all")
        print(f"Installed. The command is {PROGRAMS / 'nodule-data'}")
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
