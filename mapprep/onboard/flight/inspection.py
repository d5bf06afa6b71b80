"""`check --link` and `check --video`: what the autopilot and the camera really give. Nothing is set."""

import math
import struct
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from ..errors import MapprepError
from ..frames.camera import Camera
from . import messages, parameters
from .feed import Feed
from .link import Link
from .parameters import Parameter, Setting
from .requests import STREAMS
from .telemetry import RATE_SPAN_S, Firmware, Telemetry
from .transport import Address

_PATIENCE_S = 10.0
_TRIES, _REPLY_S = 3, 0.7
_OLDEST_ARDUPILOT = 4, 5
_WATCHED_S, _LEAST_FPS = 3.0, 2.5


@dataclass(frozen=True)
class LinkReport:
    firmware: Firmware
    version: str | None
    system_id: int
    rates_hz: dict[str, float]
    parameters: dict[str, Parameter]
    changes: list[Setting]
    problems: list[str]


@dataclass(frozen=True)
class VideoReport:
    width_px: int
    height_px: int
    fps: float  # of the frames that `fly` would take
    problems: list[str]


class _Asker:
    def __init__(self, address: Address, system_id: int | None) -> None:
        self.telemetry, self.faults = Telemetry(system_id), list[str]()
        self.link = Link(address, self.telemetry, True, self.faults.append, on_message=self._receive)
        self.found: dict[str, Parameter] = {}
        self.version: tuple[int, ...] | None = None
        self._beat_s = -math.inf

    def wait(self, duration_s: float, until: Callable[[], object] = lambda: False) -> None:
        ends_s = time.monotonic() + duration_s
        while not until() and (now_s := time.monotonic()) < ends_s:
            if now_s - self._beat_s >= 1 and self.link.send(messages.heartbeat()):
                self._beat_s = now_s
            if not self.link.poll(0.05):
                time.sleep(0.01)

    def read(self, system_id: int, names: Iterable[str]) -> None:
        """A parameter that the firmware lacks gets no reply."""
        wanted = set(names)
        for _ in range(_TRIES):
            if self.version is None:
                self.link.send(messages.message_request(system_id, "AUTOPILOT_VERSION"))
            for name in sorted(wanted - set(self.found)):
                self.link.send(messages.parameter_request(system_id, name))
                self.wait(0.05, lambda name=name: name in self.found)  # type: ignore[misc]
            self.wait(_REPLY_S, lambda: self.version and wanted <= set(self.found))

    def _receive(self, message: Any) -> None:
        if (message.get_srcSystem(), message.get_srcComponent()) != (self.telemetry.system_id, 1):
            return
        if message.get_type() == "AUTOPILOT_VERSION":
            self.version = tuple(message.flight_sw_version.to_bytes(4)[:3])
        elif message.get_type() == "PARAM_VALUE":
            value = message.param_value
            if self.telemetry.firmware == "px4" and message.param_type == mavlink.MAV_PARAM_TYPE_INT32:
                (value,) = struct.unpack("<i", struct.pack("<f", value))  # PX4 sends an integer's own bytes
            self.found[message.param_id] = Parameter(value, message.param_type)


