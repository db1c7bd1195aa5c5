import os

import pytest

from nodule_data.system import extras
from nodule_data.workflows.doctor import _check_part, doctor


def test_doctor_tells_working_from_missing_from_broken(monkeypatch, tmp_path):
    monkeypatch.delenv("FIFTYONE_DATABASE_URI", raising=False)
    monkeypatch.setenv("NODULE_DATA_REVIEW", str(tmp_path / "review"))
    for extra in ("train", "annotate", "station"):
        monkeypatch.setitem(extras.EXTRAS, extra, ("no_such_module",))
    (tmp_path / "openvino.py").write_text("raise ImportError('DLL load failed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    result = doctor(fetch=True)
    checks = {check.name: check for check in result.checks}
    assert {checks[name].status for name in ("base", "review", "mongodb")} == {"ok"}
    assert (checks["train"].status, 'pip install ".[train]"' in checks["train"].remedy) == ("missing", True)
    assert (checks["inspect"].status, checks["inspect"].detail) == ("broken", "ImportError: DLL load failed")
    assert not result.ok and "--force-reinstall" in result.text()


@pytest.mark.parametrize("extra", ["annotate", "inspect", "station", "plant"])
def test_a_healthy_part_is_ok(extra):
    check = _check_part(extra)
    assert check.status == "ok", check.detail
