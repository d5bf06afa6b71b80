import numpy as np
import pytest
from PIL import ExifTags, Image


@pytest.fixture
def photo(tmp_path):
    """Save a small JPEG with these XMP attributes and EXIF tags."""

    def save(name="a.jpg", size=(64, 48), xmp=None, gps=None, **tags):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[tag]: value for tag, value in tags.items()})
        exif.get_ifd(ExifTags.IFD.GPSInfo).update(gps or {})
        attributes = " ".join(f'drone-dji:{key}="{value}"' for key, value in (xmp or {}).items())
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        pixels = np.random.default_rng(0).integers(0, 255, size[::-1], np.uint8)
        Image.fromarray(pixels).save(path, exif=exif, xmp=f"<rdf:Description {attributes}/>".encode())
        return path

    return save
