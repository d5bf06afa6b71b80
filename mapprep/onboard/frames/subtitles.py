"""The telemetry that DJI aircraft save beside a video as .SRT subtitles."""

import bisect
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import MapprepError
from .frame import Hints
from .makers import on_gimbal
from .optics import video_fov_deg
from .tags import known_position

MAX_SUBTITLE_BYTES = 200_000_000  # three hours with a cue for each of 60 frames a second

_REACH_S = 1.5  # the slowest aircraft write a cue every second
_NUMBER = r"[-+]?\d{1,9}(?:\.\d{1,20})?"
_CUE_START = re.compile(r"^[ \t]{0,9}(\d{1,3}):(\d\d):(\d\d)[,.](\d{1,3})[ \t]{0,9}-->.*", re.MULTILINE)
_NAMED = re.compile(rf"\b([A-Za-z_]{{1,20}}) ?: ?({_NUMBER})")
_PLAIN_HEIGHT = re.compile(rf"\bH ({_NUMBER})m")
_TRIPLE = re.compile(
    rf"\b(GPS|RTK|[FG]\.PRY) ?\(({_NUMBER})[^,\d]{{0,2}}, ?({_NUMBER})[^,\d]{{0,2}}, ?({_NUMBER})(M?)"
)
_ANGLE_GROUP = re.compile(  # as in [Drone: Yaw:-146.0, Pitch:-0.6, Roll:1.3]
    rf"\b(drone|aircraft|flight|gimbal|camera) ?:((?:[ ,]{{0,3}}(?:yaw|pitch|roll) ?: ?{_NUMBER}){{1,3}})",
    re.I,
)


@dataclass(frozen=True)
class SubtitleCue:
    hints: Hints
    lat_lon_deg: tuple[float, float] | None = None


class Subtitles:
    """Looked up by time, never by cue number: aircraft drop cues, and some write one a second."""

    def __init__(self, cues: Iterable[tuple[float, str]]) -> None:
        """Each is a time in seconds, and a text."""
        cues = sorted(cues, key=lambda cue: cue[0])
        self._times_s, self._texts = [time_s for time_s, _ in cues], [body for _, body in cues]

    def __len__(self) -> int:
        return len(self._times_s)

    @classmethod
    def read(cls, path: Path) -> "Subtitles":
        if path.stat().st_size > MAX_SUBTITLE_BYTES:
            raise MapprepError(f"{path} is larger than {MAX_SUBTITLE_BYTES // 10**6} MB. Split the video.")
        data = path.read_bytes()
        # Only its numbers are used, so a degree sign in another encoding does no harm.
        subtitles = cls(cues_of(data.decode(json.detect_encoding(data), errors="replace")))
        if not subtitles:
            raise MapprepError(f"{path} holds no subtitles. Copy it again, or move it away from the video.")
        return subtitles

    def at(self, time_s: float, width_px: int, height_px: int) -> SubtitleCue:
        """Height and position between the cues on either side; the angles of the nearer one."""
        after = bisect.bisect_right(self._times_s, time_s)
        distances_s = {
            index: abs(self._times_s[index] - time_s)
            for index in (after - 1, after)
            if 0 <= index < len(self)
        }
        near = sorted((away_s, index) for index, away_s in distances_s.items() if away_s <= _REACH_S)
        cues = [_telemetry(self._texts[index], width_px, height_px) for _, index in near]
        if len(cues) < 2:
            return cues[0] if cues else SubtitleCue(Hints())
        return _between(cues[0], cues[1], near[0][0] / (near[0][0] + near[1][0]))


def cues_of(text: str) -> Iterator[tuple[float, str]]:
    _, *parts = _CUE_START.split(text.replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " "))
    for first in range(0, len(parts), 5):
        hours, minutes, seconds, fraction, body = parts[first : first + 5]
        yield int(hours) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction}"), body


def _telemetry(cue: str, width_px: int, height_px: int) -> SubtitleCue:
    written = {name.lower(): number for name, number in _NAMED.findall(cue)}
    values = {name: float(number) for name, number in written.items()}
    for name, *numbers, metres in _TRIPLE.findall(cue):
        first, second, third = map(float, numbers)
        if name == "G.PRY":
            values |= {"gb_pitch": first, "gb_roll": second, "gb_yaw": third}
        elif name == "F.PRY":
            values["drone_yaw"] = third
        else:  # longitude comes first, except on the models that end with an altitude in M
            values["latitude"], values["longitude"] = (first, second) if metres else (second, first)
    for owner, listed in _ANGLE_GROUP.findall(cue):
        prefix = "gb" if owner.lower() in ("gimbal", "camera") else "drone"
        values |= {f"{prefix}_{axis.lower()}": float(number) for axis, number in _NAMED.findall(listed)}
    if plain_height := _PLAIN_HEIGHT.search(cue):
        values["h"] = float(plain_height[1])
    # `altitude` is left out: some models count it from the sea, and others from the take-off point.
    height_m = next((values[name] for name in ("rel_alt", "h", "barometer", "hb") if name in values), None)
    hints = replace(
        on_gimbal({name.title(): value for name, value in values.items()}, "Gb_{}", "Drone_Yaw"),
        height_above_takeoff_m=height_m,
        hfov_deg=_hfov_deg(written, width_px, height_px),
    )
    lon_deg = values.get("longitude", values.get("longtitude"))
    return SubtitleCue(hints, known_position(values.get("latitude"), lon_deg))


def _hfov_deg(written: dict[str, str], width_px: int, height_px: int) -> float | None:
    # Whether the focal length includes a digital zoom differs between models.
    if float(written.get("dzoom_ratio", 1)) not in (0, 1, 10_000):
        return None
    focal_mm = float(text := written.get("focal_len", "0"))
    if "." not in text and focal_mm >= 100:
        focal_mm /= 10
    return video_fov_deg(focal_mm, width_px, height_px) if 5 <= focal_mm <= 2000 else None


def _between(near: SubtitleCue, far: SubtitleCue, share: float) -> SubtitleCue:
    hints, position = near.hints, near.lat_lon_deg
    near_m, far_m = hints.height_above_takeoff_m, far.hints.height_above_takeoff_m
    if near_m is not None and far_m is not None:
        hints = replace(hints, height_above_takeoff_m=near_m + share * (far_m - near_m))
    if position and far.lat_lon_deg and abs(far.lat_lon_deg[1] - position[1]) < 180:
        (lat_deg, lon_deg), (far_lat_deg, far_lon_deg) = position, far.lat_lon_deg
        position = lat_deg + share * (far_lat_deg - lat_deg), lon_deg + share * (far_lon_deg - lon_deg)
    return SubtitleCue(hints, position)
