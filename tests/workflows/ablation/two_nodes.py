"""Starts a two-node Ray cluster, does the same work on it and locally, and pickles what came of each.

`test_ray.py` runs this in a network namespace that has loopback alone.
"""

import fcntl
import pickle
import socket
import struct
import sys
import threading
import time
from pathlib import Path

from PIL import Image

from nodule_data.system.cluster import spread
from nodule_data.system.findings import Finding, NoduleError

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
QUICK = {"epochs": 2, "imgsz": 64, "settings": {"pretrained": False, "amp": False}}
GRID = {"anchor-free": {"model": "nodule-n"}, "anchors": {"model": "yolov5-mv3"}}


def meet(folder):
    """Ends only when another node is in it too."""
    import ray

    Path(folder, ray.get_runtime_context().get_node_id()).touch()
    while len(list(Path(folder).iterdir())) < 2:
        time.sleep(0.05)
    return ray.get_runtime_context().get_node_id()


def fail(error):
    raise error


def failure_of(error, address):
    try:
        list(spread(fail, [error], address))
    except NoduleError as raised:
        return raised


def two_shapes(plates, folder):
    """Neighbours differ in shape, so each is a batch of its own: a batch's size changes the last digit of a float."""
    folder.mkdir()
    for place, path in enumerate(sorted(plates.rglob("*.jpg"))):
        Image.open(path).crop((0, 0, 64, 64 if place % 2 else 32)).save(folder / path.name)
    return folder


def kill_in_mid_training(cluster, worker, out, seen):
    """Each node holds one row by the time that both have a run folder."""
    while len(runs := list(out.glob("runs/0*/run.json"))) < 2:
        time.sleep(0.01)
    seen["unfinished_at_kill"] = sum(b'"finished": false' in run.read_bytes() for run in runs)
    cluster.remove_node(worker, allow_graceful=False)


def main(plates, folder):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], "not in a namespace"
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    import ray
    from ray.cluster_utils import Cluster

    from nodule_data.workflows.ablation.ablate import ablate
    from nodule_data.workflows.predict import predict
    from nodule_data.workflows.suspect_folds import plan_folds, predict_fold

    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80_000_000}
    notice_deaths = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200}
    cluster = Cluster()
    cluster.add_node(**node, include_dashboard=False, no_monitor=True, _system_config=notice_deaths)
    worker = cluster.add_node(**node)
    address, seen = cluster.address, {}
    (folder / "meeting").mkdir()
    seen["nodes"] = list(spread(meet, [folder / "meeting"] * 2, address))

    # One connection for the rest, so that each node imports torch once.
    ray.init(address, log_to_driver=False)
    seen["named"] = failure_of(NoduleError("a.jpg: is cut short.", [Finding("c", "error", "a.jpg", "m")]), address)
    seen["missing"] = failure_of(FileNotFoundError(2, "No such file", "/data/a.jpg"), address)
    local = ablate(plates, folder / "local", GRID, **QUICK)
    images = two_shapes(plates, folder / "images")
    seen["predictions"] = [predict(local.runs["anchors"], images, conf=1e-4, ray=where) for where in (None, address)]
    run = local.runs["anchors"]
    folds = [plan_folds(run.dataset, folder / name, run.record.recipe, 2, None, 1) for name in ("here", "there")]
    seen["folds"] = [
        list(spread(predict_fold, jobs, where)) for jobs, where in zip(folds, (None, address), strict=True)
    ]

    threading.Thread(target=kill_in_mid_training, args=(cluster, worker, folder / "ray", seen), daemon=True).start()
    seen["tables"] = [local.table, ablate(plates, folder / "ray", GRID, ray=address, **QUICK).table]
    seen["alive"] = sorted(node["Alive"] for node in ray.nodes())
    (folder / "seen.pickle").write_bytes(pickle.dumps(seen))
    ray.shutdown()
    cluster.shutdown()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
