"""The main jobs on a made-up landscape: make a map, place photos on it, and follow a low thermal flight.

Usage: python examples/demo.py FOLDER
"""

import csv
import json
import math
import sys
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pyproj import Geod

from mapprep import synthetic
from mapprep.cli.app import app
from mapprep.synthetic import Camera, Ground

SEED = 7
LANDSCAPE_M = (600, 450)
HEIGHT_M, HFOV_DEG = 100.0, 60.0
PHOTOS = 16
WRONG_M = 10.0
LOW_HEIGHT_M, LOW_FRAMES = 70.0, 36  # one a second, at about 10 m/s


@dataclass(frozen=True)
class Photo:
    file: str
    camera: Camera | None  # None: it was taken somewhere else, so the right answer is no fix


def main(folder: Path) -> int:
    if folder.exists() and any(folder.iterdir()) and not (folder / "SYNTHETIC.txt").exists():
        sys.exit(f"{folder} holds other files. Name a new folder for the demo.")
    (folder / "frames").mkdir(parents=True, exist_ok=True)
    notice = (
        "The landscape and the flight are SYNTHETIC: they show the steps, not the accuracy on real ground."
    )
    (folder / "SYNTHETIC.txt").write_text(notice + "\n")
    print(notice, flush=True)

    landscape = synthetic.generate_landscape(SEED, *LANDSCAPE_M)
    landscape.write(folder / "landscape.tif")
    later = synthetic.generate_landscape(SEED, *LANDSCAPE_M, year=1)
    photos, low = fly(folder, later), fly_low(folder, later)

    mapprep(folder, "build-region landscape.tif --out region.zarr --overwrite")
    mapprep(folder, f"verify region.zarr --route route.geojson --camera {HFOV_DEG:g} --height {HEIGHT_M:g}")
    mapprep(folder, "package region.zarr --out mission.zip")
    mapprep(folder, "locate mission.zip frames.csv --out fixes.csv --out flight.kmz")
    mapprep(folder, "locate mission.zip thermal.csv --out thermal-fixes.csv --report thermal.html")
    mapprep(folder, "mosaic mission.zip thermal.csv --out thermal.tif --overwrite")

    fixes, low_fixes = read_fixes(folder / "fixes.csv"), read_fixes(folder / "thermal-fixes.csv")
    low_m = [error_m(photo, low_fixes[photo.file]) for photo in low if photo.file in low_fixes] or [math.inf]
    errors_m = [error_m(photo, fixes[photo.file]) for photo in photos if photo.file in fixes]
    found_m = [error for error in errors_m if error <= WRONG_M]
    wrong, foreign = len(errors_m) - len(found_m), sum(photo.camera is None for photo in photos)
    result = (
        f"{len(found_m)} of {PHOTOS} frames located, median error {np.median(found_m or [math.nan]):.1f} m"
    )
    draw(landscape, photos, fixes, folder, f"Synthetic demo: {result}").save(
        folder / "frames-on-map.jpg", quality=90
    )
    print(f"\n{result}; {wrong} wrong fixes, counting {foreign} frames of another landscape.")
    print(
        f"Low thermal flight: {len(low_m)} of {LOW_FRAMES} frames located, the worst {max(low_m):.1f} m off."
    )
    print(f"See frames-on-map.jpg, flight.kmz, thermal.html and thermal.tif in {folder}")
    is_good = len(found_m) >= 0.75 * PHOTOS and len(low_m) >= 0.75 * LOW_FRAMES
    return 0 if is_good and wrong == 0 and max(low_m) <= WRONG_M else 1


def read_fixes(path: Path) -> dict[str, dict[str, str]]:
    with path.open(newline="") as file:
        return {row["file"]: row for row in csv.DictReader(file) if row["status"] == "fix"}


def fly_low(folder: Path, ground: Ground) -> list[Photo]:
    """Two legs with a thermal camera. Its rows have times, so the frames are followed as one flight."""
    like = Camera(0, 0, LOW_HEIGHT_M, hfov_deg=HFOV_DEG, width_px=320, height_px=256)
    cameras = synthetic.cameras_along(ground, [(300, 620), (700, 620), (900, 380)], LOW_FRAMES, like)
    photos = [Photo(f"frames/thermal-{second:02d}.jpg", camera) for second, camera in enumerate(cameras)]
    with (folder / "thermal.csv").open("w", newline="") as file:
        (table := csv.writer(file)).writerow(
            ["file", "time_s", "height_m", "heading_deg", "pitch_deg", "hfov_deg"]
        )
        for second, (photo, camera) in enumerate(zip(photos, cameras, strict=True)):
            heat = synthetic.as_thermal_frame(synthetic.render_view(ground, camera), second, rule=(3.0, 2.5))
            Image.fromarray(heat).save(folder / photo.file, quality=90)
            table.writerow(
                [photo.file, second, 1.04 * LOW_HEIGHT_M, round(camera.heading_deg + 3), -90, HFOV_DEG]
            )
    return photos


