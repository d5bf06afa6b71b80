"""What a flight needs of a region, and the order in which to give that up for a smaller package."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from mapprep.build.choice import ENVNET
from mapprep.mission.packing.corridor import Corridor
from mapprep.mission.packing.rounding import Rounding
from mapprep.onboard.frames.camera import Camera
from mapprep.onboard.matching.propose.guesses import WIDE, level_for
from mapprep.onboard.store.metadata import Layers, MapMetadata

# The fields of `Layers` that a package can do without.
OPTIONAL = {
    "colour": "colour",
    "keypoints": "keypoints, which only --method lfe and fim-jff use",
    "normalized": "the normalized layer",
    "super_resolved": "the super-resolved layer",
    "global_descriptors": "the tiles' global descriptors",
}

PRECISION = "precision"  # the other thing that a package can be asked to keep

_HEIGHT_ALLOWANCE = 2.0  # the aircraft may fly this many times lower or higher than planned
_LEAST_WIDTH_PX = 128  # of a frame on the finest level, once levels are given up to fit
_COARSEST_GSD_M = 0.7  # the same, where the frame's width is unknown: that many pixels on 90 m


@dataclass(frozen=True)
class Selection:
    layers: Layers
    levels: range
    corridor: Corridor | None
    left_out: tuple[str, ...] = ()
    rounding: Rounding | None = None
    sacrifices: tuple[str, ...] = ()
    has_envnet: bool = False

    @property
    def given_up(self) -> tuple[str, ...]:
        if self.rounding is None or self.rounding.description in self.left_out:
            return self.sacrifices
        return *self.sacrifices, self.rounding.description

    def without(self, field: str) -> "Selection":
        has_envnet = self.has_envnet and field != "keypoints"
        if not getattr(self.layers, field) and has_envnet == self.has_envnet:
            return self
        layers, sacrifices = _without(self.layers, field), (*self.sacrifices, OPTIONAL[field])
        return replace(self, layers=layers, sacrifices=sacrifices, has_envnet=has_envnet)


def needed(
    metadata: MapMetadata, corridor: Corridor | None, camera: Camera | None, keep: Collection[str]
) -> Selection:
    layers, left_out = metadata.layers, []
    for field, description in OPTIONAL.items():
        if getattr(layers, field) and field not in {*keep, *_pictures_matched_on(metadata)}:
            layers = _without(layers, field)
            left_out.append(description)
    levels = range(len(metadata.levels))
    if widths_m := _frame_widths_m(corridor, camera):
        gsds_m = [metadata.grid_of_level(number).gsd_m for number in levels]
        finest = level_for(widths_m[0] / _HEIGHT_ALLOWANCE, gsds_m)
        # One more, for the search that doubts the height.
        levels = levels[finest : level_for(widths_m[1] * _HEIGHT_ALLOWANCE, gsds_m, WIDE) + 2]
        if unused := [f"{gsd_m:g}" for number, gsd_m in enumerate(gsds_m) if number not in levels]:
            left_out.append(
                f"pixels of {', '.join(unused)} m, "
                f"since frames will be {widths_m[0]:.0f} to {widths_m[1]:.0f} m wide"
            )
    if levels[0] > 0:
        layers = _without(layers, "super_resolved")
    if rounding := None if PRECISION in keep else Rounding.SLIGHT:
        left_out.append(rounding.description)
    has_envnet = "keypoints" in keep and ENVNET in metadata.networks
    return Selection(layers, levels, corridor, tuple(left_out), rounding, has_envnet=has_envnet)


def ever_smaller(first: Selection, metadata: MapMetadata, camera: Camera | None) -> Iterator[Selection]:
    """From all that the flight needs to the least that still locates it."""
    is_normalized_spare = "normalized" not in _pictures_matched_on(metadata)
    steps: list[Callable[[Selection], Selection]] = [
        lambda selection: selection.without("colour"),
        lambda selection: selection.without("normalized") if is_normalized_spare else selection,
        lambda selection: selection.without("keypoints"),
        lambda selection: selection.without("global_descriptors"),
        lambda selection: selection.without("super_resolved"),
        lambda selection: replace(selection, rounding=Rounding.SLIGHT),
        lambda selection: replace(selection, rounding=Rounding.MODERATE),
    ]
    # A level is three quarters of the size, so after giving one up there is room for the rest again.
    last = first
    for start in _with_fewer_levels(first, metadata, camera):
        for last in dict.fromkeys(accumulate(steps, lambda selection, step: step(selection), initial=start)):
            yield last
    yield (last := replace(last, rounding=Rounding.STRONG))
    if last.corridor and last.corridor.area.route and not last.corridor.options.route_only:
        sacrifices = *last.sacrifices, "the ground that a return home from mid-route would cross"
        yield (last := replace(last, corridor=last.corridor.route_only(), sacrifices=sacrifices))
    if last.corridor and last.corridor.area.route and last.corridor.options.margin_m != 0:
        sacrifices = *last.sacrifices, "the margin beside what the camera sees from the route"
        yield replace(last, corridor=last.corridor.without_margin(), sacrifices=sacrifices)


def _with_fewer_levels(first: Selection, metadata: MapMetadata, camera: Camera | None) -> Iterator[Selection]:
    yield first
    widths_m = _frame_widths_m(first.corridor, camera)
    for finest in first.levels[1:]:
        if (gsd_m := metadata.grid_of_level(finest).gsd_m) <= (
            widths_m[0] / _LEAST_WIDTH_PX if widths_m else _COARSEST_GSD_M
        ):
            fewer = replace(first, levels=range(finest, first.levels.stop))
            yield replace(fewer, sacrifices=(f"pixels finer than {gsd_m:g} m",)).without("super_resolved")


def _frame_widths_m(corridor: Corridor | None, camera: Camera | None) -> tuple[float, float] | None:
    """The least and the most ground across a frame, or None unless both route and camera are known."""
    if not (corridor and camera and corridor.area.lowest_height_m and corridor.area.height_m):
        return None
    lowest_m = max(0.0, corridor.area.lowest_height_m - corridor.relief_m)
    return camera.footprint_m(lowest_m)[0], camera.footprint_m(corridor.area.height_m + corridor.relief_m)[0]


def _pictures_matched_on(metadata: MapMetadata) -> set[str]:
    # A release with another gradient descriptor describes the picture again, so that stays too.
    described = (layer.input for layer in metadata.layers.dense if layer.descriptor == "gradient")
    return {metadata.verify_on, metadata.polish_on, *described}


def _without(layers: Layers, field: str) -> Layers:
    absent: Any = False if isinstance(getattr(layers, field), bool) else None
    return layers.model_copy(update={field: absent})
