"""Progress bars: on a terminal only, and only once a job has taken a moment."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
_PATIENCE_S = 0.5


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    remaining = iter(items)
    start, done = time.monotonic(), 0
    if sys.stderr is None or not sys.stderr.isatty():
        yield from remaining
        return
    for item in remaining:
        yield item
        done += 1
        if time.monotonic() - start > _PATIENCE_S:
            break
    else:
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(remaining, total=total, completed=done, description=description)
