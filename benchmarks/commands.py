"""Every command that reads data, through the CLI and through Python, on some synthetic plates and on ten times as many.

Whole processes, one run each. Training has one epoch, so that its work grows with the data.
"""

import argparse
import os
import shutil
import sys

from benchmarks.harness import NODULE_DATA, SCRATCH, print_table, run
from nodule_data.workflows.synthetic_plates import generate_plates

# In order: later ones use the run, the export and the folder of fixes that earlier ones leave. `@` is an output.
COMMANDS = (
    ("convert plates @ --to yolo", "convert('plates', '@', 'yolo')"),
    ("audit plates", "audit('plates')"),
    ("split plates @", "convert('plates', '@', split='80/10/10')"),
    ("expand plates @", "convert('plates', '@', flip='h,v,hv')"),
    ("tile plates @ --size 128", "convert('plates', '@', tile=128)"),
    ("train plates --out @ --epochs 1", "train_model('plates', '@', epochs=1)"),
    ("evaluate train", "evaluate('train').summary()"),
    ("compare train train-py", "compare(['train', 'train-py']).summary()"),
    ("review train --no-app", "review('train-py', app=False)"),
    ("suspects train --epochs 1 --folds 2", "find_suspects('train-py', folds=2, epochs=1)"),
    ("annotate plates --out @ --no-app", "annotate('plates', '@', app=False)"),
    ("apply annotate --yes", "apply('annotate-py')"),
    ("retrain train --out @", "retrain('train', '@')"),
    ("ablate plates --out @ --vary seed=0 --epochs 1", "ablate('plates', '@', vary={'seed': [0]}, epochs=1)"),
    ("export train --out @ --max-drop 100", "export('train', '@', max_drop=100)"),
    ("predict export plates --out @", "predict('export', 'plates', '@')"),
    ("inspect export plates --log @", "inspect('export', 'plates', log='@')"),
    ("log inspect --csv @", "read_log('inspect', '@')"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plates", type=int, default=100)
    counts = [scale * parser.parse_args().plates for scale in (1, 10)]
    rows = {line.split()[0]: [] for line, _ in COMMANDS}
    for count in counts:
        shutil.rmtree(folder := SCRATCH / f"commands-{count}", ignore_errors=True)
        generate_plates(folder / "plates", count, size=(256, 192))
        os.chdir(folder)
        os.environ["NODULE_DATA_REVIEW"] = str(folder / "review")
        for name, (line, call) in zip(rows, COMMANDS, strict=True):
            script = f"import nodule_data; nodule_data.{call.replace('@', f'{name}-py')}"
            for command in ([*NODULE_DATA, *line.replace("@", name).split()], [sys.executable, "-c", script]):
                rows[name].append(run(command).seconds)
    header = [f"{count:,} plates, {way}" for count in counts for way in ("CLI", "Python")]
    print_table(["Seconds", *header, "Growth"], [[f"`{name}`", *row, row[2] / row[0]] for name, row in rows.items()])


if __name__ == "__main__":
    main()
