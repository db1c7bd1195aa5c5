"""FiftyOne, driven in a process of its own, so that its settings and threads never touch the caller's."""

import errno
import os
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from nodule_data.review_app.database import Connection, child_command, review_folder
from nodule_data.review_app.keeper import DETACHED, HOST
from nodule_data.review_app.setup import Plan
from nodule_data.system.findings import NoduleError

_DEFAULT_PORTS = range(5151, 5251)


def listen(port: int | None) -> socket.socket:
    """A listening socket on `port`, or on the first free one from 5151."""
    for candidate in _DEFAULT_PORTS if port is None else [port]:
        try:
            return socket.create_server((HOST, candidate))
        except OSError as error:
            if port is not None:
                cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
                raise NoduleError(f"Port {port} {cause}. Choose another with --port, or leave it out.") from None
    return socket.create_server((HOST, 0))


class App:
    """Starts importing FiftyOne at once, while the caller prepares the data. Ends with the caller, killed or not."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        command = child_command(f"{__package__}.adapter.worker", os.getpid(), review_folder())
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, **DETACHED
        )

    def __enter__(self) -> "App":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._log.closed:
            self._process.kill()  # all its state is in the database
            with suppress(OSError):
                self._process.communicate()
            self._log.close()

    def open(self, connection: Connection, name: str, reset: bool = False) -> None:
        """Load the dataset, or make it."""
        self._call("open", uri=connection.uri, database=connection.database.name, name=name, reset=reset)

    def furnish(self, plan: Plan) -> None:
        self._call("furnish", plan=plan)

    def images_in(self, view: str) -> list[str]:
        return self._call("images_in", view=view)

    def serve(self, port: int | None, view: str | None, folders: list[str], labelme: dict[str, Any]) -> str:
        """Start the server, and return the address that opens on `view`. `folders` are those of `ReviewFiles`."""
        return self._call("serve", port=port, view=view, folders=folders, labelme=labelme)

    def wait(self) -> None:
        while self._process.poll() is None:
            time.sleep(0.2)  # on Windows, Ctrl-C does not interrupt Popen.wait
        raise self._failure()

    def _call(self, method: str, **arguments: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):  # if it has died, the reply is missing too
            self._process.stdin.write(msgspec.json.encode([method, arguments]) + b"\n")
            self._process.stdin.flush()
        if not (line := self._process.stdout.readline()):
            raise self._failure()
        reply = msgspec.json.decode(line)
        if "error" in reply:
            raise NoduleError(reply["error"])
        return reply["result"]

    def _failure(self) -> NoduleError:
        self._log.seek(0)
        output = self._log.read()
        path = Path(review_folder(), "fiftyone.log")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(output)
        last = output.decode(errors="replace").strip().rpartition("\n")[2][:300] or "no message"
        return NoduleError(f"FiftyOne stopped ({last}). Its output is in {path}. Run `nodule-data doctor`.")
