"""Whether the map has the ground that an aircraft would cross if it turned for home in mid-route."""

from collections.abc import Iterator, Sequence

import numpy as np

from mapprep.mission.verification.conditions import Conditions
from mapprep.mission.verification.findings import Finding
from mapprep.mission.verification.route import Route, Station
from mapprep.onboard.store.plane import MapPlane
from mapprep.onboard.store.reader import StoredMap

_MOST_RETURNS, _STEPS = 400, 500


def way_home_findings(
    stored: StoredMap, route: Route, stations: Sequence[Station], plane: MapPlane, conditions: Conditions
) -> Iterator[Finding]:
    """Of the worst return from a place on the map. Over land the position is carried, so it only warns."""
    level, starts = stored.levels[-1], stations[:: 1 + len(stations) // _MOST_RETURNS]
    mapped = np.pad(level.read_mask(level.grid.window), 1)
    # An open path is a jump within the first.
    homes_m = [
        (one if np.allclose(one[0, :2], one[-1, :2]) else route.paths[0])[0, :2] for one in route.paths
    ]
    home_m, starts_m = (
        np.array([homes_m[one.path] for one in starts]),
        np.array([one.point_m for one in starts]),
    )
    ways_m = np.linspace(starts_m, home_m, _STEPS, axis=1)
    cols, rows = np.moveaxis(np.floor(ways_m / level.grid.gsd_m).astype(int) + 1, 2, 0)
    is_mapped = mapped[rows.clip(0, mapped.shape[0] - 1), cols.clip(0, mapped.shape[1] - 1)]
    off_m = (1 - is_mapped.mean(axis=1)) * np.linalg.norm(starts_m - home_m, axis=1) * is_mapped[:, 0]
    if off_m.max() > conditions.max_gap_m:
        worst = starts[int(off_m.argmax())]
        lon_deg, lat_deg = plane.to_lon_lat(np.array(worst.point_m)).tolist()
        yield Finding(
            "warning",
            "way_home_off_map",
            f"A return home from {worst.along_m / 1000:.2f} km along the route is off the map for "
            f"{off_m.max():.0f} m.",
            "Build and package the map for this route without --route-only, from imagery of all that ground.",
            (lon_deg, lat_deg),
        )
