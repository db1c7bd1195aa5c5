"""Every rename, replace and delete goes through here, because another program may hold the file.

Windows refuses all three while a file is open, and so do its shares. A virus scanner lets go after a moment, so each
is tried again. Excel does not let go: then the error says what to do, and `side_file` lets the work go on.
"""

import errno
import logging
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

log = logging.getLogger(__name__)

WAIT_S = 10.0
HURRIED_WAIT_S = 0.25

# A folder is "not empty" while a deleted file in it is still open. Linux says "busy" of a file on a Windows share.
_REFUSALS = (errno.EACCES, errno.EBUSY, errno.ENOTEMPTY)
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.005, 0.5
_hurried = ContextVar("hurried", default=False)


class HeldFileError(PermissionError):
    """The system went on refusing to change a file or folder."""


def rename(source: Path, target: Path) -> None:
    """Give a file or folder a name that is free."""
    _retry(lambda: source.rename(target), source)


def replace_file(source: Path, target: Path) -> None:
    """Put `source` in the place of `target`, in one step."""
    _retry(lambda: source.replace(target), target)


def delete_file(path: Path) -> None:
    """It need not exist."""
    _retry(lambda: path.unlink(missing_ok=True), path)


def delete_folder(path: Path) -> None:
    """With all that it holds. It need not exist."""
    _retry(lambda: _delete_tree(path), path)


@contextmanager
def side_file(consequence: str = "It is left as it is.", hurry: bool = False) -> Iterator[None]:
    """For a file that the work can do without. If the block fails on it, warn and go on.

    `hurry` is for a block that the next plate or training step waits for.
    """
    token = _hurried.set(hurry)
    try:
        yield
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        _warn_once(f"{cause}. {consequence}")
    finally:
        _hurried.reset(token)


@lru_cache(maxsize=100)
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _retry(change: Callable[[], object], path: Path) -> None:
    deadline = time.monotonic() + (HURRIED_WAIT_S if _hurried.get() else WAIT_S)
    pause = _FIRST_PAUSE_S
    while True:
        try:
            change()
            return
        except OSError as error:
            if error.errno not in _REFUSALS:
                raise
            if time.monotonic() >= deadline:
                what = "a file in it" if path.is_dir() else "it"
                cause = f"another program has {what} open, or it is read-only. Close that program (Excel, for example)"
                raise HeldFileError(error.errno, cause, str(path)) from error
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_S)


def _delete_tree(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # all that can go, and not only up to the first refusal
    if not folder.exists():
        return
    if os.name == "nt":  # which does not delete read-only files
        for path in folder.rglob("*"):
            if path.is_file() and not path.is_symlink():
                path.chmod(stat.S_IWRITE)
    shutil.rmtree(folder)
