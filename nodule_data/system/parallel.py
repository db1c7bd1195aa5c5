"""Per-file work on every core, in order."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeVar

from nodule_data.system.parent import end_with
from nodule_data.system.progress import track

T = TypeVar("T")
R = TypeVar("R")

# A forked worker starts in a few milliseconds, a spawned one in a few hundred.
FORK = sys.platform == "linux"
_MIN_ITEMS_FORK, _MIN_ITEMS_SPAWN = 200, 2000
_MAX_CHUNK = 256
_worker_function: Callable[[Any], Any]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_threads(function: Callable[[T], R], items: Sequence[T], description: str) -> list[R]:
    """For work that releases the GIL: copying, decoding and encoding."""
    if cores() == 1 or len(items) < 2:
        return _map_here(function, items, description)
    return _map(ThreadPoolExecutor(cores()), function, items, description)


def map_processes(function: Callable[[T], R], items: Sequence[T], description: str) -> list[R]:
    """For parsing, which holds the GIL. `function` and the items must pickle."""
    if cores() == 1 or len(items) < (_MIN_ITEMS_FORK if FORK else _MIN_ITEMS_SPAWN):
        return _map_here(function, items, description)
    start = function, os.getpid()
    if FORK:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        pool = ProcessPoolExecutor(min(cores(), 16), get_context("fork"), _start_worker, start)
    else:
        # Unlike multiprocessing's spawn, loky does not run the caller's script again in each worker.
        import loky

        pool = loky.ProcessPoolExecutor(min(cores(), 8), initializer=_start_worker, initargs=start)
    return _map(pool, _call_in_worker, items, description)


def _start_worker(function: Callable[[Any], Any], parent: int) -> None:
    """Hand the function over once: it may hold an index of every file."""
    global _worker_function
    _worker_function = function
    gc.freeze()  # a collection would touch, and so copy, every page shared with the parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    end_with(parent)


def _call_in_worker(item: Any) -> Any:
    return _worker_function(item)


def _map_here(function: Callable[[T], R], items: Sequence[T], description: str) -> list[R]:
    return list(track(map(function, items), description, len(items)))


def _map(pool: Executor, function: Callable[[T], R], items: Sequence[T], description: str) -> list[R]:
    size = min(_MAX_CHUNK, 1 + len(items) // (8 * cores()))
    futures = [pool.submit(_apply, function, items[start : start + size]) for start in range(0, len(items), size)]
    results: Iterator[R] = (result for future in futures for result in future.result())
    try:
        return list(track(results, description, len(items)))
    finally:
        for future in futures:
            future.cancel()
        pool.shutdown()


def _apply(function: Callable[[T], R], chunk: Sequence[T]) -> list[R]:
    return [function(item) for item in chunk]
