"""Publishes each plate to an MQTT broker, and waits until the broker has it."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from nodule_data.line.line_file import OutputSetup
from nodule_data.line.outputs.connection import TIMEOUT_S, address_of, client_tls, password_of
from nodule_data.line.outputs.outbox import Receiver
from nodule_data.system import extras
from nodule_data.system.findings import NoduleError

if TYPE_CHECKING:
    from paho.mqtt.client import Client
    from paho.mqtt.reasoncodes import ReasonCode

_KEEP_ALIVE_S = 60


class Mqtt(Receiver):
    def __init__(self, setup: OutputSetup) -> None:
        extras.require("plant")
        self._address = address_of(setup, {"mqtt": 1883, "mqtts": 8883})
        self._topic = self._address.path.lstrip("/") or setup.topic
        self.name = f"{self._address._replace(path='')}/{self._topic}"
        if not self._topic or set(self._topic) & set("+#"):
            raise NoduleError(f"{self.name}: a topic to publish to cannot be empty, or hold + or #.")
        self._user, self._password, self._tls = setup.user, password_of(setup), client_tls(setup, self._address)
        self._client: Client | None = None
        self._answer: ReasonCode | None = None
        self._used = 0.0

    def deliver(self, key: str, message: bytes) -> None:
        if time.monotonic() - self._used > _KEEP_ALIVE_S:  # the broker drops a client that is silent
            self.disconnect()
        client = self._client or self._connect()
        self._ask(client, lambda: client.publish(self._topic, message, qos=1))

    def disconnect(self) -> None:
        if self._client:
            self._client.disconnect()
        self._client = None

    def _connect(self) -> "Client":
        from paho.mqtt.client import Client, MQTTv5
        from paho.mqtt.enums import CallbackAPIVersion

        # Before version 5, a broker confirms even a message that it has refused.
        client = self._client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        client.on_connect = client.on_publish = lambda _client, _data, _id, code, _more: setattr(self, "_answer", code)
        client.username_pw_set(self._user, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        self._ask(client, lambda: client.connect(self._address.host, self._address.port, _KEEP_ALIVE_S))
        return client

    def _ask(self, client: "Client", request: Callable[[], object]) -> None:
        self._answer, self._used = None, time.monotonic()
        request()
        while self._answer is None:
            if (client.loop(0.1) or time.monotonic() - self._used > TIMEOUT_S) and self._answer is None:
                raise OSError("the broker does not answer")
        if self._answer.is_failure:
            raise OSError(f"the broker refuses: {self._answer}")
