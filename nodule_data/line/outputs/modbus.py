"""A Modbus TCP server. Its registers are filled at each read, so they are never older than the read."""

import ssl
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from nodule_data.line.handshake import Handshake, Status
from nodule_data.line.line_file import OutputSetup
from nodule_data.line.outputs.connection import Address, address_of, tls_context
from nodule_data.line.outputs.plc_server import PlcServer
from nodule_data.system.findings import NoduleError

STATUS_REGISTERS = 26  # from 0: the numbers of `Status`, the id as a number of 32 bits, and the id as 32 bytes
TRIGGER, ACKNOWLEDGE, PLATE_ID = 100, 101, 102  # the id takes two, the high half first
_REGISTERS, _VALUES = struct.Struct(f">{STATUS_REGISTERS}H"), struct.Struct(">8HI32s")
_FUNCTIONS = (3, 4, 6, 16, 23)  # those that read or write whole registers


def status_registers(status: Status) -> list[int]:
    text = status.plate_id
    number = int(text) if text.isdecimal() and int(text) < 2**32 else 0
    return list(_REGISTERS.unpack(_VALUES.pack(*status[:8], number, text.encode())))


def status_of(registers: list[int]) -> Status:
    *numbers, _, text = _VALUES.unpack(_REGISTERS.pack(*registers))
    return Status._make([*numbers, text.rstrip(b"\0").decode(errors="replace")])  # a long id may end inside a letter


def modbus_address(setup: OutputSetup) -> Address:
    return address_of(setup, {"modbus": 802 if setup.certificate else 502})


class ModbusServer(PlcServer):
    def __init__(self, setup: OutputSetup, plc: Handshake) -> None:
        super().__init__(modbus_address(setup), plc)
        if setup.user or setup.password_env or (setup.ca and not setup.certificate):
            raise NoduleError(f"{self._address}: Modbus has no passwords. For TLS, give `certificate`, `key` and `ca`.")
        self._tls = tls_context(setup, ssl.Purpose.CLIENT_AUTH) if setup.certificate else None

    @asynccontextmanager
    async def _listening(self) -> AsyncIterator[None]:
        from pymodbus.server import ModbusTcpServer, ModbusTlsServer
        from pymodbus.simulator import DataType, SimData, SimDevice

        blocks = [
            SimData(0, STATUS_REGISTERS, datatype=DataType.REGISTERS, readonly=True),
            SimData(TRIGGER, 4, datatype=DataType.REGISTERS),
        ]
        device, place = SimDevice(0, blocks, action=self._access), (self._address.host, self._address.port)
        server = (
            ModbusTlsServer(device, address=place, sslctx=self._tls)
            if self._tls
            else ModbusTcpServer(device, address=place)
        )
        await server.serve_forever(background=True)
        try:
            yield
        finally:
            await server.shutdown()

    async def _access(
        self, function: int, _first: int, address: int, count: int, registers: list[int], values: Any
    ) -> Any:
        from pymodbus.constants import ExcCodes

        if function not in _FUNCTIONS:
            return ExcCodes.ILLEGAL_FUNCTION
        if values:
            registers[address : address + count] = values
            if address <= ACKNOWLEDGE < address + count:
                self._plc.acknowledge(registers[ACKNOWLEDGE])
            if address == TRIGGER:
                number = registers[PLATE_ID] << 16 | registers[PLATE_ID + 1]
                self._plc.trigger(registers[TRIGGER], str(number) if number else None)
        registers[:STATUS_REGISTERS] = status_registers(self._plc.status())
        return None
