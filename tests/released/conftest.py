"""The stored samples, unpacked as if their release had made them in a test's own folder."""

import hashlib
import json
import os
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from bson import json_util

from nodule_data.review_app.database import connect

ARCHIVE = Path(__file__).parent / "v1" / "project.zip"
ROOT = "/plant/project"  # where it was made
REVIEW = "round1-147eaa79"  # the App's name for ROOT/round1


def unpack(folder, reroot=True):
    """Without `reroot`, the stored paths still name ROOT, as in a project that was moved."""
    folder = folder.resolve()
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder)
    if reroot:
        # No file that the journal hashes holds a path, so its hashes stay true.
        for file in folder.rglob("*.json"):
            if file.name != "mongodb.json" and ROOT.encode() in (data := file.read_bytes()):
                file.write_bytes(_reroot_json(data, folder))
        with closing(sqlite3.connect(folder / "line.sqlite")) as log, log:
            for column in ("file", "kept", "model", "stamp"):
                log.execute(f"UPDATE plates SET {column} = replace({column}, ?, ?)", (ROOT, folder.as_posix()))
    return folder


def restore_review(database, folder, reroot=True):
    """Put the App's collections into `database`. `reroot` also renews the names that were derived from paths."""
    text = (folder / "mongodb.json").read_text("utf-8")
    if reroot:
        name = "round1-" + hashlib.sha256(os.fsencode(os.path.normcase(folder / "round1"))).hexdigest()[:8]
        dump = json_util.loads(_reroot_json(text.replace(REVIEW, name).encode(), folder))
        (review,) = dump["nodule_reviews"]["documents"]
        review["record"] = _reroot_json(review["record"], folder)
        samples = dump[dump["datasets"]["documents"][0]["sample_collection_name"]]["documents"]
        by_revision = {sample["revision"]: sample for sample in samples}
        for loaded in dump[f"nodule_loaded.{name}"]["documents"]:
            as_json = json.dumps(msgspec.msgpack.decode(loaded["sample"])).encode()
            data = msgspec.msgpack.encode(json.loads(_reroot_json(as_json, folder)))
            revision = by_revision[loaded["_id"]]["revision"] = hashlib.blake2b(data, digest_size=12).hexdigest()
            loaded.update(_id=revision, sample=data)
    else:
        dump = json_util.loads(text)
    for collection, content in dump.items():
        database.command("createIndexes", collection, indexes=content["indexes"])
        database[collection].insert_many(content["documents"])


def _reroot_json(data, folder):
    return data.replace(ROOT.encode(), json.dumps(folder.as_posix())[1:-1].encode())


@pytest.fixture
def project(tmp_path):
    return unpack(tmp_path / "project")


@pytest.fixture
def moved_project(tmp_path):
    return unpack(tmp_path / "moved", reroot=False)


@pytest.fixture
def database(tmp_path, monkeypatch):
    """A real MongoDB of the test's own, which the commands find too."""
    monkeypatch.delenv("FIFTYONE_DATABASE_URI", raising=False)
    monkeypatch.setenv("NODULE_DATA_REVIEW", str(tmp_path / "review"))
    with connect() as connection:
        yield connection.database


@pytest.fixture
def reviewed_project(project, database):
    restore_review(database, project)
    return project
