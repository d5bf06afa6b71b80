"""The MAVLink connection, which is opened again whenever it breaks."""

import threading
import time
from collections.abc import Callable
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from .telemetry import Telemetry
from .transport import Address, Transport

COMPONENT_ID = mavlink.MAV_COMP_ID_VISUAL_INERTIAL_ODOMETRY

_WAIT_S = 0.1
_RETRY_S = 0.5
_SILENCE_S = 5.0  # a cable pulled from a network leaves its connection open for many minutes


class Link:
    """Unless `transmits` is set, not one byte is written."""

    def __init__(
        self,
        address: Address,
        telemetry: Telemetry,
        transmits: bool,
        on_event: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
        on_message: Callable[[Any], None] = lambda message: None,
    ) -> None:
        self._address, self._telemetry, self.transmits = address, telemetry, transmits
        self._on_event, self._clock, self._on_message = on_event, clock, on_message
        self._transport: Transport | None = None
        self._decoder, self._encoder = _codec(), _codec()
        self._lock = threading.Lock()
        self._fault: str | None = None
        self._heard_s = clock()

    def listen(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.poll(_WAIT_S)
            if self._transport is None:
                stop.wait(_RETRY_S)

    def poll(self, wait_s: float) -> bool:
        """Whether anything was heard."""
        try:
            if self._transport is None:
                self._transport, self._decoder, self._heard_s = self._address.open(), _codec(), self._clock()
            data = self._transport.read(wait_s)
            if not data and self._address.kind == "tcp" and self._clock() - self._heard_s > _SILENCE_S:
                raise TimeoutError("it has gone silent")
        except OSError as error:
            if str(error) != self._fault:
                self._on_event(f"The link to {self._address.place} is down: {error}")
            self._fault = str(error)
            self.close()
            return False
        if data:
            self._heard_s, self._fault = self._clock(), None
            for message in self._decoder.parse_buffer(data) or ():
                self._telemetry.receive(message, self._heard_s)
                self._on_message(message)
        return bool(data)

    def send(self, message: Any) -> bool:
        """Whether it went out. A message that cannot go now is dropped, since it would be old later."""
        with self._lock:
            if not self.transmits or self._transport is None:
                return False
            self._encoder.srcSystem = self._telemetry.system_id or 1
            self._encoder.seq = (self._encoder.seq + 1) % 256
            try:
                self._transport.write(message.pack(self._encoder))
            except OSError:
                return False
        return True

    def close(self) -> None:
        with self._lock:
            if self._transport:
                self._transport.close()
            self._transport = None


def _codec() -> Any:
    codec = mavlink.MAVLink(None, srcComponent=COMPONENT_ID)
    codec.robust_parsing = True
    return codec
