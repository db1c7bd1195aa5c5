"""What the benchmarks share: timing whole processes, and peers in environments of their own."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SCRATCH = Path(tempfile.gettempdir()) / "nodule-data-benchmarks"
NODULE_DATA = (sys.executable, "-m", "nodule_data")
Command = Sequence[str | os.PathLike[str]]


class Timing(NamedTuple):
    seconds: float
    peak_mb: float  # proportional set size of the process and its workers together; NaN if not watched
    stdout: str


def _memory_mb(pid: int) -> float:
    try:
        process = psutil.Process(pid)
        members = [member.memory_full_info() for member in (process, *process.children(recursive=True))]
    except psutil.Error:
        return 0.0
    return sum(getattr(member, "pss", member.rss) for member in members) / 2**20


def run(command: Command, memory: bool = False, codes: Sequence[int] = (0,)) -> Timing:
    """Run one whole process. Watching its memory takes CPU time, so time a short one in another run."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode cached too
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start, peak = time.perf_counter(), 0.0 if memory else float("nan")
        process = subprocess.Popen([str(part) for part in command], stdout=out, stderr=err, env=environment)
        while memory and process.poll() is None:
            peak = max(peak, _memory_mb(process.pid))
            time.sleep(max(0.02, (time.perf_counter() - start) / 200))
        process.wait()
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        if process.returncode not in codes:
            raise RuntimeError(f"{command} exited with {process.returncode}:\n{err.read()[-2000:]}")
        return Timing(seconds, peak, out.read())


def best_of(
    command: Command, repeats: int = 3, before: Callable[[], object] = lambda: None, codes: Sequence[int] = (0,)
) -> Timing:
    """The fastest of several runs. `before` is not timed: use it to clear the output."""
    timings = []
    for _ in range(repeats):
        before()
        timings.append(run(command, codes=codes))
    return min(timings)


def peer_environment(name: str, *requirements: str) -> Path:
    """The folder of programs of an environment that holds `requirements` from PyPI."""
    folder = SCRATCH / f"venv-{name}"
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([programs / "python", "-m", "pip", "install", "-q", *requirements], check=True)
        (folder / "ready").touch()
    return programs


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
