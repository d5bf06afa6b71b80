"""The options of `fly`, and which of them may go together."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from ..frames.camera import Mount
from .feed import is_recording
from .transport import Address


@dataclass(frozen=True)
class FlightSettings:
    video: str  # a device, a stream or a file
    link: str
    log_folder: Path = Path("flights")
    mount: Mount | None = None  # in place of the camera's own
    send: bool = False
    simulation: bool = False  # the autopilot is not a real aircraft's, so it may be fed from a recording
    latency_s: float = 0.1  # from an exposure to its frame's arrival
    carry_s: float | None = None  # None: for as long as the position is of use
    most_fps: float = 10.0
    sensor_id: int = 1
    system_id: int | None = None

    def __post_init__(self) -> None:
        for option, value, low, high in (
            ("--latency", self.latency_s, 0, 0.7),
            ("--carry", self.carry_s, 0, 3600),
            ("--fps", self.most_fps, 2, 60),
            ("--sensor-id", self.sensor_id, 0, 255),
            ("--system-id", self.system_id, 1, 255),
        ):
            if value is not None and not low <= value <= high:
                raise UsageError(f"{option} must be between {low} and {high}, not {value:g}.")
        if Address.parse(self.link).kind == "udpout" and not self.send:
            raise UsageError("A udpout link hears nothing until it sends. Use udpin, or add --send.")
        if is_recording(self.video) and self.send and not self.simulation:
            raise UsageError(
                "A recording's positions are not where the aircraft is now, so they are not sent. "
                "Use a live camera, or add --simulation if the autopilot is simulated."
            )
