"""Each kind of picture that a camera saves gives the same place."""

import math

import cv2
import numpy as np
import pytest

from mapprep import synthetic
from mapprep.onboard import Fix, Hints, load_grey, open_navigator, resolve_camera
from mapprep.onboard.frames.camera import Camera, Lens
from tests.onboard.flight.simulation import HEIGHT_M

TIME_S = 2.0
THERMAL_FORMS = {
    "white-hot.jpg": lambda heat: heat,
    "black-hot.jpg": lambda heat: 255 - heat,
    "counts.tif": lambda heat: heat.astype(np.uint16) * 2 + 7400,
    "celsius.tif": lambda heat: heat / np.float32(20) - 4,
    "ironbow.jpg": lambda heat: cv2.applyColorMap(heat, cv2.COLORMAP_INFERNO),
    "rainbow.jpg": lambda heat: cv2.applyColorMap(heat, cv2.COLORMAP_JET),
}


def error_m(aircraft, fix):
    assert isinstance(fix, Fix), fix
    return math.hypot(*aircraft.offset_m(TIME_S, fix.lat_deg, fix.lon_deg))


@pytest.mark.parametrize("name", THERMAL_FORMS)
def test_thermal_files(package, aircraft, tmp_path, name):
    camera = synthetic.Camera(*aircraft.lat_lon(TIME_S), HEIGHT_M, 40, -90, 0, 60, 320, 256)
    heat = synthetic.as_thermal_frame(synthetic.render_view(aircraft.ground, camera), seed=1)
    cv2.imwrite(str(tmp_path / name), THERMAL_FORMS[name](heat))
    with open_navigator(package, camera=resolve_camera("60", mount="gimbal")) as navigator:
        assert (
            error_m(aircraft, navigator.locate(load_grey(tmp_path / name), Hints(HEIGHT_M, heading_deg=40)))
            < 2
        )


def test_a_distorting_lens_thirty_degrees_off_nadir(package, aircraft, tmp_path):
    lens = Lens(
        width_px=320, height_px=240, fx=300, fy=300, cx=176, cy=108, distortion=(-0.28, 0.08, 0, 0, 0)
    )
    (tmp_path / "camera.json").write_text(Camera(name="own", hfov_deg=60, lens=lens).model_dump_json())
    pinhole = synthetic.Camera(*aircraft.lat_lon(TIME_S), HEIGHT_M, 90, -63, 13, 90, 600, 450)
    matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
    pixels = np.indices((240, 320), np.float32)[::-1].reshape(2, -1).T[:, None]
    rays = cv2.undistortPoints(np.ascontiguousarray(pixels), matrix, np.array(lens.distortion)).reshape(
        240, 320, 2
    )
    lookup = (rays * 300 + (299.5, 224.5)).astype(np.float32)
    picture = cv2.remap(synthetic.render_view(aircraft.ground, pinhole), lookup, None, cv2.INTER_LINEAR)
    hints = Hints(HEIGHT_M, heading_deg=90, pitch_deg=-63, roll_deg=13)
    with open_navigator(package, camera=resolve_camera(tmp_path / "camera.json")) as navigator:
        assert error_m(aircraft, navigator.locate(picture, hints)) < 1.5
