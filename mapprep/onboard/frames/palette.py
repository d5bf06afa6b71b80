"""Turning a thermal camera's false colours back into one intensity.

Every maker has its own palettes, so none is looked up. A palette is a curve through colour space, and the
picture's own colours trace it. A daylight photo's colours are duller, and fill a volume.
"""

import cv2
import numpy as np

# Distances are between 8-bit RGB colours.
PALETTE_CHROMA = 60  # the least median
_MIN_PEAK_CHROMA = 180  # every palette reaches a nearly pure colour, and no landscape does
_KNOT_SPACING = 36
_MIN_KNOT_SHARE = 0.0005
_MIN_CURVE_LENGTH = 300
_MAX_SCATTER = 20  # nine in ten smooth pixels lie this near the curve
_MIN_BRIGHTNESS_RETURN = 25
_SAMPLES = 20_000
_LOOKUP_STEP = 4
_LUMA = np.array([0.299, 0.587, 0.114])


def palette_intensity(rgb: np.ndarray) -> np.ndarray | None:
    """(h, w) float32 in 0..1: how far along its palette each pixel of an (h, w, 3) uint8 picture lies.

    None where plain brightness is the better answer: for a photo, a grey frame, or a palette such as ironbow
    that brightens steadily (JPEG keeps brightness sharper than colour).
    """
    if median_chroma(rgb) < PALETTE_CHROMA:
        return None
    colours = _smooth_colours(rgb, stride := _stride(rgb))
    knots = _knots(colours)
    curve = _trace(knots, _contacts(rgb, knots, stride))
    if len(curve) < _MIN_CURVE_LENGTH or np.ptp(curve, axis=1).max() < _MIN_PEAK_CHROMA:
        return None
    if _brightness_return(curve) < _MIN_BRIGHTNESS_RETURN:
        return None
    if np.percentile(np.linalg.norm(colours - curve[_nearest(colours, curve)], axis=1), 90) > _MAX_SCATTER:
        return None
    side = 256 // _LOOKUP_STEP
    cells = np.ravel_multi_index(tuple(np.moveaxis(rgb // _LOOKUP_STEP, 2, 0)), (side,) * 3)
    used = np.flatnonzero(np.bincount(cells.ravel()))
    centres = (np.column_stack(np.unravel_index(used, (side,) * 3)) + 0.5) * _LOOKUP_STEP
    lookup = np.zeros(side**3, np.float32)
    lookup[used] = _nearest(centres, curve) / (len(curve) - 1)
    # A colour smeared across an edge can land on a distant part of the curve.
    return cv2.medianBlur(lookup[cells], 3)


def median_chroma(rgb: np.ndarray) -> float:
    stride = _stride(rgb)
    return float(np.median(np.ptp(cv2.split(rgb[::stride, ::stride]), axis=0)))


def _stride(rgb: np.ndarray) -> int:
    return max(1, round((rgb.shape[0] * rgb.shape[1] / _SAMPLES) ** 0.5))


def _nearest(colours: np.ndarray, among: np.ndarray) -> np.ndarray:
    """(..., 3) -> (...) indexes."""
    parts = np.array_split(colours.reshape(-1, 3), 1 + colours.size * len(among) // 10**6)
    halves = (among**2).sum(axis=1) / 2
    return np.concatenate([(halves - part @ among.T).argmin(axis=1) for part in parts]).reshape(
        colours.shape[:-1]
    )


def _smooth_colours(rgb: np.ndarray, stride: int) -> np.ndarray:
    """(n, 3) colours from the smoother half of the picture: compression mixes them across edges."""
    spread = cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))[::stride, ::stride]
    roughness = spread.max(axis=2)
    return rgb[::stride, ::stride][roughness <= max(np.median(roughness), _KNOT_SPACING)].astype(np.float64)


def _knots(colours: np.ndarray) -> np.ndarray:
    """(k, 3) centres of crowded places in colour space, about _KNOT_SPACING apart."""
    _, cell, counts = np.unique(colours // 12 @ [1, 32, 1024], return_inverse=True, return_counts=True)
    crowding = counts[cell]
    free = np.ones(len(colours), bool)
    knots: list[np.ndarray] = []
    while free.any() and (not knots or crowding[free].max() >= 2):
        distances = np.linalg.norm(colours - colours[np.argmax(crowding * free)], axis=1)
        near = distances < _KNOT_SPACING / 2
        if not knots or near.mean() >= _MIN_KNOT_SHARE:
            knots.append(colours[near].mean(axis=0))
        free &= distances >= _KNOT_SPACING
    return np.array(knots)


def _contacts(rgb: np.ndarray, knots: np.ndarray, stride: int) -> np.ndarray:
    """(k, k): how often pixels nearest to two knots lie side by side, as neighbouring temperatures do."""
    nearest = _nearest(rgb[:: 2 * stride], knots)
    contacts = np.zeros((len(knots), len(knots)))
    np.add.at(contacts, (nearest[:, :-1], nearest[:, 1:]), 1)
    return contacts + contacts.T


def _trace(knots: np.ndarray, contacts: np.ndarray) -> np.ndarray:
    """(n, 3) colours one unit apart along the longest path of the knots' spanning tree, darker end first."""
    # Distance alone would join the coldest colour to the hottest when a scene has little in between.
    distances = np.linalg.norm(knots - knots[:, None], axis=2)
    lengths = _tree_lengths(distances, distances / np.sqrt(contacts + 0.01))
    start, end = np.unravel_index(np.argmax(lengths), lengths.shape)
    if knots[start] @ _LUMA > knots[end] @ _LUMA:
        start, end = end, start
    path = np.flatnonzero(np.isclose(lengths[start] + lengths[end], lengths[start, end]))
    path = path[lengths[start, path].argsort()]
    along = lengths[start, path]
    steps = np.arange(along[-1] + 1)
    return np.column_stack([np.interp(steps, along, knots[path, band]) for band in range(3)])


def _tree_lengths(distances: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """(k, k): between knots along the spanning tree of least cost, which Prim's method grows."""
    lengths, is_joined = np.zeros_like(distances), np.arange(len(costs)) == 0
    while not is_joined.all():
        old, new = divmod(int(np.where(np.outer(is_joined, ~is_joined), costs, np.inf).argmin()), len(costs))
        lengths[new, is_joined] = lengths[is_joined, new] = lengths[old, is_joined] + distances[old, new]
        is_joined[new] = True
    return lengths


def _brightness_return(curve: np.ndarray) -> float:
    """How far brightness falls back along the curve; zero for a palette that only brightens."""
    brightness = curve @ _LUMA
    return float((np.maximum.accumulate(brightness) - brightness).max())
