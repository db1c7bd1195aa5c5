"""The process that owns mongod, and stops it when the last command that uses it has ended, however that ended.

Each command holds a lease, which is a file lock and so dies with its process. The gate lock keeps a new lease and
the decision to stop apart.
"""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from nodule_data.system.held_files import delete_file, side_file
from nodule_data.system.output import write_file

HOST = "127.0.0.1"
POLL_S = 0.05
STOP_TIMEOUT_S = 30
# Out of reach of the terminal's Ctrl-C, so that things stop in order.
DETACHED: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    DETACHED = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}

_PR_SET_PDEATHSIG = 1


def is_held(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True


@dataclass(frozen=True)
class Home:
    """The files through which commands and the keeper agree."""

    folder: Path

    @property
    def data(self) -> Path:
        return self.folder / "database"

    @property
    def leases(self) -> Path:
        return self.folder / "leases"

    @property
    def keeper_lock(self) -> Path:
        return self.folder / "keeper.lock"

    @property
    def port_file(self) -> Path:
        return self.folder / "port"

    @property
    def log(self) -> Path:
        return self.folder / "mongod.log"

    def gate(self) -> FileLock:
        return FileLock(self.folder / "gate.lock")

    def in_use(self) -> bool:
        """Whether any lease is held. Call it inside the gate."""
        for lease in list(self.leases.iterdir()):
            if is_held(lease):
                return True
            with side_file(hurry=True):
                delete_file(lease)
        return False

    def stop_orphan(self) -> None:
        """Stop a mongod whose keeper was killed. Only Linux does that by itself."""
        with suppress(psutil.Error, OSError, ValueError):
            process = psutil.Process(int((self.folder / "mongod.pid").read_text()))
            if str(self.data) in process.cmdline():
                process.terminate()
                process.wait(STOP_TIMEOUT_S)


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _start(home: Home, program: str, port: int) -> subprocess.Popen[bytes]:
    options = {
        "dbpath": home.data,
        "pidfilepath": home.folder / "mongod.pid",
        "bind_ip": HOST,
        "port": port,
        "wiredTigerCacheSizeGB": 1,  # the default is half of the machine's memory
        "setParameter": "diagnosticDataCollectionEnabled=false",
    }
    command = [program, "--quiet", *(part for name, value in options.items() for part in (f"--{name}", str(value)))]
    if os.name == "posix":
        command.append("--nounixsocket")
    return subprocess.Popen(command, preexec_fn=_die_with_parent if sys.platform == "linux" else None)


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _stop(mongod: subprocess.Popen[bytes], port: int) -> None:
    if sys.platform == "win32":  # where terminate() gives it no time to flush
        import pymongo

        with suppress(pymongo.errors.PyMongoError, subprocess.TimeoutExpired):
            pymongo.MongoClient(HOST, port, serverSelectionTimeoutMS=1000).admin.command("fsync")
    mongod.terminate()
    try:
        mongod.wait(STOP_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        mongod.kill()
        mongod.wait()


def keep(home: Home, program: str) -> None:
    with FileLock(home.keeper_lock, timeout=2) as lock:
        home.stop_orphan()
        with socket.create_server((HOST, 0)) as free:
            port = free.getsockname()[1]
        mongod = _start(home, program, port)
        try:
            while mongod.poll() is None and not _answers(port):
                time.sleep(POLL_S)
            if mongod.poll() is None:
                write_file(home.port_file, str(port))
            while mongod.poll() is None:
                time.sleep(2 * POLL_S)
                with home.gate():
                    if not home.in_use():
                        _stop(mongod, port)
                        lock.release()
        finally:
            _stop(mongod, port)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        keep(Home(Path(sys.argv[1])), sys.argv[2])
