"""Posts each plate to a web address. It follows no redirect and uses no proxy, so plates go only where it says."""

import base64
import http.client

from nodule_data.line.line_file import OutputSetup
from nodule_data.line.outputs.connection import TIMEOUT_S, address_of, client_tls, password_of
from nodule_data.line.outputs.outbox import Receiver
from nodule_data.system.findings import NoduleError


class Webhook(Receiver):
    def __init__(self, setup: OutputSetup) -> None:
        address = self._address = address_of(setup, {"http": 80, "https": 443})
        self.name, self._tls = str(address), client_tls(setup, address)
        self._target = (address.path or "/") + (f"?{address.query}" if address.query else "")
        self._headers = {"Content-Type": "application/json"}
        if password := password_of(setup):
            basic = base64.b64encode(f"{setup.user}:{password}".encode()).decode()
            self._headers["Authorization"] = f"Basic {basic}" if setup.user else f"Bearer {password}"
        if not all(text.isascii() and text.isprintable() for text in (self._target, *self._headers.values())):
            raise NoduleError(f"{self.name}: its address or token has a character that HTTP does not allow.")

    def deliver(self, key: str, message: bytes) -> None:
        host, port = self._address.host, self._address.port
        connection = (
            http.client.HTTPSConnection(host, port, timeout=TIMEOUT_S, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(host, port, timeout=TIMEOUT_S)
        )
        try:
            connection.request("POST", self._target, message, self._headers | {"Idempotency-Key": key})
            status = connection.getresponse().status
        except http.client.HTTPException as error:
            raise OSError(f"HTTP failed ({type(error).__name__})") from error
        finally:
            connection.close()
        if not 200 <= status < 300:
            raise OSError(f"it answers with the status {status}")
