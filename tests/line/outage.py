"""A line that is killed while its broker is stopped and its webhook hangs. The benchmark plays it at full size."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

from nodule_data.line.inspect import inspect
from nodule_data.line.log import LineLog, read_log
from tests.line.marks import line_file, mark_model, marked
from tests.line.receivers import Broker, WebServer, wait, without_repeats


def pictures(first=1):
    plates = [marked(count, size=(64, 48)) for count in range(4)]
    return ((f"P{number}", plates[number % 4]) for number in itertools.count(first))


def play(folder, total):
    """The messages that each receiver got."""
    log = folder / "line.sqlite"
    with Broker(folder) as broker, WebServer() as web:
        outputs = [f"mqtt = '127.0.0.1:{broker.port}'", f"webhook = '127.0.0.1:{web.server_port}'", "jsonl = 'p.jsonl'"]
        setup = line_file(folder, "log = 'line.sqlite'\n" + "".join(f"[[output]]\n{text}\n" for text in outputs))
        command = [sys.executable, "-m", "tests.line.outage", setup]
        with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=Path(__file__).parents[2]) as line:
            try:
                line.stdin.write(b"." * (total // 4))
                line.stdin.flush()
                wait(lambda: min(len(broker.messages), len(web.messages)) >= total // 8, 300)
                broker.stop()
                web.answering.clear()
                line.stdin.write(b"." * (total // 2))
                line.stdin.flush()
                wait(lambda: sum(read_log(log).values()) >= total // 2, 300)  # grading goes on
            finally:
                line.kill()
        broker.start()
        web.answering.set()
        with LineLog(log) as logbook:
            done = logbook.last_number()
        inspect(mark_model(64), pictures(done + 1), line=setup, limit=total - done)
        wait(lambda: len(without_repeats(broker.messages)) == total)
        lines = list(map(json.loads, (folder / "p.jsonl").read_bytes().splitlines()))
        return {"mqtt": broker.messages, "webhook": web.messages, "jsonl": lines}


if __name__ == "__main__":
    on_demand = (picture for picture in pictures() if sys.stdin.buffer.read(1) or sys.exit())
    inspect(mark_model(64), on_demand, line=sys.argv[1])
