"""Jobs on this machine or across a Ray cluster, with the same results in the same order."""

import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, TypeVar

from nodule_data.system import extras
from nodule_data.system.findings import NoduleError
from nodule_data.system.progress import track

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger(__name__)

RETRIES = 3  # of a job whose worker or node died; a job that raises is not tried again
_CONNECT_TIMEOUT_S = 5
# Ray reads these when it is imported. The second stops it from finding its own address by opening a socket towards a
# public DNS server, which a driver does not need: it takes the address of the node that it runs on.
RAY_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def spread(
    function: Callable[[T], R], jobs: Sequence[T], ray: str | None = None, description: str | None = None
) -> Iterator[R]:
    """Yield `function(job)` for each job, in order: here, or on the Ray cluster at the address `ray`.

    On a cluster, the function, jobs and results must pickle, paths must be absolute and the same on every node, and a
    job must be safe to run again, since it is when its node dies. A `description` asks for a progress bar.
    """
    results = map(function, jobs) if ray is None else _on_cluster(function, jobs, ray)
    return track(results, description, len(jobs)) if description else results


def job_resources(nodes: Sequence[dict[str, float]]) -> dict[str, float]:
    """What one job reserves: a GPU with its share of cores, or else as many cores as the smallest node has.

    Every job uses all the cores that it is given, and equal shares make equal time budgets comparable.
    """
    if with_gpus := [node for node in nodes if node.get("GPU")]:
        return {"num_gpus": 1, "num_cpus": min(node.get("CPU", 0) // node["GPU"] for node in with_gpus)}
    return {"num_cpus": min((node["CPU"] for node in nodes if node.get("CPU")), default=1)}


def _on_cluster(function: Callable[[T], R], jobs: Sequence[T], address: str) -> Iterator[R]:
    with _connection(address) as ray:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        log.info("Sending %d jobs to the %d nodes of the Ray cluster at %s.", len(jobs), len(nodes), address)
        task = ray.remote(max_retries=RETRIES, **job_resources(nodes))(_call)
        shared = ray.put(function)  # a partial may hold a whole dataset: send it once
        pending = [task.remote(shared, job) for job in jobs][::-1]
        try:
            while pending:
                yield ray.get(pending[-1])
                pending.pop()
        except ray.exceptions.RayError as error:
            raise _explain(error, address) from error
        finally:
            # Not by force, and not what has ended: either can abort this process inside Ray.
            for reference in ray.wait(pending, num_returns=len(pending), timeout=0)[1] if pending else ():
                ray.cancel(reference)


def _call(function: Callable[[T], R], job: T) -> R:
    return function(job)


def _explain(error: Exception, address: str) -> Exception:
    cause = getattr(error, "cause", None) or error
    if isinstance(cause, NoduleError):
        return cause
    if isinstance(cause, FileNotFoundError):
        remedy = "Every node must see the data and the output folder at the same paths."
    else:
        remedy = "Check that every node is up, has free memory and has the same nodule-data installed."
    return NoduleError(f"{address}: a job failed on the Ray cluster ({type(cause).__name__}: {cause}). {remedy}")


@contextmanager
def _connection(address: str) -> Iterator[Any]:
    extras.require("ray")
    for name, value in RAY_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import ray

    if ray.is_initialized():  # the caller's own connection
        yield ray
        return
    _check_reachable(address)
    # Ray reports dead nodes on stdout, which is kept for the command's result.
    with redirect_stdout(sys.stderr):
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, RuntimeError, ValueError) as error:
            raise NoduleError(
                f"{address}: cannot join the Ray cluster ({error}). Run this command on one of the cluster's nodes."
            ) from error
        try:
            yield ray
        finally:
            ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself retries a wrong address for many minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16) or "/" in host:
        raise NoduleError(f"--ray {address}: give the head node as HOST:PORT, such as 192.168.1.5:6379, or `auto`.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_S).close()
    except (OSError, UnicodeError) as error:
        raise NoduleError(
            f"{address}: no Ray cluster answers there ({error}). Start one with `ray start --head`, or leave out --ray."
        ) from error
