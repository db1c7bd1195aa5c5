"""Plates that arrive when the broker is stopped, the webhook hangs and the line is killed. It needs mosquitto.

python -m benchmarks.line_outage [--plates 10000]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.harness import print_table
from tests.line.outage import play
from tests.line.receivers import without_repeats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plates", type=int, default=10_000)
    total = parser.parse_args().plates
    wanted, rows = [f"P{number}" for number in range(1, total + 1)], []
    with tempfile.TemporaryDirectory() as folder:
        for receiver, messages in play(Path(folder), total).items():
            ids = without_repeats(messages)
            rows.append((receiver, len(ids), len(set(wanted) - set(ids)), len(messages) - len(ids), str(ids == wanted)))
    print_table(("Receiver", "Plates", "Lost", "Repeats", "In order"), rows)


if __name__ == "__main__":
    main()
