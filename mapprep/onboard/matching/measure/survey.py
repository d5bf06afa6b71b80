"""What an aligned frame shows of the ground's plane, and how exactly.

One homography suits only level ground under a perfect lens. So the fit here also has hills, which move the
ground along the camera's rays, a lens's distortion and a warp of the map. It grows outwards from the patches
that the alignment explains, chooses each patch's true peak, and learns how large each kind of error is.

The values were set on seeds 0 to 2 of `benchmarks.pose`.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..fitting import Sightings, fit_homography
from ..geometry import transform

_ROUNDS = 5
_FIRST_REACH_CELLS = 0.9
_LEAST_NOISE_CELLS = 0.15
# A peak's odds against chance are a density over the ground: about one chance peak lies in this many cells.
_CHANCE_PEAK_CELLS = 16.0
_EVEN_SCORE, _CLEAR_SCORE, _LOG_ODDS_PER_SCORE = 2.3, 4.5, 2.2
_SHARES = 0.1, 0.5  # of the patches that match; more is not assumed, since a clear peak needs no help
_FEW_MATCHES = 34  # with this many, the variance of the perspective is doubled

# Lengths are in extents: the distance from the middle of the ground seen to about its corners.
_ANCHOR_SIGMA = 0.015  # from the alignment, while peaks are chosen: any freer, and chance peaks lead it off
_SIMILARITY_SIGMA = 0.04  # the whole frame's correlation fixes place, scale and turn even if no patch does
_DISTORTION_SIGMA = 0.03  # a corner moves by 0.7 % of the frame's width
_LEAN_SIGMA = 0.2  # of a ray, in metres aside per metre down, while the camera's place is rough
_MAP_LEAN_SIGMA = 0.08  # heights that the map's maker did not know of lean in its own view too
_STRAIN = 1.5  # of a warp: how much it stretches the whole frame, for each extent that it ripples
# For blur, roughness, hills and warp: the size to start from, the usual size, and the matches that is worth.
_FIRST_SIZES = np.array([1.0, 0.01, 0.04, 0.002])
_USUAL_SIZES = np.array([1.0, 0.01, 0.004, 0.002])
_BELIEFS = np.array([6.0, 6.0, 1.0, 4.0])

_WAVES = np.array([(east, south) for east in range(5) for south in range(5) if 1 < east**2 + south**2 <= 17])
_WAVE_SPAN = 2.6
_SQUARE = np.array([(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0)])
_FLAT_ANCHORS = _SQUARE / 2  # on the ground: a square in an oblique frame could reach the horizon
# Projects the anchors' movements onto shifts, a scaling and a turn.
_SIMILARITY = sum(
    np.outer(move, move) / np.sum(move**2)
    for move in (_SQUARE**2 * (1, 0), _SQUARE**2 * (0, 1), _SQUARE, _SQUARE[:, ::-1] * (1, -1))
)
_OF_PERSPECTIVE = np.eye(10) - np.pad(_SIMILARITY, (0, 2))
_EYE = np.eye(2)[..., None]
_ANCHORS, _LEAN = slice(0, 8), slice(8, 10)  # then the lens's distortion
_HILLS, _WARP = slice(11, 11 + len(_WAVES)), slice(11 + len(_WAVES), None)


@dataclass(frozen=True)
class Survey:
    anchors: np.ndarray  # (4, 2) frame coordinates
    # (5, 2): where they lie on the ground's plane, which is all that a homography says; then the point that
    # hills lean away from, which is under the camera, and very vague on level ground.
    points_m: np.ndarray
    covariance_m2: np.ndarray  # (10, 10) of those, flattened
    hills: float  # their usual height over that plane, in extents
    chosen: np.ndarray  # (n,): each patch's likeliest peak
    chances: np.ndarray  # (n,) that it is true


def survey(sightings: Sightings, camera_m: np.ndarray, height_m: float) -> Survey:
    """The camera need only be rough."""
    fit = _Fit(sightings, camera_m, height_m)
    for _ in range(_ROUNDS):
        fit.choose_peaks()
        fit.solve(_ANCHOR_SIGMA, _LEAN_SIGMA)
        fit.learn()
    fit.choose_peaks()
    fit.solve(1.0, 1.0)  # the alignment was only a place to start from

    units_m, shown = np.repeat([fit.extent_m, -height_m], [8, 2]), slice(_LEAN.stop)
    points_m = np.vstack([fit.middle_m + fit.extent_m * _FLAT_ANCHORS, camera_m])
    # A few peaks that were chosen for lying near the alignment agree with it better than they should.
    covariance = fit.covariance[shown, shown]
    thinness = _FEW_MATCHES / max(fit.chances.sum(), 1)
    covariance += _OF_PERSPECTIVE @ covariance @ _OF_PERSPECTIVE * thinness**2
    covariance[_LEAN, _LEAN] += _MAP_LEAN_SIGMA**2 * np.eye(2)
    return Survey(
        fit.anchors,
        points_m + (fit.weights[shown] * units_m).reshape(-1, 2),
        covariance * np.outer(units_m, units_m),
        math.sqrt(fit.variances[2]),
        fit.chosen,
        fit.chances,
    )


class _Fit:
    """Each patch's movement as a weighted sum of shapes. Vectors are (2, n), and covariances (2, 2, n)."""

    def __init__(self, sightings: Sightings, camera_m: np.ndarray, height_m: float) -> None:
        source, seen_m = sightings.source, sightings.aligned_m
        self.middle_m, self.extent_m = seen_m.mean(axis=0), 2 * math.sqrt(seen_m.var(axis=0).mean())
        aligned, cell = (seen_m - self.middle_m) / self.extent_m, sightings.cell_m / self.extent_m
        self._peaks = ((sightings.peaks_m - self.middle_m) / self.extent_m).transpose(2, 0, 1)
        least_blur = (_LEAST_NOISE_CELLS * cell) ** 2 * _EYE[..., None]
        self._blurs = sightings.blurs_m2 / self.extent_m**2 + least_blur
        log_odds = _LOG_ODDS_PER_SCORE * (np.minimum(sightings.scores, _CLEAR_SCORE) - _EVEN_SCORE)
        self._clarity = _CHANCE_PEAK_CELLS * cell**2 * np.exp(log_odds)

        to_ground = fit_homography(source, aligned, np.ones(len(source)))
        self.anchors, flat = transform(np.linalg.inv(to_ground), _FLAT_ANCHORS), transform(to_ground, source)
        bulge = 1 + _DISTORTION_SIGMA * (source**2).sum(axis=1, keepdims=True)
        bulged = transform(to_ground, source * bulge)
        self._leans, self._hills = ((seen_m - camera_m) / height_m).T, _hills(aligned)
        self._along = self._leans[:, None] * self._leans
        warps = np.vstack([_STRAIN * aligned.T, self._hills])[:, None, None] * _EYE
        self._shapes = np.concatenate(
            [
                _anchor_shapes(flat, _FLAT_ANCHORS),
                [0 * self._leans, 0 * self._leans, (bulged - flat).T],
                self._hills[:, None] * self._leans,
                warps.reshape(-1, *self._leans.shape),
            ]
        )
        self._rows = self._shapes.reshape(len(self._shapes), -1)
        self._flat = self._unmoved = flat.T
        self._expected, self._doubts = aligned.T, (_FIRST_REACH_CELLS * cell) ** 2 * _EYE
        self.variances, self.share = _FIRST_SIZES**2, _SHARES[1]

    def choose_peaks(self) -> None:
        noises = self.variances[0] * self._blurs + self.variances[1] * self._along[..., None]
        misses = self._peaks - self._expected[..., None]
        odds = self._clarity * _density(misses, noises + self._doubts[..., None])
        odds *= self.share / (1 - self.share)
        self.chosen = odds.argmax(axis=1)
        each = ..., np.arange(len(odds)), self.chosen
        self.chances = odds[each] / (1 + odds.sum(axis=1))
        self.share = float(np.clip((1 - 1 / (1 + odds.sum(axis=1))).mean(), *_SHARES))
        self._targets, self._noise, self._blur = self._peaks[each], noises[each], self._blurs[each]
        # A doubtful match says less than its share: chance puts a peak near any alignment.
        self._precision = _inverse(self._noise) * self.chances**2

    def solve(self, anchor_sigma: float, lean_sigma: float) -> None:
        self._priors = priors = np.ones(len(self._rows))
        priors[_ANCHORS], priors[_LEAN] = anchor_sigma**2, lean_sigma**2
        priors[_HILLS], priors[_WARP] = self.variances[2:]
        weighed = self._shapes[:, :1] * self._precision[0] + self._shapes[:, 1:] * self._precision[1]
        weighed = weighed.reshape(self._rows.shape)
        information = weighed @ self._rows.T + np.diag(1 / priors)
        information[_ANCHORS, _ANCHORS] += _SIMILARITY / _SIMILARITY_SIGMA**2
        self.covariance = np.linalg.inv(information)
        self.weights = self.covariance @ (weighed @ (self._targets - self._unmoved).ravel())

    def learn(self) -> None:
        """What the other patches predict for each, the size of each kind of error, and where hills are."""
        moved = (self.covariance @ self._rows).reshape(self._shapes.shape)
        fitted = np.einsum("pin,pjn->ijn", self._shapes, moved)
        unaided = _inverse(_EYE - _product(fitted, self._precision))
        residuals = self._targets - self._unmoved - (self.weights @ self._rows).reshape(2, -1)
        misses = (unaided * residuals).sum(axis=1)
        self._expected, self._doubts = self._targets - misses, _product(unaided, fitted)

        spread, variances = _inverse(self._noise + self._doubts), self.variances[:2]
        pulls, noises = (spread * misses).sum(axis=1), np.array([self._blur, self._along]) * self.chances
        learnt = 1 - self.covariance.diagonal() / self._priors
        squares = np.append(
            (noises * (pulls * pulls[:, None])).sum(axis=(1, 2, 3)) * variances**2,
            [self.weights[kind] @ self.weights[kind] for kind in (_HILLS, _WARP)],
        )
        counts = np.append(
            (noises * spread).sum(axis=(1, 2, 3)) * variances,
            [learnt[kind].sum() for kind in (_HILLS, _WARP)],
        )
        self.variances = (squares + _BELIEFS * _USUAL_SIZES**2) / (counts + _BELIEFS)

        # Heights times leans is a product of unknowns, so it is linearized again.
        heights, aside = self.weights[_HILLS] @ self._hills, self.weights[_LEAN, None]
        self._shapes[_HILLS] = self._hills[:, None] * (self._leans + aside)
        self._shapes[_LEAN] = _EYE * heights
        self._unmoved = self._flat - aside * heights


