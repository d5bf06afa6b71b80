"""One frame on the ground: where it lies, and its pixels as seen from above."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import cv2
import numpy as np

from mapprep.mission.windows import window_around
from mapprep.onboard.errors import UsageError
from mapprep.onboard.frames import Frame, FrameLoader
from mapprep.onboard.frames.attitude import focal_length
from mapprep.onboard.frames.markings import find_markings
from mapprep.onboard.frames.palette import PALETTE_CHROMA, median_chroma
from mapprep.onboard.frames.picture import MAX_THERMAL_SIDE_PX
from mapprep.onboard.matching.geometry import centre_of, footprint, ground_width_m, transform
from mapprep.onboard.matching.hints import ASSUMED_FOCAL
from mapprep.onboard.matching.terrain import Terrain
from mapprep.onboard.matching.view import middle_of
from mapprep.onboard.navigation.fix import Fix
from mapprep.onboard.navigation.fixes_table import LocatedFrame
from mapprep.onboard.store.grid import Window

_NEW_GROUND_WIDTHS = 0.08  # a frame of a video that has moved less adds nothing
_REACH_WIDTHS = 1.25  # further off, an oblique frame is too smeared
_ROOM_FOR_HILLS = 1.25
_LOOKUP_STEP_PX = 16
_WEIGHTS_PX = 320
_EDGE_POWER = 3  # a higher one blurs less where frames disagree, and averages less noise
_MOST_STRETCH = 12.0  # of the ground under a pixel, in areas of that under the middle one
_LEAST_CHROMA, _COLOUR_SAMPLES = 3, 7


@dataclass(frozen=True)
class Lay:
    """How a frame lies on the map's plane, and how its grey levels become the mosaic's."""

    frame: Frame
    fix: Fix
    to_plane: np.ndarray
    gain: float = 1.0
    offset: float = 0.0
    vignetting: float = 0.0  # the offset at one picture's width from its middle, by the square of that

    @property
    def centre_m(self) -> np.ndarray:
        return centre_of(self.to_plane)

    @property
    def width_m(self) -> float:
        return ground_width_m(self.to_plane)

    @property
    def outline_m(self) -> np.ndarray:
        reach_m = _REACH_WIDTHS * max(1.0, self.fix.aspect) * self.width_m
        return np.clip(
            footprint(self.to_plane, self.fix.aspect), self.centre_m - reach_m, self.centre_m + reach_m
        )


@dataclass(frozen=True)
class Overhead:
    """Pixels on a grid from the plane's corner."""

    window: Window
    gsd_m: float
    values: np.ndarray  # (h, w, bands) float32
    weights: np.ndarray  # (h, w) float32, zero where the frame shows nothing


def lays_of(located: Sequence[LocatedFrame]) -> list[Lay]:
    lays: list[Lay] = []
    for row in located:
        if isinstance(fix := row.result, Fix):
            lay = Lay(row.frame, fix, fix.frame_to_plane)
            if (
                not lays
                or np.abs(lay.outline_m - lays[-1].outline_m).max() > _NEW_GROUND_WIDTHS * lay.width_m
            ):
                lays.append(lay)
    return lays


def is_in_colour(lays: Sequence[Lay]) -> bool:
    """A thermal camera's false colours do not count. Raises if the frames are from a camera of each kind."""
    cameras: dict[tuple[float, int], list[Lay]] = {}
    for lay in lays:
        cameras.setdefault((round(lay.fix.aspect, 1), round(lay.frame.hints.hfov_deg or 0)), []).append(lay)
    examples = {}
    with closing(FrameLoader()) as loader:
        for taken in cameras.values():
            sample = taken[:: math.ceil(len(taken) / _COLOUR_SAMPLES)]
            votes = [
                _is_colour_photo(loader.load_colours(one.frame, MAX_THERMAL_SIDE_PX + 1)) for one in sample
            ]
            examples[2 * sum(votes) > len(votes)] = taken[0].frame.name
    if len(examples) > 1:
        raise UsageError(
            f"{examples[True]} is in colour, and {examples[False]} is from a grey or thermal camera. "
            "Make a mosaic of each camera's frames."
        )
    return True in examples


