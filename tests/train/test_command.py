import json
import os
import shutil
import subprocess
import sys

import safetensors.torch
import torch

from nodule_data.runs.run import Run
from nodule_data.train.checkpoint import CHECKPOINT, WEIGHTS, load_network, load_tensors
from nodule_data.train.fit.schedule import State

# The command, ended at once if it looks up or connects to any address.
OFFLINE = """
import os, sys
def guard(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("network use:", event, arguments, file=sys.stderr, flush=True)
        os._exit(9)
sys.addaudithook(guard)
from nodule_data.cli.main import main
main()
"""


def test_a_killed_run_resumes_to_the_same_weights_with_no_network(quick, plate_folder, tmp_path):
    out, settings = tmp_path / "run", {"epochs": 16, "imgsz": 64, "batch": 4, "device": "cpu"}
    flags = [part for name, value in settings.items() for part in (f"--{name}", str(value))]
    command = [sys.executable, "-c", OFFLINE, "train", plate_folder, "--out", out, "--no-pretrained", "--json", *flags]
    home = {"XDG_CONFIG_HOME": str(tmp_path / "config"), "OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | home) as process:
        lines = (line for line in process.stderr if "val mAP" in line)
        assert next(lines) and next(lines)  # a checkpoint follows each validation
        process.kill()
    assert 0 < load_tensors(out / CHECKPOINT, State)[1].progress < 1

    done = subprocess.run([*command, "--resume"], capture_output=True, text=True, env=os.environ | home)
    assert done.returncode == 0, done.stderr
    assert {"map50", "precision"} <= json.loads(done.stdout)["test"].keys()
    assert not (tmp_path / "config" / "Ultralytics").exists()
    unbroken = quick(tmp_path / "unbroken", plate_folder, **settings)
    ours, theirs = (safetensors.torch.load_file(folder / WEIGHTS) for folder in (out, unbroken.folder))
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)

    shutil.move(out, tmp_path / "moved")
    assert load_network(Run.open(tmp_path / "moved"))[1].classes == ("nodule",)


def test_missing_weights_are_no_reason_to_start_from_random_ones(cli, plate_folder, tmp_path):
    bare = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1", "NODULE_DATA_WEIGHTS": ""}
    result = cli("train", plate_folder, "--out", tmp_path / "run", code=1, env=bare)
    assert "Downloading" in result.stderr and "--weights FILE" in result.stderr
    assert not (tmp_path / "run").exists()


def test_two_processes_share_the_batches(quick, plates, tmp_path):
    run = quick(tmp_path / "run", device="cpu,cpu", epochs=4)
    *_, last = (run.folder / "history.csv").read_text().splitlines()
    assert int(last.split(",")[1]) == plates.splits["train"]  # 4 epochs at 2 x 2 windows a step
    assert torch.isfinite(load_network(run)[0](torch.rand(1, 3, 64, 64))).all()


def test_a_printed_recipe_is_a_recipe(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text(cli("recipe", "aluminium-paper").stdout)
    assert cli("recipe", tmp_path / "mine.yaml", "--json").json["freeze"] == 0.5
    assert "NAME=VALUE" in cli("train", tmp_path, "--out", tmp_path / "run", "--set", "lr", code=2).stderr
