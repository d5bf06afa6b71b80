"""Files, tile services, catalogues and terrain, turned into pixels and a mask on a grid."""

from mapprep.sources.layer import DownloadEstimate, Pixels
from mapprep.sources.mosaic import Mosaic
from mapprep.sources.opening import open_sources
from mapprep.sources.options import SourceOptions
from mapprep.sources.records import SourceFacts
from mapprep.sources.terrain import TerrainSource, open_terrain

__all__ = [
    "DownloadEstimate",
    "Mosaic",
    "Pixels",
    "SourceFacts",
    "SourceOptions",
    "TerrainSource",
    "open_sources",
    "open_terrain",
]
