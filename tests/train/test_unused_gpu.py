"""With a stand-in for the driver's `nvidia-smi`."""

import sys

import pytest
import torch

from nodule_data import train_model
from nodule_data.system.findings import NoduleError
from nodule_data.train import unused_gpu as module
from nodule_data.train.machine import find_machine
from nodule_data.train.unused_gpu import unused_gpu, warn_once
from nodule_data.workflows import doctor
from nodule_data.workflows.synthetic_plates import generate_plates


@pytest.fixture(autouse=True)
def a_gpu_and_a_torch_for_the_cpu(monkeypatch):
    monkeypatch.setattr(module, "_ASK_DRIVER", [sys.executable, "-c", "print('NVIDIA T400'); print('NVIDIA A2')"])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    warn_once.cache_clear()


def test_doctor_and_a_wrong_device_give_the_line():
    (check,) = doctor._check_gpu()
    assert check.status == "warning" and check.detail.startswith("NVIDIA T400 is not used")
    assert f'uv pip install --python "{sys.executable}" --torch-backend auto' in check.remedy
    with pytest.raises(NoduleError, match=r"no such device.*a build for the CPU.*--torch-backend auto"):
        find_machine("0")


def test_a_driver_that_is_too_old_leaves_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert find_machine(None).kind == "cpu" and unused_gpu().remedy.startswith("Update the NVIDIA driver")


@pytest.mark.parametrize("driver", [["no-such-program"], [sys.executable, "-c", "exit(print('No devices') or 6)"]])
def test_no_gpu(monkeypatch, driver):
    monkeypatch.setattr(module, "_ASK_DRIVER", driver)
    assert unused_gpu() is None


def test_a_hidden_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert unused_gpu() is None


@pytest.mark.parametrize(("settings", "told"), [({}, True), ({"device": "cpu"}, False)])
def test_train_says_so_unless_the_cpu_was_asked_for(tmp_path, caplog, settings, told):
    plates = generate_plates(tmp_path / "plates", 10, size=(96, 64))
    train_model(plates, tmp_path / "run", imgsz=64, settings={"pretrained": False, "steps": 1, "batch": 2} | settings)
    assert ("--torch-backend auto" in caplog.text) == told
