"""The flight log: a folder that `mapprep evaluate` replays.

A thread of its own writes it, so that a slow or full card costs the log and never the flight.
"""

import csv
import errno
import io
import itertools
import math
import os
import queue
import shutil
import threading
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ..drafts import check_writable, write_whole
from ..frames.camera import Camera
from ..frames.frame import Frame, Hints
from ..frames.reading import FOLDER_TABLE, TABLE_CAMERA
from ..navigation.fix import Carried, Fix, NoFix
from ..navigation.fixes_table import COLUMNS, LocatedFrame, fixes_row
from .reckoning import PositionEstimate

LEAST_FREE_BYTES = 500_000_000  # left for the system; below this no more pictures are saved
LATENCY_TABLE = "latency.csv"

_JPEG_QUALITY, _JPEG_BYTES_PER_PIXEL = 92, 0.3
_MOST_WAITING_PICTURES = 10
_MOST_WAITING_JOBS = 5_000
_CLOSING_S = 5.0
_HEADERS = {
    FOLDER_TABLE: (
        *("file", "time_s", "height_m", "heading_deg", "pitch_deg", "roll_deg", "tilt_sigma_deg"),
        *("prior_lat", "prior_lon", "prior_radius_m"),
    ),
    "fixes.csv": COLUMNS,
    LATENCY_TABLE: ("latency_s",),
    "truth.csv": ("file", "lat", "lon"),
    "sent.csv": ("time_s", "state", "lat", "lon", "error_m", "east_mps", "north_mps", "transmitted"),
}


class FlightLog:
    """Times are written as seconds since the log was opened."""

    def __init__(
        self, parent: Path, camera: Camera, clock: Callable[[], float], on_event: Callable[[str], None]
    ) -> None:
        self.folder, self._camera = _next_folder(parent), camera
        check_writable(self.folder)
        self._clock, self._started_s, self._on_event = clock, clock(), on_event
        self._numbers = itertools.count()
        self._jobs: queue.Queue[Callable[[], None] | None] = queue.Queue()
        self._picture_slots = threading.Semaphore(_MOST_WAITING_PICTURES)
        self._faults: set[str] = set()
        self.room_minutes = math.inf  # of pictures
        self._attempt(self._make_folder)
        self._writer = threading.Thread(target=self._write_all, name="log", daemon=True)
        self._writer.start()

    @property
    def is_incomplete(self) -> bool:
        return bool(self._faults)

    def frame(
        self,
        grey: np.ndarray | None,
        time_s: float,
        hints: Hints,
        result: Fix | Carried | NoFix,
        took_s: float,
        gnss_lat_lon_deg: tuple[float, float] | None,
    ) -> None:
        """`grey` and `hints` are as the camera and the autopilot gave them, before any correction."""
        name = f"frames/{next(self._numbers):06d}.jpg"
        frame = Frame(name, self.folder / name, hints, time_s - self._started_s, gnss_lat_lon_deg)
        row = fixes_row(LocatedFrame(frame, result, took_s * 1000))
        self._put(partial(self._append, "fixes.csv", [row.get(column) for column in COLUMNS]))
        if grey is not None and self._picture_slots.acquire(blocking=False):
            self._jobs.put(partial(self._save, frame, grey))

    def position(
        self, time_s: float, state: str, estimate: PositionEstimate | None, transmitted: bool
    ) -> None:
        values: list[float | None] = [None] * 5
        if estimate:
            values = [*estimate.lat_lon_deg, estimate.sigma_m, *(estimate.velocity_mps or [None] * 2)]
        self._put(
            partial(self._append, "sent.csv", [time_s - self._started_s, state, *values, int(transmitted)])
        )

    def note_latency(self, latency_s: float) -> None:
        self._put(partial(self._append, LATENCY_TABLE, [float(latency_s)]))

    def measure_room(self, pixels_per_s: float) -> None:
        def measure() -> None:
            free_bytes = max(0, shutil.disk_usage(self._make_folder()).free - LEAST_FREE_BYTES)
            self.room_minutes = free_bytes / (_JPEG_BYTES_PER_PIXEL * pixels_per_s * 60)

        self._put(measure)

    def event(self, text: str) -> None:
        self._put(partial(self._report, f"{self._clock() - self._started_s:8.1f} s  {text}"))

    def close(self) -> None:
        self._jobs.put(None)
        self._writer.join(_CLOSING_S)

    def _put(self, job: Callable[[], None]) -> None:
        if self._jobs.qsize() < _MOST_WAITING_JOBS:
            self._jobs.put(job)

    def _write_all(self) -> None:
        for job in iter(self._jobs.get, None):
            self._attempt(job)

    def _attempt(self, job: Callable[[], object]) -> None:
        try:
            job()
        except OSError as error:
            if (cause := error.strerror or str(error)) not in self._faults:
                self._faults.add(cause)
                self.event(f"The log is incomplete from here: {cause}")

    def _make_folder(self) -> Path:
        if not (self.folder / TABLE_CAMERA).exists():
            (self.folder / "frames").mkdir(parents=True, exist_ok=True)
            write_whole(self.folder / TABLE_CAMERA, self._camera.model_dump_json(indent=2).encode())
        return self.folder

    def _save(self, frame: Frame, grey: np.ndarray) -> None:
        self._picture_slots.release()
        if shutil.disk_usage(self._make_folder()).free < LEAST_FREE_BYTES:
            raise OSError(f"less than {LEAST_FREE_BYTES // 10**6} MB is free, so pictures are not saved")
        jpeg = cv2.imencode(
            ".jpg", np.rint(grey * 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY]
        )
        frame.path.write_bytes(jpeg[1].tobytes())
        hints, prior = frame.hints, frame.hints.prior
        angles_deg = hints.heading_deg, hints.pitch_deg, hints.roll_deg, hints.tilt_sigma_deg
        circle = (prior.lat_deg, prior.lon_deg, prior.radius_m) if prior else (None,) * 3
        self._append(FOLDER_TABLE, [frame.name, frame.time_s, hints.height_m, *angles_deg, *circle])
        if frame.gnss_lat_lon_deg:
            self._append("truth.csv", [frame.name, *frame.gnss_lat_lon_deg])

    def _append(self, name: str, cells: Sequence[object]) -> None:
        """A row in one write, and none rather than a part: a number that is cut short reads as another."""
        row, text = [f"{cell:.7f}" if isinstance(cell, float) else cell for cell in cells], io.StringIO()
        with (self._make_folder() / name).open("ab", buffering=0) as file:
            csv.writer(text).writerows([row] if (end := file.tell()) else [_HEADERS[name], row])
            if file.write(data := text.getvalue().encode(errors="backslashreplace")) < len(data):
                file.truncate(end)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _report(self, line: str) -> None:
        self._on_event(line)
        with (self._make_folder() / "events.txt").open("ab") as file:
            file.write(f"{line}\n".encode(errors="backslashreplace"))


def _next_folder(parent: Path) -> Path:
    """Numbered as well as dated: many companion computers have no clock until they find a network."""
    numbers = [int(path.name[:4]) for path in parent.glob("[0-9][0-9][0-9][0-9]_*")]
    return parent / f"{max(numbers, default=0) + 1:04d}_{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}"
