"""The rating against the real matcher, on frames that another renderer made from another year's ground."""

import cv2
import numpy as np

import mapprep
from mapprep.mission.verification.appearance import Sight, changed_ground
from mapprep.mission.verification.rating import GroundKind, Rater
from mapprep.mission.verification.scenery import Scenery
from mapprep.onboard.frames import Hints, PositionPrior
from mapprep.onboard.navigation.fix import Fix
from mapprep.synthetic import Camera, as_daylight_photo, generate_patchwork, render_view
from tests.mission.world import HEIGHT_M, STRIPS


def test_the_rating_ranks_frames_with_a_fix_above_those_without(world):
    later, random = generate_patchwork(3, STRIPS, HEIGHT_M, gsd_m=1.0, year=1), np.random.default_rng(0)
    chances = {True: [], False: []}
    with mapprep.open_map(world.region) as stored:
        locator, rater = mapprep.Locator(stored), Rater(stored, Scenery(Sight.DAYLIGHT))
        for number, east_m in enumerate(np.linspace(100, 1780, 28)):
            point_m, heading_deg = np.array([east_m, random.uniform(100, 400)]), random.uniform(0, 360)
            camera = Camera(*later.lat_lon_at(*point_m), 120, heading_deg, width_px=200, height_px=160)
            grey = cv2.cvtColor(as_daylight_photo(render_view(later, camera), number), cv2.COLOR_RGB2GRAY)
            prior = PositionPrior(camera.lat_deg, camera.lon_deg, 100)
            hints = Hints(height_m=120, heading_deg=heading_deg, pitch_deg=-90, hfov_deg=60, prior=prior)
            is_fixed = isinstance(locator.locate(grey, hints, trust_hints=True), Fix)
            chances[is_fixed].append(rater.rate(point_m, (139, 111)).chance)
    assert min(map(len, chances.values())) >= 8
    assert np.greater.outer(chances[True], chances[False]).mean() >= 0.8


def test_the_maps_own_waves_are_not_rated_as_landmarks(tmp_path):
    """With the learned descriptors, which see the faintest trace."""
    generate_patchwork(5, [("good", 150), ("water", 450)], 450, gsd_m=0.7).write(tmp_path / "lake.tif")
    with mapprep.open_map(mapprep.build_region(tmp_path / "lake.tif", tmp_path / "lake.zarr").path) as stored:
        rater = Rater(stored, Scenery(Sight.DAYLIGHT))
        places_m = [(east_m, south_m) for east_m in (260, 380, 500) for south_m in (80, 180, 280, 380)]
        assert {rater.rate(np.array(place_m), (144, 108)).ground for place_m in places_m} == {GroundKind.WEAK}


def test_a_changed_view_of_water_fits_the_map_at_no_turn():
    """Else the matcher would find a double there, and a shore would be reported as repeating ground."""

    def detail(rgb):
        grey = rgb.mean(axis=2)
        return (grey - cv2.blur(grey, (9, 9))).ravel()

    water = generate_patchwork(5, [("water", 120)], 120).rgb
    seen = changed_ground(water, 0.5, Sight.DAYLIGHT, np.random.default_rng(0))
    for turned in (water, water[::-1, ::-1], water[::-1], water[:, ::-1]):
        assert abs(np.corrcoef(detail(seen), detail(turned))[0, 1]) < 0.1
