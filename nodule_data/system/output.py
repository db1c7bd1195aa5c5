"""Outputs appear whole or not at all, and never in the place of a user's own files."""

import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from nodule_data.system.findings import NoduleError
from nodule_data.system.own_work import kind_of, own_work

StrPath = str | PathLike[str]

# Every folder that this tool makes holds this file: it is what `--overwrite` and the readers look for.
MANIFEST = "nodule-data.json"
# Stands in a source while `apply` changes it, and says how to finish or take back a change that was cut off.
APPLYING = ".nodule-data-applying"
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
            Path(lock.lock_file).unlink(missing_ok=True)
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
        if old.exists() and not folder.exists():
            old.rename(folder)
        check_destination(out, overwrite, sources, kind)
        for leftover in (staging, old):
            shutil.rmtree(leftover, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            if folder.exists():
                folder.rename(old)
            staging.rename(folder)
            if old.exists():  # half deleted under its own name, it could be put back as a whole one
                old.rename(staging)
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise NoduleError(
                f"{out}: {error.strerror}, so nothing was written. Free space, or choose another drive."
            ) from error
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def write_file(path: StrPath, data: bytes | str) -> None:
    """Replace one file in a single step. Text is written as UTF-8."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(data.encode() if isinstance(data, str) else data)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # it would name the hidden file, or none
    finally:
        partial.unlink(missing_ok=True)
