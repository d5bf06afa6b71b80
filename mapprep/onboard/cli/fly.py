"""`fly`."""

import signal
import sys
import threading
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from . import options
from .display import show

_THREAD_SWITCH_S = 0.001  # so that the matcher cannot hold up the sender or the frames' time stamps


def fly(
    map_path: options.MapArgument,
    video: Annotated[
        str,
        typer.Option(metavar="SOURCE", help=options.VIDEO_HELP),
    ],
    link: Annotated[str, typer.Option(metavar="ADDRESS", help=options.LINK_HELP)],
    send: Annotated[
        bool, typer.Option("--send", help="Send positions. Without it nothing is transmitted.")
    ] = False,
    log: Annotated[Path, typer.Option(metavar="FOLDER", help="Each flight gets a new folder in it.")] = Path(
        "flights"
    ),
    camera: options.CameraOption = None,
    mount: options.MountOption = None,
    calibration: options.CalibrationOption = None,
    latency: Annotated[
        float, typer.Option(metavar="SECONDS", help="From an exposure to its frame's arrival.")
    ] = 0.1,
    carry: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="How long after a map fix a carried position is sent. Default: while it is of use.",
        ),
    ] = None,
    fps: Annotated[float, typer.Option(help="The most frames to locate each second.")] = 10.0,
    sensor_id: options.SensorIdOption = 1,
    system_id: options.SystemIdOption = None,
    simulation: Annotated[
        bool, typer.Option("--simulation", help="Allow --send from a video file, to a simulated autopilot.")
    ] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Serve a live, read-only page.")] = False,
    watch_on: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where. Whoever can reach it sees the camera.")
    ] = "127.0.0.1:8090",
) -> None:
    """Locate live video, log it, and with --send give the autopilot its position."""
    import cv2

    from ..flight.loop import Flight
    from ..flight.settings import FlightSettings
    from ..flight.view import serving
    from ..navigation.navigator import open_navigator

    settings = FlightSettings(
        video=video,
        link=link,
        log_folder=log,
        mount=options.mount_of(mount),
        send=send,
        simulation=simulation,
        latency_s=latency,
        carry_s=carry,
        most_fps=fps,
        sensor_id=sensor_id,
        system_id=system_id,
    )
    stop = threading.Event()
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)  # it warns at each try of a lost camera
    sys.setswitchinterval(_THREAD_SWITCH_S)
    with open_navigator(
        map_path, camera=options.camera_of(camera), calibration=options.calibration_of(calibration), live=True
    ) as navigator:
        flight = Flight(navigator, settings, on_event=lambda line: typer.echo(line, err=True))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())  # set() takes a lock
        with serving(flight, navigator, watch_on) if watch else nullcontext():
            flight.run(stop)
    log_is = "The log is incomplete:" if flight.log.is_incomplete else "The log is"
    show(f"Located {flight.fixes} of {flight.frames} frames. {log_is} {flight.log.folder}")
