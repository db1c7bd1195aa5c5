"""Outputs appear whole or not at all, and never in the place of a user's own files."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from nodule_data.system.findings import NoduleError
from nodule_data.system.held_files import HeldFileError, delete_file, delete_folder, rename, replace_file, side_file
from nodule_data.system.own_work import kind_of, own_work

StrPath = str | PathLike[str]

# Every folder that this tool makes holds this file: it is what `--overwrite` and the readers look for.
MANIFEST = "nodule-data.json"
# Stands in a source while `apply` changes it, and says how to finish or take back a change that was cut off.
APPLYING = ".nodule-data-applying"
_DELETED_LATER = "The next command that writes this output deletes it."
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


def check_destination(out: StrPath, overwrite: bool, sources: Iterable[StrPath] = (), kind: str = "dataset") -> None:
    """Refuse a destination that cannot be written, or that holds a person's work. Call it before long work.

    Only a folder of the `kind` that will be written is replaced. For "fixes", the caller checks that all are applied.
    """
    folder = Path(out).resolve()
    for source in sources:
        if Path(source).resolve().is_relative_to(folder):
            raise NoduleError(f"{out}: the source {source} would be replaced. Choose another output folder.")
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if not (folder / MANIFEST).is_file():
        raise NoduleError(f"{out}: exists and was not made by nodule-data, so it is never replaced. Choose another.")
    if not overwrite:
        raise NoduleError(f"{out}: already exists. Pass --overwrite to replace it, or choose another folder.")
    if (work := next(own_work(folder / MANIFEST, applied=kind == "fixes"), None)) is not None:
        what = f"holds {work.relative_to(folder)}, which was added or changed by hand"
        raise NoduleError(
            f"{out}: {'is a folder of fixes' if work == folder else what}, so it is not replaced. "
            "Choose another folder, or delete this one yourself if you no longer need it."
        )
    if (found := kind_of(folder / MANIFEST)) != kind:
        raise NoduleError(f"{out}: holds other work ({found}, not {kind}), so it is not replaced. Choose another.")


def check_file(out: StrPath, overwrite: bool, kind: str, is_ours: Callable[[Path], bool]) -> None:
    """Refuse to replace any file but an earlier one of this `kind`, and that only when asked."""
    path = Path(out)
    if path.is_dir():
        raise NoduleError(f"{out}: is a folder. Give the name of one file.")
    if not path.exists():
        return
    if not is_ours(path):
        raise NoduleError(f"{out}: exists and is not {kind}, so it is never replaced. Choose another name.")
    if not overwrite:
        raise NoduleError(f"{out}: already exists. Pass --overwrite to replace it, or choose another name.")


@contextmanager
def exclusive(out: StrPath) -> Iterator[None]:
    """Keep other commands off `out`. The lock dies with the process."""
    from filelock import FileLock, Timeout

    path = Path(out).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise NoduleError(f"{out}: another nodule-data command is writing it. Wait for that one to end.") from None
    try:
        yield
    finally:
        if os.name == "posix":  # on Windows, releasing removes the file
            with side_file():
                delete_file(Path(lock.lock_file))
        lock.release()


@contextmanager
def staged_folder(
    out: StrPath, overwrite: bool = False, sources: Iterable[StrPath] = (), kind: str = "dataset"
) -> Iterator[Path]:
    """Yield a hidden folder beside `out`, and rename it into place if the block ends well.

    The block must write a `MANIFEST` into it. What a killed command left behind is cleared by the next one.
    """
    folder = Path(out).resolve()
    staging, old = (folder.with_name(f".{folder.name}.{suffix}") for suffix in ("partial", "old"))
    with exclusive(out):
        _put_back(old, folder)
        check_destination(out, overwrite, sources, kind)
        for leftover in (staging, old):
            delete_folder(leftover)
        staging.mkdir()
        try:
            yield staging
            if folder.exists():
                rename(folder, old)
            rename(staging, folder)
            if old.exists():  # half deleted under its own name, it could be put back as a whole one
                with side_file(_DELETED_LATER):
                    rename(old, staging)
        except HeldFileError as error:
            raise NoduleError(f"{out}: was not written, because {error.strerror}, and try again.") from error
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise NoduleError(
                f"{out}: {error.strerror}, so nothing was written. Free space, or choose another drive."
            ) from error
        finally:
            _put_back(old, folder)
            with side_file(_DELETED_LATER):
                delete_folder(staging)


def _put_back(old: Path, folder: Path) -> None:
    """Give an output its name again, if it was moved aside and no new one took its place."""
    if old.exists() and not folder.exists():
        try:
            rename(old, folder)
        except HeldFileError as error:
            raise NoduleError(
                f"{folder}: is safe, but is now named {old.name}, because {error.strerror}, and try again."
            ) from error


def write_file(path: StrPath, data: bytes | str) -> None:
    """Replace one file in a single step. Text is written as UTF-8."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(data.encode() if isinstance(data, str) else data)
        replace_file(partial, target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from error  # it would name the hidden file, or none
    finally:
        if os.path.exists(partial):
            with side_file(hurry=True):
                delete_file(partial)
