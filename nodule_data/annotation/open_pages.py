"""What Labelme's window and `label` tell each other, through hidden files in the folder of pages.

The window marks a page before it reads it, and `label` changes only unmarked ones. Both do so under one lock.
"""

from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

from nodule_data.system.held_files import delete_file, side_file
from nodule_data.system.output import write_file

DONE = "done"  # the flag of a finished page
DONE_KEY = "F"
_STATUS = ".status"


def locked(folder: Path) -> BaseFileLock:
    return FileLock(folder / ".lock")


def _mark(file: Path) -> Path:
    return file.parent / ".opened" / file.stem


def mark_opened(file: Path) -> bool:
    """`file` is a page's Labelme file. False if it has been taken away."""
    with locked(file.parent):
        if file.exists():
            _mark(file).parent.mkdir(exist_ok=True)
            _mark(file).touch()
        return file.exists()


def was_opened(file: Path) -> bool:
    return _mark(file).exists()


def forget(file: Path) -> None:
    delete_file(_mark(file))


def read_status(folder: Path) -> str:
    with suppress(OSError):
        return (folder / _STATUS).read_text("utf-8")
    return ""


def write_status(folder: Path, text: str) -> None:
    if text != read_status(folder):
        with side_file("The window shows an older status.", hurry=True):
            write_file(folder / _STATUS, text)
