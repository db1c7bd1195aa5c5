"""Run `apply` in a forked child for each line on stdin, and kill it before its n-th change to the disk."""

import json
import os
import signal
import sys

import psutil

from nodule_data import apply

CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir"}


def run(folder, step, undo, power_cut):
    steps = iter(range(step))

    def hook(event, args):
        writes = event == "open" and isinstance(args[1], str) and set(args[1]) & set("wx")
        if (writes or event in CHANGES) and next(steps, None) is None:
            for guard in psutil.Process().children() if power_cut else ():
                guard.kill()
            os.killpg(0, signal.SIGKILL)

    os.setpgid(0, 0)
    sys.addaudithook(hook)
    apply(folder, undo=undo)
    os._exit(0)


if __name__ == "__main__":
    for line in sys.stdin:
        reader, writer = os.pipe()
        if not (child := os.fork()):
            os.dup2(writer, 2)
            run(**json.loads(line))
        os.close(writer)
        with open(reader) as errors:  # it ends when the guard has ended too
            said = errors.read()
        print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), said]), flush=True)
