"""The PLC and the MES, with real clients and a real broker on loopback."""

import asyncio
import itertools
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import asyncua
import pytest
from asyncua import ua
from pymodbus.client import ModbusTcpClient, ModbusTlsClient

from nodule_data.line import handshake
from nodule_data.line.handshake import Handshake, Status
from nodule_data.line.inspect import inspect
from nodule_data.line.plate import Plate
from nodule_data.line.triggers import on_signal
from nodule_data.system.findings import NoduleError
from tests.line import outage
from tests.line.marks import line_file, mark_model, marked
from tests.line.receivers import MOSQUITTO, Broker, WebServer, free_port, wait, without_repeats

needs_broker = pytest.mark.skipif(not MOSQUITTO, reason="needs mosquitto")
GOOD, POOR, ERROR = 1, 3, 4


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    names = "subjectAltName=IP:127.0.0.1,URI:urn:freeopcua:python:server"
    make = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=line -addext {names}"
    # Where OpenSSL has no configuration of its own, as with conda on Windows, it would refuse to start.
    (folder / "openssl.cnf").write_text("[req]\ndistinguished_name = name\n[name]\n")
    subprocess.run([*make.split(), "-config", "openssl.cnf"], cwd=folder, check=True, capture_output=True)
    return str(folder / "cert.pem"), str(folder / "key.pem")


@contextmanager
def triggered_line(folder, output):
    """A running line whose camera shows `view[0]` marks, and nothing while that is None."""
    view, stop, running = [0], threading.Event(), threading.Event()

    def camera():
        for seed in itertools.count():
            time.sleep(0.005)
            yield None if view[0] is None else marked(view[0], seed)
            running.set()

    setup = line_file(folder, f"trigger = 'plc'\nhold_s = 600\nlog = 'line.sqlite'\n[[output]]\n{output}")
    with ThreadPoolExecutor(1) as pool:
        line = pool.submit(inspect, mark_model(), camera(), line=setup, stop=stop)
        try:
            wait(lambda: running.is_set() or (line.done() and line.result()), 300)
            yield view
        finally:
            stop.set()
        line.result()


def test_a_modbus_client_triggers_and_acknowledges_and_nothing_else(tmp_path, monkeypatch):
    def status():
        return Status(*plc.read_holding_registers(0, count=8).registers)

    def result():
        return wait(lambda: (now := status()).result_valid and now)

    monkeypatch.setattr(on_signal, "PICTURE_WAIT_S", 60)
    port = free_port()
    with (
        triggered_line(tmp_path, f"modbus = '127.0.0.1:{port}'") as view,
        ModbusTcpClient("127.0.0.1", port=port) as plc,
    ):
        first = status()
        assert (first.ready, first.result_valid, first.grade) == (1, 0, 0)
        wait(lambda: status().heartbeat != first.heartbeat)
        plc.write_registers(100, [1, 0, 1, 5])
        assert result()[3:6] == (1, GOOD, 0)
        assert plc.read_input_registers(8, count=5).registers == [1, 5, 0x3635, 0x3534, 0x3100]  # 65541
        plc.write_register(101, 7)
        assert status().result_valid
        plc.write_register(101, 1)
        assert status()[2:5] == (0, 1, 0)
        assert plc.write_register(4, GOOD).isError() and plc.write_coil(100, True).isError()

        view[0] = 2
        plc.write_register(100, 2)
        assert result()[3:6] == (2, POOR, 2)
        view[0] = None
        plc.write_register(100, 3)
        assert (status().result_valid, status().busy) == (0, 1)
        monkeypatch.setattr(on_signal, "PICTURE_WAIT_S", 0)
        assert result().grade == ERROR


def test_an_opc_ua_client_needs_its_password_and_can_only_trigger_and_acknowledge(tmp_path, certificate, monkeypatch):
    async def connect(password):
        client = asyncua.Client(address, timeout=60)
        await client.set_security_string(f"Basic256Sha256,SignAndEncrypt,{certificate[0]},{certificate[1]}")
        client.set_user("admin")
        client.set_password(password)
        return client

    async def play():
        with pytest.raises(ua.UaStatusCodeError):
            await (await connect("wrong")).connect()
        async with await connect("secret") as client:
            names = ("Ready", "ResultValid", "Grade", "Count", "PlateId", "Trigger", "Acknowledge", "NextPlateId")
            *outputs, trigger, acknowledge, plate_id = [client.get_node(f"ns=2;s={name}") for name in names]
            await plate_id.write_value("板 7")
            await trigger.write_value(1, ua.VariantType.UInt16)
            while not (values := await client.read_values(outputs))[1]:
                pass
            assert values == [True, True, POOR, 3, "板 7"]
            with pytest.raises(ua.UaStatusCodeError):
                await outputs[2].write_value(GOOD, ua.VariantType.UInt16)
            await acknowledge.write_value(1, ua.VariantType.UInt16)
            assert await client.read_values(outputs) == [True, False, 0, 0, ""]

    monkeypatch.setattr(on_signal, "PICTURE_WAIT_S", 60)
    monkeypatch.setenv("PLC_PASSWORD", "secret")
    address = f"opc.tcp://127.0.0.1:{free_port()}"
    login = "certificate = '{}'\nkey = '{}'\nuser = 'admin'\npassword_env = 'PLC_PASSWORD'".format(*certificate)
    with triggered_line(tmp_path, f"opcua = '{address}'\n{login}") as view:
        view[0] = 3
        asyncio.run(asyncio.wait_for(play(), 120))


