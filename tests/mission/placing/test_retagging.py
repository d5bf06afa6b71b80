"""A copy differs from its original in the position and in nothing else."""

import io
from contextlib import suppress

import exifread
import numpy as np
import pytest
from defusedxml import ElementTree
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from mapprep.mission.placing.containers import retagged
from mapprep.mission.placing.geotag import Geotag, Position
from mapprep.mission.placing.xmp import retagged_xmp
from mapprep.onboard.frames.tags import read_tags
from tests.damage import damaged_bytes
from tests.mission.world import save_photo

THERE = Geotag(Position(-33.99999999999, -70.5, 6.25), False, -12.5, "abc")
PIXELS = np.random.default_rng(0).integers(0, 255, (24, 32, 3), np.uint8)


def read(data):
    with Image.open(io.BytesIO(data)) as picture:
        pages, note = (
            [np.asarray(picture)],
            picture.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.MakerNote),
        )
        with suppress(EOFError, ValueError):  # it has no preview, or the camera wrote a wrong index
            picture.seek(1)
            pages.append(np.asarray(picture))
    tags = exifread.process_file(io.BytesIO(data), details=False)
    others = {name: str(tag) for name, tag in tags.items() if "GPS" not in name} | {"note": note}
    return pages, others, tags


def assert_only_the_position_changed(original):
    copy = retagged(original, THERE)
    (pages, others, _), (new_pages, new_others, tags) = read(original), read(copy)
    assert all(np.array_equal(*two) for two in zip(pages, new_pages, strict=True)) and others == new_others
    assert exifread.utils.get_gps_coords(tags) == pytest.approx((-34, -70.5), abs=1e-9)
    assert (str(tags["GPS GPSAltitude"]), tags["GPS GPSAltitudeRef"].values) == ("25/2", [1])
    return copy


@pytest.mark.parametrize("form", ["JPEG", "TIFF", "PNG"])
@pytest.mark.parametrize("is_tagged", [True, False])
def test_each_kind_of_file_with_tags_or_without(tmp_path, form, is_tagged):
    photo = Image.open(save_photo(tmp_path / "a.jpg", PIXELS, (47.123456, 8.654321)))
    tags = {"exif": photo.getexif()} if is_tagged else {}
    (photo if is_tagged else Image.fromarray(PIXELS)).save(original := io.BytesIO(), form, **tags)
    (path := tmp_path / "copy").write_bytes(copy := assert_only_the_position_changed(original.getvalue()))
    assert read_tags(path).gps_lat_lon_deg is None and read_tags(path).xmp["GPSXYAccuracy"] == 6.25
    assert retagged(copy, THERE).count(b"mapprep:Original") == 1


def test_real_photos_keep_their_makers_notes_previews_and_thermal_data(shared_data):
    for path in sorted((shared_data / "samples/frames").iterdir()):
        original, place = path.read_bytes(), read_tags(path).gps_lat_lon_deg
        if path.name == "DJI_XTS.jpg":  # its picture is cut short, which Pillow refuses
            copy = retagged(original, THERE)
        else:
            copy = assert_only_the_position_changed(original)
        assert f"{abs(place[0]):.7f}"[:6].encode() not in copy[:100_000]
        if path.suffix != ".tiff":  # whose thermal data are its pixels
            assert copy.endswith(original[original.find(b"</x:xmpmeta>") + 9000 :]), path.name


def test_xmp_in_every_spelling():
    packet = b"""<x:xmpmeta xmlns:x="x"><rdf:RDF xmlns:rdf="r" xmlns:a="a" xmlns:exif="e">
        <rdf:Description rdf:about='DJI' a:GpsLongtitude='+8.1' a:RtkStdLat="0.01" a:RelativeAltitude="+40"
         exif:GPSLatitude="47,6.5N" a:LRFTargetLon="8.2" a:AbsoluteAltitude="500">
        <a:Latitude>47.1</a:Latitude><a:GPSXYAccuracy>0.02</a:GPSXYAccuracy><a:Note>caf\xc3\xa9 47.1</a:Note>
        </rdf:Description></rdf:RDF></x:xmpmeta>"""
    old, added = ElementTree.fromstring(retagged_xmp(packet, THERE))[0]
    assert old.attrib == {
        "{r}about": "DJI",
        "{a}GpsLongtitude": "-70.50000000",
        "{a}RelativeAltitude": "+40",
        "{e}GPSLatitude": "34,0.0000000S",
        "{a}AbsoluteAltitude": "-12.500",
    }
    assert [one.text for one in old] == ["-34.00000000", "café 47.1"] and added.get("{r}about") == "DJI"
    old, _ = ElementTree.fromstring(retagged_xmp(packet, Geotag(None, False, None, "abc")))[0]
    assert (len(old.attrib), len(old)) == (2, 1)


@pytest.fixture(scope="module")
def small_jpeg(tmp_path_factory):
    return save_photo(tmp_path_factory.mktemp("small") / "a.jpg", PIXELS[:8, :8], (47, 8)).read_bytes()


@given(st.data())
def test_damage_gives_a_copy_with_the_same_picture_or_a_clear_error(small_jpeg, data):
    tags, scan, picture = small_jpeg.partition(b"\xff\xdb")
    with suppress(ValueError):
        assert retagged(b"\xff\xd8" + data.draw(damaged_bytes(tags[2:])) + scan + picture, THERE).endswith(
            picture[-60:]
        )
