import pytest

from tests.annotation.reviewer import Folder, make_source


@pytest.fixture
def source(tmp_path):
    return make_source(tmp_path / "source")


@pytest.fixture
def send(tmp_path):
    """`annotate`, into a new folder each time."""
    return lambda source, **options: Folder(source, tmp_path / f"fixes{len(list(tmp_path.glob('fixes*')))}", **options)
