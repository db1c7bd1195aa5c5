"""An OPC UA server, with the status and the PLC's three inputs as variables of the object `Line`."""

import hmac
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from nodule_data.line.handshake import Handshake, Status
from nodule_data.line.line_file import OutputSetup
from nodule_data.line.outputs.connection import address_of, password_of
from nodule_data.line.outputs.plc_server import PlcServer
from nodule_data.system.findings import NoduleError

NAMESPACE = "urn:nodule-data:line"
# In the order of `Status`.
_NAMES = ("Ready", "Heartbeat", "ResultValid", "Sequence", "Grade", "Count", "Doubtful", "Busy", "PlateId")
_INPUTS = {"Trigger": 0, "Acknowledge": 0, "NextPlateId": ""}


class OpcUaServer(PlcServer):
    def __init__(self, setup: OutputSetup, plc: Handshake) -> None:
        super().__init__(address_of(setup, {"opc.tcp": 4840}), plc)
        self._setup, self._password = setup, password_of(setup)
        if setup.ca or bool(setup.user) != bool(self._password) or (self._password and not setup.certificate):
            raise NoduleError(
                f"{self._address}: give `certificate` and `key` to encrypt, and with them `user` and `password_env` "
                "to let only that user in. `ca` is not used for OPC UA."
            )
        self._nodes: dict[str, Any] = {}
        self._shown = Status(False, 0)

    def get_user(self, _server: Any, username: str | None = None, password: str | None = None, **_: Any) -> Any:
        """asyncua asks this at each login. Nobody is an administrator, who could change any node."""
        from asyncua.crypto.permission_rules import User, UserRole

        known = not self._password or (
            username == self._setup.user and hmac.compare_digest((password or "").encode(), self._password.encode())
        )
        return User(UserRole.User) if known else None

    @asynccontextmanager
    async def _listening(self) -> AsyncIterator[None]:
        from asyncua import Server, ua
        from asyncua.common.callback import CallbackType

        logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # what matters is raised
        users: Any = self
        server = Server(user_manager=users)
        await server.init()
        server.set_endpoint(str(self._address))
        server.set_server_name("nodule-data")
        server.set_identity_tokens([ua.UserNameIdentityToken if self._password else ua.AnonymousIdentityToken])
        if self._setup.certificate and self._setup.key:
            await server.load_certificate(self._setup.certificate)
            await server.load_private_key(self._setup.key)
            server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        else:
            server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        space = await server.register_namespace(NAMESPACE)
        line = await server.nodes.objects.add_object(f"ns={space};s=Line", f"{space}:Line")
        for name, value in (*zip(_NAMES, self._shown, strict=True), *_INPUTS.items()):
            self._nodes[name] = await line.add_variable(f"ns={space};s={name}", f"{space}:{name}", _variant(value))
            await self._nodes[name].set_writable(name in _INPUTS)
        server.subscribe_server_callback(CallbackType.PostWrite, self._written)
        async with server:
            yield

    async def _written(self, event: Any, _service: Any) -> None:
        if not event.is_external:
            return
        names = {item.NodeId.Identifier for item in event.request_params.NodesToWrite}
        trigger, sequence, plate_id = [
            (await self._nodes[name].read_data_value(raise_on_bad_status=False)).Value.Value for name in _INPUTS
        ]
        if "Acknowledge" in names:
            self._plc.acknowledge(sequence)
        if "Trigger" in names:
            self._plc.trigger(trigger, str(plate_id) if plate_id else None)
        await self._refresh()  # before the client has its answer

    async def _refresh(self) -> None:
        """ResultValid falls first and rises last, so a subscriber never sees it with half a result."""
        old, new = self._shown, self._plc.status()
        self._shown = new
        changes = {name: now for name, before, now in zip(_NAMES, old, new, strict=True) if now != before}
        changes.pop("ResultValid", None)
        turned = (old.result_valid, old.sequence) != (new.result_valid, new.sequence)
        if turned and old.result_valid:
            await self._nodes["ResultValid"].write_value(_variant(False))
        for name, value in changes.items():
            await self._nodes[name].write_value(_variant(value))
        if turned and new.result_valid:
            await self._nodes["ResultValid"].write_value(_variant(True))


def _variant(value: object) -> Any:
    from asyncua import ua

    kinds: dict[type, Any] = {bool: ua.VariantType.Boolean, int: ua.VariantType.UInt16, str: ua.VariantType.String}
    return ua.Variant(value, kinds[type(value)])
