"""Describing frames and map windows alike, so that their correlation has a sharp peak and no bias."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..errors import DamagedMapError
from ..store.descriptors.gradients import CELL_PX, describe_gradients
from ..store.grid import Window
from ..store.reference import ReferenceLevel, ReferenceMap
from ..store.salvage import SalvagedLevel
from ..store.values import whole_cells
from .networks import OnnxNetwork, load_network
from .view import Picture, View

FINE_CELL_PX = 2
_TREND_CELLS = 21  # variation slower than this says what kind of ground it is, not which place
_LAYER_WEIGHTS = {"gradient": 1.0, "learned": 2.5}


@dataclass(frozen=True)
class Features:
    values: np.ndarray  # (channels, h, w) float32, zero where not valid
    valid: np.ndarray  # (h, w) bool
    uncertainty: np.ndarray | None = None  # (h, w), of a correspondence there

    @cached_property
    def energy(self) -> np.ndarray:
        return np.einsum("cij,cij->ij", self.values, self.values)


class Describer:
    """Computes whichever descriptors the map's recipe chose."""

    def __init__(self, reference: ReferenceMap) -> None:
        self._layers = reference.setup.dense_layers
        self._kinds = [layer.descriptor for layer in self._layers]
        self._networks: dict[str, OnnxNetwork] = {}
        if "learned" in self._kinds:
            for name in ("dense_frame", "fine_frame", "fine_map"):
                if (network := load_network(reference, name)) is None:
                    raise DamagedMapError(f"The map has learned descriptors but not their network {name}.")
                self._networks[name] = network

    def polarities(self, picture: Picture) -> list[Picture]:
        """Those in which it may fit. Only learned descriptors tell the two apart."""
        given = picture.in_doubt(False)
        return [given, given.inverted()] if picture.may_be_negative and self._networks else [given]

    def coarse_map(self, level: ReferenceLevel | SalvagedLevel, cells: Window) -> Features:
        stored = [level.read_dense(layer.name, cells) for layer in self._layers]
        return _combine(stored, self._kinds, whole_cells(level.read_mask(cells.scaled(CELL_PX)), CELL_PX))

    def coarse_frame(self, view: View) -> Features:
        by_kind = {
            kind: self._learned(view) if kind == "learned" else describe_gradients(view.grey, view.valid)
            for kind in set(self._kinds)
        }
        layers = [by_kind[kind] for kind in self._kinds]
        return _combine(layers, self._kinds, whole_cells(view.valid, CELL_PX))

    def fine_frame(self, view: View) -> Features:
        return self._fine(view, "fine_frame")

    def fine_map(self, view: View) -> Features:
        return self._fine(view, "fine_map")

    def _learned(self, view: View) -> np.ndarray:
        """A frame's two polarities are described so much alike that one search serves their sum."""
        network = self._networks["dense_frame"]
        [values] = network(view.grey)
        return values + network(1 - view.grey)[0] if view.may_be_negative else values

    def _fine(self, view: View, network_name: str) -> Features:
        kinds = sorted(set(self._kinds))
        layers, uncertainty = [], None
        for kind in kinds:
            if kind == "learned":
                learned, (uncertainty,) = self._networks[network_name](view.grey)
                layers.append(learned)
            else:
                layers.append(describe_gradients(view.grey, view.valid, FINE_CELL_PX))
        combined = _combine(layers, kinds, whole_cells(view.valid, FINE_CELL_PX))
        return Features(combined.values, combined.valid, uncertainty)


def detrended_gradients(view: View) -> Features:
    """The hand-made descriptor alone, which is the same for a picture turned half round."""
    return _combine(
        [describe_gradients(view.grey, view.valid)], ["gradient"], whole_cells(view.valid, CELL_PX)
    )


def _combine(layers: Sequence[np.ndarray], kinds: Sequence[str], valid: np.ndarray) -> Features:
    """Remove each layer's local mean and make its share of a correlation's noise its weight."""
    window = _TREND_CELLS, _TREND_CELLS
    mask = valid.astype(np.float32)
    per_valid_cell = mask / (cv2.blur(mask, window) + 1e-6)
    values, trend = np.concatenate(layers, dtype=np.float32), np.empty_like(mask)
    for channel in values:  # one at a time, and in place, stays in the processor's cache
        channel *= mask
        channel -= cv2.multiply(cv2.blur(channel, window, trend), per_valid_cell, trend)
    ends = np.cumsum([len(layer) for layer in layers])[:-1]
    for layer, kind in zip(np.split(values, ends), kinds, strict=True):
        variance = float(np.vdot(layer, layer)) / (len(layer) * max(1, int(valid.sum())))
        # A correlation's noise grows as the root of the channel count; each side corrects half of that.
        layer *= (_LAYER_WEIGHTS[kind] / len(layer) ** 0.5 / (variance + 1e-8)) ** 0.5
    return Features(values, valid)
