"""Commands and scripts in forks of one process that has imported the heavy libraries: a fresh one takes seconds.

Only Linux forks safely. Elsewhere each one gets a fresh process.
"""

import importlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

TRAINING = ("nodule_data.train.fit.team", "nodule_data.train.fit.finish", "timm", "nncf", "matplotlib.figure")
CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir"}
COMMAND = "from nodule_data.cli.main import main; main()"
KILL = 9


class Ended(NamedTuple):
    code: int
    stdout: str
    stderr: str
    changes: int  # that it made to the disk

    @property
    def killed(self):
        return self.code == (KILL if os.name == "nt" else -KILL)


@contextmanager
def forking(*modules, prefix=()):
    """Yields a function that runs `nodule-data *args`, or a `script`. `kill_at` counts its changes to the disk."""
    if sys.platform != "linux":
        yield partial(_run, _in_fresh_process)
        return
    command = [*prefix, sys.executable, __file__, *modules]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as server:
        run = partial(_run, partial(_in_fork, server))
        run.pid = server.pid
        yield run


def _run(start, *args, script=COMMAND, cwd=".", env=None, kill_at=None, power_cut=False):
    job = {"args": args, "script": script, "cwd": cwd, "env": env, "kill_at": kill_at, "power_cut": power_cut}
    ended = start(json.dumps(job, default=str))
    assert "Traceback" not in ended.stderr, ended.stderr
    return ended


def _in_fork(server, job):
    print(job, file=server.stdin, flush=True)
    reply = server.stdout.readline()
    assert reply, server.stderr.read()
    return Ended(*json.loads(reply))


def _in_fresh_process(job):
    with tempfile.TemporaryDirectory() as folder:
        tally = Path(folder, "tally")
        command = [sys.executable, __file__, tally]
        done = subprocess.run(command, input=job, capture_output=True, text=True, errors="replace")
        return Ended(done.returncode, done.stdout, done.stderr, tally.stat().st_size)


def _child(tally, args, script, cwd, env, kill_at, power_cut):
    steps = itertools.count()

    def hook(event, details):
        writes = event == "open" and isinstance(details[1], str) and set(details[1]) & set("wx")
        # Not the bytecode that a fresh install caches, which is written through a file descriptor.
        if (writes or event in CHANGES) and not isinstance(details[0], int) and "__pycache__" not in str(details[0]):
            os.write(tally, b".")
            if next(steps) == kill_at:
                for guard in psutil.Process().children() if power_cut else ():
                    guard.kill()
                os.kill(os.getpid() if os.name == "nt" else 0, KILL)  # 0 is the whole group

    if os.name != "nt":
        os.setpgid(0, 0)
    os.chdir(cwd)
    os.environ.update(env or {})
    sys.argv[1:] = map(str, args)
    sys.addaudithook(hook)
    try:
        exec(script, {})
    except SystemExit as stop:
        return stop.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _serve():
    for line in sys.stdin:
        reader, writer = os.pipe()
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile() as tally:
            if not (child := os.fork()):
                os.dup2(out.fileno(), 1)
                os.dup2(writer, 2)
                code = _child(tally.fileno(), **json.loads(line))
                sys.stdout.flush()
                os._exit(code)
            os.close(writer)
            with open(reader) as errors:  # it ends when every process that shares it has
                said = errors.read()
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            out.seek(0)
            print(json.dumps([code, out.read(), said, tally.seek(0, os.SEEK_END)]), flush=True)


if __name__ == "__main__":
    if sys.platform != "linux":
        sys.exit(_child(os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT), **json.load(sys.stdin)))
    os.environ["OMP_NUM_THREADS"] = "1"  # these networks are too small to gain from more
    for name in ("nodule_data.inference", "nodule_data.cli.main", *sys.argv[1:]):
        importlib.import_module(name)
    _serve()
