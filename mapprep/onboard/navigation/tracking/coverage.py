"""The ground that has been scored already, which is no new evidence."""

import cv2
import numpy as np

_CANVAS_PX = 64
_MOST_OUTLINES = 2000


class SeenGround:
    """Outlines are kept in the odometer's coordinates, so this knows a loop whatever the map says."""

    def __init__(self) -> None:
        self._outlines = np.zeros((0, 4, 2))

    @property
    def is_empty(self) -> bool:
        return not len(self._outlines)

    def add(self, outline: np.ndarray) -> None:
        self._outlines = np.append(self._outlines[-_MOST_OUTLINES:], [outline], axis=0)

    def forget(self, all_but: int = 0) -> None:
        self._outlines = self._outlines[max(0, len(self._outlines) - all_but) :]

    def touching(self, outline: np.ndarray) -> np.ndarray:
        """(n, 4, 2)."""
        before = self._outlines.min(axis=1) < outline.max(axis=0)
        return self._outlines[(before & (self._outlines.max(axis=1) > outline.min(axis=0))).all(axis=1)]

    def new_share(self, outline: np.ndarray) -> float:
        corner, scale = outline.min(axis=0), (_CANVAS_PX - 1) / np.ptp(outline, axis=0).max()
        canvas = np.zeros((_CANVAS_PX, _CANVAS_PX), np.uint8)

        def fill(one: np.ndarray, value: int) -> int:
            cv2.fillConvexPoly(canvas, np.rint((one - corner) * scale).astype(np.int32), (value,))
            return cv2.countNonZero(canvas)

        area = left = fill(outline, 1)
        for seen in self.touching(outline):
            left = fill(seen, 0)
        return left / area
