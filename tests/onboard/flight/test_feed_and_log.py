import itertools
import os
import threading
import time
from contextlib import contextmanager, suppress
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from mapprep.onboard import Hints, NoFix, UsageError, resolve_camera
from mapprep.onboard.flight import log as log_module
from mapprep.onboard.flight.feed import Backlog, Feed
from mapprep.onboard.flight.log import FlightLog
from mapprep.onboard.flight.stillness import Stillness
from mapprep.onboard.flight.timing import Travelled
from mapprep.onboard.frames.camera import Lens
from tests.onboard.flight.stream import camera_stream
from tests.onboard.flight.talking import eventually


def picture(brightness, seed):
    return (
        np.random.default_rng(seed)
        .integers(brightness - 20, brightness + 20, (72, 96, 1), np.uint8)
        .repeat(3, 2)
    )


@contextmanager
def running(feed):
    stop = threading.Event()
    thread = threading.Thread(target=feed.run, args=(stop,))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_only_the_newest_frame_is_taken_and_only_once():
    feed = Feed("/dev/video63", 0.1, print)
    for number in range(3):
        feed.put(picture(100, number), arrival_s=number)
    feed.put(picture(100, 2), arrival_s=3)
    assert feed.take(0).time_s == 1.9
    assert feed.take(0) is None
    assert feed.is_live(3) and not feed.is_live(4)


@pytest.mark.parametrize(
    ("waits_ms", "fresh"),
    [
        ([0, 0, 0, 0, 20, 0, 0, 0, 0, 30, 30, 30, 30], "...........++"),  # a slow reader is not a wait
        ([30, 30, 30, 1200, 0, 0, 30, 30, 30], "..+.....+"),  # the frame that ends a stall is old
        ([60, 0, 60, 0, 60, 0, 60], "....+.+"),  # delivered in pairs
        ([1000] * 5, "...++"),  # a slow camera
    ],
)
def test_frames_that_sat_in_a_queue_are_passed_over(waits_ms, fresh):
    backlog = Backlog()
    assert "".join(".+"[backlog.is_fresh(wait_ms / 1000)] for wait_ms in waits_ms) == fresh


def test_a_stream_is_opened_again_and_its_password_is_not_logged():
    connections, events, first_was_seen = itertools.count(), [], threading.Event()

    def pictures():
        is_first = next(connections) == 0
        for seed in itertools.count():
            if is_first and first_was_seen.is_set():
                return
            time.sleep(0.04)
            yield picture(60 if is_first else 180, seed)

    with camera_stream(pictures) as url:
        feed = Feed(url.replace("//", "//pilot:se@cret@") + "?key=secret", 0, events.append)
        with running(feed):
            assert eventually(lambda: feed.take(0)).picture.mean() == pytest.approx(60, abs=3)
            first_was_seen.set()
            eventually(lambda: (shot := feed.take(0)) and shot.picture.mean() > 170)
    assert events[0] == f"The camera {url.removesuffix('/camera.mjpg')} gives no pictures; trying again."


def test_frames_come_through_a_named_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "camera")
    feed, stop = Feed(str(path), 0, print), threading.Event()
    threading.Thread(target=feed.run, args=(stop,), daemon=True).start()
    with suppress(BrokenPipeError), path.open("wb", buffering=0) as pipe:
        for seed in range(3000):
            pipe.write(cv2.imencode(".jpg", cv2.resize(picture(60, seed), (320, 240)))[1].tobytes())
            if shot := feed.take(0.03):
                stop.set()
                break
    assert shot.picture.shape == (240, 320, 3) and shot.picture.mean() == pytest.approx(60, abs=3)


@pytest.mark.parametrize(
    ("camera", "size_px"),
    [
        (resolve_camera("pi-camera-3"), [1280, 720]),
        (resolve_camera("flir-boson-640-50"), [640, 512]),
        (resolve_camera("60"), []),
        (
            resolve_camera("60").model_copy(
                update={"lens": Lens(width_px=1920, height_px=1080, fx=900, fy=900, cx=960, cy=540)}
            ),
            [1920, 1080],
        ),
    ],
)
def test_a_v4l2_camera_is_asked_for_its_calibrated_size_or_its_presets_shape(monkeypatch, camera, size_px):
    capture, stop = Mock(isOpened=lambda: stop.set()), threading.Event()
    monkeypatch.setattr(cv2, "VideoCapture", lambda *arguments: capture)
    Feed("/dev/video63", 0, print, camera).run(stop)
    sides = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
    assert [call.args for call in capture.set.call_args_list] == list(zip(sides, size_px, strict=False))


def test_a_noisy_picture_that_stays_put_while_the_aircraft_moves_is_frozen(aircraft):
    ground = aircraft.picture(0, 640)[..., 1] / np.float32(255)
    stillness, random = Stillness(60), np.random.default_rng(0)

    def is_frozen(roll_deg, shown_deg, flown_m=0):
        view = np.roll(ground, round(10 * shown_deg), axis=1) + random.normal(0, 0.03, ground.shape)
        hints, travel = Hints(100, pitch_deg=-90, roll_deg=roll_deg), Travelled((flown_m, 0), (0, 0), 0)
        return stillness.is_frozen(np.float32(view), hints, travel)

    assert not any(is_frozen(one, one) for one in (0, 0, 0, 0.5, 1, 1.5, 2, 2.5, 3, 6))
    assert [is_frozen(one, 6) for one in (6, 7, 9, 6)] == [False, False, True, True]
    assert [is_frozen(9, 9, flown_m) for flown_m in (0, 2, 5)] == [False, False, True]  # as on a gimbal


def test_a_missing_device_is_waited_for_but_a_missing_file_is_not():
    events = []
    with running(Feed("/dev/v4l/by-id/no-such-camera", 0, events.append)):
        assert "trying again" in eventually(lambda: events)[0]
    with pytest.raises(UsageError, match="video file that exists"):
        Feed("fligth.mp4", 0, print)


def test_flights_never_share_a_log_and_a_full_disk_stops_only_the_pictures(tmp_path, monkeypatch):
    monkeypatch.setattr(log_module, "LEAST_FREE_BYTES", 10**18)
    events = []
    logs = [FlightLog(tmp_path, resolve_camera("60"), lambda: 0.0, events.append) for _ in range(2)]
    for time_s in range(3):
        logs[1].frame(np.zeros((8, 8), np.float32), time_s, Hints(), NoFix("blank"), 0.1, None)
    eventually(lambda: events)
    for log in logs:
        log.close()
    assert [log.folder.name[:4] for log in logs] == ["0001", "0002"]
    assert len((logs[1].folder / "fixes.csv").read_text().splitlines()) == 4
    assert list((logs[1].folder / "frames").iterdir()) == []
    assert len(events) == 1 and "pictures are not saved" in events[0]
