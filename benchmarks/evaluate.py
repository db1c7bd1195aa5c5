"""`evaluate` beside pycocotools, as whole processes, on 2,117 images and on ten times as many."""

import argparse
import compileall
import json
import sys
from pathlib import Path

import nodule_data
from benchmarks.harness import NODULE_DATA, SCRATCH, best_of, print_table, run
from benchmarks.scored_plates import BOXES, IMAGES, PREDICTIONS, generate

# Its summary needs the usual three caps; only the last is raised.
PYCOCOTOOLS = """
import sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
truth = COCO(sys.argv[1])
result = COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
result.params.maxDets = [1, 10, int(sys.argv[3])]
result.evaluate()
result.accumulate()
precision = result.eval["precision"][..., 0, -1]
print(precision[precision > -1].mean())
"""
PYTHON = "import sys, nodule_data; result = nodule_data.evaluate(*sys.argv[1:]); result.summary(); result.boxes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="not used: the set is generated")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    compileall.compile_dir(Path(nodule_data.__file__).parent, quiet=1)  # as an install does
    rows = []
    for scale in parser.parse_args().scales:
        annotations, results = generate(SCRATCH / f"scored-plates-{scale}", scale)
        size = f"{IMAGES * scale:,} / {BOXES * scale:,} / {PREDICTIONS * scale:,}"
        command = [*NODULE_DATA, "evaluate", annotations, results, "--json"]
        ours = best_of(command, 5 if scale == 1 else 1)
        ap = json.loads(ours.stdout)["map"]
        rows.append(
            [size, "`evaluate --json`", ours.seconds, f"{run(command, memory=True).peak_mb:,.0f}", f"{ap:.9f}", ""]
        )
        if scale > 1:
            continue
        python = best_of([sys.executable, "-c", PYTHON, annotations, results], 2)
        rows.append([size, "Python, with the per-box frame", python.seconds, "", "", ""])
        report = run([*command, "--report", results.with_name("report.html")])
        rows.append([size, "`evaluate --report`", report.seconds, "", "", ""])
        for name, cap in (("pycocotools, cap raised", 10**6), ("pycocotools, cap of 100", 100)):
            peer = run([sys.executable, "-c", PYCOCOTOOLS, annotations, results, str(cap)])
            their_ap = f"{float(peer.stdout.split()[-1]):.9f}"
            rows.append([size, name, peer.seconds, "", their_ap, f"{peer.seconds / ours.seconds:.1f}x"])
    print_table(
        ["Images / boxes / predictions", "Process", "Seconds", "Peak MB", "mAP@0.5:0.95", "Time against ours"], rows
    )


if __name__ == "__main__":
    main()
