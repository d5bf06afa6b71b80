"""Telling the user, once, which hints the frames contradict."""

import math
import statistics
from collections.abc import Iterator, Sequence

from ..frames.frame import Hints
from ..matching.pose.mixture import SURE, Doubt
from .fix import Contradiction, Fix


def contradiction_of(doubt: Doubt, hints: Hints, heading_deg: float) -> Contradiction:
    """In the terms of the frames table. `heading_deg` is the fix's."""
    if doubt.hint == "focal" and hints.hfov_deg:
        half_width = math.tan(math.radians(hints.hfov_deg) / 2) * math.exp(doubt.stated - doubt.seen)
        seen_deg = 2 * math.degrees(math.atan(half_width))
        return Contradiction("hfov_deg", hints.hfov_deg, seen_deg, doubt.chance)
    if doubt.hint == "height":
        return Contradiction("height_m", math.exp(doubt.stated), math.exp(doubt.seen), doubt.chance)
    if doubt.hint == "heading":
        stated_deg = (heading_deg + doubt.stated - doubt.seen) % 360
        return Contradiction("heading_deg", stated_deg, heading_deg, doubt.chance)
    return Contradiction(f"{doubt.hint}_deg", doubt.stated, doubt.seen, doubt.chance)


def contradiction_lines(fixes: Sequence[Fix]) -> Iterator[str]:
    """A sentence for each thing that most of the fixes agree on."""
    by_hint: dict[str, list[Contradiction]] = {}
    for found in (found for fix in fixes for found in fix.contradictions):
        by_hint.setdefault(found.hint, []).append(found)
    common = {hint: found for hint, found in by_hint.items() if len(found) > len(fixes) / 2}

    def medians(hint: str) -> tuple[float, float]:
        """As seen, and as stated."""
        found = common[hint]
        return statistics.median(one.seen for one in found), statistics.median(one.stated for one in found)

    # Looking straight down, a wrong field of view and a wrong height look the same.
    scales = {
        "hfov_deg": "field of view looks like {:.0f} degrees, not {:.0f}",
        "height_m": "height looks like {:.0f} m, not {:.0f}",
    }
    if said := [words.format(*medians(hint)) for hint, words in scales.items() if hint in common]:
        yield f"The {'; or else the '.join(said)}."
    for hint in ("pitch_deg", "roll_deg", "heading_deg"):
        if hint in common:
            excess_deg = statistics.median_low(
                math.remainder(one.seen - one.stated, 360) for one in common[hint]
            )
            is_sure = hint == "heading_deg" or statistics.median(one.chance for one in common[hint]) > SURE
            amount = f"{abs(excess_deg):.0f} degrees {'more' if excess_deg > 0 else 'less'}"
            otherwise = "" if is_sure else "; or else the ground slopes"
            yield f"The {hint.removesuffix('_deg')} looks like {amount} than stated{otherwise}."
    if any(one.is_corrected for found in common.values() for one in found):
        yield "Those are the hints as the calibration corrects them, so it may be out of date."
