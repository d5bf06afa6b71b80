#!/usr/bin/env bash
# From photos without GPS to a KMZ, geotagged copies, a report and a mosaic.
# Usage: examples/after_the_flight.sh MAP.tif FRAMES FOLDER
# FRAMES is a folder of photos, a video or a frames table. Results go into FOLDER.
set -euo pipefail
map=${1:?name a GeoTIFF} frames=${2:?name the frames} out=${3:?name a folder for the results}

mapprep build-region "$map" --out "$out/region.zarr"
mapprep locate "$out/region.zarr" "$frames" --out "$out/fixes.csv" --out "$out/flight.kmz" \
    --geotag "$out/geotagged" --report "$out/report.html"
mapprep mosaic "$out/region.zarr" "$frames" --out "$out/mosaic.tif"
