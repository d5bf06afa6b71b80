"""Training pairs: a frame somewhere inside a piece of map, each spoiled as its own sensor would."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .pictures import eight_bits, grey_of, rgb_of
from .scenes import SceneMaker, TrainingScene
from .textures import SCENE_PX, Textures, blurred, log_uniform, pick

MAP_PX = 128
FRAME_PX = 96
POOL_SCENES = 500
USES_PER_SCENE = 10  # making a scene costs far more than cutting a pair from it


class Cuts(NamedTuple):
    """`Pairs` with 8-bit pictures, bands last, which are quick to pass between processes."""

    maps: Tensor
    frames: Tensor
    corners_px: Tensor
    misfits: Tensor
    thermal: Tensor


@dataclass(frozen=True)
class Pairs:
    maps: Tensor  # (N, 3, MAP_PX, MAP_PX)
    frames: Tensor  # (N, 1, FRAME_PX, FRAME_PX)
    corners_px: Tensor  # (N, 2): x and y of each frame's top left corner in its map
    misfits: Tensor  # (N, 2, 2): how each frame is turned and stretched about its centre
    thermal: Tensor  # (N,) bool

    @classmethod
    def of(cls, cuts: Cuts, device: torch.device) -> "Pairs":
        maps, frames, corners_px, misfits, thermal = (part.to(device, non_blocking=True) for part in cuts)
        maps = maps.permute(0, 3, 1, 2).contiguous()
        return cls(maps / 255, frames[:, None] / 255, corners_px.float(), misfits.float(), thermal)

    def coarser(self) -> "Pairs":
        """As the map's next level shows them, where a low flight's frames are scored."""
        maps, frames = (functional.avg_pool2d(pictures, 2) for pictures in (self.maps, self.frames))
        return replace(self, maps=maps, frames=frames, corners_px=self.corners_px / 2)

    def in_map(self, points_px: Tensor) -> Tensor:
        """Where (N, n, 2) corner-based points of the frames lie in their maps."""
        return (points_px - FRAME_PX / 2) @ self.misfits.mT + FRAME_PX / 2 + self.corners_px[:, None]


class PairMaker:
    def __init__(self, scenes: SceneMaker, turn_sigma_deg: float = 1.5) -> None:
        self.scenes, self.turn_sigma_deg = scenes, turn_sigma_deg
        self.rng = scenes.rng
        self._pool: list[TrainingScene] = []

    def draw(self, count: int) -> Cuts:
        return self._cuts([self._pooled_scene() for _ in range(count)])

    def draw_unrelated(self, count: int) -> Cuts:
        """Pairs that each come from a scene of their own, as validation needs."""
        return self._cuts([self.scenes.make() for _ in range(count)])

    def _pooled_scene(self) -> TrainingScene:
        if len(self._pool) < POOL_SCENES // 10 or self.rng.random() < 1 / USES_PER_SCENE:
            self._pool = [*self._pool[1 - POOL_SCENES :], self.scenes.make()]
            return self._pool[-1]
        return pick(self.rng, self._pool)

    def _cuts(self, scenes: list[TrainingScene]) -> Cuts:
        return Cuts(*(torch.from_numpy(np.stack(part)) for part in zip(*map(self._cut, scenes), strict=True)))

    def _cut(self, scene: TrainingScene) -> tuple[np.ndarray, ...]:
        rng = self.rng
        axes = _rotation(rng.uniform(0, 360)) * rng.uniform(0.85, 1.15) * [pick(rng, (-1, 1)), 1]
        centre = SCENE_PX / 2 + rng.uniform(-28, 28, 2)
        corner_px = rng.uniform(0, MAP_PX - FRAME_PX, 2)
        frame_centre = centre + axes @ (corner_px - (MAP_PX - FRAME_PX) / 2)
        # The search tries only a few headings and scales, so a frame never fits exactly.
        misfit = _rotation(rng.normal(0, self.turn_sigma_deg)) @ np.diag(rng.normal(1, 0.015, 2))
        textures = self.scenes.textures
        return (
            _as_satellite(textures, _view(scene.map_rgb, centre, axes, MAP_PX)),
            _as_camera(textures, _view(scene.frame, frame_centre, axes @ misfit, FRAME_PX), scene.thermal),
            corner_px,
            misfit,
            np.array(scene.thermal),
        )


def _rotation(angle_deg: float) -> np.ndarray:
    return cv2.getRotationMatrix2D((0, 0), angle_deg, 1)[:, :2]


def _view(picture: np.ndarray, centre: np.ndarray, axes: np.ndarray, side_px: int) -> np.ndarray:
    to_picture = np.column_stack([axes, centre - axes.sum(axis=1) * (side_px - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, to_picture, (side_px, side_px), flags=flags, borderMode=cv2.BORDER_REFLECT)


def _seam(rng: np.random.Generator, side_px: int) -> np.ndarray:
    """-1 on one side of a straight line and 1 on the other, as where two pictures of a mosaic meet."""
    steps = np.arange(side_px, dtype=np.float32) - side_px / 2
    direction_rad = rng.uniform(0, 2 * np.pi)
    across = steps * float(np.cos(direction_rad)) + steps[:, None] * float(np.sin(direction_rad))
    return ((across - rng.uniform(0, side_px / 2)) / log_uniform(rng, 0.5, 6)).clip(-1, 1)


def _buckled(textures: Textures, frame: np.ndarray, sigma_px: float) -> np.ndarray:
    """Relief and lens errors move each part of a frame a little."""
    rows, columns = np.indices(frame.shape, np.float32)
    x, y = (places + textures.smooth(8, 16, side_px=len(frame)) * sigma_px for places in (columns, rows))
    return cv2.remap(frame, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def _refocused(rng: np.random.Generator, picture: np.ndarray, most_blur_px: float) -> np.ndarray:
    if rng.random() < 0.6:
        return blurred(picture, log_uniform(rng, 0.4, most_blur_px))
    sharpening = rng.uniform(0, 1.3)
    return cv2.addWeighted(picture, 1 + sharpening, blurred(picture, 1), -sharpening, 0)


def _recompressed(picture: np.ndarray, quality: int) -> np.ndarray:
    encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))


def _as_satellite(textures: Textures, rgb: np.ndarray) -> np.ndarray:
    rng = textures.rng
    saturation = rng.uniform(0.4, 1.4)
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * rng.normal(1, 0.05, (3, 1))
    mixing *= log_uniform(rng, 0.45, 1.2)
    mean = np.array(cv2.mean(rgb)[:3])
    offset = mean + rng.normal(0, 12) + rng.normal(0, 5, 3) - mixing @ mean
    values = cv2.transform(_refocused(rng, rgb, 1.5).astype(np.float32), np.column_stack([mixing, offset]))
    grey = grey_of(values)
    change = textures.white(MAP_PX) * log_uniform(rng, 0.2, 2)
    if rng.random() < 0.08:
        change += _seam(rng, MAP_PX) * rng.uniform(1, 12)
    if rng.random() < 0.6:  # a satellite's colour is several times coarser than its grey
        values = cv2.blur(values, (int(pick(rng, (3, 5))),) * 2)
        change += grey - grey_of(values)
    rgb = (values + cv2.merge([change] * 3)).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.6:
        rgb = _recompressed(rgb, int(rng.integers(55, 95)))
    return rgb_of(grey_of(rgb)[..., None]) if rng.random() < 0.2 else rgb


def _as_camera(textures: Textures, frame: np.ndarray, thermal: bool) -> np.ndarray:
    rng = textures.rng
    frame = _refocused(rng, frame, 2.0 if thermal else 1.2)
    if thermal and rng.random() < 0.5:
        frame = _buckled(textures, frame, log_uniform(rng, 0.3, 1.6))
    detail = float((frame - cv2.blur(frame, (9, 9))).std())
    grain = textures.white(FRAME_PX) if rng.random() < 0.5 else textures.smooth(0.6, 1, side_px=FRAME_PX)
    frame = frame + grain * (detail * log_uniform(rng, 0.04, 1.0 if thermal else 0.3))
    frame += textures.smooth(16, 32, side_px=FRAME_PX) * (detail * rng.uniform(0, 2))  # vignetting and drift
    if thermal and rng.random() < 0.3:
        columns = np.tile(textures.smooth(0.6, 1, 2, side_px=MAP_PX)[:1], (MAP_PX, 1))
        stripes = _view(columns, np.full(2, MAP_PX / 2), _rotation(rng.uniform(0, 180)), FRAME_PX)
        frame += stripes * (detail * log_uniform(rng, 0.1, 0.7))
    if thermal and rng.random() < 0.15:
        frame += _seam(rng, FRAME_PX) * (detail * rng.uniform(0.5, 3))
    gain = log_uniform(rng, 0.03, 0.25) / (float(frame.std()) + 1e-6)
    return eight_bits((frame - float(frame.mean())) * gain + rng.uniform(0.35, 0.65))
