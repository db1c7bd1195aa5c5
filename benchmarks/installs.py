"""Install outside the checkout, each extra by itself, and run that extra's main job. Needs `uv` on PATH."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import SCRATCH, print_table
from nodule_data import export, train_model
from nodule_data.workflows.synthetic_plates import generate_plates

ROOT = Path(__file__).resolve().parents[1]
WORK = SCRATCH / "installs"
JOBS = {
    "base": "convert plates out --to yolo --split 80/10/10; audit plates --report audit.html; evaluate run",
    "inspect": "inspect model.onnx plates",
    "station": "inspect model.onnx plates",
    "review": "review run --no-app",
    "annotate": "annotate plates --out out --no-app",
    "train": "train plates --out out --epochs 1",
    "plant": "inspect model.onnx plates",
    "basler": "inspect model.onnx plates",
    "ray": "models",
}
PROGRAMS = {
    "station": "nodule_data.line.station.window",
    "annotate": "labelme",
    "plant": "asyncua, paho.mqtt, pymodbus",
    "basler": "pypylon.pylon",
    "ray": "ray",
}


def check(name: str, source: str, lowest: bool) -> tuple[str, str]:
    """Whether the job ran, and whether the install holds torch."""
    venv = WORK / "venv"
    python = venv / ("Scripts" if os.name == "nt" else "bin") / "python"
    requirement = f"nodule-data{'' if name == 'base' else f'[{name}]'} @ {source}"
    shutil.rmtree(WORK / "out", ignore_errors=True)
    subprocess.run(["uv", "venv", "-q", "--clear", "--python", sys.executable, venv], check=True)
    install = ["uv", "pip", "install", "-q", "--python", python]
    if lowest:
        extra = [] if name == "base" else ["--extra", name]
        subprocess.run([*install, "--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml", *extra], check=True)
    subprocess.run([*install, requirement], check=True)
    commands = [[python.with_name("nodule-data"), *job.split()] for job in JOBS[name].split(";")]
    commands.append([python, "-c", f"import {PROGRAMS.get(name, 'nodule_data')}"])
    environment = os.environ | {"NODULE_DATA_REVIEW": str(WORK / "review")}
    codes = [subprocess.run(c, cwd=WORK, env=environment, stdout=subprocess.DEVNULL).returncode for c in commands]
    torch = subprocess.run([python, "-c", "import torch"], capture_output=True).returncode == 0
    return "FAILED" if any(codes) else "runs", "yes" if torch else "no"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extras", default=",".join(JOBS))
    parser.add_argument("--lowest", action="store_true", help="with the oldest releases that pyproject.toml allows")
    args = parser.parse_args()
    if not (WORK / "model.onnx").exists():
        run = train_model(generate_plates(WORK / "plates", 20), WORK / "run", epochs=8, overwrite=True)
        export(run, WORK / "model.onnx")
    subprocess.run(["uv", "build", "-q", "--wheel", "--out-dir", WORK, ROOT], check=True)
    wheel = next(WORK.glob("*.whl")).as_uri()
    rows = [(name, "wheel", *check(name, wheel, args.lowest)) for name in args.extras.split(",")]
    rows.append(("base", "git URL", *check("base", f"git+{ROOT.as_uri()}", args.lowest)))
    print_table(("Install", "From", "Main job", "Has torch"), rows)
    sys.exit(any("FAILED" in row for row in rows))


if __name__ == "__main__":
    main()
