"""`review --no-app` from an empty database, against FiftyOne's own import and `evaluate_detections`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import NODULE_DATA, SCRATCH, Timing, print_table, run
from benchmarks.scored_plates import generate
from nodule_data.review_app.database import FOLDER_VARIABLE, connect

# FiftyOne's COCO importer and evaluator. Its database is running already, and it is not asked for mAP.
PEER = """
import json, sys
import fiftyone as fo
from fiftyone.utils.coco import add_coco_labels

labels, images, results = sys.argv[1:]
dataset = fo.Dataset.from_dir(
    dataset_type=fo.types.COCODetectionDataset, data_path=images, labels_path=labels,
    label_types=["detections"], label_field="boxes", include_id=True,
)
fields = list(dataset.get_field_schema())
truth, ids = (next(name for name in fields if name.endswith(end)) for end in ("detections", "coco_id"))
add_coco_labels(dataset, "predictions", results, dataset.info["categories"], coco_id_field=ids)
print("imported", flush=True)
dataset.evaluate_detections("predictions", gt_field=truth, eval_key="eval")
"""


@contextmanager
def empty_database() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ[FOLDER_VARIABLE] = folder
        yield


def ours(annotations: Path, results: Path, memory: bool = False) -> Timing:
    return run([*NODULE_DATA, "review", annotations.parents[1], results, "--no-app", "--json"], memory)


def peer(annotations: Path, results: Path, limit: float | None) -> tuple[float, bool]:
    """Its seconds, and whether it finished within `limit`."""
    with empty_database(), connect() as connection:
        settings = {"FIFTYONE_DATABASE_URI": connection.uri, "FIFTYONE_DO_NOT_TRACK": "true"}
        environment = os.environ | settings | {"FIFTYONE_SHOW_PROGRESS_BARS": "false"}
        command = [sys.executable, "-c", PEER, annotations, annotations.parents[1] / "images" / "test", results]
        start = time.perf_counter()
        try:
            subprocess.run(command, env=environment, timeout=limit, check=True, stdout=sys.stderr)
        except subprocess.TimeoutExpired:
            return time.perf_counter() - start, False
        return time.perf_counter() - start, True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="times 2,117 images and 140,086 predictions")
    parser.add_argument("--stop-at", type=float, help="stop FiftyOne at this multiple of our time; 0 leaves it out")
    parser.add_argument("--memory", action="store_true", help="watch our peak memory, which costs some time")
    arguments = parser.parse_args()
    files = generate(SCRATCH / f"scored-plates-{arguments.scale:g}", arguments.scale)
    with empty_database():
        first = ours(*files, arguments.memory)
        again = ours(*files)
    loaded = json.loads(first.stdout)
    print(f"{loaded['images']:,} images, {loaded['boxes']:,} labels, {loaded['predictions']:,} predictions\n")
    rows = [("review --no-app", first.seconds, first.peak_mb, ""), ("the same, reopening", again.seconds, "", "")]
    if arguments.stop_at != 0:
        seconds, finished = peer(*files, arguments.stop_at and arguments.stop_at * first.seconds)
        ratio = f"{'' if finished else 'over '}{seconds / first.seconds:.1f}x"
        rows.append(("FiftyOne" if finished else "FiftyOne, stopped unfinished", seconds, "", ratio))
    print_table(["", "Seconds", "Peak MB, with mongod", "Against ours"], rows)


if __name__ == "__main__":
    main()
