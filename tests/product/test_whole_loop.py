"""The loop through the command, from the demo to the line, on a machine with no network."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from nodule_data.review_app.mongod import find_mongod
from nodule_data.train.fit.pretrained import backbone_file
from nodule_data.train.models.table import MODELS, build_network

pytestmark = pytest.mark.only_on("linux", "darwin", reason="a shell runs the commands")

LOOP = """
demo demo --plates 24 --minutes 0.1 --no-app --json
annotate demo/run --out fixes --no-app
apply fixes --yes
export demo/run --format onnx --out model.onnx --max-drop 100
inspect model.onnx demo/plates --json
"""
LOOPBACK = re.compile(r'"(127\.\d+\.\d+\.\d+|::1|::ffff:127\.0\.0\.1)"')


def can_isolate():
    tools = all(map(shutil.which, ("unshare", "ip", "strace")))
    return tools and subprocess.run(["unshare", "-rn", "strace", "-o", os.devnull, "true"]).returncode == 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    find_mongod()
    backbone_file(build_network(MODELS["nodule-n"], 1).backbone.pretrained)
    commands = [(line.split()[0], line) for line in LOOP.strip().splitlines()]
    script = " && ".join(f"{shlex.quote(sys.executable)} -m nodule_data {line} > {name}.out" for name, line in commands)
    command = ["sh", "-c", script]
    if can_isolate():
        watch = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg", "-o", "calls.log"]
        command = ["unshare", "-rn", *watch, "sh", "-c", f"ip link set lo up && {script}"]
    environment = os.environ | {"NODULE_DATA_REVIEW": str(folder / "review")}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    return folder


def test_the_demo_shows_what_it_evaluated_and_every_plate_is_graded(folder):
    demo = json.loads((folder / "demo.out").read_bytes())
    metrics = json.loads((folder / "demo/run/metrics.json").read_bytes())["test"]
    assert demo["review"]["fn"] == demo["test"]["fn"] == metrics["fn"] and metrics["tp"] + metrics["fn"] > 0
    assert len(json.loads((folder / "inspect.out").read_bytes())["plates"]) == 24


def test_no_outside_connection_is_tried(folder):
    if not (folder / "calls.log").exists():
        pytest.skip("needs unshare, ip and strace, and leave to make a network namespace")
    calls = [line for line in (folder / "calls.log").read_text().splitlines() if "sa_family=AF_INET" in line]
    assert calls, "the database is reached over loopback"
    assert [call for call in calls if not LOOPBACK.search(call) or "htons(53)" in call] == []
