"""Small synthetic rasters and recipes, and ways to tamper with a region."""

import json

import cv2
import numpy as np
import rasterio
from affine import Affine
from pyproj import Transformer

import mapprep
from mapprep.onboard.store.files import Folder
from mapprep.onboard.store.manifest import MANIFEST_NAME, FileEntry, Manifest

CRS = "EPSG:32633"
TRANSFORM = Affine(0.5, 0, 500_000.2, 0, -0.5, 5_200_000.1)  # deliberately off the multiples of 0.5

GRADIENT_ONLY = '[[dense]]\ndescriptor = "gradient"\n'
NO_NETWORKS = GRADIENT_ONLY + "[keypoints]\nmax_per_tile = 40\n"


def texture(height, width, seed=0):
    """(h, w, 3) uint8 with detail everywhere and nothing near black."""
    noise = np.random.default_rng(seed).integers(40, 250, (height // 5 + 2, width // 5 + 2, 3), np.uint8)
    return np.clip(cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC), 30, 255)


def write_raster(path, pixels, transform=TRANSFORM, crs=CRS, valid=None, **profile):
    bands = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, bands.dtype, **profile
    ) as tiff:
        tiff.write(bands)
        if valid is not None:
            tiff.write_mask(valid)
    return path


def write_recipe(folder, text=GRADIENT_ONLY):
    path = folder / "recipe.toml"
    path.write_text(text)
    return path


def lon_lat(x_px, y_px):
    """Of a point in the pixels of `TRANSFORM`."""
    return Transformer.from_crs(CRS, 4326, always_xy=True).transform(*(TRANSFORM @ (x_px, y_px)))


def write_shape(path, kind, points_px):
    """A GeoJSON LineString or Polygon through points in the pixels of `TRANSFORM`."""
    points = [lon_lat(*point) for point in points_px]
    coordinates = [[*points, points[0]]] if kind == "Polygon" else points
    path.write_text(json.dumps({"type": kind, "coordinates": coordinates}))
    return path


def write_box(path, left, top, right, bottom):
    return write_shape(path, "Polygon", [(left, top), (right, top), (right, bottom), (left, bottom)])


def digest(path):
    integrity = mapprep.verify(path)
    assert integrity.problems == ()
    return integrity.digest


def reseal(region):
    """Make the manifest agree with the files again, as a faulty writer would have left it."""
    names = set(Folder(region).names()) - {MANIFEST_NAME}
    manifest = Manifest.of({name: FileEntry.of((region / name).read_bytes()) for name in names})
    (region / MANIFEST_NAME).write_bytes(manifest.to_bytes())


def edit_document(region, name, change):
    document = json.loads((region / name).read_text())
    change(document)
    (region / name).write_text(json.dumps(document))
    reseal(region)


def edit_metadata(region, change):
    edit_document(region, "zarr.json", lambda document: change(document["attributes"]["mapprep"]))