def pixels_of(loader: FrameLoader, lay: Lay, gsd_m: float, in_colour: bool) -> np.ndarray:
    """(h, w, 1 or 3) float32 in 0..1, no sharper than is needed."""
    wanted_px = math.ceil(lay.width_m / gsd_m / lay.fix.content.width)
    if not in_colour or (pixels := loader.load_colours(lay.frame, wanted_px)) is None:
        pixels = np.dstack([loader.load(lay.frame)] * (3 if in_colour else 1))
    pixels = lay.fix.content.of(middle_of(pixels))
    if (share := lay.width_m / gsd_m / pixels.shape[1]) < 0.7:
        pixels = cv2.resize(pixels, None, fx=share, fy=share, interpolation=cv2.INTER_AREA)
    return np.atleast_3d(pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels)


def seen_from_above(lay: Lay, pixels: np.ndarray, terrain: Terrain, gsd_m: float) -> Overhead:
    hfov_deg, aspect = lay.frame.hints.hfov_deg, lay.fix.aspect
    flatten = terrain.flattening(lay.to_plane, aspect, focal_length(hfov_deg) if hfov_deg else ASSUMED_FOCAL)
    outline_m = lay.centre_m + (lay.outline_m - lay.centre_m) * (_ROOM_FOR_HILLS if flatten else 1)
    window = window_around(outline_m, gsd_m, 0)

    # Terrain is smooth, so rays are followed only on a lattice.
    rows, cols = (np.arange(size // _LOOKUP_STEP_PX + 2) * _LOOKUP_STEP_PX + 0.5 for size in window.shape)
    lattice_m = np.dstack(np.meshgrid(window.col + cols, window.row + rows)).reshape(-1, 2) * gsd_m
    from_plane = np.linalg.inv(lay.to_plane / lay.to_plane[2, 2])
    rays = (flatten(lattice_m) if flatten else lattice_m) @ from_plane[:, :2].T + from_plane[:, 2]
    in_frame = (rays[:, :2] / np.maximum(rays[:, 2:], 1e-3)).T.reshape(2, len(rows), len(cols))
    x, y = (
        cv2.warpAffine(one.astype(np.float32), np.eye(2, 3) * _LOOKUP_STEP_PX, (window.width, window.height))
        for one in in_frame
    )

    def drawn(picture: np.ndarray) -> np.ndarray:
        height_px, width_px = picture.shape[:2]
        x_px, y_px = x * width_px + (width_px - 1) / 2, y * (height_px / aspect) + (height_px - 1) / 2
        return cv2.remap(picture, x_px, y_px, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    across, down = _frame_coordinates(pixels.shape[0], pixels.shape[1], aspect)
    toned = pixels * np.float32(lay.gain) + (lay.offset + lay.vignetting * (across**2 + down**2))[..., None]
    return Overhead(window, gsd_m, np.atleast_3d(drawn(toned)), drawn(_weights(lay, pixels)))


def radii_in(lay: Lay, points_m: np.ndarray) -> np.ndarray:
    """Of (n, 2) places, from the picture's middle and in its widths."""
    return np.linalg.norm(transform(np.linalg.inv(lay.to_plane), points_m), axis=1)


def _is_colour_photo(rgb: np.ndarray | None) -> bool:
    if rgb is None or (chroma := median_chroma(rgb)) < _LEAST_CHROMA:
        return False
    return chroma < PALETTE_CHROMA or max(rgb.shape) > MAX_THERMAL_SIDE_PX


def _frame_coordinates(height_px: int, width_px: int, aspect: float) -> tuple[np.ndarray, np.ndarray]:
    across, down = ((np.arange(size, dtype=np.float32) + 0.5) / size - 0.5 for size in (width_px, height_px))
    return across[None], down[:, None] * aspect


def _weights(lay: Lay, pixels: np.ndarray) -> np.ndarray:
    """Most in the middle and where the ground is nearest; none at the edge, nor on burnt-in text."""
    aspect = lay.fix.aspect
    size = _WEIGHTS_PX, max(8, round(_WEIGHTS_PX * aspect))
    across, down = _frame_coordinates(size[1], size[0], aspect)
    per_x, per_y = (lay.to_plane[2, :2] / lay.to_plane[2, 2]).tolist()
    nearness = np.maximum(1 + per_x * across + per_y * down, 0) ** 3
    weights = (((1 - 4 * across**2) * (1 - 4 * (down / aspect) ** 2)) ** _EDGE_POWER + 1e-3) * nearness
    weights[nearness < 1 / _MOST_STRETCH] = weights[[0, -1]] = weights[:, [0, -1]] = 0
    green = np.ascontiguousarray(pixels[..., pixels.shape[2] // 2])
    if min(green.shape) >= 24 and (is_ground := find_markings(green).is_ground) is not None:
        weights *= cv2.resize(is_ground, size, interpolation=cv2.INTER_NEAREST)
    return weights
