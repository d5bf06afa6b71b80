"""The options that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from ..frames.camera import Camera, Mount
    from ..navigation.calibration import Calibration

MapArgument = Annotated[Path, typer.Argument(metavar="MAP", help="A region or a mission package.")]
FramesArgument = Annotated[
    list[Path],
    typer.Argument(metavar="FRAMES...", help="Pictures, a folder, a video, a table or a flight log."),
]
CameraOption = Annotated[
    str | None,
    typer.Option(
        metavar="PRESET|DEGREES|FILE",
        help="A preset such as dji-m3t-thermal, a horizontal field of view, or an OpenCV calibration file. "
        "Default: the package's.",
    ),
]
MountOption = Annotated[
    str | None,
    typer.Option(
        metavar="[gimbal,]PITCH[,YAW[,ROLL]]",
        help="Where the camera points on a level aircraft; -90 is straight down. Default: the package's.",
    ),
]
CalibrationOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Corrections saved by mapprep evaluate. Default: the package's."),
]
MethodOption = Annotated[
    Literal["dense", "lfe", "fim-jff"],
    typer.Option(help="Dense correlation, or keypoints (lfe, fim-jff), which find fewer frames."),
]
HeightOption = Annotated[
    float | None, typer.Option(metavar="METRES", help="Height above the ground, for frames without one.")
]
HfovOption = Annotated[
    float | None, typer.Option(metavar="DEGREES", help="Horizontal field of view, for frames without one.")
]
TakeoffElevationOption = Annotated[
    float | None,
    typer.Option(metavar="METRES", help="Elevation of the take-off point, for a map with terrain."),
]
GpsPriorOption = Annotated[
    float | None,
    typer.Option(metavar="METRES", help="Search only this near each frame's GPS tag (else it is ignored)."),
]
FpsOption = Annotated[float, typer.Option(help="How many of a video's frames to use each second.")]
CausalOption = Annotated[
    bool, typer.Option("--causal", help="Give each row only what earlier rows showed, as in flight.")
]
SensorIdOption = Annotated[int, typer.Option(help="PX4's EKF2_AGP0_ID.")]
SystemIdOption = Annotated[int | None, typer.Option(help="The aircraft, on a link that carries several.")]
VIDEO_HELP = "A device (/dev/video0), a stream (rtsp://...), a pipe (- is standard input) or a video file."
LINK_HELP = "The autopilot: /dev/ttyAMA0,921600, udpin:HOST:PORT, udpout:HOST:PORT or tcp:HOST:PORT."


def camera_of(option: str | None) -> "Camera | None":
    from ..frames.camera_files import resolve_camera

    return None if option is None else resolve_camera(option)


def mount_of(option: str | None) -> "Mount | None":
    from ..frames.camera_files import parse_mount

    return None if option is None else parse_mount(option)


def calibration_of(option: Path | None) -> "Calibration | None":
    from ..navigation.calibration import Calibration

    return None if option is None else Calibration.read(option)
