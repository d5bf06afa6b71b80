"""What flies. Relative imports only, and neither torch nor GDAL, so it ships alone as `mapprep_onboard`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .errors import DamagedMapError, MapprepError, UsageError
    from .frames import Hints, PositionPrior, load_grey
    from .frames.camera import Camera, Mount
    from .frames.camera_files import resolve_camera
    from .navigation.calibration import Calibration
    from .navigation.fix import Carried, Contradiction, Fix, NoFix
    from .navigation.locating import locate
    from .navigation.navigator import Navigator, open_navigator
else:  # hidden from type checkers, which would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        # On first use: `matching` must import on hosts without pyproj, and --help must be quick.
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(module, __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Calibration",
    "Camera",
    "Carried",
    "Contradiction",
    "DamagedMapError",
    "Fix",
    "Hints",
    "MapprepError",
    "Mount",
    "Navigator",
    "NoFix",
    "PositionPrior",
    "UsageError",
    "load_grey",
    "locate",
    "open_navigator",
    "resolve_camera",
]

_EXPORTS = {
    ".navigation.calibration": ("Calibration",),
    ".errors": ("DamagedMapError", "MapprepError", "UsageError"),
    ".navigation.fix": ("Carried", "Contradiction", "Fix", "NoFix"),
    ".frames": ("Hints", "PositionPrior", "load_grey"),
    ".frames.camera": ("Camera", "Mount"),
    ".frames.camera_files": ("resolve_camera",),
    ".navigation.locating": ("locate",),
    ".navigation.navigator": ("Navigator", "open_navigator"),
}
