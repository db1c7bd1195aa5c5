import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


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
