from nodule_data.line.log import LineLog
from nodule_data.workflows import simulated_line


def test_the_stand_in_plc_gets_the_verdicts_of_the_conveyor(spot_files, tmp_path, monkeypatch):
    monkeypatch.setattr(simulated_line, "has_screen", lambda: False)
    (tmp_path / "model.zip").write_bytes(spot_files["openvino"].read_bytes())
    result = simulated_line.simulate_line(tmp_path, plates=3)
    with LineLog(tmp_path / "line.sqlite") as log:
        plates = log.latest(9)[::-1]
    assert [plate.error for plate in plates] == [None] * 3
    assert result == {
        "passed": [plate.id for plate in plates if plate.grade == "Good"],
        "rejected": [plate.id for plate in plates if plate.grade != "Good"],
    }