def fly(folder: Path, ground: Ground) -> list[Photo]:
    """An oval, a year after the map. Every fourth frame imitates a thermal camera."""
    random = np.random.default_rng(SEED)
    elsewhere = synthetic.generate_landscape(SEED + 1, *LANDSCAPE_M)
    centre_px = np.array(ground.rgb.shape[1::-1]) / 2
    photos, rows = [], []
    for number in range(PHOTOS + 2):
        turn_rad = 2 * math.pi * number / PHOTOS
        sine, cosine = math.sin(turn_rad), math.cos(turn_rad)
        lat_deg, lon_deg = ground.lat_lon_at(*centre_px * (1 + 0.62 * np.array([sine, -cosine])))
        heading_deg = math.degrees(math.atan2(centre_px[0] * cosine, -centre_px[1] * sine))
        pitch_deg, roll_deg = random.normal((-90, 0), 4)
        camera = Camera(lat_deg, lon_deg, HEIGHT_M, heading_deg, pitch_deg, roll_deg, HFOV_DEG)
        view = synthetic.render_view(ground if number < PHOTOS else elsewhere, camera)
        record = synthetic.as_thermal_frame if number % 4 == 3 else synthetic.as_daylight_photo
        photos.append(Photo(f"frames/{number:02d}.jpg", camera if number < PHOTOS else None))
        Image.fromarray(record(view, number)).save(folder / photos[-1].file, quality=90)
        # What the aircraft believes: a little wrong, and no position at all.
        sensed = random.normal((HEIGHT_M, heading_deg, pitch_deg, roll_deg), (3, 3, 0.5, 0.5))
        rows.append([photos[-1].file, *sensed.round(1), HFOV_DEG])
    with (folder / "frames.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["file", "height_m", "heading_deg", "pitch_deg", "roll_deg", "hfov_deg"], *rows]
        )
    with (folder / "truth.csv").open("w", newline="") as file:
        places = [(one.camera.lat_deg, one.camera.lon_deg) if one.camera else ("", "") for one in photos]
        csv.writer(file).writerows(
            [("file", "lat", "lon"), *((one.file, *place) for one, place in zip(photos, places, strict=True))]
        )
    route = [[photo.camera.lon_deg, photo.camera.lat_deg] for photo in photos if photo.camera]
    (folder / "route.geojson").write_text(json.dumps({"type": "LineString", "coordinates": route}))
    return photos


def mapprep(folder: Path, arguments: str) -> None:
    print(f"\n$ mapprep {arguments}", flush=True)
    with chdir(folder):
        if status := app(arguments.split(), standalone_mode=False):
            sys.exit(status)


def error_m(photo: Photo, fix: dict[str, str]) -> float:
    if photo.camera is None:
        return math.inf
    return Geod(ellps="WGS84").inv(
        photo.camera.lon_deg, photo.camera.lat_deg, float(fix["lon"]), float(fix["lat"])
    )[2]


def draw(
    landscape: Ground, photos: list[Photo], fixes: dict[str, dict[str, str]], folder: Path, title: str
) -> Image.Image:
    """Each located frame lies on the dimmed map where its fix puts it."""
    picture = Image.fromarray((landscape.rgb * 0.6).astype(np.uint8))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(20)

    def pixel(lon_deg: float | str, lat_deg: float | str) -> np.ndarray:
        return landscape.pixels_at(np.array([[lon_deg, lat_deg]], float))[0]

    for name, fix in fixes.items():
        frame = Image.open(folder / name).convert("RGBA")
        width_px = 2 * float(fix["height_m"]) * math.tan(math.radians(HFOV_DEG) / 2) / landscape.transform.a
        frame.thumbnail((width_px, width_px))
        ImageDraw.Draw(frame).rectangle((0, 0, frame.width - 1, frame.height - 1), outline="white", width=2)
        frame = frame.rotate(-float(fix["heading_deg"]), Image.Resampling.BICUBIC, expand=True)
        corner_px = pixel(fix["centre_lon"], fix["centre_lat"]) - np.array(frame.size) / 2
        picture.paste(frame, tuple(corner_px.round().astype(int)), frame)
    route_px = [tuple(pixel(photo.camera.lon_deg, photo.camera.lat_deg)) for photo in photos if photo.camera]
    pen.line(route_px, "yellow", 2)
    for point_px in route_px:
        pen.circle(point_px, 9, outline="yellow", width=2)
    for fix in fixes.values():
        pen.circle(tuple(pixel(fix["lon"], fix["lat"])), 5, "magenta")
    legend = "Yellow: where the camera was. Magenta: its fix."
    pen.text((12, 8), f"{title}\n{legend}", "white", font, stroke_width=2, stroke_fill="black")
    return picture


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
