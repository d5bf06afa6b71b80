"""How ground differs from its map on the day of the flight.

A view cut from the map shares every ripple and every grain of noise with it, so even open water would match.
These changes take away what would not last. benchmarks/prediction.py checks their sizes against real frames.
"""

from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np

from mapprep.synthetic.appearance import as_daylight_photo, as_thermal_frame
from mapprep.synthetic.noise import smooth_noise


class Sight(StrEnum):
    DAYLIGHT = "by day"
    HEAT_BY_DAY = "thermal, by day"
    HEAT_AT_NIGHT = "thermal, at night"


@dataclass(frozen=True)
class _Change:
    lasting_contrast: float  # in grey levels; half of the detail this faint is seen again
    replaced_share: float  # of the ground, where something else is seen
    lean_m: float  # how far roofs, trees and shadows lie from where the map has them


_BY_DAY = _Change(lasting_contrast=8.0, replaced_share=0.3, lean_m=0.8)
_IN_HEAT = _Change(lasting_contrast=7.0, replaced_share=0.45, lean_m=1.0)
_DETAIL_M = 8.0
_PLOT_M = 20.0
_STRIPS = 8
_FRESH_DETAIL = 1.5  # grey levels that even blank ground gains
# Without the sun, heat follows moisture and mass more than colour. Fitted to real night frames.
_NIGHT_HEAT, _NIGHT_BLOTCHES_M = 18.0, (16.0, 2.5)  # in grey levels of the map; and the pattern's sizes
_WATER_CONTRAST, _BRIGHTEST_WATER = 4.8, 120  # in grey levels
_HEAT_RULE = 3.0, 2.5  # so slow a swing leaves no brightness without contrast


def changed_ground(rgb: np.ndarray, pixel_m: float, sight: Sight, random: np.random.Generator) -> np.ndarray:
    """(h, w, 3) uint8 to the same."""
    change, shape = _BY_DAY if sight is Sight.DAYLIGHT else _IN_HEAT, rgb.shape[:2]
    colours = rgb.astype(np.float32)
    broad = _smoothed(colours, _DETAIL_M / pixel_m)
    detail = colours - broad
    power = _smoothed(cv2.cvtColor(detail, cv2.COLOR_RGB2GRAY) ** 2, _DETAIL_M / pixel_m / 2)

    plots = smooth_noise(random, shape, _PLOT_M / pixel_m)
    stays = np.clip((plots - np.quantile(plots[::4, ::4], change.replaced_share)) * 4 + 0.5, 0, 1)
    # Steep, because the matcher finds a frame of which only a tenth is left.
    boldness = (np.maximum(power, 0) / change.lasting_contrast**2) ** 1.5
    lasting = boldness / (1 + boldness) * stays
    other = _scrambled(detail / np.sqrt(power + 0.25)[..., None])  # what is new looks like what is around it
    grain = _FRESH_DETAIL * smooth_noise(random, shape, _DETAIL_M / pixel_m, 2.5)
    # Where bold detail is lost, such as a crown's, the ground stays rough. Faint detail, such as a wave's,
    # leaves no outline.
    lost, faint = power * (1 - lasting**2), 1 / (1 + boldness)
    fresh = np.sqrt(np.maximum(lost * (1 - faint) + _smoothed(lost * faint, _PLOT_M / pixel_m), 0))
    colours = broad + detail * lasting[..., None] + other * fresh[..., None] + grain[..., None]

    y, x = (
        axis + np.float32(change.lean_m / pixel_m) * smooth_noise(random, shape, _PLOT_M / pixel_m)
        for axis in np.indices(shape, np.float32)
    )
    return cv2.remap(
        np.clip(colours, 0, 255).astype(np.uint8), x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )


def after_dark(rgb: np.ndarray, pixel_m: float, random: np.random.Generator) -> np.ndarray:
    """(h, w, 3) uint8 to the same, with the blotches of heat that no map shows."""
    unrelated = _NIGHT_HEAT * smooth_noise(random, rgb.shape, *np.divide(_NIGHT_BLOTCHES_M, pixel_m))
    return np.clip(rgb + unrelated[..., None], 0, 255).astype(np.uint8)


def through_sensor(rgb: np.ndarray, sight: Sight, random: np.random.Generator) -> np.ndarray:
    """(h, w) uint8: the grey frame that a camera would record."""
    seed = int(random.integers(2**32))
    if sight is Sight.DAYLIGHT:
        return cv2.cvtColor(as_daylight_photo(rgb, seed), cv2.COLOR_RGB2GRAY)
    return as_thermal_frame(rgb, seed, _HEAT_RULE)


def may_be_water(rgb: np.ndarray, pixel_m: float, sight: Sight) -> bool:
    """A map cannot tell it from a blank field. At night bright ground, such as sand, is taken for land."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    is_blank = (grey - _smoothed(grey, _DETAIL_M / pixel_m)).std() < _WATER_CONTRAST
    return bool(is_blank and (sight is not Sight.HEAT_AT_NIGHT or grey.mean() < _BRIGHTEST_WATER))


def _scrambled(values: np.ndarray) -> np.ndarray:
    """Upside down, in strips that are each shifted differently: left whole, it would match the map turned."""
    strips = np.array_split(values[::-1, ::-1], _STRIPS)
    shifts_px = np.arange(_STRIPS) * 3 % _STRIPS * values.shape[1] // _STRIPS
    return np.concatenate([np.roll(strip, by, axis=1) for strip, by in zip(strips, shifts_px, strict=True)])


def _smoothed(values: np.ndarray, reach_px: float) -> np.ndarray:
    size = (2 * max(1, round(reach_px)) + 1,) * 2
    return np.asarray(cv2.blur(cv2.blur(values, size), size))
