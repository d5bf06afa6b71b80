"""`mapprep-onboard fly` in real time: a video served as a network camera, and a pymavlink peer on loopback.

Usage: python -m benchmarks.flight [ardupilot|px4]...
The landscape and the flight are synthetic. Run it on an idle computer; it exits with 1 if a check fails.
"""

import csv
import math
import select
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.tables import progress
from mapprep.onboard.frames.video import VideoFile
from tests.onboard.flight import simulation
from tests.onboard.flight.simulation import DURATION_S, OVER_THE_LAKE_S, Aircraft, Autopilot
from tests.onboard.flight.stream import camera_stream

FPS, WIDTH_PX = 15, 640
LATENCY_S = 0.1
CAMERA_CUT_S = 4.0  # the stream is closed, and must be opened again
LEAD_IN_S = 1.0


def main(firmwares: list[str]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder, aircraft = Path(scratch), Aircraft()
        package = simulation.build_package(folder)
        with closing(VideoFile(aircraft.film(folder / "flight.mp4", FPS, WIDTH_PX))) as video:
            pictures = [video.picture_at(time_s) for time_s in video.times_s()]
        passed = [report(name, *fly(package, aircraft, pictures, name, folder / name)) for name in firmwares]
    return 0 if all(passed) else 1


def fly(
    package: Path, aircraft: Aircraft, pictures: list[np.ndarray], firmware: str, logs: Path
) -> tuple[Autopilot, Aircraft, Path]:
    connected, started_s, port = threading.Event(), math.inf, simulation.free_port()

    def now_s() -> float:
        return time.monotonic() - started_s

    def film() -> Iterator[np.ndarray]:
        nonlocal started_s
        if is_first := not connected.is_set():
            started_s = time.monotonic() + LEAD_IN_S
            connected.set()
        for number in range(max(0, math.ceil(now_s() * FPS)), len(pictures)):
            if is_first and number / FPS >= CAMERA_CUT_S:
                return
            time.sleep(max(0.0, number / FPS + LATENCY_S - now_s()))
            yield pictures[number]

    autopilot = Autopilot(aircraft, firmware, port)
    with camera_stream(film) as url, autopilot.socket:
        command = [
            sys.executable,
            "-m",
            "mapprep.onboard",
            "fly",
            package,
            "--video",
            url,
            "--log",
            logs,
            "--send",
        ]
        command += ["--link", f"udpin:127.0.0.1:{port}", "--latency", str(LATENCY_S)]
        command += ["--camera", str(simulation.HFOV_DEG), "--mount", str(simulation.MOUNT_PITCH_DEG)]
        with subprocess.Popen(command, stdout=sys.stderr) as process:
            try:
                if not connected.wait(60):
                    sys.exit("fly never opened the camera")
                for due_s in np.arange(-LEAD_IN_S, DURATION_S, 0.05):
                    while select.select([autopilot.socket], [], [], max(0.0, due_s - now_s()))[0]:
                        autopilot.listen(now_s())
                    autopilot.report(now_s())
            finally:
                process.terminate()
    return autopilot, aircraft, next(logs.iterdir())


def report(firmware: str, autopilot: Autopilot, aircraft: Aircraft, log: Path) -> bool:
    positions = autopilot.positions
    if not positions:
        print(f"{firmware}: FAILED, no position arrived")
        return False
    with (log / "fixes.csv").open(newline="") as file:
        frames = list(csv.DictReader(file))
    fixes_ms = [float(frame["time_ms"]) for frame in frames if frame["status"] == "fix"]
    times_s, errors_m, stated_m, lags_s = np.array(
        [[p.time_s, p.error_m, p.stated_m, p.lag_s] for p in positions]
    ).T
    silence = int(np.argmax(np.diff(times_s)))
    progress(f"\n{firmware}: {len(frames)} frames in {DURATION_S:g} s")
    progress(f"  map fixes           {len(fixes_ms)}, median {np.median(fixes_ms):.0f} ms each")
    slowest_ms, mean_ms = (pick([float(frame["time_ms"]) for frame in frames]) for pick in (max, np.mean))
    progress(f"  all frames          mean {mean_ms:.0f} ms, slowest {slowest_ms:.0f} ms")
    progress(f"  positions received  {len(positions)}")
    progress(f"  longest silence     {times_s[silence]:.1f} to {times_s[silence + 1]:.1f} s")
    progress(f"  error               {spread(errors_m)} m")
    progress(f"  stated error        {spread(stated_m)} m")
    progress(f"  error / stated      {spread(errors_m / stated_m)}")
    progress(f"  lag along the track {spread(lags_s * 1000)} ms")
    progress(f"  told the pilot      {' | '.join(autopilot.texts)}")
    checks = {
        "no wrong position": not any(position.is_wrong for position in positions),
        "no frame over 300 ms": slowest_ms <= 300,
        "no old position": lags_s.max() < 0.25,
        "carried across the lake": times_s[silence + 1] - times_s[silence] < 1,
        "back after the camera cut": ((times_s > CAMERA_CUT_S + 1.2) & (times_s < OVER_THE_LAKE_S[1])).any(),
        "recovered": times_s[-1] > DURATION_S - 1,
    }
    if gaps_s := autopilot.vision_gaps_s:
        speeds = autopilot.of_type("VISION_SPEED_ESTIMATE")
        errors_mps = [math.dist((one.y, one.x), aircraft.velocity_mps(time_s)) for time_s, one in speeds]
        progress(f"  velocity error      {spread(np.array(errors_mps))} m/s")
        progress(f"  gaps  mean {np.mean(gaps_s) * 1000:.0f} ms, most {max(gaps_s) * 1000:.0f} ms")
        checks["steady 5 Hz"] = np.mean(gaps_s) < 0.215 and max(gaps_s) < 0.245
    for name, passed in checks.items():
        progress(f"  {'ok    ' if passed else 'FAILED'} {name}")
    print(
        f"- {firmware}: {len(frames)} frames in {DURATION_S:g} s take {mean_ms:.0f} ms on average and "
        f"at most {slowest_ms:.0f} ms. The worst error is {errors_m.max():.1f} m."
    )
    return all(checks.values())


def spread(values: np.ndarray) -> str:
    return f"median {np.median(values):.1f}, most {values.max():.1f}"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(simulation.FIRMWARES)))
