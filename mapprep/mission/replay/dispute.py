"""A stretch of a flight in which the recorded track and the map's fixes disagree."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

from mapprep.mission.replay.tracks import CAMERA_WIDTHS
from mapprep.onboard.matching.geometry import ground_width_m
from mapprep.onboard.navigation.fix import Carried, Fix, NoFix
from mapprep.onboard.navigation.fixes_table import LocatedFrame

Blamed = Literal["receiver", "fixes", "map", "unclear"]
Trouble = Literal["jammed", "jumped", "differs"]

WITHDRAWN = "its fix leaps away from the flight's other positions"

_VERDICTS = {
    "receiver": "GNSS is likelier to be wrong",
    "fixes": "The fixes are likelier to be wrong",
    "map": "The map's placement or the camera's mount is likelier to be wrong",
    "unclear": "It is not clear which is wrong",
}


@dataclass(frozen=True)
class Dispute:
    first_s: float
    last_s: float
    clock: str  # what those count from, in words; empty for frames that have only their order
    frames: tuple[int, ...]
    fault: Trouble
    blamed: Blamed
    why: str
    apart_m: float | None  # the median, where there are fixes
    strays: tuple[int, ...] = ()  # frames whose fix does not fit the other fixes either

    def __str__(self) -> str:
        rows = f"frames {min(self.frames) + 1} to {max(self.frames) + 1}"
        when = f"{self.first_s:.1f} to {self.last_s:.1f} s {self.clock}, {rows}" if self.clock else rows
        apart = "" if self.apart_m is None else f", {self.apart_m:.0f} m apart"
        return f"{when}{apart}. {_VERDICTS[self.blamed]}: {self.why}."


def frames_blamed_on(disputes: Sequence[Dispute], *blamed: Blamed) -> set[int]:
    return {number for one in disputes if one.blamed in blamed for number in one.frames}


def doubted_fixes(disputes: Sequence[Dispute]) -> set[int]:
    return frames_blamed_on(disputes, "fixes") | {number for one in disputes for number in one.strays}


def in_the_light_of(disputes: Sequence[Dispute], located: Sequence[LocatedFrame]) -> list[LocatedFrame]:
    """Without the fixes that are likely wrong, and with an offset that may be real in each accuracy."""
    rows = list(located)
    for dispute in disputes:
        for number in dispute.frames:
            if isinstance(fix := rows[number].result, Fix) and _may_be_offset(fix, dispute):
                accuracy_m = max(fix.accuracy_m, math.hypot(fix.sigma_m, dispute.apart_m or 0))
                rows[number] = replace(rows[number], result=replace(fix, accuracy_m=accuracy_m))
    for number in doubted_fixes(disputes):
        if isinstance(rows[number].result, Fix):
            for one in (number, *_carried_beside(rows, number)):
                rows[one] = replace(rows[one], result=NoFix(WITHDRAWN))
    return rows


def _may_be_offset(fix: Fix, dispute: Dispute) -> bool:
    """Further apart than a camera's faults reach, only a false match would do, and those are rare."""
    is_near = (dispute.apart_m or 0) < CAMERA_WIDTHS * ground_width_m(fix.frame_to_plane)
    return dispute.blamed == "map" or (dispute.blamed == "unclear" and is_near)


def _carried_beside(rows: Sequence[LocatedFrame], number: int) -> Iterator[int]:
    for numbers in (range(number + 1, len(rows)), reversed(range(number))):
        yield from takewhile(lambda one: isinstance(rows[one].result, Carried), numbers)
