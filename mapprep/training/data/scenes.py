"""Scenes: a map picture and a frame picture of the same ground, pixel for pixel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from mapprep.onboard.errors import UsageError

from .ground import generate_ground
from .library import PAIRS_FOLDER, THERMAL_FOLDER, Library
from .pictures import eight_bits, grey_of, rgb_of
from .textures import SCENE_PX, Textures, blurred, cut_place, either_sign, log_uniform, pick, standardized

GENERATED, GENERATED_NIGHT = "generated", "generated-night"

Translate = Callable[[np.ndarray], np.ndarray]  # (h, w, 3) -> thermal-like (h, w), float32 in 0..1


@dataclass(frozen=True)
class Scene:
    map_rgb: np.ndarray  # (SCENE_PX, SCENE_PX, 3) uint8
    frame: np.ndarray  # (SCENE_PX, SCENE_PX) float32 in about 0..1
    thermal: bool
    has_polarity: bool = False  # its source chose one


class SceneMaker:
    """Draws scenes from each collection, and from generated ground, in proportion to its share."""

    def __init__(
        self,
        rng: np.random.Generator,
        library: Library,
        shares: Mapping[str, float],
        thermal_share: float,
        translate: Translate | None = None,
    ) -> None:
        self.rng, self.library, self.thermal_share, self.translate = rng, library, thermal_share, translate
        self.textures = Textures(rng, library)
        self.sources = [GENERATED, *library.daylight, *([THERMAL_FOLDER] if library.thermal else [])]
        self.sources += [GENERATED_NIGHT] if GENERATED_NIGHT in shares else []
        weights = np.array([shares.get(source, 1.0) for source in self.sources])
        if not weights.any():
            raise UsageError(f"The recipe's shares are all zero. Raise one of: {', '.join(self.sources)}.")
        self.odds = weights / weights.sum()
        self._last_heat = np.zeros((SCENE_PX, SCENE_PX), np.float32)

    def make(self) -> Scene:
        """A thermal frame comes in the polarity that agrees better with its map; the matcher tries both."""
        scene = self._make()
        if (
            scene.thermal
            and not scene.has_polarity
            and np.vdot(_detail(grey_of(scene.map_rgb) / np.float32(255)), _detail(scene.frame)) < 0
        ):
            return Scene(scene.map_rgb, 1 - scene.frame, thermal=True)
        return scene

    def _make(self) -> Scene:
        source = self.sources[self.rng.choice(len(self.sources), p=self.odds)]
        if source in (GENERATED, GENERATED_NIGHT):
            return self._generated(source == GENERATED_NIGHT)
        if source == THERMAL_FOLDER:
            return self._from_thermal()
        if source == PAIRS_FOLDER:
            return self._from_pair()
        return self._from_daylight(source)

    def _from_pair(self) -> Scene:
        rgb, heat = cut_place(self.rng, pick(self.rng, self.library.paired), log_uniform(self.rng, 0.8, 2))
        return Scene(rgb_of(rgb), heat[..., 0] / np.float32(255), thermal=True)

    def _generated(self, late_at_night: bool) -> Scene:
        """Mixed with the scene before, so that not everything that looks like ground is on the map."""
        rgb, heat = generate_ground(self.textures, late_at_night)
        unrelated, self._last_heat = self._last_heat, heat - 0.5
        if self.rng.random() < (0.2 if late_at_night else 0.5):
            reach = (0.6 + 0.6 * self.textures.smooth(16, 32)).clip(0, None)
            heat = heat + unrelated * reach * log_uniform(self.rng, 0.3, 1.5)
        # Black-hot, so that warm plants are dark in both pictures.
        return Scene(eight_bits(rgb), 1 - heat if late_at_night else heat, True, has_polarity=late_at_night)

    def _from_daylight(self, collection: str) -> Scene:
        rng = self.rng
        place = pick(rng, self.library.daylight[collection])
        dates = tuple(place[index] for index in rng.permutation(len(place))[:2])
        # A lone picture is reduced further, so that its own noise cannot give the match away.
        most = min(4.5, 1.9 * min(place[0].shape[:2]) / SCENE_PX)
        reduction = log_uniform(rng, 0.6, min(most, 2.3)) if len(dates) > 1 else rng.uniform(0.45, 1) * most
        pieces = cut_place(rng, dates, reduction)
        then, now = rgb_of(pieces[0]), pieces[-1].astype(np.float32) / 255
        thermal = bool(rng.random() < self.thermal_share)
        frame = self._pseudo_thermal(now) if thermal else grey_of(now)
        if len(dates) == 1 or (thermal and rng.random() < 0.4):
            frame = self._cluttered(frame)
        if self.translate and rng.random() < 0.1:
            then = rgb_of(eight_bits(self.translate(then.astype(np.float32) / 255))[..., None])
        return Scene(then, frame, thermal)

    def _from_thermal(self) -> Scene:
        rng = self.rng
        picture = pick(rng, pick(rng, self.library.thermal))
        heat = cut_place(rng, (picture,), rng.uniform(2, 4))[0].astype(np.float32) / 255
        grey = self._cluttered(self._remapped(heat))[..., None]
        rgb = (grey - 0.5) * log_uniform(rng, 0.2, 1) * rng.normal(1, 0.15, 3) + rng.normal(0.5, 0.06, 3)
        return Scene(eight_bits(rgb), self._cluttered(heat[..., 0]), thermal=True)

    def _pseudo_thermal(self, bands: np.ndarray) -> np.ndarray:
        rng = self.rng
        if self.translate and rng.random() < 0.2:
            return self.translate(rgb_of(bands))
        if bands.shape[2] < 4 or rng.random() < 0.5:
            return self._remapped(bands)
        # Dark ground warms in the sun, plants stay near the air's temperature, and shadows fade at night.
        red, infrared, grey = bands[..., 0], bands[..., 3], grey_of(bands)
        plants = 0.5 + 0.5 * np.tanh(8 * ((infrared - red) / (infrared + red + 0.05) - 0.1))
        shade = 0.5 - 0.5 * np.tanh(15 * (np.maximum(grey, infrared) - 0.25))
        ground = (self._remapped(bands) - 0.5) * rng.uniform(0, 1) + (grey - 0.5) * rng.normal(-0.4, 0.5)
        heat = ground * (1 - 0.7 * plants) * (1 - shade) + plants * rng.normal(-0.1, 0.25)
        return 0.5 + 0.17 * standardized(heat - shade * rng.uniform(0, 0.2))

    def _remapped(self, bands: np.ndarray) -> np.ndarray:
        """A random non-linear mix of the bands, so that each material has a temperature of its own."""
        rng = self.rng
        values = standardized(blurred(bands, 0.6)).reshape(SCENE_PX**2, -1)
        mixing = rng.normal(0, 1.2, (values.shape[1], 6))
        mixing += rng.normal(0, 0.8, 6) / len(mixing) - (mixing.mean(axis=0) if len(mixing) > 1 else 0)
        hidden = np.tanh(values @ mixing.astype(np.float32) + rng.standard_normal(6, np.float32))
        mixed = hidden @ rng.standard_normal(6, np.float32)
        return 0.5 + 0.17 * standardized(mixed.reshape(SCENE_PX, SCENE_PX))

    def _cluttered(self, picture: np.ndarray) -> np.ndarray:
        """Adds detail that the other picture lacks, and lets the strength of the shared detail wander."""
        rng, textures = self.rng, self.textures
        detail = picture - blurred(picture, 4)
        strength = float(detail.std()) * either_sign(rng)
        clutter = textures.real() * log_uniform(rng, 0.3, 1.8) + textures.fractal() * log_uniform(
            rng, 0.3, 1.8
        )
        return picture + strength * clutter + detail * textures.smooth(8, 16) * rng.uniform(0, 0.6)


def _detail(grey: np.ndarray) -> np.ndarray:
    detail = cv2.blur(grey, (3, 3)) - cv2.blur(grey, (15, 15))
    return detail / (cv2.blur(np.abs(detail), (31, 31)) + 0.002)
