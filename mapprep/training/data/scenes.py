"""Scenes: a map picture and a frame picture of the same ground, pixel for pixel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from mapprep.onboard.errors import UsageError

from .ground import generate_ground
from .library import PAIRS_FOLDER, THERMAL_FOLDER, Library
from .looks import at_night, by_plants_and_shade, cluttered, remapped, weathered
from .pictures import eight_bits, grey_of, rgb_of
from .textures import SCENE_PX, Textures, cut_place, log_uniform, pick

GENERATED, GENERATED_NIGHT = "generated", "generated-night"

Translate = Callable[[np.ndarray], np.ndarray]  # (h, w, 3) -> thermal-like (h, w), float32 in 0..1


@dataclass(frozen=True)
class TrainingScene:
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

    def make(self) -> TrainingScene:
        """A thermal frame comes in the polarity that agrees better with its map; the matcher tries both."""
        scene = self._make()
        if (
            scene.thermal
            and not scene.has_polarity
            and np.vdot(_detail(grey_of(scene.map_rgb) / np.float32(255)), _detail(scene.frame)) < 0
        ):
            return TrainingScene(scene.map_rgb, 1 - scene.frame, thermal=True)
        return scene

    def _make(self) -> TrainingScene:
        source = self.sources[self.rng.choice(len(self.sources), p=self.odds)]
        if source in (GENERATED, GENERATED_NIGHT):
            return self._generated(source == GENERATED_NIGHT)
        if source == THERMAL_FOLDER:
            return self._from_thermal()
        if source == PAIRS_FOLDER:
            return self._from_pair()
        return self._from_daylight(source)

    def _from_pair(self) -> TrainingScene:
        rgb, heat = cut_place(self.rng, pick(self.rng, self.library.paired), log_uniform(self.rng, 0.8, 2))
        frame = heat[..., 0] / np.float32(255)
        return TrainingScene(
            rgb_of(rgb), cluttered(self.textures, frame) if self.rng.random() < 0.5 else frame, True
        )

    def _generated(self, late_at_night: bool) -> TrainingScene:
        """Mixed with the scene before, so that not everything that looks like ground is on the map."""
        rgb, heat = generate_ground(self.textures, late_at_night)
        unrelated, self._last_heat = self._last_heat, heat - 0.5
        if self.rng.random() < 0.5:
            heat = weathered(self.rng, heat)
        if self.rng.random() < 0.4:
            reach = (0.6 + 0.6 * self.textures.smooth(16, 32)).clip(0, None)
            heat = heat + unrelated * reach * log_uniform(self.rng, 0.3, 1.5)
        elif self.rng.random() < 0.4:
            heat = cluttered(self.textures, heat)
        # Black-hot, so that warm plants are dark in both pictures.
        return TrainingScene(
            eight_bits(rgb), 1 - heat if late_at_night else heat, True, has_polarity=late_at_night
        )

    def _from_daylight(self, collection: str) -> TrainingScene:
        rng = self.rng
        place = pick(rng, self.library.daylight[collection])
        dates = tuple(place[index] for index in rng.permutation(len(place))[:2])
        most = min(4.5, 1.9 * min(place[0].shape[:2]) / SCENE_PX)
        least, most = (0.6, min(most, 2.3)) if len(dates) > 1 else (0.25 * most, most)
        pieces = cut_place(rng, dates, log_uniform(rng, least, most))
        then, now = rgb_of(pieces[0]), pieces[-1].astype(np.float32) / 255
        thermal = bool(rng.random() < self.thermal_share)
        frame = self._thermal_like(now) if thermal else grey_of(now)
        if len(dates) == 1:
            frame = weathered(rng, frame)
        if len(dates) == 1 or (thermal and rng.random() < 0.4):
            frame = cluttered(self.textures, frame)
        if self.translate and rng.random() < 0.1:
            then = rgb_of(eight_bits(self.translate(then.astype(np.float32) / 255))[..., None])
        return TrainingScene(then, frame, thermal)

    def _from_thermal(self) -> TrainingScene:
        rng = self.rng
        picture = pick(rng, pick(rng, self.library.thermal))
        heat = cut_place(rng, (picture,), rng.uniform(2, 4))[0].astype(np.float32) / 255
        grey = cluttered(self.textures, weathered(rng, remapped(rng, heat)))[..., None]
        rgb = (grey - 0.5) * log_uniform(rng, 0.2, 1) * rng.normal(1, 0.15, 3) + rng.normal(0.5, 0.06, 3)
        return TrainingScene(eight_bits(rgb), heat[..., 0], thermal=True)

    def _thermal_like(self, bands: np.ndarray) -> np.ndarray:
        rng = self.rng
        if self.translate and rng.random() < 0.2:
            return self.translate(rgb_of(bands))
        if rng.random() < 0.35:
            return at_night(self.textures, bands)
        has_infrared = bands.shape[2] > 3
        return (by_plants_and_shade if has_infrared and rng.random() < 0.5 else remapped)(rng, bands)


def _detail(grey: np.ndarray) -> np.ndarray:
    detail = cv2.blur(grey, (3, 3)) - cv2.blur(grey, (15, 15))
    return detail / (cv2.blur(np.abs(detail), (31, 31)) + 0.002)
