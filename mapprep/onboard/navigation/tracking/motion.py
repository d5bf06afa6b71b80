"""A frame of a flight, and how it lies against its keyframe."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...matching.hints import PlaneHints
from .flow import Detail
from .patch import Step, Tilt, camera_in_patch, frames_to_patch

_SHARED_WITHIN = 0.45  # of the frame's shorter side: frames this near must show some of the same ground


@dataclass(frozen=True)
class Shot:
    detail: Detail
    hints: PlaneHints
    time_s: float

    @cached_property
    def tilt_deg(self) -> np.ndarray:
        return np.array([self.hints.likely_tilt.pitch_deg, self.hints.likely_tilt.roll_deg])


@dataclass(frozen=True)
class Motion:
    shot: Shot
    step: Step  # from the keyframe
    tilt: Tilt
    to_keyframe: np.ndarray | None = None  # between frame coordinates; None if the step was coasted
    shares_ground: bool = True  # with the keyframe, even if no one step could be told from others
    is_foreign: bool = False  # it shows ground, and none of the keyframe's, though it should
    is_frozen: bool = False  # it shows just what the frame before did, though the aircraft was moving

    @property
    def should_share(self) -> bool:
        """Whether it is near enough to the keyframe to show some of the same ground."""
        return self.step.length + self.step.sigma < _SHARED_WITHIN * min(1, self.shot.detail.aspect)

    @cached_property
    def frame_to_patch(self) -> np.ndarray:
        return frames_to_patch(self.tilt.angles_deg, self.shot.hints.likely_focal)

    @cached_property
    def camera(self) -> np.ndarray:
        """The point under it, in its patch. A sensor's tilt is steadier than the one that motion shows."""
        hints = self.shot.hints
        is_measured = hints.is_tilt_measured and hints.roll_deg is not None
        tilt_deg = self.shot.tilt_deg if is_measured else self.tilt.angles_deg
        return camera_in_patch(tilt_deg, hints.likely_focal)[0]

    @cached_property
    def spectrum(self) -> np.ndarray:
        return self.shot.detail.spectrum(self.frame_to_patch)
