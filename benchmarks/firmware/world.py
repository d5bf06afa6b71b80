"""Made-up level ground, its map from a year before, and what a camera fixed under the aircraft sees of it."""

import json
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from rasterio import Affine
from scipy.spatial.transform import Rotation

import mapprep
from mapprep import synthetic
from mapprep.onboard import Mount
from mapprep.onboard.store.plane import LatLon, moved

SIZE_M, GSD_M = (2000, 800), 0.5
HOME_M = 200.0, 400.0  # from the map's west and north edges
SHORE_M = 500.0  # a lake begins so far east of home
_ROOM_M = 1000.0  # a wider lake moves the land beyond it further east
CAMERA = mapprep.Camera(name="simulated", hfov_deg=60, mount=Mount())

_WATER = 54, 84, 96
_CAMERA_TO_BODY = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
_LEGS_M = 0.2  # the lens above the ground, when landed
_GRASS_PX, _GRASS_GSDS_M, _GRASS_CONTRAST = 512, (0.1, 0.02, 0.004), 10.0


@dataclass(frozen=True)
class Pose:
    time_s: float
    lat_lon_deg: LatLon
    height_m: float
    angles_deg: tuple[float, float, float]  # yaw, pitch and roll
    velocity_mps: tuple[float, float]  # east and north


class World:
    def __init__(self, folder: Path, lake_m: float = 0.0, map_offset_m: float = 0.0, seed: int = 11) -> None:
        """Maps are kept under MAPPREP_REGIONS, and reused, if that is set."""
        self._folder, self._lake_m, self._seed = Path(os.environ.get("MAPPREP_REGIONS", folder)), lake_m, seed
        self._ground = self._landscape(year=1)
        self.home_deg = self._ground.lat_lon_at(*np.divide(HOME_M, GSD_M))
        self.map_path = self._folder / f"firmware-{seed}-{lake_m:g}-{map_offset_m:g}.zarr"
        if not self.map_path.exists():
            mapped = self._landscape(year=0)
            mapped = replace(mapped, transform=Affine.translation(map_offset_m, 0) * mapped.transform)
            mapped.write(folder / "map.tif")
            (recipe := folder / "dense.toml").write_text(
                '[[dense]]\ndescriptor = "gradient"\n[[dense]]\ndescriptor = "learned"\n'
            )
            mapprep.build_region(folder / "map.tif", self.map_path, pipeline=recipe)
        self._grey = cv2.cvtColor(self._ground.rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
        blades = np.random.default_rng(seed).standard_normal((_GRASS_PX,) * 2, np.float32)
        grass = cv2.GaussianBlur(blades, (0, 0), 1.5)
        self._grass = grass / grass.std()
        cv2.setRNGSeed(seed)

    def place(self, east_m: float, north_m: float) -> LatLon:
        return moved(self.home_deg, np.array([east_m, north_m]))

    def verdict(self, from_m: float, to_m: float, height_m: float, speed_mps: float, folder: Path) -> str:
        """What `verify` says of a flight east, with its default gap limit."""
        line = [self.place(east_m, 0)[::-1] for east_m in (from_m, to_m)]
        (route := folder / "route.geojson").write_text(
            json.dumps({"type": "LineString", "coordinates": line})
        )
        options = mapprep.FlightOptions(route, camera=CAMERA, height_m=height_m, speed_mps=speed_mps)
        return mapprep.verify_flight(self.map_path, options).verdict

    def picture(self, pose: Pose) -> np.ndarray:
        """(h, w) uint8. Near the ground it shows grass, which is too fine for the map."""
        size_px, height_m = (CAMERA.width_px, CAMERA.height_px), max(0.0, pose.height_m) + _LEGS_M
        focal_px = size_px[0] / 2 / math.tan(math.radians(CAMERA.hfov_deg) / 2)
        to_ray = np.array([[1, 0, (1 - size_px[0]) / 2], [0, 1, (1 - size_px[1]) / 2], [0, 0, focal_px]])
        turn = Rotation.from_euler("ZYX", pose.angles_deg, degrees=True).as_matrix()
        north, east, down = turn @ _CAMERA_TO_BODY @ to_ray
        places = [moved(pose.lat_lon_deg, np.array(step_m))[::-1] for step_m in ((0, 0), (1, 0), (0, 1))]
        under_px, east_px, north_px = self._ground.pixels_at(np.array(places))
        to_px = np.column_stack([east_px - under_px, north_px - under_px, under_px - 0.5])
        to_ground = np.vstack([to_px, (0, 0, 1)]) @ [east * height_m, north * height_m, down]

        def drawn(texture: np.ndarray, gsd_m: float, border: int) -> np.ndarray:
            warp = np.diag([GSD_M / gsd_m] * 2 + [1]) @ to_ground
            if border == cv2.BORDER_WRAP:
                warp[:2] -= np.outer(under_px * GSD_M / gsd_m // _GRASS_PX * _GRASS_PX, warp[2])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            return cv2.warpPerspective(texture, warp, size_px, flags=flags, borderMode=border)

        view = drawn(self._grey, GSD_M, cv2.BORDER_REPLICATE)
        for gsd_m in _GRASS_GSDS_M:
            if (sharpness := min(1.0, gsd_m * focal_px / height_m - 1)) > 0:
                view += _GRASS_CONTRAST * sharpness * drawn(self._grass, gsd_m, cv2.BORDER_WRAP)
        noise = cv2.randn(np.empty_like(view), np.zeros(1), np.full(1, 2.0))
        return np.clip(0.8 * view + 25 + noise, 0, 255).astype(np.uint8)

    def _landscape(self, year: int) -> synthetic.Ground:
        path = self._folder / f"firmware-{self._seed}-year-{year}.tif"
        if not path.exists():
            synthetic.generate_landscape(self._seed, *SIZE_M, gsd_m=GSD_M, year=year).write(path)
        ground, west_m = synthetic.Ground.read(path), HOME_M[0] + SHORE_M
        extra_px = round(max(0.0, self._lake_m - _ROOM_M) / GSD_M)
        ground = replace(ground, rgb=np.insert(ground.rgb, [round(west_m / GSD_M)] * extra_px, 0, axis=1))
        ground.rgb[:, round(west_m / GSD_M) : round((west_m + self._lake_m) / GSD_M)] = _WATER
        return ground
