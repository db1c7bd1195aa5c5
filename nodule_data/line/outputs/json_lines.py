"""Appends each plate to a file as one line of JSON."""

import os
from pathlib import Path

from nodule_data.line.line_file import OutputSetup
from nodule_data.line.outputs.outbox import Receiver
from nodule_data.system.findings import NoduleError


class JsonLines(Receiver):
    def __init__(self, setup: OutputSetup) -> None:
        self._path = Path(setup.address)
        self.name = f"jsonl {self._path.name}"  # not its folder, so that a project can be moved
        if self._path.name == "-":
            raise NoduleError("`jsonl` in the line file takes a file. For the standard output, use `inspect --jsonl`.")
        self._path.parent.mkdir(parents=True, exist_ok=True)

    def deliver(self, key: str, message: bytes) -> None:
        with self._path.open("a+b") as file:  # opened each time, since its reader may move it away
            if file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # a power cut has left half a line
                    message = b"\n" + message
            file.write(message + b"\n")
            file.flush()
            os.fsync(file.fileno())
