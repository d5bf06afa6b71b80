"""Each maker's tags, in pictures made here with the structure of the real ones."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from pytest import approx

from mapprep.onboard.frames import Hints, read_frames
from tests.damage import damaged

DJI_THERMAL = {"Make": "DJI", "FocalLengthIn35mmFilm": 40, "FocalLength": 9.1}
DEWARP = 'd:DewarpFlag="{}" d:DewarpData=" 2018-09-07;3657.0,3657.0,-4.0,23.0,-0.2671,0.112,0.0,0.0,-0.0332"'
SKYDIO = {
    "VehicleOrientationNED": (1, -3, 2),
    "CameraOrientationNED": (0, -59.7, 0.1),
    "VehicleOrientationFLU": (1, 3, 95),
    "CameraOrientationFLU": (0, 59.7, 96.4),
}


@pytest.fixture(scope="module")
def frame_of(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("makers")

    def read(xmp="", size=(64, 48), **tags):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[tag]: value for tag, value in tags.items()})
        packet = f"<rdf:Description {xmp} </rdf:Description>".encode()
        Image.fromarray(np.zeros(size[::-1], np.uint8)).save(tmp_path / "a.jpg", exif=exif, xmp=packet)
        return read_frames(tmp_path / "a.jpg")[0]

    return read


def elements(prefix, **numbers):
    return "".join(f"<{prefix}:{name}>{value}</{prefix}:{name}>" for name, value in numbers.items())


def angles(frame):
    return frame.hints.heading_deg, frame.hints.pitch_deg


@pytest.mark.parametrize(("model", "hfov_deg"), [("M30T", 45.8), ("ZH20N", 16.0), ("M9T", None)])
def test_a_thermal_zoom_counts_only_where_it_is_known_to(frame_of, model, hfov_deg):
    frame = frame_of(size=(960, 768), Model=model, DigitalZoomRatio=3.01, **DJI_THERMAL)
    assert frame.hints.hfov_deg == approx(hfov_deg, abs=0.1)


@pytest.mark.parametrize(("make", "hfov_deg"), [("FLIR", 45.4), ("Other", None)])
def test_flir_gives_its_sensors_width_as_a_resolution(frame_of, make, hfov_deg):
    tags = {"FocalLength": 13.0, "FocalPlaneXResolution": 10.88, "FocalPlaneResolutionUnit": 4}
    assert frame_of(size=(640, 512), Make=make, **tags).hints.hfov_deg == approx(hfov_deg, abs=0.1)


def test_a_resolution_that_a_resizer_left_behind_gives_no_angle(frame_of):
    tags = {"FocalLength": 16.0, "FocalPlaneXResolution": 6000 / 2.35, "FocalPlaneResolutionUnit": 3}
    assert frame_of(size=(60, 40), ExifImageWidth=6000, ExifImageHeight=4000, **tags).hints.hfov_deg
    assert not frame_of(size=(60, 40), ExifImageWidth=3000, ExifImageHeight=2000, **tags).hints.hfov_deg


def test_a_cut_from_a_fisheye_gives_only_its_heading(frame_of):
    xmp = elements("Camera", Yaw=19, Pitch=2.05, Roll=0)
    assert frame_of(xmp, Make="PARROT", Model="Disco", FocalLengthIn35mmFilm=16).hints == Hints(
        heading_deg=19
    )
    assert frame_of(FocalLengthIn35mmFilm=6).hints == Hints()


def test_micasense_writes_radians(frame_of):
    frame = frame_of(elements("DLS", Yaw=math.radians(-105), Pitch=math.radians(2.4), Roll="-2.6e-05"))
    assert angles(frame) == approx((255, -87.6), abs=0.01)


def test_parrots_gimbal(frame_of):
    numbers = {"DroneYawDegree": -65, "CameraRollDegree": 0, "CameraPitchDegree": -75, "CameraYawDegree": -11}
    frame = frame_of(elements("drone-parrot", **numbers) + elements("Camera", Yaw=-11, Pitch=15, Roll=0))
    assert (*angles(frame), *frame.hints.other_headings_deg) == approx((349, -75, 295))


def test_teals_camera_turns_with_its_platform(frame_of):
    camera = {
        "CameraYaw": "0/100",
        "CameraPitch": "-7500/100",
        "CameraRoll": 0,
        "CameraHorizontalFOV": "63/2",
    }
    frame = frame_of(elements("exif", PlatformYaw=319, PlatformPitch=-3, PlatformRoll=0, **camera))
    assert (*angles(frame), frame.hints.hfov_deg) == approx((319, -78, 31.5))
    assert frame.hints.tilt_sigma_deg > 3


@pytest.mark.parametrize("as_attributes", [True, False])
def test_skydio_has_four_sets_of_angles(frame_of, as_attributes):
    def structure(name, roll, pitch, yaw):
        if as_attributes:
            return f'<s:{name} s:Roll="{roll}" s:Pitch="{pitch}" s:Yaw="{yaw}"/>'
        return (
            f'<s:{name} rdf:parseType="Resource">{elements("s", Roll=roll, Pitch=pitch, Yaw=yaw)}</s:{name}>'
        )

    written = [structure(name, *values) for name, values in SKYDIO.items()]
    assert angles(frame_of("".join(written), Make="Skydio")) == approx((0.1, -59.7))
    assert frame_of(written[-1], Make="Skydio").hints == Hints()


def test_an_unknown_makers_tilt_is_wide_or_unknown(frame_of):
    tilted, down = (elements("Camera", Yaw=77, Pitch=pitch, Roll=0) for pitch in (10, -40))
    assert frame_of(tilted, Make="FLIR").hints.tilt_sigma_deg is None
    assert frame_of(tilted, Make="Acme").hints.tilt_sigma_deg == 6
    assert frame_of(down, Make="Acme").hints == Hints(heading_deg=77)


@pytest.mark.parametrize(
    ("declared_px", "xmp", "has_lens"),
    [
        (5472, DEWARP.format(0), True),
        (5472, DEWARP.format(1), False),
        (912, DEWARP.format(0), False),
        (912, DEWARP.format(0) + ' d:CalibratedOpticalCenterX="2736"', True),
    ],
)
def test_djis_lens_calibration_is_used_in_the_originals_pixels(frame_of, declared_px, xmp, has_lens):
    size = {"ExifImageWidth": declared_px, "ExifImageHeight": declared_px * 2 // 3}
    frame = frame_of(xmp, (912, 608), FocalLengthIn35mmFilm=24, **size)
    assert frame.hints.is_calibrated == bool(frame.lens) == has_lens
    if has_lens:
        assert (frame.lens.width_px, frame.lens.cx, frame.lens.cy) == (5472, 2731.5, 1846.5)


PACKETS = [
    DEWARP.format(0) + ' d:CalibratedOpticalCenterX="2736" d:RelativeAltitude="+80.5" d:GpsLatitude="47.1"',
    elements("d", GimbalYawDegree=10, GimbalPitchDegree=-80, GimbalRollDegree=0, FlightYawDegree=40),
    elements("DLS", Yaw=1, Pitch=0.1, Roll=0.1) + elements("d", GpsLatitude=47, GpsLongitude=8),
    elements("s", Heading=10, PitchAngle=5, RollAngle=2, Height=90, CameraHorizontalFOV="63/2"),
    elements("e", PlatformYaw=3, PlatformPitch=3, PlatformRoll=1, CameraYaw=1, CameraPitch=-75, CameraRoll=1),
]
OPTICS = "FocalLength", "FocalLengthIn35mmFilm", "FocalPlaneXResolution", "FocalPlaneResolutionUnit"


@pytest.mark.filterwarnings("error")
@given(
    xmp=st.sampled_from(PACKETS).flatmap(damaged),
    make=st.sampled_from(["DJI", "FLIR", "Acme"]),
    tags=st.dictionaries(
        st.sampled_from([*OPTICS, "DigitalZoomRatio", "ExifImageWidth", "ExifImageHeight"]),
        st.sampled_from([0, 2, 4, 24, 48, 64, 5472, 65535]),
    ),
)
def test_damaged_tags_give_sound_hints_or_none(frame_of, xmp, make, tags):
    frame = frame_of(xmp, Make=make, **tags)
    hints, (lat_deg, lon_deg) = frame.hints, frame.gnss_lat_lon_deg or (0, 0)
    assert abs(lat_deg) <= 90 and abs(lon_deg) <= 180 and 0 < (hints.hfov_deg or 1) <= 120.001
    assert all(0 <= one <= 360 for one in (hints.heading_deg or 0, *hints.other_headings_deg))
    assert abs(hints.pitch_deg or 0) <= 180 and abs(hints.roll_deg or 0) <= 180
    assert math.isfinite(hints.height_above_takeoff_m or 0)
