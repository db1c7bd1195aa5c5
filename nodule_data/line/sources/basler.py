"""A Basler camera, through pypylon. It keeps the settings that are stored in the camera."""

from contextlib import suppress
from typing import Any

import numpy as np

from nodule_data.line.sources.camera import TIMEOUT_S, Driver
from nodule_data.system import extras
from nodule_data.system.findings import NoduleError

# Only the kind that is named is looked for, so no network is searched unless the user asks for `gige`.
_KINDS = {"usb": "BaslerUsb", "gige": "BaslerGigE", "emulator": "BaslerCamEmu"}


class Basler(Driver):
    def __init__(self, address: str) -> None:
        self.name = address
        self._kind, _, self._serial = address.removeprefix("basler://").partition("/")
        if self._kind not in _KINDS:
            raise NoduleError(f"{address}: give basler://usb or basler://gige, and /SERIAL if there are several.")
        extras.require("basler")
        self._camera: Any = None

    def open(self) -> None:
        from pypylon import genicam, pylon

        try:
            layer = pylon.TlFactory.GetInstance().CreateTl(_KINDS[self._kind])
            devices = {device.GetSerialNumber(): device for device in (layer.EnumerateDevices() if layer else ())}
            chosen = [device for serial, device in devices.items() if self._serial in ("", serial)]
            if len(chosen) != 1:
                found = ", ".join(devices) or "none"
                raise NoduleError(f"{self.name}: does not name one camera. The serial numbers found are: {found}.")
            self._camera = pylon.InstantCamera(layer.CreateDevice(chosen[0]))
            self._camera.StartGrabbing(pylon.GrabStrategy_LatestImageOnly)
        except genicam.GenericException as error:
            raise NoduleError(f"{self.name}: cannot be opened ({error}). Is another program using it?") from error
        self._converter = pylon.ImageFormatConverter()
        self._converter.OutputPixelFormat = pylon.PixelType_RGB8packed

    def read(self) -> np.ndarray | None:
        from pypylon import genicam, pylon

        with (
            suppress(genicam.GenericException),
            self._camera.RetrieveResult(int(TIMEOUT_S * 1000), pylon.TimeoutHandling_ThrowException) as grabbed,
        ):
            if grabbed.GrabSucceeded():
                return self._converter.Convert(grabbed).GetArray()
        return None

    def close(self) -> None:
        if self._camera is not None:
            self._camera.DestroyDevice()
        self._camera = None
