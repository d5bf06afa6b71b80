"""The flight that is to be checked, from what was asked and what the map carries."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mapprep.area.coverage import DEFAULT_HEIGHT_M, MAX_HEIGHT_M
from mapprep.mission.verification.appearance import Sight
from mapprep.mission.verification.route import Route
from mapprep.onboard.errors import UsageError
from mapprep.onboard.frames.camera import PRESETS, Camera, Mount
from mapprep.onboard.navigation.cargo import package_camera
from mapprep.onboard.store.reader import StoredMap

DEFAULT_CAMERA = Camera(name="unnamed", hfov_deg=60.0)
DEFAULT_SPEED_MPS = 10.0
DEFAULT_MAX_HEIGHT_M = 120.0
# Over water `fly` sends a position for some 37 s, and a simulated copter begins to land 8 s after that.
DEFAULT_MAX_GAP = "30s"

_THERMAL_RUN_UP_LENGTHS, _LONGEST_RUN_UP_M = 3, 250.0
_GAP = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(m|km|s|)\s*", re.IGNORECASE)
_SPEED_RANGE_MPS = 0.1, 400
_GAP_RANGE_M = (15, 100_000)


@dataclass(frozen=True)
class FlightOptions:
    """None takes what the plan or the map says, and failing that a default."""

    route: str | Path | None = None
    own_route: bool = False  # fly the route that the map carries
    camera: Camera | None = None
    mount: Mount | None = None
    night: bool | None = None  # at night the camera is thermal; a thermal one is taken to fly at night
    height_m: float | None = None  # above the ground
    speed_mps: float | None = None
    max_gap: str = DEFAULT_MAX_GAP  # or a length: "150m"
    against: Sequence[str | Path] = ()  # imagery of another date
    max_height_m: float = DEFAULT_MAX_HEIGHT_M  # no advice goes higher
    cold: bool = False  # the flight starts with no known position

    def __post_init__(self) -> None:
        for meaning, value, low, high in (
            ("The height in metres", self.height_m, 1, MAX_HEIGHT_M),
            ("--max-height", self.max_height_m, 1, MAX_HEIGHT_M),
            ("The speed in metres a second", self.speed_mps, *_SPEED_RANGE_MPS),
        ):
            if value is not None and not low <= value <= high:
                raise UsageError(f"{meaning} must be between {low:g} and {high:g}, not {value:g}.")
        if self.route is not None and self.own_route:
            raise UsageError("Give --route or --own-route, not both.")
        if not _GAP.fullmatch(self.max_gap):
            raise UsageError(f"--max-gap {self.max_gap!r}: write metres or seconds, such as 150m or 20s.")


@dataclass(frozen=True)
class Conditions:
    camera: Camera
    sight: Sight
    height_m: float  # above the ground; the plan's median, where it varies
    speed_mps: float
    max_gap_m: float
    max_height_m: float
    is_cold: bool
    assumptions: tuple[str, ...]

    @property
    def footprint_m(self) -> tuple[float, float]:
        return self.camera.footprint_m(self.height_m)

    @property
    def run_up_m(self) -> float:
        """What a first fix may take beyond the gap limit, since frames must add up."""
        lengths = _THERMAL_RUN_UP_LENGTHS if self.camera.thermal else 1
        return min(lengths * self.footprint_m[1], _LONGEST_RUN_UP_M)


def settle(options: FlightOptions, route: Route | None, stored: StoredMap) -> Conditions:
    camera = _camera(options, carried_camera := package_camera(stored))
    height_m = route.usual_height_m(stored) if route else options.height_m or DEFAULT_HEIGHT_M
    planned_mps = route.speed_mps if route else None
    speed_mps = options.speed_mps or float(np.clip(planned_mps or DEFAULT_SPEED_MPS, *_SPEED_RANGE_MPS))
    assumptions = list(route.notes if route else ())
    if not (options.camera or carried_camera):
        assumptions.append(f"No --camera is given, so one that sees {camera.hfov_deg:g} degrees is assumed.")
    if not (route or options.height_m):
        assumptions.append(f"No --height is given, so {height_m:g} m is assumed.")
    if route and not options.speed_mps:
        source = ", the slowest in the plan," if planned_mps else ""
        assumptions.append(f"No --speed is given, so {speed_mps:g} m/s{source} is assumed.")
    heat = Sight.HEAT_BY_DAY if options.night is False else Sight.HEAT_AT_NIGHT
    return Conditions(
        camera,
        heat if camera.thermal else Sight.DAYLIGHT,
        height_m,
        speed_mps,
        _gap_m(options.max_gap, speed_mps),
        options.max_height_m,
        options.cold,
        tuple(assumptions),
    )


def _camera(options: FlightOptions, carried: Camera | None) -> Camera:
    camera = options.camera or carried or DEFAULT_CAMERA
    if options.night and not camera.thermal and camera.name in PRESETS:
        raise UsageError(
            f"{camera.name} is a visible-light camera, which sees no ground at night. "
            "Give --camera a thermal preset, or the thermal camera's field of view."
        )
    mount = options.mount or camera.mount or (carried and carried.mount) or Mount()
    return camera.model_copy(update={"thermal": camera.thermal or bool(options.night), "mount": mount})


def _gap_m(text: str, speed_mps: float) -> float:
    number, unit = _GAP.findall(text)[0]
    gap_m = float(number) * {"km": 1000, "s": speed_mps}.get(unit.lower(), 1)
    low, high = _GAP_RANGE_M
    if text == DEFAULT_MAX_GAP:
        return max(gap_m, low)
    if not low <= gap_m <= high:
        raise UsageError(
            f"--max-gap {text} is {gap_m:g} m; it must be between {low} m and {high // 1000} km."
        )
    return gap_m
