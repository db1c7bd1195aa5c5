"""A connection to the review database: the user's own server, or one mongod shared by all commands that run now."""

import os
import re
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
import pymongo
from filelock import FileLock
from pymongo.database import Database
from pymongo.errors import PyMongoError

from nodule_data.review_app import keeper
from nodule_data.review_app.keeper import DETACHED, HOST, POLL_S, STOP_TIMEOUT_S, Home, is_held
from nodule_data.review_app.mongod import MONGOD_VARIABLE, URI_VARIABLE, find_mongod
from nodule_data.system.findings import NoduleError
from nodule_data.system.held_files import delete_file

FOLDER_VARIABLE = "NODULE_DATA_REVIEW"


@dataclass(frozen=True)
class Connection:
    uri: str
    database: Database[dict[str, Any]]

    @property
    def ours(self) -> bool:
        return self.uri != os.environ.get(URI_VARIABLE)

    @property
    def shown_uri(self) -> str:
        """Without the user's name and password."""
        return re.sub("//[^/]*@", "//", self.uri)


def review_folder() -> Path:
    """Where the database and the previews live. It holds verdicts, so it is not a cache."""
    named = os.environ.get(FOLDER_VARIABLE)
    return Path(named or platformdirs.user_data_path("nodule-data", appauthor=False) / "review").resolve()


def database_exists() -> bool:
    return bool(os.environ.get(URI_VARIABLE)) or Home(review_folder()).data.exists()


def child_command(module: str, *arguments: object) -> list[str]:
    # -P keeps the user's folder off the path: their own `plugins` or `socket.py` must not be imported.
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


@contextmanager
def connect() -> Iterator[Connection]:
    with ExitStack() as stack:
        named = os.environ.get(URI_VARIABLE)
        uri = named or f"mongodb://{HOST}:{stack.enter_context(_lease(Home(review_folder())))}"
        try:
            client: pymongo.MongoClient[dict[str, Any]] = pymongo.MongoClient(uri, serverSelectionTimeoutMS=5000)
            stack.enter_context(client).admin.command("ping")
            # Not FiftyOne's default name: opening the user's own database could migrate it.
            yield Connection(uri, client[os.environ.get("FIFTYONE_DATABASE_NAME", "nodule_data")])
        except PyMongoError as error:
            remedy = f"Check {URI_VARIABLE}, or unset it." if named else f"See {Home(review_folder()).log}."
            raise NoduleError(f"The review database failed ({str(error).partition(',')[0]}). {remedy}") from error


@contextmanager
def _lease(home: Home) -> Iterator[int]:
    """Yield the port of a mongod that runs for as long as any lease is held."""
    home.leases.mkdir(parents=True, exist_ok=True)
    lease = FileLock(home.leases / uuid.uuid4().hex)
    try:
        with home.gate():
            lease.acquire()
            port = _running_port(home)
        yield port
    finally:
        lease.release()
        deadline = time.monotonic() + STOP_TIMEOUT_S
        while time.monotonic() < deadline:
            with home.gate():
                if home.in_use():
                    break
                if not is_held(home.keeper_lock):
                    home.stop_orphan()
                    break
            time.sleep(POLL_S)


def _running_port(home: Home) -> int:
    started = None
    if not is_held(home.keeper_lock):
        program = find_mongod()
        home.data.mkdir(mode=0o700, exist_ok=True)
        delete_file(home.port_file)
        with home.log.open("wb") as log:
            command = child_command(keeper.__name__, home.folder, program)
            started = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **DETACHED)
        threading.Thread(target=started.wait, daemon=True).start()  # reaps it, whenever it ends
    while not home.port_file.exists():
        if (started is None or started.returncode is not None) and not is_held(home.keeper_lock):
            raise NoduleError(
                f"{home.data}: MongoDB did not start on this folder; {home.log} says why. Check that the disk has "
                f"room. If another version of MongoDB made the folder, set {MONGOD_VARIABLE} to that version's "
                f"mongod, or set {FOLDER_VARIABLE} to a new folder."
            )
        time.sleep(POLL_S)
    return int(home.port_file.read_text())
