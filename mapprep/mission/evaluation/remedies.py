"""What would help the frames that got no fix, by the reason given."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mapprep.mission.replay.dispute import WITHDRAWN
from mapprep.onboard.frames import Hints
from mapprep.onboard.frames.freezing import FROZEN_REASON
from mapprep.onboard.matching.decide import Refusal
from mapprep.onboard.navigation.fixes_table import LocatedFrame
from mapprep.onboard.navigation.tracking.reporting import OFF_THE_MAP

_UNREADABLE = "the picture cannot be read"
_NEAR = "Say roughly where they were taken: --gps-prior, or prior_lat and prior_lon in a frames table."
_IN_ORDER = "A video, or a frames table with time_s, lets each frame's neighbours vouch for it."
_REMEDIES = {
    Refusal.BLANK: "Check the lens, the exposure and, on a thermal camera, the shutter's calibration.",
    Refusal.NOTHING_SEARCHED: "Check the height and the lens. For a low flight, build with a finer --gsd.",
    Refusal.WEAK: (
        f"Check that the map covers them, and use newer imagery if the ground has changed. {_IN_ORDER} "
        "Next time, fly higher."
    ),
    Refusal.TOO_LARGE: _NEAR,
    Refusal.AMBIGUOUS: f"The ground repeats. {_NEAR} {_IN_ORDER}",
    Refusal.MIRRORED: "Turn off the camera's mirroring, or flip the pictures back.",
    Refusal.TWIN: f"Newer imagery would match more of the frame. {_IN_ORDER}",
    Refusal.OUTSIDE_PRIOR: "Widen the prior, or leave it out if GNSS may have been false.",
    Refusal.UNCERTAIN: "Give the camera's tilt (--mount or --autopilot-log), and build with terrain (--dem).",
    Refusal.UNLINKED: "Use more frames a second (--fps), or check the video for cuts.",
    Refusal.UNCONFIRMED: "Leave out --causal, so that later frames can confirm them.",
    FROZEN_REASON: "Check the camera's cable and its recorder.",
    OFF_THE_MAP: "Add that ground to the map with build-region --grow.",
    WITHDRAWN: "It most likely matched a look-alike. Check it against the frames beside it.",
    "the map is damaged": "Copy the map again, and check it with mapprep verify.",
    _UNREADABLE: "Copy those files from the card again.",
}


@dataclass(frozen=True)
class Cause:
    reason: str
    frames: int
    remedy: str


def causes_of(located: Sequence[LocatedFrame]) -> Iterator[Cause]:
    """The commonest first."""
    groups: dict[str, list[LocatedFrame]] = {}
    for row in located:
        if row.reason:
            is_unreadable = row.reason.startswith("cannot read ")
            groups.setdefault(_UNREADABLE if is_unreadable else row.reason.partition(" (")[0], []).append(row)
    for reason, rows in sorted(groups.items(), key=lambda group: -len(group[1])):
        remedy = _REMEDIES.get(reason, "")
        lacking = Counter(hint for row in rows for hint in _lacking(row.frame.hints))
        hints = [hint for hint, count in lacking.items() if count > len(rows) / 2]
        if hints and reason in (Refusal.WEAK, Refusal.TOO_LARGE, Refusal.NOTHING_SEARCHED):
            remedy = f"Give their {' and '.join(hints)}. {remedy}"
        yield Cause(reason, len(rows), remedy)


def _lacking(hints: Hints) -> Iterator[str]:
    if hints.height_m is None and hints.height_above_takeoff_m is None:
        yield "height (--height)"
    if hints.hfov_deg is None:
        yield "field of view (--hfov)"
    if hints.heading_deg is None:
        yield "heading (--autopilot-log, or a frames table)"
