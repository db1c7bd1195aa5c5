"""One training process for each device, started by torchrun. This module is also their program."""

import logging
import os
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed

from nodule_data.runs.run import Run
from nodule_data.system.findings import NoduleError
from nodule_data.system.parallel import cores
from nodule_data.system.parent import end_with
from nodule_data.train.fit.schedule import State
from nodule_data.train.fit.trainer import Trainer
from nodule_data.train.machine import Machine, find_machine

_PATIENCE = timedelta(hours=3)  # the others wait while the first process scores val


def run_training(run: Run, started: float) -> None:
    """Train until the run's budget is spent. The clock counts from `started`, a `time.time()`."""
    machine = _machine_of(run)
    if len(machine.devices) == 1:
        Trainer(run, machine, started).train()
        return
    with tempfile.TemporaryDirectory(prefix="nodule-data-", ignore_cleanup_errors=True) as scratch:
        failure = Path(scratch, "failure.txt")
        launcher = [sys.executable, "-P", "-m", "torch.distributed.run", f"--nproc-per-node={len(machine.devices)}"]
        meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        job = ["--module", __name__, str(run.folder), str(started), str(os.getpid()), str(failure)]
        threads = {"OMP_NUM_THREADS": str(max(cores() // len(machine.devices), 1)), "PYTHONSAFEPATH": "1"}
        if subprocess.run([*launcher, *meeting, *job], env=os.environ | threads).returncode:
            unknown = "A GPU's process stopped; its message is above. Run the same command with --resume."
            raise NoduleError(failure.read_text("utf-8") if failure.exists() else unknown)


def _machine_of(run: Run) -> Machine:
    recipe = run.record.recipe
    return find_machine(recipe.device, recipe.amp)


def _work(folder: str, started: str, parent: str, failure: str) -> None:
    end_with(int(parent))
    logging.basicConfig(format="%(message)s")
    logging.getLogger("nodule_data").setLevel(logging.INFO)
    run, rank = Run(Path(folder)), int(os.environ["RANK"])
    machine = _machine_of(run)
    if machine.kind == "cuda":
        torch.cuda.set_device(machine.devices[rank])
    backend = "nccl" if machine.kind == "cuda" and distributed.is_nccl_available() else "gloo"
    distributed.init_process_group(backend, timeout=_PATIENCE)

    def follow_the_first(state: State) -> None:
        """Only the first process watches the clock and val."""
        news = [state.progress, state.done]
        distributed.broadcast_object_list(news, 0)
        state.progress, state.done = float(news[0]), bool(news[1])

    try:
        Trainer(run, machine, float(started), rank).train(after_step=follow_the_first)
    except NoduleError as error:
        Path(failure).write_text(str(error), "utf-8")
        sys.exit(1)
    finally:
        distributed.destroy_process_group()


if __name__ == "__main__":
    _work(*sys.argv[1:])
