"""A frame of a flight, and how it lies against its keyframe."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...matching.geometry import footprint
from ...matching.hints import PlaneHints
from .flow import Detail
from .patch import Step, Tilt, camera_in_patch, frames_to_patch

_SHARED_WITHIN = 0.45  # of the frame's shorter side: frames this near must show some of the same ground
# From the point under the camera, or at least so far beyond the image's centre. Further off, walls and trees
# hide the ground, and it would count as seen by the time that it came near.
_SEEN_WELL_HEIGHTS, _SEEN_WELL_BEYOND = 1.75, 0.25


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
    def outline(self) -> np.ndarray:
        """(4, 2), in its patch: the ground that is seen well enough to be scored."""
        camera, height = camera_in_patch(self.tilt.angles_deg, self.shot.hints.likely_focal)
        corners = footprint(self.frame_to_patch, self.shot.detail.aspect) - camera
        reach = max(_SEEN_WELL_HEIGHTS * height, _SEEN_WELL_BEYOND + math.hypot(*camera))
        return camera + corners / np.maximum(np.linalg.norm(corners, axis=1, keepdims=True) / reach, 1)

    @cached_property
    def spectrum(self) -> np.ndarray:
        return self.shot.detail.spectrum(self.frame_to_patch)
