"""Offline reference maps for drones that must find their own position."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mapprep.area import AreaOptions
    from mapprep.build.region import build_region
    from mapprep.mission.evaluation.evaluating import evaluate
    from mapprep.mission.export import export
    from mapprep.mission.mosaic.making import mosaic
    from mapprep.mission.package import package
    from mapprep.mission.placing.placing import locate
    from mapprep.mission.verification.conditions import FlightOptions
    from mapprep.mission.verification.verifying import verify_flight
    from mapprep.onboard import (
        Calibration,
        Camera,
        Carried,
        Contradiction,
        DamagedMapError,
        Fix,
        Hints,
        MapprepError,
        Navigator,
        NoFix,
        PositionPrior,
        UsageError,
        load_grey,
        open_navigator,
        resolve_camera,
    )
    from mapprep.onboard.navigation.locator import Locator
    from mapprep.onboard.store.integrity import verify
    from mapprep.onboard.store.reader import open_map
    from mapprep.sources import SourceOptions
else:  # hidden from type checkers, which would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        # On first use, so that `mapprep --help` and the matcher do not pay for GDAL or torch.
        if name in __all__:
            return getattr(import_module(_MODULES.get(name, ".onboard"), __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "AreaOptions",
    "Calibration",
    "Camera",
    "Carried",
    "Contradiction",
    "DamagedMapError",
    "Fix",
    "FlightOptions",
    "Hints",
    "Locator",
    "MapprepError",
    "Navigator",
    "NoFix",
    "PositionPrior",
    "SourceOptions",
    "UsageError",
    "build_region",
    "evaluate",
    "export",
    "load_grey",
    "locate",
    "mosaic",
    "open_map",
    "open_navigator",
    "package",
    "resolve_camera",
    "verify",
    "verify_flight",
]

_MODULES = {
    "AreaOptions": ".area",
    "FlightOptions": ".mission.verification.conditions",
    "Locator": ".onboard.navigation.locator",
    "SourceOptions": ".sources",
    "build_region": ".build.region",
    "evaluate": ".mission.evaluation.evaluating",
    "export": ".mission.export",
    "locate": ".mission.placing.placing",
    "mosaic": ".mission.mosaic.making",
    "open_map": ".onboard.store.reader",
    "package": ".mission.package",
    "verify": ".onboard.store.integrity",
    "verify_flight": ".mission.verification.verifying",
}
