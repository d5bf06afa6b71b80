"""The camera and the calibration that a package carries beside its map."""

from pydantic import ValidationError

from ..frames.camera import Camera
from ..store.layout import CAMERA_PATH
from ..store.reader import StoredMap
from .calibration import CALIBRATION_PATH, Calibration


def package_camera(stored: StoredMap) -> Camera | None:
    if CAMERA_PATH not in stored.files.manifest.files:
        return None
    try:
        return Camera.model_validate_json(stored.files.read(CAMERA_PATH))
    except ValidationError as error:
        raise stored.files.damaged(CAMERA_PATH, "does not describe a camera") from error


def package_calibration(stored: StoredMap) -> Calibration:
    if CALIBRATION_PATH not in stored.files.manifest.files:
        return Calibration()
    return Calibration.from_bytes(stored.files.read(CALIBRATION_PATH), f"{stored.files.path}'s calibration")
