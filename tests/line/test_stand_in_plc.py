"""`plc`, against lines that the tests start on loopback."""

import errno
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from nodule_data.line.handshake import Handshake, Status
from nodule_data.line.inspect import inspect
from nodule_data.line.line_file import read_line_file
from nodule_data.line.outputs.modbus import ModbusServer, status_of, status_registers
from nodule_data.line.plate import Plate, describe_totals
from nodule_data.line.stand_in_plc import StandInPlc
from nodule_data.line.triggers import on_signal
from nodule_data.system.findings import NoduleError
from tests.line.marks import RED, line_file, mark_model, marked, save
from tests.line.receivers import free_port

GUIDE = (Path(__file__).resolve().parents[2] / "docs/line-file.md").read_text("utf-8")


@contextmanager
def running(setup, stop, source=None):
    with ThreadPoolExecutor(1) as pool:
        line = pool.submit(inspect, mark_model(), source, line=setup, stop=stop)
        try:
            yield
        finally:
            stop.set()
        line.result()


def test_the_guides_line_file_gives_a_verdict_at_the_stand_in(cli, tmp_path, stop):
    example = re.search(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[1]
    setup = line_file(tmp_path, "hold_s = 600\n" + example.replace("5020", str(free_port())))
    save(tmp_path / "inbox" / "a.png", marked(boxes=[(20, 20, 60, 30, RED)]))
    with running(setup, stop):
        shown = cli("plc", setup, "--limit", "1").stdout
    assert shown.splitlines() == ["PLC: plate 1 is Poor: rejected", "Stand-in PLC: 0 passed, 1 rejected: 1"]


def test_it_triggers_a_camera_also_when_it_is_started_again(cli, tmp_path, stop, monkeypatch):
    monkeypatch.setattr(on_signal, "PICTURE_WAIT_S", 60)
    output = f"[[output]]\nmodbus = '127.0.0.1:{free_port()}'"
    setup = line_file(tmp_path, f"trigger = 'plc'\nhold_s = 600\nlog = 'line.sqlite'\n{output}")
    with running(setup, stop, (None if stop.wait(0.01) else marked(0, seed) for seed in count())):
        runs = [cli("plc", setup, "--every", "0.01", "--limit", n, "--json").json for n in "12"]
    assert runs == [{"passed": ids, "rejected": [], "missed": 0} for ids in (["1"], ["2", "3"])]


def test_it_says_how_many_verdicts_it_missed(tmp_path, stop):
    setup, handshake = line_file(tmp_path, f"[[output]]\nmodbus = '127.0.0.1:{free_port()}'"), Handshake(600)
    server = ModbusServer(read_line_file(setup).output[0], handshake)

    def grade(*ids):
        handshake.beat(True)
        for plate_id in ids:
            handshake.show(Plate(0, "a.png", "Good", 0, id=plate_id), None)

    plc = StandInPlc(setup, lambda verdict: "P1" in verdict and grade("P2", "P3", "P4"))
    server.start()
    grade("P1")
    plc.run(stop, limit=2)
    server.close(completed=False)
    assert (plc.passed, plc.missed) == (["P1", "P4"], 2)


def test_an_address_that_this_computer_does_not_have_is_refused(tmp_path, monkeypatch):
    def not_ours(*_):
        raise OSError(errno.EADDRNOTAVAIL, "Cannot assign requested address")

    setup = line_file(tmp_path, f"[[output]]\nmodbus = '127.0.0.1:{free_port()}'")
    monkeypatch.setattr(socket.socket, "bind", not_ours)
    with pytest.raises(NoduleError, match="not an address of this computer"):
        StandInPlc(setup, print)


@pytest.mark.parametrize(
    ("output", "message"),
    [("jsonl = 'plates.jsonl'", "no Modbus output"), ("modbus = '127.0.0.1'\ncertificate = 'c'\nkey = 'k'", "no TLS")],
)
def test_a_line_that_it_cannot_play_is_refused(tmp_path, output, message):
    with pytest.raises(NoduleError, match=message):
        StandInPlc(line_file(tmp_path, f"[[output]]\n{output}"), print)


def test_the_registers_give_the_status_back():
    status = Status(True, 7, True, 65535, 3, 12, False, False, "板 7")
    assert status_of(status_registers(status)) == status


def test_one_plate_is_no_plural():
    assert describe_totals({"Good": 1, "Poor": 0}) == "1 plate: 1 Good, 0 Poor"
