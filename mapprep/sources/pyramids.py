"""Tile pyramids on disk: MBTiles, GeoPackages, and folders of ZOOM/X/Y pictures."""

import math
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import mercantile
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mapprep.sources.errors import SourceError
from mapprep.sources.files import LocalFile, read_text
from mapprep.sources.layer import digest_of
from mapprep.sources.unpacking import drafted
from mapprep.sources.web.tile_pictures import FLAT_WITHIN, decode_tile

PYRAMID_SUFFIXES = frozenset({".mbtiles", ".gpkg"})
# A level beyond both is a backdrop, and no imagery to match on.
MOST_COARSER = 8  # times the finest pixel
LEAST_ZOOM = 16  # of Web Mercator: 2.4 m at the equator

_CELLS = 16  # across a tile
_TILE = re.compile(r"(\d\d?)/(\d{1,9})/(\d{1,9})\.(png|jpe?g|webp)", re.IGNORECASE)
_ROW_ORDERS = {  # what the programs that cut tiles leave beside them; a group matches for TMS
    "tilemapresource.xml": r"(<TileMap)",
    "metadata.json": r'"scheme"\s*:\s*"(?:(tms)|xyz)"',
    "leaflet.html": r"tms\s*:\s*(?:(true|1)|false|0)",
}

Tile = tuple[int, int, int]  # zoom, column and row


def levels_of(file: LocalFile) -> list[LocalFile]:
    """The file, whose finest level is read; then each coarser level that has ground which the finer lack."""
    try:
        with closing(sqlite3.connect(f"{file.path.as_uri()}?mode=ro", uri=True)) as database:
            finest, *coarser = _levels(database, file)
            kept = [finest]
            for level in coarser:
                kept += [level] * _adds_ground(level, kept, file.path.suffix.lower() == ".mbtiles")
    except (sqlite3.Error, TypeError, ValueError):  # opening it will say what is wrong
        return [file]
    return [file, *(replace(file, zoom=level.zoom) for level in kept[1:])]


@dataclass(frozen=True)
class _PyramidLevel:
    zoom: int
    span: float  # a tile's width
    tiles: list[tuple[int, int]]  # columns and rows
    picture: Callable[[int, int], bytes]


def _levels(database: sqlite3.Connection, file: LocalFile) -> Iterator[_PyramidLevel]:
    """Finest first."""
    if is_mercator := file.path.suffix.lower() == ".mbtiles":
        table = "tiles"
        spans = [(zoom, 0.5**zoom) for (zoom,) in database.execute("SELECT DISTINCT zoom_level FROM tiles")]
    else:
        table = file.table or database.execute("SELECT table_name FROM gpkg_tile_matrix_set").fetchone()[0]
        query = "SELECT zoom_level, pixel_x_size * tile_width FROM gpkg_tile_matrix WHERE table_name = ?"
        spans = database.execute(query, (table,)).fetchall()
    of_zoom, finest = 'FROM "{}" WHERE zoom_level = ?'.format(table.replace('"', '""')), 0.0

    def picture(*tile: int) -> bytes:
        query = f"SELECT tile_data {of_zoom} AND tile_column = ? AND tile_row = ?"
        return database.execute(query, tile).fetchone()[0]

    for zoom, span in sorted(spans, key=lambda level: level[1]):
        if finest and _is_backdrop(span / finest, zoom if is_mercator else 0):
            return
        if span > 0 and (
            tiles := database.execute(f"SELECT tile_column, tile_row {of_zoom}", (zoom,)).fetchall()
        ):
            finest = finest or span
            yield _PyramidLevel(zoom, span, tiles, partial(picture, zoom))


def _is_backdrop(times_finest: float, zoom: int) -> bool:
    return times_finest > MOST_COARSER * 1.01 and zoom < LEAST_ZOOM


