import os
import pickle
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

from nodule_data.system.cluster import RAY_ENVIRONMENT, job_resources, spread
from nodule_data.system.findings import NoduleError

# With a process namespace too, nothing of the cluster outlives the script.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def test_local_jobs_keep_their_order():
    assert list(spread(abs, [-3, 1, -2], description="Working")) == [3, 1, 2]


@pytest.mark.parametrize(
    ("nodes", "resources"),
    [
        ([{"CPU": 8}, {"CPU": 4}, {}], {"num_cpus": 4}),
        ([{"CPU": 2}, {"CPU": 16, "GPU": 4}, {"CPU": 8, "GPU": 1}], {"num_gpus": 1, "num_cpus": 4}),
    ],
)
def test_every_job_gets_an_equal_share(nodes, resources):
    assert job_resources(nodes) == resources


@pytest.mark.parametrize("address", ["", "6379", "127.0.0.1:99999", "ray://127.0.0.1:10001"])
def test_an_address_that_is_not_host_and_port_is_named(address):
    with pytest.raises(NoduleError, match="HOST:PORT"):
        list(spread(abs, [1], address))


def test_an_address_where_nothing_listens_fails_at_once():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with pytest.raises(NoduleError, match="no Ray cluster answers"):
            list(spread(abs, [1], f"127.0.0.1:{held.getsockname()[1]}"))


@pytest.fixture(scope="module")
def cluster(plates, tmp_path_factory):
    """The folder that `two_nodes.py` worked in, and what it saw."""
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("the cluster is only started in a network namespace, and none can be made here")
    folder = tmp_path_factory.mktemp("cluster")
    with tempfile.TemporaryDirectory() as home:  # short, since Ray keeps sockets in it
        # As in docs/reference/many-machines.md: the head then asks for no cloud metadata and sends no report.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        quiet = RAY_ENVIRONMENT | {"RAY_USAGE_STATS_REPORT_URL": "off", "HOME": home, "RAY_TMPDIR": home}
        environment = os.environ | quiet | {"OMP_NUM_THREADS": "1", "MPLCONFIGDIR": matplotlib.get_cachedir()}
        command = [*ISOLATED, sys.executable, Path(__file__).with_name("two_nodes.py"), plates, folder]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return folder, pickle.loads((folder / "seen.pickle").read_bytes())


def test_jobs_run_on_both_nodes(cluster):
    assert len(set(cluster[1]["nodes"])) == 2


def test_a_jobs_error_arrives_named(cluster):
    named, missing = cluster[1]["named"], cluster[1]["missing"]
    assert (str(named), named.findings[0].file) == ("a.jpg: is cut short.", "a.jpg")
    assert "/data/a.jpg" in str(missing) and "same paths" in str(missing)


def test_predictions_are_those_of_one_machine(cluster):
    local, spread_out = cluster[1]["predictions"]
    assert local.image.nunique() == 20
    pd.testing.assert_frame_equal(local, spread_out, check_exact=True)


def test_folds_predict_as_on_one_machine(cluster):
    local, spread_out = map(pd.concat, cluster[1]["folds"])
    assert len(local) > 0
    pd.testing.assert_frame_equal(local, spread_out, check_exact=True)


def test_an_ablation_outlives_a_killed_node_with_the_same_results(cluster):
    folder, seen = cluster
    assert seen["alive"] == [False, True] and seen["unfinished_at_kill"] == 2
    local, spread_out = (table.drop(columns="latency_ms") for table in seen["tables"])
    pd.testing.assert_frame_equal(local, spread_out, check_exact=True)
    for run in local.run:
        here, there = ((folder / where / run / "weights.safetensors").read_bytes() for where in ("local", "ray"))
        assert here == there
