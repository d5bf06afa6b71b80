"""The satellite receiver's own reports, as the autopilot passes them on."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from ..frames.tags import known_position
from ..store.plane import LatLon, moved

DELAY_S = 0.12  # from a fix to its arrival at the autopilot; what ArduPilot assumes of a u-blox M8

SATELLITE_FIXES = range(mavlink.GPS_FIX_TYPE_3D_FIX, mavlink.GPS_FIX_TYPE_RTK_FIXED + 1)
_UNKNOWN_UINT16 = 65_535
STALE_S = 1.5  # an autopilot repeats the last fix of a receiver that has gone silent

EastNorth = tuple[float, float]


@dataclass(frozen=True)
class ReceiverReport:
    time_s: float
    lat_lon_deg: LatLon | None  # None without a fix
    velocity_mps: EastNorth | None = None

    @classmethod
    def of(cls, message: Any, stamped_s: float, sent_s: float) -> "ReceiverReport":
        """From GPS_RAW_INT or GPS2_RAW, whose fix reached the autopilot at `stamped_s`."""
        place = lat_lon_of(message)
        if not place or message.fix_type not in SATELLITE_FIXES or sent_s - stamped_s > STALE_S:
            return cls(sent_s - DELAY_S, None)
        if _UNKNOWN_UINT16 in (message.vel, message.cog):
            return cls(stamped_s - DELAY_S, place)
        speed_mps, course = message.vel / 100, math.radians(message.cog / 100)
        return cls(stamped_s - DELAY_S, place, (speed_mps * math.sin(course), speed_mps * math.cos(course)))

    def at(self, time_s: float) -> "ReceiverReport":
        """Moved along its course."""
        if not (self.lat_lon_deg and self.velocity_mps):
            return self
        place = moved(self.lat_lon_deg, np.multiply(self.velocity_mps, time_s - self.time_s))
        return replace(self, time_s=time_s, lat_lon_deg=place)


def lat_lon_of(message: Any) -> LatLon | None:
    """A plane that has never had a position reckons from latitude and longitude 0, far out at sea."""
    place = known_position(message.lat / 1e7, message.lon / 1e7)
    return place if place and math.hypot(*place) > 1 else None
