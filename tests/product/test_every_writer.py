"""Each command that writes, against a kill, a full disk and a read-only one. `apply` is in fixing/test_journal.py."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from nodule_data.system.output import MANIFEST
from tests.forking import TRAINING, forking

# The command, what it leaves in {out} once it is done, and the flag with which it is run again.
WRITERS = {
    "convert": ("convert plates {out}/a --to voc", "a", "--overwrite"),
    "split": ("split plates {out}/a", "a", "--overwrite"),
    "expand": ("expand plates {out}/a", "a", "--overwrite"),
    "tile": ("tile plates {out}/a --size 64", "a", "--overwrite"),
    "audit": ("audit plates --report {out}/a.html", "a.html", ""),
    "evaluate": ("evaluate run --csv {out}/a.csv", "a.csv", ""),
    "compare": ("compare run other --report {out}/a.html", "a.html", ""),
    "annotate": ("annotate plates --out {out}/a --no-app", "a", "--overwrite"),
    "predict": ("predict model.zip plates --out {out}/a.json", "a.json", "--overwrite"),
    "export": ("export run --out {out}/a.onnx --max-drop 100", "a.onnx", "--overwrite"),
    "log": ("log line.sqlite --csv {out}/a.csv", "a.csv", "--overwrite"),
    "train": ("train plates --out {out}/a --epochs 2 --imgsz 64 --device cpu", "a/metrics.json", "--resume"),
    "retrain": ("retrain run --out {out}/a --epochs 1 --device cpu", "a/round.json", "--resume"),
    "ablate": (
        "ablate plates --out {out}/a --vary lr=0.001,0.002 --epochs 1 --imgsz 64 --device cpu",
        "a/runs/02-lr-0-002/metrics.json",
        "--resume",
    ),
}
SLOW = ("export", "train", "retrain", "ablate")
NAMESPACE = ("unshare", "--map-root-user", "--mount")
PAGE = 4096


def content(path):
    """Less the manifest, which names each sending of `annotate` anew."""
    if path.is_dir():
        return {file: file.read_bytes() for file in path.rglob("*") if file.is_file() and file.name != MANIFEST}
    return path.read_bytes() if path.exists() else None


def can_mount():
    probe = [*NAMESPACE, "mount", "-t", "tmpfs", "none", "/tmp"]
    return bool(shutil.which("unshare")) and subprocess.run(probe, capture_output=True).returncode == 0


@pytest.fixture(scope="module")
def forked(works):
    before = {name: content(works / name) for name in ("plates", "run")}
    with forking(*TRAINING, prefix=NAMESPACE if can_mount() else ()) as run:
        yield run
    assert {name: content(works / name) for name in before} == before


@pytest.fixture(scope="module", params=WRITERS)
def writer(request, forked, works, tmp_path_factory):
    """The command's words, its output folder, and what a run that nothing disturbed gave."""
    line, result, again = WRITERS[request.param]
    out = tmp_path_factory.mktemp("out")
    words = [word.format(out=out) for word in line.split()]
    ended = forked(*words, cwd=works)
    assert ended.code == 0, ended.stderr
    size = sum(map(len, content(out).values()))
    return words, again.split(), out, out / result, content(out / result), ended.changes, size


def test_a_kill_leaves_the_whole_result_or_none_and_the_command_goes_on(forked, works, writer):
    words, again, out, result, whole, changes, _ = writer
    kills = 0
    for step in random.Random(0).sample(range(changes), min(changes, 1 if words[0] in SLOW else 3)):
        shutil.rmtree(out)
        out.mkdir()
        kills += forked(*words, cwd=works, kill_at=step).killed
        assert content(result) in (None, whole), step
        ended = forked(*words, *again, cwd=works)
        assert ended.code == 0 and content(result) == whole, (step, ended.stderr)
    assert kills


@pytest.mark.skipif(not can_mount(), reason="needs unshare, and leave to make a mount namespace")
@pytest.mark.parametrize("fault", ["No space left", "Read-only"])
def test_a_disk_that_cannot_take_it_is_named_and_holds_no_result(forked, works, writer, fault):
    words, _, out, result, _, _, size = writer
    half = f"size={(size // 8 // PAGE + 1) * PAGE}"
    mount = f"mount -t tmpfs -o {half} none {out} && echo > {out}/other"
    shell = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1], shell=True))"
    assert forked(mount + f" && mount -o remount,ro {out}" * (fault == "Read-only"), script=shell).code == 0
    try:
        ended = forked(*words, cwd=works)
        assert ended.code == 1 and str(out) in ended.stderr and fault in ended.stderr, ended.stderr
        inside = Path(f"/proc/{forked.pid}/root")
        assert content(inside / result.relative_to("/")) is None
        assert [name for name in os.listdir(inside / out.relative_to("/")) if name[0] == "."] == []
    finally:
        forked(f"umount {out}", script=shell)


def test_suspects_goes_on_after_a_kill(forked, works, tmp_path):
    words = "suspects", tmp_path / "run", "--epochs", 1, "--folds", 2
    shutil.copytree(works / "run", tmp_path / "run")
    changes, whole = forked(*words).changes, content(tmp_path / "run/suspects.json")
    (tmp_path / "run/suspects.json").unlink()
    assert forked(*words, kill_at=changes // 2).killed and not (tmp_path / "run/suspects.json").exists()
    assert forked(*words).code == 0 and content(tmp_path / "run/suspects.json") == whole


def test_an_output_inside_the_source_is_not_read_as_part_of_it(forked, works, tmp_path):
    shutil.copytree(works / "plates", tmp_path / "plates")
    counts = [
        forked("convert", "plates", f"plates/{to}", "--to", to, cwd=tmp_path).stdout.partition(": ")[2]
        for to in ("labelme", "voc", "coco")
    ]
    assert counts[0].startswith("20 images") and len(set(counts)) == 1
