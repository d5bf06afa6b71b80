"""What the files for other tools hold of each fix, whatever their format."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from mapprep.onboard.navigation.fix import Fix
from mapprep.onboard.navigation.fixes_table import LocatedFrame
from mapprep.onboard.store.plane import LonLat, moved

_SIGMAS_95 = math.sqrt(-2 * math.log(0.05))  # an ellipse so many sigmas wide holds 95 % of positions
_AROUND = np.linspace(0, 2 * math.pi, 24, endpoint=False)


@dataclass(frozen=True)
class Shapes:
    name: str
    fix: Fix
    utc: str | None
    is_disputed: bool

    @property
    def point(self) -> LonLat:
        return self.fix.lon_deg, self.fix.lat_deg

    @property
    def ellipse(self) -> list[LonLat]:
        """Closed and anticlockwise, like the next. The map's own error is in it."""
        fix = self.fix
        covariance_m2 = np.array(fix.covariance_m2) + (fix.accuracy_m**2 - fix.sigma_m**2) * np.eye(2)
        offsets_m = _SIGMAS_95 * np.linalg.cholesky(covariance_m2) @ [np.cos(_AROUND), np.sin(_AROUND)]
        ring = (moved((fix.lat_deg, fix.lon_deg), one) for one in offsets_m.T[[*range(len(_AROUND)), 0]])
        return [(lon_deg, lat_deg) for lat_deg, lon_deg in ring]

    @property
    def footprint(self) -> list[LonLat]:
        corners = self.fix.footprint_lon_lat
        return [corners[0], *reversed(corners)]

    @property
    def values(self) -> dict[str, str | float]:
        """Named as in the fixes table."""
        fix = self.fix
        numbers = {"accuracy_m": fix.accuracy_m, "heading_deg": fix.heading_deg, "height_m": fix.height_m}
        known = {name: round(float(value), 2) for name, value in numbers.items() if value is not None}
        return {
            "file": self.name,
            **known,
            "confirmed_by": fix.confirmed_by,
            "disputed": self.is_disputed,
            **({"utc": self.utc} if self.utc else {}),
        }

    @property
    def description(self) -> str:
        accuracy = f"{self.fix.accuracy_m:.1f} m (one standard deviation)"
        return f"Matched to a map, with an accuracy of {accuracy}." + " GNSS disagrees." * self.is_disputed


Legs = list[list[Shapes]]


def legs_of(located: Sequence[LocatedFrame], unix_times_s: Sequence[float | None]) -> Legs:
    """The fixes, in runs. No track is drawn across a frame without one, or from one flight to the next."""
    legs: Legs = [[]]
    for number, (row, unix_s) in enumerate(zip(located, unix_times_s, strict=True)):
        frame, last = row.frame, located[number - 1].frame
        if (
            not isinstance(row.result, Fix)
            or frame.source != last.source
            or (frame.time_s or 0) < (last.time_s or 0)
        ):
            legs.append([])
        if isinstance(row.result, Fix):
            utc = unix_s and datetime.fromtimestamp(unix_s, UTC).isoformat(timespec="milliseconds")
            legs[-1].append(
                Shapes(
                    _printable(frame.name),
                    row.result,
                    utc.replace("+00:00", "Z") if utc else None,
                    row.is_disputed,
                )
            )
    return [leg for leg in legs if leg]


def _printable(name: str) -> str:
    """XML has no way to hold a control character, nor JSON a byte that is not text."""
    return "".join(
        one if one.isprintable() or (one.isspace() and one > "\x9f") else ascii(one)[1:-1] for one in name
    )
