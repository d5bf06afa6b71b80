"""`fly` in a closed loop with ArduPilot's simulator, with the documented parameter file.

    python -m benchmarks.firmware --source ARDUPILOT [--copter BINARY] [--plane BINARY] [TRIAL...]

ARDUPILOT is the source folder, which has the simulated airframes' own parameters. The simulator listens on
every interface, so all of this runs in a network namespace that has only loopback. It needs Linux.
"""

import argparse
import fcntl
import os
import re
import socket
import struct
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.firmware.trials import (
    COPTER,
    PLANE,
    Record,
    Trial,
    Vehicle,
    drift,
    fly,
    gnss_off,
    jamming,
    jump,
)
from benchmarks.firmware.world import SHORE_M
from benchmarks.tables import print_header, print_row, progress

CROSSED_M = 300.0  # a wider lake may fail, but then `verify` must say so
TRIALS = (
    Trial("gnss-off", gnss_off, to_m=700, comes_home=True),
    Trial("jamming", jamming, lasts_s=45),
    Trial("drift", drift, lasts_s=55),
    Trial("jump", jump, lasts_s=45),
    Trial("good-gnss", map_offset_m=5, lasts_s=1800, laps=15),
    Trial("water-300", gnss_off, lake_m=CROSSED_M, lasts_s=100),
    Trial("camera-dies", dies="camera", lasts_s=50),
    Trial("link-dies", dies="link", lasts_s=20),  # to the autopilot, the same as the death of mapprep
)
_FAILSAFE = re.compile("failsafe|EKF variance|stopped aiding|DCM active", re.IGNORECASE)
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def findings(
    trial: Trial, vehicle: Vehicle, record: Record, in_real_time: bool
) -> Iterator[tuple[str, bool]]:
    """Each figure, and whether it meets its bar."""
    if not record.times_s:
        yield f"{'did not fly' if record.has_armed else 'did not arm'}: {record.texts[-3:]}", False
        return
    times_s, errors_m = np.array(record.times_s), np.array(record.errors_m)
    failsafes = [f"{text} at {s:.0f} s" for s, text in record.texts if s > 0 and _FAILSAFE.search(text)]
    is_safe, is_wide = not (failsafes or record.has_left_the_mission), trial.lake_m > CROSSED_M
    yield failsafes[0] if failsafes else "no failsafe", is_safe or is_wide
    warnings = [(s, text) for s, text in record.texts if text.startswith("mapprep: GNSS")]
    error = f"EKF error {np.median(errors_m):.1f} / {errors_m.max():.1f} m"
    if trial.comes_home:
        yield error, np.median(errors_m) < 1.5 and errors_m.max() < vehicle.most_error_m
        yield "home" if record.has_finished else "not home", record.has_finished
        if vehicle is COPTER:
            speed_mps, tilt_deg = (
                max(one, default=np.nan) for one in (record.hover_speeds_mps, record.hover_tilts_deg)
            )
            yield f"hover {speed_mps:.1f} m/s, {tilt_deg:.1f} degrees", speed_mps < 1 and tilt_deg < 3
    elif trial.lake_m:
        outcome, is_passed = "crossed" if record.has_finished else "did not cross", record.verdict == "pass"
        yield f"{error}; {outcome} {trial.lake_m:g} m", record.has_finished or is_wide
        if record.verdict:
            may_pass = is_safe and record.has_finished
            yield f"verify: {record.verdict}", (may_pass or not is_passed) if is_wide else is_passed
    elif trial.fault(1):
        warned_s, text = warnings[0] if warnings else (np.inf, "no warning")
        yield f"{text} at {warned_s:.1f} s", 0 <= warned_s <= 15
        aside_m = np.abs(np.array(record.places_m)[times_s > warned_s + 20, 1])
        yield f"then {max(aside_m, default=np.inf):.1f} m off course", max(aside_m, default=np.inf) < 10
    else:
        yield (
            f"{len(warnings)} warnings in {times_s[-1]:.0f} s",
            not warnings and times_s[-1] > trial.lasts_s - 1,
        )
        yield error, errors_m.max() < 2
    if not in_real_time and trial.dies != "link":  # else what was sent is not seen
        most = max(record.sent_sigmas, default=np.inf)
        yield f"sent errors at most {most:.1f} sigma", most < 3


def _keep_to_loopback() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"] and not os.environ.get("MAPPREP_UNSHARED"):
        command = ["unshare", "--map-root-user", "--net", *sys.orig_argv]
        os.execvpe(command[0], command, os.environ | {"MAPPREP_UNSHARED": "1"})
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _trial(name: str) -> Trial:
    if width := re.fullmatch(r"water-(\d+)", name):
        lake_m = float(width[1])
        to_m = max(Trial.to_m, SHORE_M + lake_m + 400)  # so that no turn comes before the far shore is passed
        return Trial(name, gnss_off, lake_m=lake_m, lasts_s=max(100, lake_m / 10), to_m=to_m)
    return {trial.name: trial for trial in TRIALS}[name]


def _worst(records: list[Record]) -> str:
    """The EKF's median and greatest error, and how soon the pilot was warned."""
    errors_m = [record.errors_m or [np.nan] for record in records]
    cell = f"{max(map(np.median, errors_m)):.1f}, {max(map(max, errors_m)):.1f} m"
    warnings_s = [[s for s, text in one.texts if text.startswith("mapprep: GNSS")] for one in records]
    return f"{cell}; warns in {max(map(min, warnings_s)):.1f} s" if all(warnings_s) else cell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trials", nargs="*", help=f"{', '.join(one.name for one in TRIALS)}; or water-METRES")
    parser.add_argument("--source", type=Path, default=Path())
    parser.add_argument("--copter", type=Path)
    parser.add_argument("--plane", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--fps", type=float, default=10)
    parser.add_argument("--real-time", action="store_true", help="with the real command")
    parser.add_argument("--texts", action="store_true", help="show what the pilot was told")
    options = parser.parse_args()
    if not (binaries := [one for one in ((COPTER, options.copter), (PLANE, options.plane)) if one[1]]):
        print("Skipped: give the path of a simulator's binary with --copter or --plane.")
        return
    _keep_to_loopback()
    failures, trials = 0, [_trial(name) for name in options.trials] or TRIALS
    print_header("Trial", *(vehicle.name for vehicle, _ in binaries))
    for trial in trials:
        records = defaultdict[str, list[Record]](list)
        for (vehicle, binary), run in product(binaries, range(options.runs)):
            with tempfile.TemporaryDirectory() as scratch:
                paths = binary.resolve(), options.source.resolve(), Path(scratch)
                record = fly(trial, vehicle, *paths, run, options.fps, options.real_time)
            records[vehicle.name].append(record)
            found = list(findings(trial, vehicle, record, options.real_time))
            failures += not all(is_met for _, is_met in found)
            figures = "; ".join(text if is_met else f"FAILED {text}" for text, is_met in found)
            progress(f"{trial.name}, {vehicle.name} {run + 1}: {figures}")
            for time_s, text in record.texts if options.texts else ():
                progress(f"  {time_s:7.1f} s  {text}")
        print_row(trial.name, *map(_worst, records.values()))
    raise SystemExit(failures > 0)


if __name__ == "__main__":
    main()
