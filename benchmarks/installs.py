"""Install outside the checkout, each extra by itself, and run that extra's main job. It needs Linux."""

import argparse
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from uv import find_uv_bin

import bootstrap
from benchmarks.harness import SCRATCH, print_table
from nodule_data import export, train_model
from nodule_data.train.export.graphs import convert, trace
from nodule_data.workflows.synthetic_plates import generate_plates
from tests.inference.spots import CARD, Spots
from tests.line.receivers import free_port

WORK = SCRATCH / "installs"
VENV = WORK / "venv"
PLATES = 20
# A namespace with only loopback, so that the cluster can reach nothing and nothing of it stays.
ISOLATED = "unshare --map-root-user --net --pid --fork --kill-child --mount-proc"
RAY_JOB = """
ip link set lo up
export HOME="$PWD/out" RAY_AUTH_MODE=token RAY_USAGE_STATS_REPORT_URL=off
ray get-auth-token --generate
echo {} > ~/ray_bootstrap_config.yaml
ray start --head --node-ip-address 127.0.0.1 --port 6379 --disable-usage-stats --include-dashboard false
nodule-data predict run plates --out out/found.json --ray 127.0.0.1:6379
"""
JOBS = {
    "base": [
        "nodule-data convert plates out/yolo --to yolo --split 80/10/10",
        "nodule-data audit plates --report out/audit.html",
        "nodule-data evaluate run",
    ],
    "inspect": ["nodule-data inspect model.onnx plates", "nodule-data inspect model.zip plates"],
    "station": ["nodule-data station model.onnx plates --log out/station.sqlite"],
    "plant": ["nodule-data inspect model.onnx plates --line line.toml --log out/line.sqlite"],
    "basler": ["nodule-data inspect spots.onnx basler://emulator --trigger frame --limit 2 --log out/line.sqlite"],
    "review": ["nodule-data review run --no-app"],
    "annotate": ["nodule-data annotate plates --out out/fixes --no-app", "labelme --version"],
    "train": [
        "nodule-data train plates --out out/run --epochs 1 --imgsz 64 --no-pretrained",
        "nodule-data export run --out out/model.zip --int8 --max-drop 100",
    ],
    "ray": [f"{ISOLATED} sh -ec {shlex.quote(RAY_JOB)}"],
    "all": ["nodule-data doctor"],
}
ENVIRONMENT = os.environ | {
    "PATH": f"{VENV / 'bin'}{os.pathsep}{os.environ['PATH']}",
    "PYTHONPATH": "",
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(WORK / "bytecode"),  # it outlives each environment
    "NODULE_DATA_REVIEW": str(WORK / "review"),
    "QT_QPA_PLATFORM": "offscreen",
    "PYLON_CAMEMU": "1",
}


def prepare() -> None:
    """Plates, a run and its exports, made once with the checkout."""
    if not (WORK / "model.zip").exists():
        plates = generate_plates(WORK / "plates", PLATES, size=(256, 192))
        run = train_model(plates, WORK / "run", epochs=2, overwrite=True)
        for name in ("model.onnx", "model.zip"):
            export(run, WORK / name, max_drop=100)
    # The emulated camera shows no plate, so it needs a model that has no picture check.
    (WORK / "spots.onnx").write_bytes(convert(trace(Spots().eval(), CARD), "onnx")(CARD))
    outputs = f'modbus = "127.0.0.1:{free_port()}"', f'opcua = "opc.tcp://127.0.0.1:{free_port()}"'
    (WORK / "line.toml").write_text("".join(f"[[output]]\n{output}\n" for output in outputs), "ascii")


def uv(*words: str | Path) -> None:
    variables = bootstrap.uv_variables(bootstrap.pip_settings(sys.executable))
    subprocess.run([find_uv_bin(), "--quiet", *words], env=os.environ | variables, cwd=WORK, check=True)


def install(extra: str, source: str, lowest: bool) -> None:
    uv("venv", "--clear", "--python", sys.executable, VENV)
    command = ["pip", "install", "--python", str(VENV)]
    if lowest:
        extras = [] if extra == "base" else ["--extra", extra]
        uv(*command, "--resolution", "lowest-direct", "-r", bootstrap.ROOT / "pyproject.toml", *extras)
    uv(*command, f"nodule-data{'' if extra == 'base' else f'[{extra}]'} @ {source}")


def logged_plates() -> int:
    address = f"{(WORK / 'out' / 'station.sqlite').as_uri()}?mode=ro"
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(address, uri=True)) as log:
        return log.execute("SELECT count(*) FROM plates").fetchone()[0]
    return 0


def runs(job: str) -> bool:
    """The station stays open, so it is closed once it has graded every plate."""
    with subprocess.Popen(shlex.split(job), cwd=WORK, env=ENVIRONMENT, stdout=subprocess.DEVNULL) as process:
        deadline = time.monotonic() + 600
        while process.poll() is None and logged_plates() < PLATES and time.monotonic() < deadline:
            time.sleep(0.2)
        process.terminate()
    return process.returncode == 0 and time.monotonic() < deadline


def check(extra: str, source: str, lowest: bool) -> str:
    shutil.rmtree(WORK / "out", ignore_errors=True)
    (WORK / "out").mkdir()
    install(extra, source, lowest)
    return "runs" if all(map(runs, JOBS[extra])) else "FAILED"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extras", default=",".join(JOBS))
    parser.add_argument("--lowest", action="store_true", help="with the oldest releases that pyproject.toml allows")
    args = parser.parse_args()
    prepare()
    uv("build", "--wheel", "--out-dir", WORK, bootstrap.ROOT)
    sources = next(WORK.glob("*.whl")).as_uri(), f"git+{bootstrap.ROOT.as_uri()}"
    rows = []
    for extra in args.extras.split(","):
        results = [check(extra, source, args.lowest) for source in sources]
        megabytes = sum(path.lstat().st_size for path in VENV.rglob("*")) // 10**6
        rows.append((extra, *results, "yes" if any(VENV.glob("lib/*/*/torch")) else "no", f"{megabytes:,}"))
    print_table(("Install", "From a wheel", "From a git URL", "Has torch", "MB"), rows)
    sys.exit(any("FAILED" in row for row in rows))


if __name__ == "__main__":
    main()
