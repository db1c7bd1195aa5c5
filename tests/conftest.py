import ctypes
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests.holder import Clock, Holder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
UNDER_WINE = os.name == "nt" and hasattr(ctypes.windll.ntdll, "wine_get_version")


def pytest_configure(config):
    config.addinivalue_line("markers", "only_on(*systems, reason): for linux, darwin or windows alone")
    config.addinivalue_line("markers", "wine_lacks(what): should pass on Windows, but Wine differs from it")


def other_system(item):
    """Why this test is not for this system, if it is not."""
    for mark in item.iter_markers("only_on"):
        if platform.system().lower() not in mark.args:
            return f"only on {' and '.join(mark.args)}: {mark.kwargs['reason']}"
    if UNDER_WINE and (mark := item.get_closest_marker("wine_lacks")):
        return f"Wine lacks {mark.args[0]}"
    return None


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := other_system(item):
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI only a test for a GPU or another system may skip: any other would hide a missing program or dataset."""
    report = yield
    if os.environ.get("CI") and report.skipped and not (item.get_closest_marker("gpu") or other_system(item)):
        report.outcome, report.longrepr = "failed", f"May not skip in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if os.environ.get("CI") and report.skipped:
        report.outcome, report.longrepr = "failed", f"May not skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the public datasets are not at ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def cli():
    """Run the real command in a new process. With --json, the result has the parsed output as `.json`."""

    def run(*args, code=0, **options):
        command = [sys.executable, "-m", "nodule_data", *map(str, args)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == code, result.stderr
        if "--json" in args and code != 2:
            result.json = json.loads(result.stdout)
        return result

    return run


@pytest.fixture
def holder(monkeypatch):
    """Another program, which holds no file until it is told to. Waiting for it takes no time."""
    from nodule_data.system import held_files

    holder = Holder()
    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, holder.refusing(getattr(os, name)))
    monkeypatch.setattr(held_files, "time", Clock())
    return holder


@pytest.fixture(scope="session")
def spot_files(tmp_path_factory):
    """A model that finds red spots, in both exported formats."""
    from nodule_data.train.export.graphs import convert, trace
    from tests.inference.spots import CARD, Spots

    folder, graph = tmp_path_factory.mktemp("models"), trace(Spots().eval(), CARD)
    files = {"onnx": folder / "spots.onnx", "openvino": folder / "spots.zip"}
    for format, path in files.items():
        path.write_bytes(convert(graph, format)(CARD))
    return files


@pytest.fixture(scope="session")
def spot_model(spot_files):
    from nodule_data import load_exported

    return load_exported(spot_files["openvino"], "cpu")
