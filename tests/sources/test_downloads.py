"""Maps and terrain as they are downloaded or exported."""

import gzip
import shutil
import tarfile
import zipfile
from pathlib import Path

import mercantile
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pytest import approx

from mapprep.onboard.errors import MapprepError
from mapprep.sources import open_sources, open_terrain, unpacking
from mapprep.sources.errors import SourceError
from mapprep.sources.files import LocalFile
from mapprep.sources.lonlat import GEOD
from mapprep.sources.overlays import overlays_of
from mapprep.sources.pyramids import as_mbtiles, levels_of, tiles_in
from mapprep.sources.unpacking import unpacked
from tests.damage import damaged, damaged_bytes
from tests.rasters import texture
from tests.sources.forms import cog_bytes
from tests.sources.pictures import assert_shows
from tests.sources.server import Call

BOX = "<north>47.0009</north><south>46.9991</south><east>8.0026</east><west>7.9974</west>"


def overlay(href="p.png", place=f"<LatLonBox>{BOX}</LatLonBox>"):
    return f"<GroundOverlay><Icon><href>{href}</href></Icon>{place}</GroundOverlay>"


def write_kml(folder, *parts, name="doc.kml"):
    folder.mkdir(exist_ok=True)
    Image.fromarray(texture(100, 200)).save(folder / "p.png")
    (folder / name).write_text(f'<kml xmlns="http://www.opengis.net/kml/2.2">{"".join(parts)}</kml>')
    return folder / name


def place_of(mosaic, x_px, y_px):
    return [float(one[0]) for one in mosaic.layers[0].extent.placement.to_lonlat(*np.array([[x_px], [y_px]]))]


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.tif.gz", "folder"])
def test_an_archive_is_read_as_what_it_holds(clean, options, tmp_path, name):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.tif").write_bytes(content := cog_bytes(clean, tmp_path))
    (tmp_path / "in/licence.rtf").write_text("free")
    shutil.make_archive(tmp_path / "a", "zip", tmp_path, "in")
    shutil.make_archive(tmp_path / "a", "gztar", tmp_path, "in")
    shutil.make_archive(tmp_path / "folder/a", "zip", tmp_path, "in")
    (tmp_path / "a.tif.gz").write_bytes(gzip.compress(content))
    assert_shows(open_sources([tmp_path / name], options), clean)


def test_a_bad_archive_is_named_and_nothing_lands_outside_the_cache(options, tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("../../../escaped.tif"))
    (tmp_path / "b.zip").write_bytes(b"PK cut short")
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as zipped:
        zipped.writestr("a.tif", bytes(2000))
    monkeypatch.setattr(unpacking, "MAX_UNPACKED_BYTES", 1000)
    for name, cause in (("a.tar", "damaged"), ("b.zip", "damaged"), ("c.zip", "unpacks to more than")):
        with pytest.raises(SourceError, match=cause):
            open_sources([tmp_path / name], options)
    assert not list(tmp_path.rglob("escaped.tif"))


@pytest.fixture(scope="module", params=["zip", "gztar"])
def archive(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    (folder / "a.txt").write_text("whole " * 20)
    path = Path(shutil.make_archive(folder / "a", request.param, folder, "a.txt"))
    return path, path.read_bytes()


@given(data=st.data())
def test_a_damaged_archive_is_whole_or_refused(archive, data):
    path, content = archive
    path.write_bytes(data.draw(damaged_bytes(content)))
    try:
        folder = unpacking.unpacked(path, path.parent)
    except MapprepError as error:
        assert path.name in str(error)
    else:
        assert all(one.read_text() == "whole " * 20 for one in folder.glob("a.txt"))


def test_a_folder_takes_a_format_that_is_read_alone(clean, options, tmp_path):
    (tmp_path / "a.tif").write_bytes(cog_bytes(clean, tmp_path))
    (tmp_path / "in").mkdir()
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / "in/a.bil", driver="ENVI")
    assert_shows(open_sources([tmp_path / "in"], options), clean)


