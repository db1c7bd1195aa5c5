"""The pace of training on an idle machine, and beside a program that keeps one core busy.

python -m benchmarks.busy_pc neu-det --minutes 3
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.accuracy import KEYS
from benchmarks.harness import DATA, NODULE_DATA, print_table, run


def train(data: Path, minutes: float) -> tuple[float, float, str]:
    """The epochs that the budget allowed, the seconds of the whole command, and the scores on test."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "run")
        flags = ["--minutes", str(minutes), "--device", "cpu", "--json"]
        timing = run([*NODULE_DATA, "train", data, "--out", out, *flags])
        test = json.loads(timing.stdout)["test"]
        scores = ", ".join(f"{key} {test[key]:.3f}" for key in KEYS)
        return pd.read_csv(out / "history.csv").epoch.max(), timing.seconds, scores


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
    print_table(("Machine", "Epochs", "Seconds", "Test", "Share of the idle pace"), rows)


if __name__ == "__main__":
    main()
