"""Decoding tiles, and telling imagery from what servers send where they have none."""

import hashlib
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mapprep.sources.errors import SourceError

MAX_TILE_PX = 4096
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF")
FLAT_WITHIN = 2
NOTICE_BACKGROUND_SHARE = 0.9


@dataclass(frozen=True)
class Inspection:
    """A tile's content in brief."""

    checksum: bytes
    size_bytes: int
    shape_px: tuple[int, int] | None
    """None for a missing tile."""
    is_blank: bool

    @classmethod
    def of(cls, content: bytes, name: str) -> "Inspection":
        rgba = decode_unless_missing(content, name)
        checksum = hashlib.sha256(content).digest()
        if rgba is None:
            return cls(checksum, 0, None, True)
        return cls(checksum, len(content), (rgba.shape[0], rgba.shape[1]), looks_like_placeholder(rgba))


def repeated(inspections: Sequence[Inspection]) -> frozenset[bytes]:
    """No two places on Earth give the same bytes, so those that come twice are a server's notice."""
    counts = Counter(inspection.checksum for inspection in inspections)
    return frozenset(checksum for checksum, count in counts.items() if count > 1)


def decode_tile(content: bytes) -> np.ndarray | None:
    """(h, w, 4) RGBA with any palette expanded; None unless it is a whole 8-bit picture."""
    try:
        with Image.open(io.BytesIO(content), formats=FORMATS) as picture:
            if max(picture.size) > MAX_TILE_PX or picture.mode.startswith(("I", "F")):
                return None
            return np.asarray(picture.convert("RGBA"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None


def decode_unless_missing(content: bytes, name: str) -> np.ndarray | None:
    """None for a missing tile, whose content is empty. A damaged one is an error."""
    rgba = decode_tile(content) if content else None
    if content and rgba is None:
        raise SourceError(f"{name}: a tile is damaged or is not an 8-bit picture. Make the tiles again.")
    return rgba


def looks_like_placeholder(rgba: np.ndarray) -> bool:
    """Transparent, of one colour, or a few words on a grey, white or black ground.

    A sliver of imagery on such a ground, where a layer ends, reaches the tile's edge; words do not.
    """
    shown = _opaque_colours(rgba[::4, ::4])
    if not shown.size:
        return True
    ground = np.median(shown, axis=0)
    edge = _opaque_colours(np.concatenate([rgba[0], rgba[-1], rgba[:, 0], rgba[:, -1]]))
    is_ground, edge_is_ground = ((np.abs(one - ground) <= FLAT_WITHIN).all(axis=1) for one in (shown, edge))
    is_notice = is_ground.mean() >= NOTICE_BACKGROUND_SHARE and np.ptp(ground) <= 3 * FLAT_WITHIN
    return bool(edge_is_ground.all() and (is_ground.all() or is_notice))


def _opaque_colours(rgba: np.ndarray) -> np.ndarray:
    return rgba[rgba[..., 3] > 127][:, :3].astype(np.int16)
