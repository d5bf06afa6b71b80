"""The offset between a video's clock and a log's, from how the picture moves and how the aircraft did.

A motion is four numbers from one picture to the next: the shift of its middle right and down in picture
widths, its turn in radians, and the logarithm of its enlargement.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mapprep.autopilot.recording import AutopilotLog
from mapprep.onboard.errors import UnreadableFrameError
from mapprep.onboard.frames import Frame, FrameLoader
from mapprep.onboard.frames.attitude import focal_length, rotations
from mapprep.onboard.frames.camera import Mount
from mapprep.onboard.matching.hints import ASSUMED_FOCAL

_WIDTH_PX = 320
_LEAST_POINTS, _LEAST_STEPS = 15, 10
_GRID_S, _SCAN_S = 0.05, 0.1
_SCANNED_STEPS = 500
_LEAST_HEIGHT_M = 5.0
_LEVERS = np.array([1, 1, 0.3, 0.3])  # so that all four are movements of a typical point
_LEAST_NOISE = 2e-4  # in picture widths
_MOST_GAIN = 1.7  # for an error of the height or of the field of view
_RIVAL_S = 1.5  # a nearer offset is the same one
_INDEPENDENT_S = 2.0  # errors of the log's velocity last about this long
_LEAST_LEAD = 8.0  # in log probability
_MOST_UNEXPLAINED = 0.35  # of the picture's motion


@dataclass(frozen=True)
class Steps:
    spans_s: np.ndarray  # (n, 2), on the video's clock
    motions: np.ndarray  # (n, 4)
    focal: float


@dataclass(frozen=True)
class ClockFit:
    offset_s: float  # to add to a time of the video
    rival_s: float | None  # another that fits about as well
    mount: Mount
    unexplained: float  # the share of the picture's motion that the log does not account for

    @property
    def fits(self) -> bool:
        return self.unexplained < _MOST_UNEXPLAINED


def measure_steps(frames: Sequence[Frame], on_progress: Callable[[int, int], None]) -> Steps | None:
    """None if too few pictures overlap the next."""
    rows, last = [], None
    with closing(FrameLoader()) as loader:
        for done, frame in enumerate(frames, 1):
            try:
                now = frame.time_s, _small(loader.load(frame))
            except UnreadableFrameError:
                continue
            if last and (motion := _motion(last[1], now[1])) is not None:
                rows.append([last[0], now[0], *motion])
            last = now
            on_progress(done, len(frames))
    if len(rows) < _LEAST_STEPS:
        return None
    table, hfov_deg = np.array(rows), frames[0].hints.hfov_deg
    return Steps(table[:, :2], table[:, 2:], focal_length(hfov_deg) if hfov_deg else ASSUMED_FOCAL)


def fit_clock(steps: Steps, log: AutopilotLog, mount: Mount) -> ClockFit:
    """The video may begin before the log or end after it, while the aircraft stands still."""
    times_s = np.arange(log.span_s[0], log.span_s[1] + 2 * _GRID_S, _GRID_S)
    totals = (
        np.cumsum(np.vstack([np.zeros(4), _predicted(log, mount, steps.focal, times_s)]), axis=0) * _LEVERS
    )
    seen = steps.motions * _LEVERS

    def misses(offsets_s: np.ndarray, every: int = 1) -> np.ndarray:
        """(offsets, steps), with the shifts scaled to suit each offset."""
        ends_s, shown = offsets_s[:, None, None] + steps.spans_s[::every], seen[::every]
        expected = np.stack([np.diff(np.interp(ends_s, times_s, one))[..., 0] for one in totals.T], axis=2)
        sizes = np.linalg.norm(expected[..., :2], axis=2) + _LEAST_NOISE
        along = (expected[..., :2] * shown[:, :2]).sum(axis=2) / sizes**2
        weights = np.minimum(sizes, np.linalg.norm(shown[:, :2], axis=1) + _LEAST_NOISE) ** 2
        gains = np.average(along.clip(1 / _MOST_GAIN, _MOST_GAIN), axis=1, weights=weights)
        expected[..., :2] *= gains[:, None, None]
        return np.hypot(np.linalg.norm(expected - shown, axis=2), _LEAST_NOISE)

    def costs(offsets_s: np.ndarray, every: int = 1) -> np.ndarray:
        """Logarithms, so that the noise need not be known, and a few bad steps do not decide."""
        parts = np.array_split(offsets_s, 1 + len(offsets_s) * len(seen) // every // 10**5)
        return np.concatenate([np.log(misses(part, every)).mean(axis=1) for part in parts])

    def refined(offset_s: float) -> tuple[float, float]:
        tried_s = offset_s + np.arange(-2 * _SCAN_S, 2 * _SCAN_S, 0.01)
        return min(zip(costs(tried_s).tolist(), tried_s.tolist(), strict=True))

    offsets_s = np.arange(times_s[0] - steps.spans_s.max(), times_s[-1] - steps.spans_s.min(), _SCAN_S)
    scanned = costs(offsets_s, math.ceil(len(seen) / _SCANNED_STEPS))
    cost, offset_s = refined(offsets_s[scanned.argmin()])
    is_other = np.abs(offsets_s - offset_s) > _RIVAL_S + 2 * _SCAN_S
    rival_cost, rival_s = refined(offsets_s[np.where(is_other, scanned, np.inf).argmin()])
    # Four numbers to a step, of which about two carry the motion.
    lead = 2 * (rival_cost - cost) * min(len(seen), np.diff(steps.spans_s).sum() / _INDEPENDENT_S)
    sizes = np.linalg.norm(seen, axis=1)
    unexplained = np.minimum(misses(np.array([offset_s]))[0], sizes).sum() / (sizes.sum() + 1e-9)
    return ClockFit(offset_s, None if lead > _LEAST_LEAD else rival_s, mount, float(unexplained))


def _small(grey: np.ndarray) -> np.ndarray:
    size = _WIDTH_PX, max(16, min(_WIDTH_PX * 2, round(_WIDTH_PX * grey.shape[0] / grey.shape[1])))
    small = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    detail = cv2.GaussianBlur(small, (0, 0), 1.0) - cv2.GaussianBlur(small, (0, 0), 16.0)
    return np.clip(128 + 40 * detail / (detail.std() + 1e-6), 0, 255).astype(np.uint8)


def _motion(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    points = cv2.goodFeaturesToTrack(first, 200, 0.01, 12)
    if points is None or first.shape != second.shape:
        return None
    moved, found, _ = cv2.calcOpticalFlowPyrLK(first, second, points, np.empty(0), maxLevel=4)
    if found.sum() < _LEAST_POINTS:
        return None
    middle_px = np.array([first.shape[1] - 1, first.shape[0] - 1]) / 2
    before, after = ((one[found > 0] - middle_px) / _WIDTH_PX for one in (points, moved))
    homography, inliers = cv2.findHomography(before, after, cv2.RANSAC, 1.5 / _WIDTH_PX)
    return None if homography is None or inliers.sum() < _LEAST_POINTS else _motions_of(homography[None])[0]


def _motions_of(homographies: np.ndarray) -> np.ndarray:
    """(n, 3, 3) -> (n, 4)."""
    scaled = homographies / homographies[:, 2:, 2:]
    shifts = scaled[:, :2, 2]
    (a, b), (c, d) = (scaled[:, :2, :2] - shifts[:, :, None] * scaled[:, None, 2, :2]).transpose(1, 2, 0)
    return np.column_stack([shifts, np.arctan2(c - b, a + d), np.log(np.abs(a * d - b * c) + 1e-9) / 2])


def _predicted(log: AutopilotLog, mount: Mount, focal: float, times_s: np.ndarray) -> np.ndarray:
    """The motion from each time to the next, over level ground."""
    airframe_deg = log.attitude.over(times_s)
    if mount.gimbal and log.gimbal:
        cameras = rotations(log.gimbal.over(times_s)[:, :3] + airframe_deg * (1, 0, 0))
    else:
        angles_deg = airframe_deg * ((1, 0, 0) if mount.gimbal else (1, 1, -1))
        cameras = Rotation.from_euler("ZXY", angles_deg, True).as_matrix() @ mount.level_attitude.rotation
    heights_m = np.maximum(log.above_home_m.over(times_s), _LEAST_HEIGHT_M)
    to_ground = cameras * (1, 1, focal)
    to_ground[:, :2] *= heights_m[:, :, None]
    flown_m = log.velocity_mps.over(times_s[1:] - _GRID_S / 2) * (1, -1) * _GRID_S
    before = to_ground[:-1].copy()
    before[:, :2] -= flown_m[:, :, None] * before[:, 2:]
    return np.clip(np.nan_to_num(_motions_of(np.linalg.solve(to_ground[1:], before))), -0.2, 0.2)
