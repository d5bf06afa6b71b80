"""Confidence-weighted least squares, and RANSAC around it (section 3.3 of the cross-modal paper)."""

from dataclasses import dataclass

import numpy as np

from .geometry import transform

_REFITS = 3


@dataclass(frozen=True)
class Matches:
    source: np.ndarray  # (n, 2)
    target: np.ndarray  # (n, 2)
    weights: np.ndarray  # (n,): exp(-uncertainty)

    def __len__(self) -> int:
        return len(self.weights)

    def select(self, chosen: np.ndarray) -> "Matches":
        return Matches(self.source[chosen], self.target[chosen], self.weights[chosen])

    def errors(self, model: np.ndarray) -> np.ndarray:
        """(..., 3, 3) -> (..., n)."""
        return np.linalg.norm(transform(model, self.source) - self.target, axis=-1)


@dataclass(frozen=True)
class Sightings:
    """Where on the map each of n patches of a frame may lie: its k best peaks."""

    source: np.ndarray  # (n, 2) frame coordinates
    aligned_m: np.ndarray  # (n, 2): where the alignment puts it
    peaks_m: np.ndarray  # (n, k, 2)
    scores: np.ndarray  # (n, k), in standard deviations; minus infinity where there are fewer peaks
    blurs_m2: np.ndarray  # (2, 2, n, k): each peak's covariance, which is long along an edge
    cell_m: float


def fit_similarity(source: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(..., n, 2) points and (..., n) weights -> (..., 3, 3)."""
    shares = weights / weights.sum(axis=-1, keepdims=True)
    a, b = source @ [1, 1j], target @ [1, 1j]  # a similarity is a complex multiplication and an addition
    mean_a, mean_b = (shares * a).sum(axis=-1), (shares * b).sum(axis=-1)
    a, b = a - mean_a[..., None], b - mean_b[..., None]
    factor = (shares * b * a.conj()).sum(axis=-1) / ((shares * abs(a) ** 2).sum(axis=-1) + 1e-12)
    shift = mean_b - factor * mean_a
    zero = np.zeros_like(factor.real)
    terms = [
        factor.real,
        -factor.imag,
        shift.real,
        factor.imag,
        factor.real,
        shift.imag,
        zero,
        zero,
        zero + 1,
    ]
    return np.stack(terms, axis=-1).reshape(*factor.shape, 3, 3)


def fit_homography(source: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """As `fit_similarity`. The points must be centred and of about unit size.

    The error minimised is the geometric one times each point's projective depth, which is close to 1
    between a rectified frame and the map.
    """
    x, y, u, v = source[..., 0], source[..., 1], target[..., 0], target[..., 1]
    zero, one = np.zeros_like(x), np.ones_like(x)
    for_u = np.stack([x, y, one, zero, zero, zero, -u * x, -u * y], axis=-1)
    for_v = np.stack([zero, zero, zero, x, y, one, -v * x, -v * y], axis=-1)
    design, wanted = np.concatenate([for_u, for_v], axis=-2), np.concatenate([u, v], axis=-1)
    weighted = np.swapaxes(design * np.concatenate([weights, weights], axis=-1)[..., None], -1, -2)
    terms = np.linalg.solve(weighted @ design + 1e-12 * np.eye(8), weighted @ wanted[..., None])[..., 0]
    return np.concatenate([terms, one[..., :1]], axis=-1).reshape(*terms.shape[:-1], 3, 3)


def ransac(matches: Matches, tolerance: float, *, homography: bool, samples: int = 256) -> np.ndarray | None:
    """The similarity or homography with the most weight within `tolerance`; None with too few matches."""
    fit, sample_size = (fit_homography, 4) if homography else (fit_similarity, 2)
    if len(matches) <= sample_size:
        return None
    origin, spread = matches.target.mean(axis=0), matches.target.std(axis=0).max() + tolerance
    to_unit = np.array([[1, 0, -origin[0]], [0, 1, -origin[1]], [0, 0, spread]]) / spread
    unit = Matches(transform(to_unit, matches.source), transform(to_unit, matches.target), matches.weights)

    def support(models: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # a degenerate sample sends points to infinity
            closeness = 1 - (unit.errors(models) * spread / tolerance) ** 2
        return unit.weights * np.fmax(closeness, 0)

    # Gumbel noise on the log-weights draws samples without replacement, in proportion to confidence.
    keys = np.log(unit.weights + 1e-9) + np.random.default_rng(0).gumbel(size=(samples, len(unit)))
    drawn = unit.select(np.argpartition(-keys, sample_size, axis=1)[:, :sample_size])
    models = fit(drawn.source, drawn.target, np.ones_like(drawn.weights))
    model = models[support(models).sum(axis=1).argmax()]
    for _ in range(_REFITS):
        weights = support(model)
        if np.count_nonzero(weights) <= sample_size:
            return None
        model = fit(unit.source, unit.target, weights)
    return np.linalg.inv(to_unit) @ model @ to_unit
