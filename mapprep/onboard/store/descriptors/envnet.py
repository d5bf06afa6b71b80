"""FIM-JFF's fusion (3.3) of LFE descriptors with EnvNet-Lite's features, the same for map and frame."""

import numpy as np

CELL_PX = 4
ENVIRONMENT_WEIGHT = 1.0  # the length of EnvNet-Lite's part against LFE's; chosen on held-back training data


def sample_features(feature_map: np.ndarray, xy_px: np.ndarray) -> np.ndarray:
    """(C, h, w) features and (n, 2) corner-based points -> (n, C) float32 unit rows, read bilinearly."""
    last = np.array(feature_map.shape[:0:-1]) - 1
    cells = (xy_px / CELL_PX - 0.5).clip(0, last)
    before = cells.astype(int)
    (left, top), (right, bottom) = before.T, np.minimum(before + 1, last).T
    across, down = (cells - before).T
    upper = feature_map[:, top, left] * (1 - across) + feature_map[:, top, right] * across
    lower = feature_map[:, bottom, left] * (1 - across) + feature_map[:, bottom, right] * across
    return _unit((upper * (1 - down) + lower * down).T)


def fuse(lfe: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    """(n, 128) and (n, C), each at any scale -> (n, 128 + C) float32 rows of mean 0 and variance 1."""
    joined = _unit(np.hstack([_unit(lfe), ENVIRONMENT_WEIGHT * _unit(sampled)]))
    return (joined - joined.mean(axis=1, keepdims=True)) / (joined.std(axis=1, keepdims=True) + 1e-9)


def global_descriptor(feature_map: np.ndarray, valid_cells: np.ndarray) -> np.ndarray:
    """(C, h, w) features and their (h, w) mask -> (C,) float32: their mean direction, or zeros if none."""
    return _unit(feature_map[:, valid_cells].sum(axis=1, dtype=np.float32))


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)
