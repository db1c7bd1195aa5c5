"""`bootstrap.py` on a fresh clone with empty caches: this commit beside an earlier one."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import print_table, run
from bootstrap import ROOT

RELEASE = "e25d95f"  # 0.1.0


def set_up(commit: str) -> tuple[float, float]:
    """Seconds, and the environment's gigabytes."""
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "clone")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run(["git", "-c", "advice.detachedHead=false", "checkout", "--quiet", commit], cwd=clone, check=True)
        os.environ.update(PIP_CACHE_DIR=str(Path(scratch, "pip")), UV_CACHE_DIR=str(Path(scratch, "uv")))
        seconds = run([sys._base_executable, clone / "bootstrap.py"]).seconds
        return seconds, sum(path.lstat().st_size for path in (clone / ".venv").rglob("*")) / 10**9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commits", nargs="*", default=["HEAD", RELEASE])
    os.environ.pop("NODULE_DATA_VENV", None)
    print_table(("Commit", "Seconds", "GB"), [(commit, *set_up(commit)) for commit in parser.parse_args().commits])


if __name__ == "__main__":
    main()
