"""Tile pyramids on disk: MBTiles, GeoPackages, and folders of ZOOM/X/Y pictures."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import mercantile
import shapely
from shapely.geometry.base import BaseGeometry

from mapprep.sources.errors import SourceError
from mapprep.sources.files import LocalFile, read_text
from mapprep.sources.layer import digest_of
from mapprep.sources.unpacking import drafted

PYRAMID_SUFFIXES = frozenset({".mbtiles", ".gpkg"})
MOST_COARSER = 8  # times the finest pixel; a coarser level is a backdrop, and no imagery to match on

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
            levels = list(_levels(database, file))
    except (sqlite3.Error, TypeError):  # opening it will say what is wrong
        return [file]
    files, covered, last_span = [file], set[tuple[int, int]](), 1.0
    for zoom, span, tiles in levels:
        covered = {(int((x + 0.5) * last_span / span), int((y + 0.5) * last_span / span)) for x, y in covered}
        if covered and not tiles <= covered:
            files.append(replace(file, zoom=zoom))
        covered, last_span = covered | tiles, span
    return files


def _levels(
    database: sqlite3.Connection, file: LocalFile
) -> Iterator[tuple[int, float, set[tuple[int, int]]]]:
    """Finest first: the zoom, the width of a tile, and the columns and rows that there are."""
    if file.path.suffix.lower() == ".mbtiles":
        table = "tiles"
        spans = [(zoom, 0.5**zoom) for (zoom,) in database.execute("SELECT DISTINCT zoom_level FROM tiles")]
    else:
        table = file.table or database.execute("SELECT table_name FROM gpkg_tile_matrix_set").fetchone()[0]
        query = "SELECT zoom_level, pixel_x_size * tile_width FROM gpkg_tile_matrix WHERE table_name = ?"
        spans = database.execute(query, (table,)).fetchall()
    quoted, finest = '"{}"'.format(table.replace('"', '""')), 0.0
    for zoom, span in sorted(spans, key=lambda level: level[1]):
        if finest and span > MOST_COARSER * finest * 1.01:
            return
        query = f"SELECT tile_column, tile_row FROM {quoted} WHERE zoom_level = ?"
        if span > 0 and (tiles := set(database.execute(query, (zoom,)))):
            finest = finest or span
            yield zoom, span, tiles


def tiles_in(folder: Path) -> dict[Tile, Path]:
    """Empty unless it is the top of a tile pyramid. Pictures filed by year, month and day are none."""
    tiles = {}
    for zoom_folder in (one for one in folder.iterdir() if re.fullmatch(r"\d\d?", one.name)):
        for path in zoom_folder.glob("*/*"):
            if found := _TILE.fullmatch(path.relative_to(folder).as_posix()):
                tiles[int(found[1]), int(found[2]), int(found[3])] = path
    is_pyramid = all(zoom <= 30 and max(x, y) < 2**zoom for zoom, x, y in tiles)
    return tiles if is_pyramid else {}


def as_mbtiles(folder: Path, tiles: dict[Tile, Path], area: BaseGeometry | None, cache: Path) -> Path:
    """A copy in the cache, so that every pyramid is read in one way."""
    finest = max(tiles)[0]
    tiles = {tile: path for tile, path in tiles.items() if 2 ** (finest - tile[0]) <= MOST_COARSER}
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
