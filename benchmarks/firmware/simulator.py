"""ArduPilot's simulator as a child process, and the ground station that flies it and records the truth."""

import math
import select
import signal
import socket
import subprocess
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from benchmarks.firmware.world import Pose
from mapprep.onboard.store.plane import LatLon

PARAMETERS = Path(__file__).parents[2] / "examples" / "ardupilot.param"
HOME_ELEVATION_M = 400.0

_STREAMS_HZ = {"SYSTEM_TIME": 25, "SIM_STATE": 25, "GLOBAL_POSITION_INT": 25}
_SILENCE_S = 30.0

Item = tuple[int, LatLon, float, float]  # a mission's command, place, height and first parameter


class Simulator:
    """SERIAL0 is the ground station's, and SERIAL2 the companion's. `airframe` has the model's parameters."""

    def __init__(
        self,
        binary: Path,
        model: str,
        airframe: Path,
        settings: Mapping[str, float],
        home_deg: LatLon,
        folder: Path,
        companion_port: int,
        speedup: float,
    ) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
        self._socket.bind(("127.0.0.1", 0))
        self._codec, self._peer = mavlink.MAVLink(None, 255, 190), ("", 0)
        self._codec.robust_parsing = True
        (trial := folder / "trial.param").write_text("".join(f"{k},{v}\n" for k, v in settings.items()))
        ports = {0: self._socket.getsockname()[1], 2: companion_port}
        command = [binary, "--wipe", "--model", model, "--speedup", str(speedup)]
        command += ["--home", f"{home_deg[0]:.8f},{home_deg[1]:.8f},{HOME_ELEVATION_M},90"]
        command += ["--defaults", f"{airframe},{PARAMETERS},{trial}"]
        for number in (0, 1, 2, 5, 6, 7, 8):
            command += [
                f"--serial{number}",
                f"udpclient:127.0.0.1:{ports[number]}" if number in ports else "none",
            ]
        with (folder / "simulator.txt").open("w") as output:
            self._process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        self.time_s = 0.0
        self.poses: deque[Pose] = deque(maxlen=50)
        self.latest: dict[str, Any] = {}
        self.texts: list[tuple[float, str]] = []
        self._items: list[Item] = []
        while "HEARTBEAT" not in self.latest:
            self._listen()
        for kind, rate_hz in _STREAMS_HZ.items():
            number = getattr(mavlink, f"MAVLINK_MSG_ID_{kind}")
            self.command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, number, 1e6 / rate_hz)

    @property
    def is_armed(self) -> bool:
        return bool(self.latest["HEARTBEAT"].base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)

    def run_to(self, time_s: float, then_pause: bool) -> None:
        self._process.send_signal(signal.SIGCONT)
        while self.time_s < time_s or not self.poses:
            self._listen()
        if then_pause:
            self._process.send_signal(signal.SIGSTOP)
        while select.select([self._socket], [], [], 0)[0]:
            self._listen()

    def command(self, number: int, *values: float) -> None:
        self._send(self._codec.command_long_encode(1, 1, number, 0, *values, *[0] * (7 - len(values))))

    def set(self, name: str, value: float) -> None:
        self._send(self._codec.param_set_encode(1, 1, name.encode(), value, mavlink.MAV_PARAM_TYPE_REAL32))

    def upload(self, items: Sequence[Item]) -> None:
        self._items = [items[0], *items]  # the first stands for home
        self._send(self._codec.mission_count_encode(1, 1, len(self._items)))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()

    def _send(self, message: Any) -> None:
        self._socket.sendto(message.pack(self._codec), self._peer)

    def _listen(self) -> None:
        if not select.select([self._socket], [], [], _SILENCE_S)[0]:
            raise TimeoutError(f"The simulator is silent; its exit status is {self._process.poll()}.")
        data, self._peer = self._socket.recvfrom(65_536)
        for message in self._codec.parse_buffer(data) or ():
            kind = message.get_type()
            if message.get_srcComponent() == 1:
                self.latest[kind] = message
            if kind == "STATUSTEXT":
                self.texts.append((self.time_s, message.text))
            elif kind in ("SYSTEM_TIME", "GLOBAL_POSITION_INT"):
                self.time_s = message.time_boot_ms / 1000
            elif kind == "SIM_STATE":  # it has no time of its own, and is sent with those two
                angles_deg = (
                    math.degrees(message.yaw),
                    math.degrees(message.pitch),
                    math.degrees(message.roll),
                )
                place_deg, height_m = (
                    (message.lat_int / 1e7, message.lon_int / 1e7),
                    message.alt - HOME_ELEVATION_M,
                )
                self.poses.append(
                    Pose(self.time_s, place_deg, height_m, angles_deg, (message.ve, message.vn))
                )
            elif kind == "MISSION_REQUEST":
                command, place_deg, height_m, first = self._items[message.seq]
                where = round(place_deg[0] * 1e7), round(place_deg[1] * 1e7), height_m
                frame = mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT
                self._send(
                    self._codec.mission_item_int_encode(
                        1, 1, message.seq, frame, command, 0, 1, first, 0, 0, 0, *where
                    )
                )