def test_modbus_over_tls(tmp_path, certificate):
    port, tls = free_port(), ssl.create_default_context(cafile=certificate[0])
    tls.load_cert_chain(*certificate)
    files = "ca = '{0}'\ncertificate = '{0}'\nkey = '{1}'".format(*certificate)
    with (
        triggered_line(tmp_path, f"modbus = '127.0.0.1:{port}'\n{files}"),
        ModbusTlsClient("127.0.0.1", sslctx=tls, port=port) as plc,
    ):
        assert plc.read_holding_registers(0).registers == [1]


@pytest.mark.parametrize("event", ["trigger", "camera lost", "line hangs", "time passes", "late result"])
def test_a_good_is_never_left_standing(monkeypatch, event):
    plc, good = Handshake(hold_s=60), Plate(0, "a.png", "Good", 0)
    assert plc.status()[:5] == (False, 0, False, 0, 0)
    plc.beat(True)
    plc.trigger(1, None)
    plc.show(good, 1)
    assert plc.status().grade == GOOD
    if event == "camera lost":
        plc.beat(False)
    elif event == "line hangs":
        monkeypatch.setattr(handshake, "STALL_S", 0)
    elif event == "time passes":
        monkeypatch.setattr(plc, "_hold_s", -1)
    else:
        plc.trigger(2, None)
    if event == "late result":
        plc.trigger(3, None)
        plc.show(good, 2)
    assert (plc.status().result_valid, plc.status().grade) == (False, 0)


def test_a_port_that_is_taken_stops_the_start(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(NoduleError, match="port in use"):
        setup = line_file(tmp_path, f"log = 'line.sqlite'\n[[output]]\nmodbus = '127.0.0.1:{taken.getsockname()[1]}'")
        inspect(mark_model(), iter([marked()]), line=setup)


@needs_broker
def test_no_plate_is_lost_to_an_outage_and_a_kill(tmp_path):
    for messages in outage.play(tmp_path, 80).values():
        assert without_repeats(messages) == [f"P{number}" for number in range(1, 81)]


@needs_broker
def test_tls_and_passwords_from_the_environment(tmp_path, certificate, monkeypatch, caplog):
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "line", "s3cret"], check=True)
    port = free_port()
    secure = "listener {} 127.0.0.1\ncertfile {}\nkeyfile {}\n".format(port, *certificate)
    with Broker(tmp_path, f"{secure}password_file {tmp_path}/users\n") as broker, WebServer() as web:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(*certificate)
        web.socket = tls.wrap_socket(web.socket, server_side=True)
        login = f"ca = '{certificate[0]}'\npassword_env = 'MES_PASSWORD'\n"
        setup = line_file(
            tmp_path,
            f"log = 'line.sqlite'\n[[output]]\nmqtt = 'mqtts://127.0.0.1:{port}'\nuser = 'line'\n{login}"
            f"[[output]]\nwebhook = 'https://127.0.0.1:{web.server_port}/in?code=s3cret'\n{login}",
        )
        for number, (password, web.status) in enumerate((("wrong", 401), ("s3cret", 200))):
            monkeypatch.setenv("MES_PASSWORD", password)
            inspect(mark_model(), iter([marked(number)]), line=setup)
        wait(lambda: without_repeats(broker.messages) == ["1", "2"])
    assert "the broker refuses" in caplog.text and "status 401" in caplog.text
    assert [message["id"] for message in web.messages if "s3cret" in message["headers"]["Authorization"]] == ["1", "2"]
    assert "s3cret" not in caplog.text and b"s3cret" not in (tmp_path / "line.sqlite").read_bytes()


def test_no_failure_in_on_plate_stops_the_line(tmp_path, caplog):
    pictures = iter([marked(1), ("A7", marked(2)), None, marked(0)[..., 0], marked(1) / 2])
    plates = inspect(mark_model(), pictures, log=tmp_path / "line.sqlite", on_plate=lambda _: 1 / 0).plates
    assert [(plate.id, plate.count) for plate in plates] == [("1", 1), ("A7", 2), ("2", 0), ("3", None)]
    assert caplog.text.count("ZeroDivisionError") == 4
