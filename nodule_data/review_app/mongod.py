"""Find a MongoDB server program, or fetch one."""

import asyncio
import logging
import os
import re
import shutil
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

import platformdirs
from filelock import FileLock

from nodule_data.system.findings import NoduleError
from nodule_data.system.held_files import delete_folder, side_file

log = logging.getLogger(__name__)

MONGOD_VARIABLE = "NODULE_DATA_MONGOD"
URI_VARIABLE = "FIFTYONE_DATABASE_URI"
REMEDY = f"Install MongoDB 6 or newer and set {MONGOD_VARIABLE} to its mongod, or set {URI_VARIABLE} to a server."

_OLDEST = 6  # FiftyOne's minimum
_PACKAGE = f"mongodb >={_OLDEST},<9"
_SOLVE_TIMEOUT_S = 60


def mongod_version(program: Path) -> str | None:
    """The version of a mongod that runs here and is new enough, else None."""
    try:
        output = subprocess.run([program, "--version"], capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(rb"db version v((\d+)[.\d]*)", output)
    return found[1].decode() if found and int(found[2]) >= _OLDEST else None


def installed_mongod() -> Path | None:
    """The one that the user named, else FiftyOne's own, else the one on PATH, else one fetched earlier."""
    if named := os.environ.get(MONGOD_VARIABLE):
        if not mongod_version(Path(named)):
            raise NoduleError(f"{named}: {MONGOD_VARIABLE} names this, but it is not a mongod that runs. {REMEDY}")
        return Path(named).resolve()
    fiftyone = find_spec("fiftyone")
    bundled = [Path(folder, "db", "bin") for folder in fiftyone.submodule_search_locations or ()] if fiftyone else []
    for folder in (*bundled, None, *_fetched_folders()):
        program = shutil.which("mongod", path=folder)
        if program and mongod_version(Path(program)):
            return Path(program)
    return None


def find_mongod() -> Path:
    """An installed mongod, else conda-forge's, fetched once into the user's cache."""
    if program := installed_mongod():
        return program
    prefix = _prefix()
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.with_suffix(".lock")):
        if not _fetched_folders():
            log.info("No MongoDB found. Fetching conda-forge's (about 130 MB, once) into %s", prefix)
            delete_folder(prefix)
            try:
                with tempfile.TemporaryDirectory(dir=prefix.parent, ignore_cleanup_errors=True) as downloads:
                    asyncio.run(_fetch(prefix, Path(downloads)))
            except Exception as error:  # rattler's errors share no base class
                with side_file():
                    delete_folder(prefix)
                cause = str(error).partition("\n")[0] or "no answer"
                raise NoduleError(f"MongoDB could not be fetched from conda-forge ({cause}). {REMEDY}") from error
            (prefix / "complete").touch()
    if program := installed_mongod():
        return program
    raise NoduleError(f"{prefix}: this MongoDB does not run here; it needs a processor with AVX. {REMEDY}")


def _prefix() -> Path:
    return platformdirs.user_cache_path("nodule-data", appauthor=False) / "mongodb"


def _fetched_folders() -> list[Path]:
    prefix = _prefix()
    return [prefix / "bin", prefix / "Library" / "bin"] if (prefix / "complete").exists() else []


async def _fetch(prefix: Path, downloads: Path) -> None:
    import rattler

    solving = rattler.solve(
        ["conda-forge"], [_PACKAGE], rattler.Gateway(downloads), virtual_packages=rattler.VirtualPackage.detect()
    )
    records = await asyncio.wait_for(solving, _SOLVE_TIMEOUT_S)
    await rattler.install(records, prefix, cache_dir=downloads, execute_link_scripts=False, show_progress=False)
