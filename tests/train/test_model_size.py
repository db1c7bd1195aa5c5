import logging

import pytest

from nodule_data.runs.recipe import Recipe
from nodule_data.train.fit import model_size
from nodule_data.train.machine import find_machine

CHOSEN = {"imgsz": 128, "crop": 64, "batch": 4, "strides": (8, 16), "settle": 4}


def chosen(**settings):
    return model_size.choose_model(Recipe(**CHOSEN | settings), find_machine("cpu")).model


@pytest.fixture
def tenth_of_a_second_a_step(monkeypatch):
    monkeypatch.setattr(model_size, "_step_seconds", lambda *_: 0.1)
    return model_size.ENOUGH_STEPS * 0.1 / 60


def test_a_real_trial_finds_time_for_the_larger_model_in_a_week(caplog):
    with caplog.at_level(logging.INFO, "nodule_data"):
        assert chosen(minutes=10_000) == "nodule-s"
    assert "times the arithmetic of nodule-n" in caplog.text and "--model nodule-n" in caplog.text


def test_the_budget_decides_and_the_cost_is_told_either_way(tenth_of_a_second_a_step, caplog):
    minutes = tenth_of_a_second_a_step
    assert chosen(minutes=minutes + 1) == "nodule-s"
    caplog.clear()
    with caplog.at_level(logging.INFO, "nodule_data"):
        assert chosen(minutes=minutes - 1) == "nodule-n"
    assert f"From about {minutes:.0f} minutes" in caplog.text and "times the arithmetic" in caplog.text


@pytest.mark.parametrize(
    ("settings", "model"),
    [
        ({"minutes": 1000, "model": "nodule-n"}, "nodule-n"),
        ({"minutes": 1, "model": "nodule-s"}, "nodule-s"),
        ({"minutes": 1000, "epochs": 5}, "nodule-n"),
        ({"minutes": 1000, "backbone": "mobilenetv2"}, "nodule-n"),
        ({"epochs": 1000}, "nodule-n"),
        ({}, "nodule-n"),
    ],
)
def test_only_an_open_choice_with_a_budget_in_minutes_goes_by_the_clock(tenth_of_a_second_a_step, settings, model):
    assert chosen(**settings) == model


def test_a_model_that_does_not_fit_in_memory_is_not_chosen(monkeypatch):
    def too_large(*_):
        raise MemoryError

    monkeypatch.setattr(model_size, "lanes", too_large)
    assert chosen(minutes=10_000) == "nodule-n"


def test_a_run_that_starts_from_another_keeps_its_model(quick, tmp_path):
    first = quick(tmp_path / "first", model="nodule-s", epochs=1)
    assert quick(tmp_path / "second", start=first, epochs=1).record.recipe.model == "nodule-s"


def test_another_size_takes_no_weights_from_the_earlier_run(quick, tmp_path, caplog):
    first, fresh = quick(tmp_path / "first", epochs=1), quick(tmp_path / "fresh", model="nodule-s", epochs=1)
    grown = quick(tmp_path / "grown", model="nodule-s", start=first, epochs=1)
    assert "starts afresh" in caplog.text
    assert (grown.folder / "weights.safetensors").read_bytes() == (fresh.folder / "weights.safetensors").read_bytes()
