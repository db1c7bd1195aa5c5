"""Opening a selection in Labelme: `annotate`, in a process of its own."""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nodule_data.review_app.keeper import DETACHED
from nodule_data.system import extras
from nodule_data.system.findings import NoduleError

# Not the command line, which on Windows holds only a few hundred names.
_SCRIPT = """
import json, sys, msgspec, nodule_data
job = json.load(sys.stdin)
options = msgspec.convert(job["options"], nodule_data.ReadOptions | None)
try:
    sent = nodule_data.annotate(job["source"], job["out"], images=job["images"], options=options)
    sys.exit(next((f"{f.file}: {f.message}" for f in sent.findings if f.code == "no-screen"), 0))
except (nodule_data.NoduleError, OSError) as error:
    sys.exit(str(error))
"""
_START_S = 2  # a Labelme that cannot start has failed by then


@dataclass(frozen=True)
class Labelme:
    job: dict[str, Any]  # the review's source and read options
    environment: dict[str, str]

    def open(self, images: list[str]) -> Path:
        """Write a new folder in the working directory, and leave Labelme open on it: it may hold unsaved work."""
        extras.require("annotate")
        folders = (Path(f"labelme-{number}").resolve() for number in itertools.count(1))
        out = next(folder for folder in folders if not folder.exists())
        with tempfile.TemporaryFile() as job, tempfile.TemporaryFile() as log:
            job.write(json.dumps(self.job | {"out": str(out), "images": images}).encode())
            job.seek(0)
            command = [sys.executable, "-P", "-c", _SCRIPT]
            process = subprocess.Popen(command, stdin=job, stdout=log, stderr=log, env=self.environment, **DETACHED)
            while process.poll() is None and not out.exists():
                time.sleep(0.1)
            try:
                if process.wait(_START_S):
                    log.seek(0)
                    raise NoduleError(log.read().decode(errors="replace").strip().rpartition("\n")[2])
            except subprocess.TimeoutExpired:
                pass
        return out
