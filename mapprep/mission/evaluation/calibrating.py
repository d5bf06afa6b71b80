"""Estimating what is constant over a flight, from frames whose true position is known.

With the camera at its true place and pointing as recorded, each frame's matched pixels should fall on their
places on the map. The turn, scale and shift that they need instead are the frame's misfits. A map offset
shifts every frame the same way; a tilt shifts each along its own heading, so legs in different directions
tell the two apart.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.special import stdtrit

from mapprep.mission.evaluation.scoring import ScoredFrame, offsets_m
from mapprep.onboard.frames.attitude import STRAIGHT_DOWN_DEG, Attitude, focal_length
from mapprep.onboard.matching.hints import ASSUMED_FOCAL, PlaneHints
from mapprep.onboard.navigation.calibration import (
    MOST_OFFSET_M,
    MOST_TILT_DEG,
    Calibration,
    MapOffset,
    imagery_id,
)
from mapprep.onboard.navigation.fix import Fix
from mapprep.onboard.navigation.navigator import Navigator

LEAST_FRAMES = 6

_POINTS = 24  # matches used of each frame
_LEAST_MATCHES = 4
_LEAST_NOISE = np.array([0.2, 0.2, 0.1, 0.002])  # east and south in metres, turn in degrees, log of the scale
# Of the offset, heading bias, tilt and log scale: so wide that they only keep an undetermined value finite.
_PRIOR_SIGMAS = np.array([MOST_OFFSET_M, MOST_OFFSET_M, 360, MOST_TILT_DEG, MOST_TILT_DEG, 2])
_CONFIDENCE = 0.999  # one-sided; high, as neighbouring frames share their errors
_ONE_HEADING = 0.9  # the length of the headings' mean unit vector: all within about 25 degrees of it


@dataclass(frozen=True)
class Constant:
    values: tuple[float, ...]
    sigmas: tuple[float, ...]
    is_saved: bool  # it stands clear of its own uncertainty, and `locate` can apply it


@dataclass(frozen=True)
class FlightConstants:
    frames: int
    map_offset_m: Constant  # east, north
    heading_bias_deg: Constant | None  # None if no frame has the hint that it would correct
    tilt_deg: Constant  # pitch, roll
    footprint_scale: Constant | None
    hfov_deg: tuple[float, float] | None  # as stated, and as that scale makes it
    calibration: Calibration
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Sighting:
    rays: np.ndarray  # (_POINTS, 3) in the camera's axes
    targets_m: np.ndarray  # (_POINTS,) complex: east and south of the camera's true place
    depths_m: np.ndarray  # (_POINTS,) below the camera
    rotation: np.ndarray
    recorded: tuple[bool, bool, bool]  # heading; height and field of view; tilt
    hfov_deg: float | None
    heading_deg: float  # as the fix found it
    lon_lat_deg: tuple[float, float]


def estimate_constants(scored: Sequence[ScoredFrame], navigator: Navigator) -> FlightConstants | None:
    """From the raw hints and the matches, so whatever calibration was applied to the fixes plays no part."""
    sightings = [sighting for frame in scored if (sighting := _sighting(frame, navigator))]
    with_tilt = [sighting for sighting in sightings if sighting.recorded[2]]
    has_tilt = len(with_tilt) >= LEAST_FRAMES
    if len(sightings := with_tilt if has_tilt else sightings) < LEAST_FRAMES:
        return None
    values, sigmas, counts = _ConstantsFit(sightings).solve()
    values[[1, 2]] = -values[1], math.remainder(values[2], 360)  # south to north

    def estimate(indices: list[int], count: int, most: float) -> Constant:
        is_clear = (np.abs(values / sigmas)[indices] > stdtrit(max(count - 2, 1), _CONFIDENCE)).any()
        is_saved = bool(is_clear and (np.abs(values[indices]) <= most).all())
        return Constant(tuple(values[indices].tolist()), tuple(sigmas[indices].tolist()), is_saved)

    # On one heading only perspective parts them, which a little lens distortion would imitate.
    has_turns = abs(np.exp(1j * np.radians([one.heading_deg for one in sightings])).mean()) < _ONE_HEADING
    offset = estimate([0, 1], counts[0], MOST_OFFSET_M if has_turns else 0)
    tilt = estimate([3, 4], counts[0], MOST_TILT_DEG if has_tilt and has_turns else 0)
    heading = estimate([2], counts[2], 180) if counts[2] else None
    scale, hfov_deg = None, None
    if counts[3]:
        logarithm, factor = estimate([5], counts[3], math.log(4)), math.exp(values[5])
        scale = Constant((factor,), (factor * float(sigmas[5]),), logarithm.is_saved)
        stated_deg = float(np.median([one.hfov_deg for one in sightings if one.hfov_deg]))
        hfov_deg = stated_deg, 2 * math.degrees(math.atan(factor * 0.5 / focal_length(stated_deg)))

    notes = []
    if not has_turns:
        notes.append(
            "A map offset and a camera tilt look alike on one heading. Fly legs in opposite directions."
        )
    if not has_tilt:
        notes.append("The frames record no pitch, so the tilt is from straight down. --mount states it.")
    if max(map(abs, offset.values)) > MOST_OFFSET_M:
        notes.append(f"An offset over {MOST_OFFSET_M:g} m is not saved. Check the truth and the map's datum.")
    lon_deg, lat_deg = sightings[len(sightings) // 2].lon_lat_deg
    place = {
        "lat_deg": round(lat_deg, 5),
        "lon_deg": round(lon_deg, 5),
        "imagery": imagery_id(navigator.map.metadata),
    }
    (east_m, north_m), (pitch_deg, roll_deg) = _saved(offset, 0, 0), _saved(tilt, 0, 0)
    calibration = Calibration(
        map_offset=MapOffset.model_validate({"east_m": east_m, "north_m": north_m, **place})
        if offset.is_saved
        else None,
        heading_bias_deg=_saved(heading, 0)[0],
        tilt_pitch_deg=pitch_deg,
        tilt_roll_deg=roll_deg,
        footprint_scale=_saved(scale, 1)[0],
    )
    return FlightConstants(len(sightings), offset, heading, tilt, scale, hfov_deg, calibration, tuple(notes))


def _saved(estimate: Constant | None, *neutral: float) -> list[float]:
    return [round(value, 4) for value in estimate.values] if estimate and estimate.is_saved else list(neutral)


def _sighting(frame: ScoredFrame, navigator: Navigator) -> _Sighting | None:
    """Fixes scored as wrong count too: a large map offset makes them all so."""
    fix, hints = frame.located.result, frame.located.frame.hints
    place = frame.truth.lon_lat_deg if frame.truth else None
    if not (isinstance(fix, Fix) and place and len(fix.matches) >= _LEAST_MATCHES):
        return None
    matches = fix.matches[np.linspace(0, len(fix.matches) - 1, _POINTS).round().astype(int)]
    tilts = PlaneHints(pitch_deg=hints.pitch_deg, roll_deg=hints.roll_deg)
    attitude = Attitude(hints.heading_deg or 0.0, tilts.likely_tilt.pitch_deg, tilts.likely_tilt.roll_deg)
    # Over hills a height above take-off says little about the height above the ground.
    recorded_m = hints.height_m or (None if navigator.map.metadata.terrain else hints.height_above_takeoff_m)
    recorded_m = recorded_m if recorded_m and recorded_m > 1 else None
    height_m = recorded_m or fix.height_m or float(np.ptp(offsets_m(place, matches[:, 2:4]), axis=0).max())
    ground_m = navigator.elevation_m(fix.lat_deg, fix.lon_deg)
    return _Sighting(
        np.c_[
            matches[:, :2],
            np.full(_POINTS, focal_length(hints.hfov_deg) if hints.hfov_deg else ASSUMED_FOCAL),
        ],
        offsets_m(place, matches[:, 2:4]) @ np.array([1, -1j]),
        height_m + (matches[:, 4].mean() if ground_m is None else ground_m) - matches[:, 4],
        attitude.rotation,
        (hints.heading_deg is not None, bool(recorded_m and hints.hfov_deg), tilts.tilt is not None),
        hints.hfov_deg,
        fix.heading_deg,
        place,
    )


class _ConstantsFit:
    """Its parameters: offset east and south, heading bias, pitch, roll, and log of the footprint's scale."""

    def __init__(self, sightings: Sequence[_Sighting]) -> None:
        self._rays, self._targets_m, self._depths_m, self._rotations = (
            np.array([getattr(one, name) for one in sightings])
            for name in ("rays", "targets_m", "depths_m", "rotation")
        )
        self._used = np.array([(True, True, *one.recorded[:2]) for one in sightings])
        self._used[:, self._used.sum(axis=0) < LEAST_FRAMES] = False

    def solve(self) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """The parameters, their standard errors, and how many frames have each kind of misfit."""
        parameters, counts = self._first_guess(), self._used.sum(axis=0)
        for _ in range(3):
            result = least_squares(
                self._residuals,
                parameters,
                x_scale="jac",
                loss="cauchy",
                f_scale=3,
                args=(self._noise(parameters),),
            )
            parameters = result.x
        return parameters, np.sqrt(np.diag(np.linalg.inv(result.jac.T @ result.jac))), counts.tolist()

    def _first_guess(self) -> np.ndarray:
        """Medians, so that wrong fixes do not draw the fit away."""
        misfits = self._misfits(np.zeros(6))
        turns_deg, scales = (misfits[self._used[:, column], column] for column in (2, 3))
        mean_deg = np.angle(np.exp(1j * np.radians(turns_deg)).sum(), deg=True)
        turn_deg = mean_deg + np.median((turns_deg - mean_deg + 180) % 360 - 180) if turns_deg.size else 0
        return np.array(
            [*np.median(misfits[:, :2], axis=0), -turn_deg, 0, 0, np.median(scales) if scales.size else 0]
        )

    def _noise(self, parameters: np.ndarray) -> np.ndarray:
        misfits = np.abs(self._misfits(parameters))
        groups = (
            misfits[:, :2],
            misfits[:, :2],
            *(misfits[self._used[:, column], column] for column in (2, 3)),
        )
        # A median of misfits is 0.67 of their deviation, and fitting has taken two frames' worth away.
        found = [
            np.median(one) / 0.674 * math.sqrt(len(one) / (len(one) - 2)) if len(one) else 0 for one in groups
        ]
        return np.maximum(found, _LEAST_NOISE)

    def _residuals(self, parameters: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return np.concatenate([(self._misfits(parameters) / noise)[self._used], parameters / _PRIOR_SIGMAS])

    def _misfits(self, parameters: np.ndarray) -> np.ndarray:
        """(frames, 4), in the order of `_LEAST_NOISE`."""
        east_m, south_m, bias_deg, pitch_deg, roll_deg, log_scale = parameters
        mount = Attitude(0.0, STRAIGHT_DOWN_DEG + pitch_deg, roll_deg).rotation
        rotations = Attitude(-bias_deg).rotation @ self._rotations @ mount
        rays = np.einsum("fij,fpj->fpi", rotations, self._rays * (1, 1, math.exp(-log_scale)))
        expected_m = (rays[..., 0] + 1j * rays[..., 1]) / np.maximum(rays[..., 2], 1e-3) * self._depths_m
        expected, found = (
            points - points.mean(axis=1, keepdims=True) for points in (expected_m, self._targets_m)
        )
        # As complex numbers, one ratio is both the turn and the scale.
        ratio = (found * expected.conj()).sum(axis=1) / (np.abs(expected) ** 2).sum(axis=1)
        camera_m = self._targets_m.mean(axis=1) - ratio * expected_m.mean(axis=1) - complex(east_m, south_m)
        return np.column_stack(
            [camera_m.real, camera_m.imag, np.angle(ratio, deg=True), np.log(np.abs(ratio))]
        )
