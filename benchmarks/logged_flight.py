"""A video of an ArduPilot flight, joined to its log: the clocks' offset, and the faults of its receiver.

    python -m benchmarks.logged_flight

The log is samples/logs/copter.bin.xz in MAPPREP_DATA. The video is rendered from its true poses, over made-up
ground a year older than the map.
"""

import lzma
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from pymavlink import DFReader

import mapprep
from benchmarks.real_sites import DATA
from benchmarks.tables import progress
from mapprep.autopilot import join, read_log
from mapprep.mission.evaluation import account
from mapprep.onboard.frames import FrameDefaults, read_frames
from mapprep.onboard.frames.camera import Mount
from mapprep.onboard.store.integrity import ignore_progress
from mapprep.synthetic import Camera, Ground, as_daylight_photo, generate_landscape, render_view

HFOV_DEG, SIZE_PX = 60.0, (320, 240)


def write_video(path: Path, ground: Ground, cameras: Iterable[Camera], fps: float) -> Path:
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), fps, SIZE_PX)
    for camera in cameras:
        writer.write(as_daylight_photo(render_view(ground, camera), 0)[..., ::-1].copy())
    writer.release()
    return path


@dataclass(frozen=True)
class Copter:
    log: Path
    poses: np.ndarray  # (n, 7): time, latitude, longitude, height, yaw, pitch and roll

    @classmethod
    def unpacked(cls, folder: Path) -> "Copter":
        log, rows = folder / "copter.bin", []
        log.write_bytes(lzma.decompress((DATA / "samples/logs/copter.bin.xz").read_bytes()))
        with DFReader.DFReader_binary(str(log)) as reader:
            while true := reader.recv_match(type="SIM"):
                rows.append(
                    (true.TimeUS / 1e6, true.Lat, true.Lng, true.Alt, true.Yaw, true.Pitch, true.Roll)
                )
        return cls(log, np.array(rows) - (0, 0, 0, rows[0][3] - 0.3, 0, 0, 0))

    def ground(self, year: int) -> Ground:
        lat_deg, lon_deg = (self.poses[0, 1:3] + self.poses[-1, 1:3]) / 2
        return generate_landscape(7, 900, 260, gsd_m=0.6, lat_deg=lat_deg, lon_deg=lon_deg, year=year)

    def film(self, ground: Ground, mount: Mount, first_s: float, last_s: float, fps: float = 5) -> Path:
        def camera(time_s: float) -> Camera:
            *place, yaw, pitch, roll = (np.interp(time_s, self.poses[:, 0], one) for one in self.poses.T[1:])
            angles_deg = vars(mount.camera_attitude(yaw, pitch, roll)).values()
            return Camera(*place, *angles_deg, HFOV_DEG, *SIZE_PX)

        return write_video(
            self.log.with_name("flight.mp4"), ground, map(camera, np.arange(first_s, last_s, 1 / fps)), fps
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        copter = Copter.unpacked(Path(scratch))
        seen, log = copter.ground(year=1), read_log(copter.log)
        for name, mount in (("A fixed camera", Mount()), ("A gimbal", Mount(gimbal=True))):
            found = []
            for span_s in ((35.61, 150), (78.37, 112), (120.13, 150)):
                frames = read_frames(copter.film(seen, mount, *span_s))
                try:
                    joined = join(frames, log, None, None, lambda frame: None, ignore_progress)
                    found.append(f"{joined.times_s[0] - span_s[0]:+.2f} s")
                except mapprep.MapprepError as error:
                    progress(error)
                    found.append("asks for the offset")
            print(f"- {name}: {', '.join(found)}.", flush=True)
        copter.ground(year=0).write(source := Path(scratch, "map.tif"))
        region = mapprep.build_region(source, Path(scratch, "map.zarr")).path
        video, defaults = copter.film(seen, Mount(), 78.37, 150), FrameDefaults(hfov_deg=HFOV_DEG)
        result = mapprep.evaluate(region, video, autopilot_log=copter.log, defaults=defaults)
        progress(account.headline(result), *result.notes)
        print(*(f"- {dispute}" for dispute in result.disputes), sep="\n")


if __name__ == "__main__":
    main()