def _anchor_shapes(points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """(8, 2, n): how a homography moves the points, when it moves one coordinate of one anchor."""
    x, y = np.vstack([anchors, points]).T
    zero, one = 0 * x, 0 * x + 1
    moves = np.array(
        [[x, y, one, zero, zero, zero, x * x, x * y], [zero, zero, zero, x, y, one, x * y, y * y]]
    ).swapaxes(0, 1)
    of_anchors, of_points = moves[..., :4].swapaxes(1, 2).reshape(8, 8), moves[..., 4:].reshape(8, -1)
    return np.linalg.solve(of_anchors, of_points).reshape(8, 2, -1)


def _hills(points: np.ndarray) -> np.ndarray:
    """(waves, n). Weights of unit variance give rolling ground of about that variance, with no slope."""
    waves = np.cos(_WAVES[..., None] * math.pi * (points.T / _WAVE_SPAN + 0.5)).prod(axis=1)
    waves /= (_WAVES**2).sum(axis=1, keepdims=True)  # shorter waves are lower, as on real ground
    plane = np.linalg.qr(np.column_stack([np.ones(len(points)), points]))[0]
    waves -= waves @ plane @ plane.T
    return waves / (np.linalg.norm(waves) / math.sqrt(len(points)) + 1e-3)


# Stacks of 2 x 2 matrices, (2, 2, ...), are too small for NumPy's own routines to be quick.
def _inverse(matrices: np.ndarray) -> np.ndarray:
    (a, b), (c, d) = matrices
    return np.array([[d, -b], [-c, a]]) / (a * d - b * c)


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[:, :1] * second[0] + first[:, 1:] * second[1]


def _density(misses: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    (x, y), ((a, b), (_, c)) = misses, covariances
    determinant = a * c - b * b
    squares = (c * x * x - 2 * b * x * y + a * y * y) / determinant
    return np.exp(-squares / 2) / (2 * np.pi * np.sqrt(determinant))