def inspect_link(address: str, system_id: int | None, sensor_id: int, serial: int | None) -> LinkReport:
    """`serial` is the number of ArduPilot's port that the link is on."""
    asker = _Asker(Address.parse(address), system_id)
    with closing(asker.link):
        telemetry = asker.telemetry
        asker.wait(_PATIENCE_S, lambda: telemetry.firmware)
        if not (telemetry.firmware and telemetry.system_id):
            cause = (
                asker.faults[-1]
                if asker.faults
                else "Check the wiring, the baud rate and the port's protocol."
            )
            raise MapprepError(f"No ArduPilot or PX4 was heard in {_PATIENCE_S:g} s. {cause}")
        asker.wait(RATE_SPAN_S)
        if telemetry.hears_other_aircraft:
            raise MapprepError("The link carries several aircraft. Choose one with --system-id.")
        rates_hz = {one.kind: telemetry.rate_hz(one.kind, time.monotonic()) for one in STREAMS}
        settings = _read_settings(asker, telemetry.system_id, sensor_id, serial)
    found = asker.found
    changes = [one for one in settings if one.name in found and abs(found[one.name].value - one.value) > 1e-4]
    problems = [
        f"{one.name} is {found[one.name].value:g}, and should be {one.value:g}: {one.why}." for one in changes
    ]
    if missing := [one.name for one in settings if one.name not in found]:
        problems.append(
            f"The firmware did not give {', '.join(missing)}. It may be too old, or built without them."
        )
    if telemetry.firmware == "ardupilot" and asker.version and asker.version < _OLDEST_ARDUPILOT:
        problems.append("ArduPilot {}.{} or later is needed.".format(*_OLDEST_ARDUPILOT))
    problems += _slow_streams(rates_hz, needs_serial=telemetry.firmware == "ardupilot" and serial is None)
    version = asker.version and ".".join(map(str, asker.version))
    return LinkReport(
        telemetry.firmware, version or None, telemetry.system_id, rates_hz, found, changes, problems
    )


def _read_settings(asker: _Asker, system_id: int, sensor_id: int, serial: int | None) -> list[Setting]:
    if asker.telemetry.firmware == "px4":
        asker.read(system_id, (one.name for one in parameters.px4_settings(sensor_id)))
        return list(parameters.px4_settings(sensor_id))
    names = *(one.name for one in parameters.ARDUPILOT), *parameters.SECOND_GPS_TYPES
    asker.read(system_id, (*names, *(() if serial is None else parameters.SERIAL_PROTOCOLS)))
    settings = [*parameters.ARDUPILOT, *parameters.unused_gps_settings(asker.found)]
    if serial is not None:
        newer, older = parameters.stream_settings(serial, asker.found)
        asker.read(system_id, (one.name for one in (*newer, *older)))
        settings += newer if newer[0].name in asker.found else older
    return settings


def _slow_streams(rates_hz: dict[str, float], needs_serial: bool) -> Iterator[str]:
    remedy = " Give --serial the number of this port, and the file sets its rates." * needs_serial
    for stream in STREAMS:
        if (rate_hz := rates_hz[stream.kind]) + 1 / RATE_SPAN_S < stream.least_hz:
            yield f"{stream.kind} comes at {rate_hz:g} Hz. Logging needs {stream.least_hz:g}.{remedy}"


def inspect_video(source: str, camera: Camera | None) -> VideoReport:
    feed, stop = Feed(source, 0, lambda text: None, camera), threading.Event()
    (reader := threading.Thread(target=feed.run, args=(stop,), daemon=True)).start()
    try:
        if not (first := feed.take(_PATIENCE_S)):
            raise MapprepError(f"The camera gave no picture in {_PATIENCE_S:g} s.")
        times_s = [first.time_s]
        while times_s[-1] - first.time_s < _WATCHED_S and (shot := feed.take(_WATCHED_S)):
            times_s.append(shot.time_s)
    finally:
        stop.set()
        reader.join(_WATCHED_S)
    height_px, width_px = first.picture.shape[:2]
    fps, problems = (len(times_s) - 1) / ((times_s[-1] - first.time_s) or 1), []
    if (
        camera
        and camera.known_aspect
        and not math.isclose(height_px / width_px, camera.known_aspect, rel_tol=0.01)
    ):
        size = camera.lens or camera
        problems.append(
            f"The pictures have another shape than {camera.name} ({size.width_px} x {size.height_px}), "
            "so they are probably cropped. Set the camera to that shape, or calibrate it in this mode."
        )
    if fps < _LEAST_FPS:
        problems.append(f"Only {fps:.1f} new pictures come each second, and {_LEAST_FPS} are needed.")
    return VideoReport(width_px, height_px, fps, problems)