def _adds_ground(level: _PyramidLevel, finer: list[_PyramidLevel], counts_from_south: bool) -> bool:
    """Whether some cell of its tiles shows imagery, and lies under no finer tile."""
    covered = {tile: np.zeros((_CELLS, _CELLS), bool) for tile in level.tiles}
    for one in finer:
        side = one.span / level.span * _CELLS
        for column, row in one.tiles:
            (x, left), (y, top) = (divmod(int(index * side + 1e-6), _CELLS) for index in (column, row))
            if (x, y) in covered:
                covered[x, y][top : top + math.ceil(side), left : left + math.ceil(side)] = True
    for tile, cells in covered.items():
        if not cells.all() and (rgba := decode_tile(level.picture(*tile))) is not None:
            pixels = cv2.resize(rgba, (_CELLS * 16,) * 2, interpolation=cv2.INTER_NEAREST)
            parts = pixels[:: -1 if counts_from_south else 1].reshape(_CELLS, 16, _CELLS, 16, 4)
            shows = (parts[..., 3].min(axis=(1, 3)) > 127) & (parts[..., 1].std(axis=(1, 3)) > FLAT_WITHIN)
            if (shows & ~cells).any():
                return True
    return False


def tiles_in(folder: Path) -> dict[Tile, Path]:
    """Empty unless it is the top of a tile pyramid. Pictures filed by year, month and day are none."""
    tiles = {}
    for zoom_folder in (one for one in folder.iterdir() if re.fullmatch(r"\d\d?", one.name)):
        for path in zoom_folder.glob("*/*"):
            if found := _TILE.fullmatch(path.relative_to(folder).as_posix()):
                tiles[int(found[1]), int(found[2]), int(found[3])] = path
    is_pyramid = all(zoom <= 30 and max(x, y) < 2**zoom for zoom, x, y in tiles)
    return tiles if is_pyramid else {}


def as_mbtiles(folder: Path, area: BaseGeometry | None, cache: Path) -> Path:
    """A copy in the cache, so that every pyramid is read in one way."""
    finest = max(tiles := tiles_in(folder))[0]
    tiles = {tile: path for tile, path in tiles.items() if not _is_backdrop(2 ** (finest - tile[0]), tile[0])}
    if not _counts_from_south(folder, tiles, area):
        tiles = {(zoom, x, 2**zoom - 1 - y): path for (zoom, x, y), path in tiles.items()}
    versions = [
        (tile, (stat := path.stat()).st_size, stat.st_mtime_ns) for tile, path in sorted(tiles.items())
    ]
    copy = (
        cache / "unpacked" / digest_of(folder.resolve(), versions)[:32] / f"{folder.resolve().name}.mbtiles"
    )
    if not copy.exists():
        bounds = ",".join(map(str, _ground(tiles, from_south=True).bounds))
        with drafted(copy.parent) as draft, closing(sqlite3.connect(draft / copy.name)) as database, database:
            database.execute("CREATE TABLE metadata (name TEXT, value TEXT)")
            database.execute(
                "CREATE TABLE tiles (zoom_level INT, tile_column INT, tile_row INT, tile_data BLOB, "
                "PRIMARY KEY (zoom_level, tile_column, tile_row))"
            )
            database.executemany(
                "INSERT INTO metadata VALUES (?, ?)", [("format", "png"), ("bounds", bounds)]
            )
            rows = ((*tile, path.read_bytes()) for tile, path in sorted(tiles.items()))
            database.executemany("INSERT INTO tiles VALUES (?, ?, ?, ?)", rows)
    return copy


def _counts_from_south(folder: Path, tiles: dict[Tile, Path], area: BaseGeometry | None) -> bool:
    """TMS and XYZ name the same tile in opposite hemispheres, so this is never guessed."""
    notes = {name: read_text(folder / name) for name in _ROW_ORDERS if (folder / name).is_file()}
    if other := re.search(r'profile"?\s*[=:]\s*"(geodetic|raster)"', "".join(notes.values())):
        raise SourceError(f"{folder} has {other[1]} tiles. Cut them in Web Mercator, or give their source.")
    for name, text in notes.items():
        if found := re.search(_ROW_ORDERS[name], text):
            return bool(found[1])
    fitting = [one for one in (False, True) if area and _ground(tiles, one).intersects(area)]
    if len(fitting) != 1:
        raise SourceError(
            f"{folder} does not say whether its tiles count from the north or the south. Give an --area "
            "that they cover, which tells."
        )
    return fitting[0]


def _ground(tiles: dict[Tile, Path], from_south: bool) -> BaseGeometry:
    boxes = [mercantile.bounds(x, 2**zoom - 1 - y if from_south else y, zoom) for zoom, x, y in tiles]
    wests, souths, easts, norths = zip(*boxes, strict=True)
    return shapely.box(min(wests), min(souths), max(easts), max(norths))
