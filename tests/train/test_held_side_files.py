"""Training while another program holds the run's files."""

import pytest


def test_training_ends_well_when_each_change_is_refused_once(quick, tmp_path, holder):
    holder.once()
    run = quick(tmp_path / "run")
    assert run.record.finished and len(holder.refusals) > 4
    assert (run.folder / "history.csv").exists() and not (run.folder / "checkpoint.safetensors").exists()


def test_held_weights_stop_a_run_but_no_side_file_does(quick, tmp_path, holder, caplog):
    holder.for_good("weights.safetensors")
    with pytest.raises(PermissionError, match="another program"):
        quick(tmp_path / "run")
    side_files = ("history.csv", "checkpoint.safetensors", "metrics.json", "report.html")
    holder.for_good(*side_files)
    run = quick(tmp_path / "run", score=True, resume=True)
    assert run.record.finished and run.scored_splits
    assert all(f"{name}: another program has it open" in caplog.text for name in side_files)
    assert caplog.text.count("history.csv") == 1
