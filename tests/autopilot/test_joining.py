from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.logged_flight import HFOV_DEG, SIZE_PX, write_video
from mapprep import Hints, MapprepError, UsageError
from mapprep.autopilot import join, read_log
from mapprep.onboard.frames import Frame, read_frames
from mapprep.onboard.frames.camera import Mount
from mapprep.onboard.store.integrity import ignore_progress
from mapprep.synthetic import Camera, generate_landscape
from tests.autopilot.logs import BOOT_UNIX_S, WRITERS, Flown, write_bin

EVEN_S = [102.3 + 2 * number for number in range(12)]


@pytest.fixture
def joined(tmp_path):
    def run(frames, flown, offset_s=None, places=None, mount=None, suffix=".bin"):
        log = read_log(WRITERS[suffix](tmp_path / f"log{suffix}", flown))
        return join(
            frames, log, mount, offset_s, lambda frame: (places or {}).get(frame.name), ignore_progress
        )

    return run


def photos(times_s, clock_s=-5000.4):
    """Timed to the second, by a clock that is wrong by so much."""
    return [Frame(f"{one}", Path("x"), taken_s=float(int(BOOT_UNIX_S + one + clock_s))) for one in times_s]


@pytest.mark.parametrize("suffix", WRITERS)
def test_photos_get_their_triggers_times_and_from_those_their_hints(joined, suffix):
    times_s, flown = EVEN_S[:4] + EVEN_S[5:], Flown(triggers_s=EVEN_S)
    result = joined(photos(times_s[::-1]), flown, suffix=suffix)
    assert result.times_s[::-1] == pytest.approx(np.subtract(times_s, 100 * (suffix == ".tlog")), abs=1e-3)
    frame, attitude = result.frames[0], Mount().camera_attitude(*flown.angles_deg(EVEN_S[-1]))
    hints = frame.hints
    assert (hints.heading_deg, hints.pitch_deg, hints.roll_deg) == pytest.approx(
        tuple(vars(attitude).values()), abs=0.05
    )
    assert hints.height_above_takeoff_m == pytest.approx(flown.height_m(EVEN_S[-1]), abs=0.01)
    assert frame.gnss_lat_lon_deg == pytest.approx(flown.place(EVEN_S[-1]), abs=1e-6)
    assert hints.prior is None and hints.velocity_mps is None  # GNSS is the truth, and no hint


def test_what_a_photo_knows_of_itself_stands(joined):
    own = Hints(height_m=50, heading_deg=10, pitch_deg=-80, roll_deg=0)
    frames = [replace(frame, hints=own) for frame in photos(EVEN_S)]
    assert joined(frames, Flown(triggers_s=EVEN_S)).frames[3].hints == own


def test_a_logged_gimbal_gives_the_tilt(joined):
    result = joined(photos(EVEN_S), Flown(triggers_s=EVEN_S, gimbal_pitch_deg=-70), suffix=".ulg")
    assert result.frames[3].hints.pitch_deg == pytest.approx(-70, abs=0.01)


def test_part_of_an_even_series_is_ambiguous_until_fixes_or_the_user_settle_it(joined):
    flown, some_s = Flown(triggers_s=EVEN_S), EVEN_S[3:8]
    with pytest.raises(MapprepError, match=r"ambiguous.*--log-offset.*100\.0 to 129\.9 s"):
        joined(photos(some_s), flown)
    places = {f"{one}": flown.place(one) for one in some_s}
    assert joined(photos(some_s), flown, places=places).times_s == pytest.approx(some_s)
    assert joined(photos(some_s), flown, offset_s=108).times_s == pytest.approx(some_s)


def test_without_triggers_fixes_set_the_cameras_clock_right(joined):
    places = {f"{one}": Flown().place(one) for one in EVEN_S}
    assert joined(photos(EVEN_S, 7203), Flown(), places=places).times_s == pytest.approx(EVEN_S, abs=0.1)


def test_without_fixes_either_only_a_clock_that_is_right_in_some_zone_serves(joined):
    result = joined(photos(EVEN_S, 5.5 * 3600), Flown())
    assert result.times_s == pytest.approx(EVEN_S, abs=0.5) and "taken to be right" in result.notes[0]
    assert (result.is_sure, result.frames[0].hints.tilt_sigma_deg) == (False, 6)
    with pytest.raises(MapprepError, match="--log-offset"):
        joined(photos(EVEN_S, 400), Flown())


def test_untimed_photos_need_a_trigger_each(joined):
    frames = [Frame(f"{one}", Path("x")) for one in EVEN_S]
    assert joined(frames, Flown(triggers_s=EVEN_S)).times_s == pytest.approx(EVEN_S)
    with pytest.raises(MapprepError, match="11 photos for 12 triggers"):
        joined(frames[1:], Flown(triggers_s=EVEN_S))


def test_an_offset_must_put_frames_in_the_log_and_be_for_one_recording(joined):
    with pytest.raises(MapprepError, match="no frame falls within"):
        joined(photos(EVEN_S), Flown(), offset_s=900)
    with pytest.raises(UsageError, match="one video"):
        joined([*photos(EVEN_S), Frame("v", Path("v"), time_s=0, source=Path("v"))], Flown(), offset_s=100)


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    ground = generate_landscape(4, 420, 200, gsd_m=0.7, lon_deg=9.0016)

    def frames_of(flown, mount, first_s):
        cameras = (
            Camera(
                *flown.place(t),
                flown.height_m(t),
                *vars(mount.camera_attitude(*flown.angles_deg(t))).values(),
                HFOV_DEG,
                *SIZE_PX,
            )
            for t in np.arange(first_s, first_s + 14, 0.25)
        )
        return read_frames(write_video(tmp_path_factory.mktemp("film") / "a.mp4", ground, cameras, 4))

    return frames_of


@pytest.mark.parametrize("mount", [Mount(), Mount(gimbal=True)])
def test_a_video_is_joined_by_its_motion_which_also_shows_its_mount(joined, film, mount):
    result = joined(film(Flown(), mount, 107.37), Flown())
    assert result.times_s[0] == pytest.approx(107.37, abs=0.1)
    assert (result.frames[9].hints.pitch_deg == pytest.approx(-90, abs=0.01)) == mount.gimbal


def test_steady_flight_does_not_show_the_offset_and_another_flights_log_does_not_fit(joined, film, tmp_path):
    frames = film(steady := Flown(is_steady=True), Mount(), 107.37)
    with pytest.raises(MapprepError, match=r"ambiguous.*--log-offset"):
        joined(frames, steady)
    assert joined(frames, steady, offset_s=107.37).times_s[4] == pytest.approx(108.37)
    with pytest.raises(MapprepError, match="does not move as"):
        join(
            frames,
            read_log(write_bin(tmp_path / "a.bin", Flown())),
            Mount(yaw_deg=180),
            None,
            print,
            ignore_progress,
        )
