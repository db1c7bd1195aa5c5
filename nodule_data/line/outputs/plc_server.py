"""What the servers for a PLC share: a thread with an event loop, and a last word that leaves no result standing."""

import asyncio
import logging
import threading
import time
from abc import abstractmethod
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager

from nodule_data.line.grader import Result
from nodule_data.line.handshake import Handshake
from nodule_data.line.outputs.connection import Address
from nodule_data.line.outputs.output import Output
from nodule_data.system import extras
from nodule_data.system.findings import NoduleError

log = logging.getLogger(__name__)

LAST_WORD_S = 0.3  # at the end, the PLC has this long to read the last result, and as long to read "not ready"
_REFRESH_S = 0.05


class PlcServer(Output):
    def __init__(self, address: Address, plc: Handshake) -> None:
        extras.require("plant")
        self._address, self._plc = address, plc
        self._started: Future[asyncio.AbstractEventLoop] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        self._news, self._closed = asyncio.Event(), False

    @abstractmethod
    def _listening(self) -> AbstractAsyncContextManager[None]:
        """Serves clients while it is open."""

    async def _refresh(self) -> None:
        """For a server that holds a copy of the status."""

    def start(self) -> None:
        self._thread.start()
        if error := self._started.exception():
            remedy = "Is the port in use, and is that an address of this computer?"
            raise NoduleError(f"{self._address}: cannot be served ({error}). {remedy}") from error
        log.info("Serving the PLC at %s.", self._address)

    def send(self, result: Result) -> None:
        if not self._thread.is_alive():
            raise NoduleError(f"{self._address}: the server has failed, so the PLC gets no results.")
        self._started.result().call_soon_threadsafe(self._news.set)

    def close(self, completed: bool) -> None:
        if completed and self._plc.status().result_valid:
            time.sleep(LAST_WORD_S)
        self._plc.beat(healthy=False)
        time.sleep(LAST_WORD_S)
        self._closed = True
        self._thread.join()

    async def _run(self) -> None:
        try:
            async with self._listening():
                self._started.set_result(loop := asyncio.get_running_loop())
                while not self._closed:
                    timer = loop.call_later(_REFRESH_S, self._news.set)
                    await self._news.wait()
                    timer.cancel()
                    self._news.clear()
                    await self._refresh()
        except Exception as error:
            if self._started.done():
                raise
            self._started.set_exception(error)