@pytest.mark.parametrize("given_as", ["doc.kml", "", "../a.kmz"])
def test_an_overlay_is_turned_anticlockwise_on_the_ground(options, tmp_path, given_as):
    write_kml(tmp_path / "in", overlay(place=f"<LatLonBox>{BOX}<rotation>20</rotation></LatLonBox>"))
    shutil.move(shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in"), tmp_path / "a.kmz")
    mosaic = open_sources([tmp_path / "in" / given_as], options)
    ways = [GEOD.inv(8, 47, *place_of(mosaic, *point_px))[::2] for point_px in ((100, 0), (200, 50))]
    assert len(mosaic.layers) == 1 and np.ravel(ways) == approx([-20, 100.05, 70, 197.7], abs=0.1)


def test_linked_overlays_come_finest_first_and_a_quad_has_its_corners(options, tmp_path):
    quad = "<LatLonQuad><coordinates>8,47,0 8.001,47,0 8.001,47.001,0 8,47.001,0</coordinates></LatLonQuad>"
    write_kml(tmp_path, overlay(place=quad), name="fine.kml")
    top = write_kml(tmp_path, overlay(), "<NetworkLink><Link><href>fine.kml</href></Link></NetworkLink>")
    mosaic = open_sources([top], options)
    assert len(mosaic.layers) == 2 and place_of(mosaic, 0, 0) == approx([8, 47.001], abs=1e-7)


def test_a_folders_geotiff_keeps_its_own_place_and_lies_above_its_tiles(clean, server, options, tmp_path):
    write_kml(folder := tmp_path / "project", overlay("ortho.tif"))
    write_kml(folder, overlay("gone.png"), name="stale.kml")
    (folder / "ortho.tif").write_bytes(cog_bytes(clean, tmp_path))
    (folder / "photos.zip").write_bytes(b"PK cut short")
    for name in ("a_tiles", "dsm_tiles"):
        cut_tiles(server, folder / name, clean.area, 18, False)
    mosaic = open_sources([folder], options, clean.area)
    assert [record.name for record in mosaic.records] == ["ortho.tif", "a_tiles.mbtiles"]
    assert "stale.kml" in mosaic.records[0].notes[0]
    assert_shows(mosaic, clean)


def test_an_overlay_that_is_stretched_unevenly_is_refused(options, tmp_path):
    quad = "<LatLonQuad><coordinates>8,47 8.01,47 8.009,47.007 8.001,47.007</coordinates></LatLonQuad>"
    with pytest.raises(SourceError, match="unevenly"):
        open_sources([write_kml(tmp_path, overlay(place=quad))], options)


def test_a_vrt_in_an_archive_is_not_followed(clean, options, tmp_path):
    (tmp_path / "a.tif").write_bytes(cog_bytes(clean, tmp_path))
    (tmp_path / "in").mkdir()
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / "in/a.vrt", driver="VRT")
    with pytest.raises(SourceError, match="only refers to other data"):
        open_sources([shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in")], options)


def test_a_kmz_cannot_name_a_picture_outside_itself(options, tmp_path):
    kml = write_kml(tmp_path, overlay(tmp_path / "p.png"))
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as zipped:
        zipped.write(kml, "doc.kml")
    with pytest.raises(SourceError, match="which is not there"):
        open_sources([tmp_path / "a.kmz"], options)


@given(st.integers(0, 200), st.integers(0, 9), st.text("<>/,.-e09 nan%", max_size=5))
def test_a_spoiled_overlay_is_read_or_refused(tmp_path_factory, start, length, text):
    sound = overlay()
    kml = write_kml(tmp_path_factory.getbasetemp() / "kml", sound[:start] + text + sound[start + length :])
    try:
        assert all(np.isfinite(one.corners_deg).all() and one.path.is_file() for one in overlays_of(kml))
    except MapprepError as error:
        assert "doc.kml" in str(error)


def cut_tiles(server, folder, area, zoom, from_south):
    for tile in mercantile.tiles(*area.bounds, zoom):
        row = 2**zoom - 1 - tile.y if from_south else tile.y
        if body := server.answer(Call(f"/{zoom}/{tile.x}/{tile.y}.png", {}, {}, None)).body:
            (path := folder / f"{zoom}/{tile.x}/{row}.png").parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(body)


@pytest.mark.parametrize("from_south", [True, False])
def test_a_tile_folders_rows_count_as_its_notes_or_the_area_say(clean, server, options, tmp_path, from_south):
    cut_tiles(server, folder := tmp_path / "tiles", clean.area, 18, from_south)
    with pytest.raises(SourceError, match="from the north or the south"):
        open_sources([folder], options)
    assert_shows(open_sources([folder], options, clean.area), clean)
    name, text = (
        ("tilemapresource.xml", "<TileMap>") if from_south else ("metadata.json", '{"scheme": "xyz"}')
    )
    (folder / name).write_text(text)
    assert_shows(open_sources([folder], options), clean)


@given(
    names=st.sets(st.tuples(*[st.sampled_from([0, 1, 3, 17, 30, 99, 2**29])] * 3), min_size=1, max_size=3),
    note=damaged('{"scheme": "tms", "profile": "mercator", "minzoom": 3}'),
)
def test_any_tile_folder_is_copied_or_refused(tmp_path_factory, names, note):
    folder = tmp_path_factory.mktemp("tiles")
    (folder / "metadata.json").write_text(note, "utf-8")
    for path in (folder / "{}/{}/{}.png".format(*name) for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(texture(8, 8)).save(path)
    try:
        assert not tiles_in(folder) or levels_of(LocalFile(as_mbtiles(folder, None, folder / "cache")))
    except MapprepError as error:
        assert folder.name in str(error)


def test_a_coarser_level_fills_what_the_finest_lacks(clean, server, options, tmp_path):
    cut_tiles(server, folder := tmp_path / "tiles", clean.area, 18, False)
    cut_tiles(server, folder, shapely.Point(clean.area.centroid).buffer(1e-7), 19, False)
    cut_tiles(server, folder, clean.area, 17, False)
    mosaic = open_sources([folder], options, clean.area)
    assert [record.name for record in mosaic.records] == ["tiles.mbtiles", "tiles.mbtiles, zoom 18"]
    assert_shows(mosaic, clean)


@pytest.mark.parametrize(("heights", "other", "dtype"), [("dem", "num", "int16"), ("DSM", "MSK", "uint8")])
def test_quality_layers_beside_a_dem_are_left_out(clean, options, tmp_path, heights, other, dtype):
    (tmp_path / "a.tif").write_bytes(cog_bytes(clean, tmp_path))
    (folder := tmp_path / "dem").mkdir()
    transform = rasterio.transform.from_bounds(*clean.area.buffer(0.01).bounds, 20, 20)
    for ending, kind in ((heights, "int16"), (other, dtype)):
        with rasterio.open(
            folder / f"N47_{ending}.tif", "w", "GTiff", 20, 20, 1, "EPSG:4326", transform, kind
        ) as f:
            f.write(np.full((1, 20, 20), 100, kind))
    (record,) = open_terrain(folder, open_sources([tmp_path / "a.tif"], options), options).records
    assert record.name == f"N47_{heights}.tif" and f"N47_{other}.tif" in record.notes[0]


def test_a_zip_whose_directory_is_misplaced_is_called_damaged(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", "whole")
    data = bytearray(path.read_bytes())
    data[-6] += 8  # where the directory is said to start
    path.write_bytes(data)
    with pytest.raises(SourceError, match="damaged"):
        unpacked(path, tmp_path / "cache")
