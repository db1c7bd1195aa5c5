"""The pace of training on an idle machine, and beside a program that keeps one core busy.

python -m benchmarks.busy_pc neu-det --minutes 3
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import DATA, NODULE_DATA, print_table, run


def train(data: Path, minutes: float) -> tuple[float, float]:
    """The epochs that the budget allowed, and the seconds of the whole command."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "run")
        timing = run([*NODULE_DATA, "train", data, "--out", out, "--minutes", str(minutes), "--device", "cpu"])
        return pd.read_csv(out / "history.csv").epoch.max(), timing.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("set")
    parser.add_argument("--minutes", type=float, default=3)
    args = parser.parse_args()
    idle = train(DATA / args.set, args.minutes)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            busy = train(DATA / args.set, args.minutes)
        finally:
            other.kill()
    rows = [(name, *figures, figures[0] / idle[0]) for name, figures in (("Idle", idle), ("One core busy", busy))]
    print_table(("Machine", "Epochs", "Seconds", "Share of the idle pace"), rows)


if __name__ == "__main__":
    main()
