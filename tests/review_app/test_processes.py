"""What `review` starts, and that all of it stops."""

import os
import socket
import sys
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import psutil
import pymongo
import pytest

from nodule_data.review_app import mongod
from nodule_data.review_app.database import connect
from nodule_data.review_app.review import review
from nodule_data.system import extras
from nodule_data.system.findings import NoduleError

posix = pytest.mark.only_on("linux", "darwin", reason="needs signals and shell scripts")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("FIFTYONE_DATABASE_URI", raising=False)
    monkeypatch.setenv("NODULE_DATA_REVIEW", str(tmp_path / "review"))
    return tmp_path / "review"


def using(folder):
    """The live processes that were given the review folder: mongod, its keeper and each App."""
    return [p for p in psutil.process_iter(["cmdline"]) if any(str(folder) in part for part in p.info["cmdline"] or ())]


def gone(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    for _ in range(600):
        if not (processes := [process for process in processes if not ended(process)]):
            return True
        psutil.wait_procs(processes, 0.1)
    return False


def get(url, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(urllib.request.Request(url, headers=headers), timeout=60)


@posix
def test_two_reviews_at_once_leave_nothing_behind(made, serving, folder, tmp_path):
    run = made.run(tmp_path / "run", made.plates(tmp_path / "plates"))
    home = tmp_path / "home"
    (home / ".fiftyone").mkdir(parents=True)
    (home / ".fiftyone" / "config.json").write_text("not read")
    environment = os.environ | {"HOME": str(home), "NODULE_DATA_MONGOD": str(mongod.find_mongod())}
    with serving(run.folder, env=environment) as second:
        with serving(run.folder, env=environment) as first:
            urls = [process.result["url"] for process in (first, second)]
            assert urls[0] != urls[1] and first.result["reused"]
            with pymongo.MongoClient(first.result["database_uri"]) as client:
                assert client[first.result["database_name"]].datasets.find_one({"name": first.result["dataset"]})
            started = using(folder)
            assert len(started) == 4
            listening = [c for p in started for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
            assert [connection.laddr.ip for connection in listening] == ["127.0.0.1"] * 3
            root = f"http://{urlsplit(urls[0]).netloc}"
            assert get(root).url == urls[0]
            for foreign in ({"Host": "example.invalid"}, {"Origin": "http://example.invalid"}):
                with pytest.raises(urllib.error.HTTPError, match="403"):
                    get(root, **foreign)
        assert first.returncode == 0 and len(using(folder)) == 3
        answer = get(f"http://{urlsplit(urls[1]).netloc}/graphql?query=%7BdoNotTrack,uid%7D", Accept="application/json")
        assert b'"doNotTrack":true' in answer.read().replace(b" ", b"")
        second.kill()
        assert gone(started)
    assert [path.name for path in (home / ".fiftyone").rglob("*")] == ["config.json"]


def test_the_database_stops_with_its_last_user_and_keeps_its_data(folder):
    with connect() as outer:
        with connect() as inner:
            assert inner.uri == outer.uri
        outer.database["notes"].insert_one({"_id": 1})
    assert "mongod" not in [process.name().removesuffix(".exe") for process in using(folder)]
    with connect() as again:
        assert again.database["notes"].count_documents({}) == 1
        started = using(folder)
        next(process for process in started if "mongod" not in process.name()).kill()
        assert sys.platform != "linux" or gone(started)
    assert gone(started)


@posix
def test_a_mongod_that_will_not_start_is_named(tmp_path, monkeypatch):
    def program(version):
        path = tmp_path / "mongod"
        path.write_text(f'#!/bin/sh\necho "db version v{version}"\nexit 62\n')
        path.chmod(0o755)
        return path

    monkeypatch.setenv("NODULE_DATA_MONGOD", str(program("4.4.1")))
    with pytest.raises(NoduleError, match="Install MongoDB 6 or newer"), connect():
        pass
    program("7.0.1")
    with pytest.raises(NoduleError, match=r"did not start .*mongod\.log"), connect():
        pass
    monkeypatch.delenv("NODULE_DATA_MONGOD")
    monkeypatch.setenv("PATH", str(tmp_path))
    found = mongod.installed_mongod()
    assert found == tmp_path / "mongod" or "fiftyone" in found.parts


def test_a_failed_fetch_says_how_to_supply_mongod(tmp_path, monkeypatch):
    async def offline(prefix, downloads):
        prefix.mkdir()
        raise OSError("no route")

    monkeypatch.setattr(mongod, "installed_mongod", lambda: None)
    monkeypatch.setattr(mongod, "_prefix", lambda: tmp_path / "mongodb")
    monkeypatch.setattr(mongod, "_fetch", offline)
    with pytest.raises(NoduleError, match=r"no route.*NODULE_DATA_MONGOD"):
        mongod.find_mongod()
    assert not (tmp_path / "mongodb").exists()


def test_the_users_own_server_is_used_and_none_is_started(folder, tmp_path, monkeypatch):
    with connect() as theirs:
        monkeypatch.setenv("FIFTYONE_DATABASE_URI", theirs.uri)
        monkeypatch.setenv("NODULE_DATA_REVIEW", str(tmp_path / "unused"))
        with connect() as ours:
            assert (ours.uri, ours.database.name) == (theirs.uri, "nodule_data")
    assert not (tmp_path / "unused").exists()


def test_a_busy_port_and_a_missing_folder_stop_before_anything_is_made(cli, folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert f"Port {port} is in use" in cli("review", tmp_path, "--port", port, code=1).stderr
    assert "nowhere" in cli("review", tmp_path / "nowhere", code=1).stderr
    assert not folder.exists() and not using(folder)


def test_a_missing_extra_gives_the_install_line(monkeypatch, tmp_path):
    monkeypatch.setitem(extras.EXTRAS, "review", ("no_such_fiftyone",))
    with pytest.raises(NoduleError, match=r'pip install "\.\[review\]"'):
        review(tmp_path)
