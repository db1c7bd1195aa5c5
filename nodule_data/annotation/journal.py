"""Replace several files as one step that can be undone.

The old files are copied to `<store>/pending` first, and renaming that folder to a number is what commits. So while
`pending` exists, putting its files back is always right: after an error, after a kill, and for an undo.

A store travels with its folder, so a journal may be a stranger's. It is followed only for annotation files, in a
dataset that bears its marker.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from msgspec import Struct

from nodule_data.system import records
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.held_files import delete_file, delete_folder, rename, replace_file
from nodule_data.system.output import APPLYING, write_file
from nodule_data.system.parallel import map_threads
from nodule_data.system.stored_paths import StoredPath

_PENDING, _JOURNAL = "pending", "journal.json"
_LOCK_WAIT_S = 30
_EDITABLE = frozenset({".json", ".xml", ".txt", ".yaml", ".yml", ".names"})


class Rewrite(NamedTuple):
    path: Path
    old: bytes | None  # None: the file is new
    new: bytes


class _Entry(Struct):
    path: StoredPath
    old: str | None  # SHA-256
    new: str
    stays: bool = False  # an undo leaves it as it is


class _Journal(records.Record, tag="journal"):
    store: str  # where it was made, as its markers say
    entries: list[_Entry]
    roots: list[StoredPath]  # the datasets that are closed to readers meanwhile
    folders: list[StoredPath]  # made for new files, the deepest first


# Given a dataset, and what an undo would put in each file (None: nothing), the files that must stay as they are.
StillNeeded = Callable[[str, dict[Path, bytes | None]], set[Path]]


def _load(folder: Path) -> _Journal:
    """Its paths are relative to the store, so that in a copy of a project it changes the copy."""
    return records.decode((folder / _JOURNAL).read_bytes(), _Journal, folder / _JOURNAL, folder.parent)


def _save(folder: Path, journal: _Journal) -> None:
    write_file(folder / _JOURNAL, records.encode(journal, folder=folder.parent))
    _flush(folder / _JOURNAL)


def read_if_there(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def commit(store: Path, rewrites: Sequence[Rewrite], roots: Sequence[str]) -> Path:
    """Make all of the rewrites or none. Returns the folder that holds the backups."""
    with _guarded(store):
        _roll_back(store)
        pending = store / _PENDING
        folders = {parent for rewrite in rewrites for parent in rewrite.path.parents if not parent.exists()}
        entries = [_Entry(str(path), _digest(old), str(_digest(new))) for path, old, new in rewrites]
        journal = _Journal(str(store), entries, list(roots), sorted(map(str, folders), reverse=True))
        try:
            pending.mkdir()
            _save(pending, journal)
            _close_roots(journal)
            map_threads(lambda item: _stage(pending, *item), list(enumerate(rewrites)), "Backing up")
            _flush(pending)
            for rewrite in rewrites:
                replace_file(_staged(rewrite.path), rewrite.path)
            for folder in {rewrite.path.parent for rewrite in rewrites}:
                _flush(folder)
            number = max((int(folder.name) for folder in _commits(store)), default=0) + 1
            backups = store / f"{number:04}"
            rename(pending, backups)
            return backups
        finally:
            _roll_back(store)


def undo(store: Path, still_needed: StillNeeded) -> tuple[list[Path], set[Path]]:
    """Put back the files of the last commit. Returns those that were put back, and those that stay."""
    if not _commits(store):
        return [], set()
    with _guarded(store):
        _roll_back(store)
        last = _commits(store)[-1]
        journal = _load(last)
        files = {Path(entry.path): entry for entry in journal.entries}
        old = {file: read_if_there(_checked_backup(last, i, file, files[file])) for i, file in enumerate(files)}
        staying = {file for root in journal.roots for file in still_needed(root, old)}
        edited = [
            Finding("edited-since", "error", str(file), "was edited, moved or deleted after the fixes were applied.")
            for file, entry in files.items()
            # A new file that is gone may live on under another name.
            if file not in staying and _digest(read_if_there(file)) not in (entry.old or entry.new, entry.new)
        ]
        if edited:
            raise NoduleError(f"Undoing would lose later work, so nothing was changed. Backups are in {last}.", edited)
        for file, entry in files.items():
            entry.stays = file in staying
        _save(last, journal)
        try:
            _close_roots(journal)
            rename(last, store / _PENDING)
        finally:
            _roll_back(store)
        return [file for file in files if file not in staying], staying


def recover(store: Path) -> bool:
    """Put back what an interrupted commit had replaced. False if there was none."""
    if not (store / _PENDING).exists() and not any(map(_closed_roots, _last_journal(store))):
        return False
    with _locked(store):
        return _roll_back(store)


def _commits(store: Path) -> list[Path]:
    return sorted(store.glob("[0-9][0-9][0-9][0-9]"))


def _last_journal(store: Path) -> list[_Journal]:
    return [_load(last) for last in _commits(store)[-1:]]


def _digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def _staged(path: Path) -> Path:
    return path.with_name(f".{path.name}.applying")


def _backup(folder: Path, index: int, path: Path) -> Path:
    return folder / f"{index}-{path.name}.bak"


def _checked_backup(folder: Path, index: int, path: Path, entry: _Entry) -> Path:
    backup = _backup(folder, index, path)
    if _digest(read_if_there(backup)) != entry.old:
        raise NoduleError(f"{backup}: the backup of {path} is missing or damaged. Restore it from a copy.")
    return backup


def _flush(path: Path) -> None:
    """Reach the disk before the next step does."""
    if not path.is_dir():
        with path.open("r+b") as file:
            return os.fsync(file)
    with suppress(OSError):  # Windows cannot open a folder, and some shares cannot flush one
        handle = os.open(path, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
    return None


def _stage(pending: Path, index: int, rewrite: Rewrite) -> None:
    path, staged = rewrite.path, _staged(rewrite.path)
    if read_if_there(path) != rewrite.old:
        raise NoduleError(f"{path}: was edited while apply was running, so nothing was changed. Run apply again.")
    if rewrite.old is not None and not os.access(path, os.W_OK):
        raise NoduleError(f"{path}: is read-only, so nothing was changed. Make it writable and run apply again.")
    path.parent.mkdir(parents=True, exist_ok=True)
    staged.write_bytes(rewrite.new)
    _flush(staged)
    if rewrite.old is not None:
        shutil.copymode(path, staged)
        _flush(shutil.copy2(path, _backup(pending, index, path)))  # type: ignore[arg-type]


def _roll_back(store: Path) -> bool:
    pending = store / _PENDING
    if not pending.exists():
        for journal in _last_journal(store):
            _open_roots(journal)
        return False
    if (pending / _JOURNAL).exists():
        journal = _load(pending)
        closed = _closed_roots(journal)
        for index, entry in enumerate(journal.entries):
            path = Path(entry.path)
            ours = path.parent == store or any(map(Path(os.path.normpath(path)).is_relative_to, closed))
            # Any other content is the old file, or somebody's later work.
            if not entry.stays and path.suffix.lower() in _EDITABLE and _digest(read_if_there(path)) == entry.new:
                if not ours:
                    raise NoduleError(
                        f"{pending}: holds the backups of an apply that was cut off, but {path} is not marked as part "
                        "of it. Copy back those that you want, then delete that folder."
                    )
                if entry.old is None:
                    delete_file(path)
                else:
                    shutil.copy2(_checked_backup(pending, index, path, entry), _staged(path))
                    _flush(_staged(path))
                    replace_file(_staged(path), path)
            if ours and _staged(path).exists():
                delete_file(_staged(path))
        for folder in journal.folders if closed else ():
            with suppress(OSError):
                os.rmdir(folder)
        _open_roots(journal)
        delete_file(pending / _JOURNAL)
    delete_folder(pending)
    return True


def _notice(journal: _Journal) -> bytes:
    return (
        f"Fixes are being applied to this dataset, or that was cut off (its journal is in {journal.store}). "
        "Wait, or run the same `nodule-data apply` again."
    ).encode()


def _close_roots(journal: _Journal) -> None:
    """Keep readers and other applies out. The marker outlives a power cut, which a lock would not."""
    for root in journal.roots:
        marker = Path(root, APPLYING)
        try:
            with marker.open("xb") as file:
                file.write(_notice(journal))
            _flush(marker)
            _flush(marker.parent)
        except FileExistsError:
            if marker.read_bytes() not in (b"", _notice(journal)):
                raise NoduleError(f"{root}: {marker.read_text('utf-8')}") from None


def _closed_roots(journal: _Journal) -> list[str]:
    return [root for root in journal.roots if read_if_there(Path(root, APPLYING)) in (b"", _notice(journal))]


def _open_roots(journal: _Journal) -> None:
    for root in _closed_roots(journal):
        delete_file(Path(root, APPLYING))


@contextmanager
def _locked(store: Path) -> Iterator[None]:
    store.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(store / "lock", timeout=_LOCK_WAIT_S):
            yield
    except Timeout:
        raise NoduleError(f"{store}: another apply is using it. Wait for that one to end.") from None


@contextmanager
def _guarded(store: Path) -> Iterator[None]:
    """Hold the lock, with a second process standing by that rolls back if this one dies."""
    with (
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(store)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # out of reach of a signal to our process group
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # and of our console closing
        ) as guard,
        _locked(store),
    ):
        if guard.stdout:
            guard.stdout.read(1)
        yield
        guard.kill()


if __name__ == "__main__":
    with suppress(OSError):  # the parent may be gone already
        os.write(1, b".")
    sys.stdin.buffer.read()  # returns when the parent has died or failed
    try:
        if recover(Path(sys.argv[1])):
            print("apply was cut off. The sources are as they were without its fixes.", file=sys.stderr)
    except (NoduleError, OSError) as error:
        sys.exit(f"apply was cut off, and its files could not be put back ({error}). Run it again.")
