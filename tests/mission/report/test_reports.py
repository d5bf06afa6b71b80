"""The pages in a real browser, which is kept offline."""

import io

import numpy as np
import pytest
from PIL import Image

import mapprep
from tests.mission.world import HOLE_M, HOSTILE, WATER_M, run

FIX, NO_FIX, HOLE = (0x19, 0xC3, 0xFF), (0xFF, 0x4B, 0x2B), (0x59, 0x60, 0x6B)


def on_screen(page, point_m):
    script = "([x, y]) => (p => [p.x, p.y])(new DOMPoint(x, y).matrixTransform(map.getScreenCTM()))"
    return np.array(page.evaluate(script, [float(value) for value in point_m]))


def colour_at(page, point_m):
    x, y = on_screen(page, point_m).astype(int).tolist()
    return Image.open(io.BytesIO(page.screenshot(clip={"x": x, "y": y, "width": 1, "height": 1}))).getpixel(
        (0, 0)
    )[:3]


def test_the_verdict_comes_first_and_the_route_is_coloured_where_it_fails(visit, over_water):
    page = visit(over_water[1])
    assert page.inner_text("body").startswith("FAIL")
    assert over_water[0].findings("gap")[0]["message"] in page.inner_text("#summary")
    assert "flatters" in page.inner_text("#notes")
    assert (colour_at(page, (np.mean(WATER_M), 250)), colour_at(page, (985, 250))) == (NO_FIX, FIX)
    assert page.locator(".card.fix img").count() == page.locator(".card.no_fix img").count() == 3
    page.locator(".card img").first.scroll_into_view_if_needed()
    assert page.locator(".card img").first.evaluate("img => img.decode().then(() => img.naturalWidth)") > 500


def test_the_layers_switch(visit, over_water, world):
    page, lake_m, hole_m = visit(over_water[1]), (np.mean(WATER_M), 250), (np.mean(HOLE_M), 250)
    page.click("#zoom-out")
    page.click("#zoom-out")
    page.uncheck("[data-layer=route]")
    red, _, blue = colour_at(page, lake_m)
    assert red > blue
    page.uncheck("[data-layer=rating]")
    assert colour_at(page, lake_m) == pytest.approx(
        tuple(world.ground.rgb[245:255, 620:630].mean(axis=(0, 1))), abs=12
    )
    assert colour_at(page, hole_m) == HOLE
    page.uncheck("[data-layer=holes]")
    assert max(colour_at(page, hole_m)) < 10
    page.uncheck("[data-layer=imagery]")
    assert colour_at(page, lake_m) == (0x20, 0x24, 0x2A)
    assert page.locator("[data-layer=normalized]").count() == 0


def test_a_night_map_shows_its_normalized_layer(visit, world, tmp_path):
    type(world.ground)(world.ground.rgb[:128, :160], world.ground.transform, world.ground.crs).write(
        tmp_path / "g.tif"
    )
    (tmp_path / "night.toml").write_text('normalize = true\n[[dense]]\ndescriptor = "gradient"\n')
    region = mapprep.build_region(
        tmp_path / "g.tif", tmp_path / "n.zarr", pipeline=tmp_path / "night.toml"
    ).path
    assert run("verify", region, "--night", "--height", 50, "--report", tmp_path / "r.html").status == 1
    page = visit(tmp_path / "r.html")
    assert page.inner_text("#verdict") == "UNPROVEN"
    page.uncheck("[data-layer=rating]")
    assert len(set(colour_at(page, (80, 60)))) > 1
    page.check("[data-layer=normalized]")
    assert len(set(colour_at(page, (80, 60)))) == 1


def test_the_map_pans_and_zooms_about_the_pointer(visit, over_water):
    page, here_m, east_m = visit(over_water[1]), (600, 250), (700, 250)
    start, spacing = on_screen(page, here_m), on_screen(page, east_m)[0] - on_screen(page, here_m)[0]
    scale = page.inner_text("#scale")
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*(start + np.array([80, -50])), steps=2)
    page.mouse.up()
    assert on_screen(page, here_m) - start == pytest.approx([80, -50], abs=1)
    page.mouse.wheel(0, -600)
    page.locator("#scale", has_not_text=scale).wait_for()
    assert on_screen(page, here_m) - start == pytest.approx([80, -50], abs=4)
    assert on_screen(page, east_m)[0] - on_screen(page, here_m)[0] == pytest.approx(4 * spacing, rel=0.01)
    bar_m = float(page.inner_text("#scale").removesuffix(" m"))
    assert page.locator("#scale").bounding_box()["width"] == pytest.approx(bar_m / 100 * 4 * spacing, abs=1)
    page.click("#zoom-fit")
    assert on_screen(page, here_m) == pytest.approx(start)


def test_a_finding_leads_to_its_place(visit, over_water):
    page = visit(over_water[1])
    page.click(".finding.fail button")
    left, _, width, _ = map(float, page.get_attribute("#map", "viewBox").split())
    assert WATER_M[0] < left + width / 2 < WATER_M[1]


def test_names_and_credits_stay_text(visit, over_water):
    page = visit(over_water[1])
    assert page.locator("#sources td").all_inner_texts() == ["ground.tif", "2009", "<b>CC0</b>", HOSTILE]
    assert page.inner_text(".credit") == HOSTILE
    assert page.title() == "FAIL: a&b'c.zarr"
    assert page.evaluate("window.pwned") is None


def test_the_flight_report_draws_both_tracks_and_every_frames_matches(visit, surveyed):
    result, page = surveyed[0].json, visit(surveyed[1])
    assert page.locator("#truth .dot").count() == page.locator(".card img").count() == 16
    assert page.locator("#fixes .dot").count() == page.locator(".card.fix").count() == result["found"]
    assert all(page.locator(f"#{track} .track").bounding_box()["width"] > 200 for track in ("truth", "fixes"))
    assert "Map offset" in page.inner_text("#constants")
    page.mouse.click(*on_screen(page, page.get_attribute("#card-3 button", "data-show").split(",")))
    assert "0002.jpg" in page.inner_text(".card:target")


def test_the_flight_report_gives_reasons_and_marks_wrong_fixes(visit, misplaced, surveyed, tmp_path):
    name = "<img src=x onerror=window.pwned=1>.jpg"
    Image.new("L", (64, 48), 90).save(tmp_path / "blank.png")
    header, first, second = (surveyed[3] / "frames.csv").read_text().splitlines()[:3]
    rows = f"{surveyed[3]}/{first}", f"{surveyed[3]}/{second}", "blank.png", name
    (tmp_path / "frames.csv").write_text("\n".join([header, *rows]))
    place = surveyed[0].json["per_frame"][0]
    (tmp_path / "truth.csv").write_text(
        f"file,lat,lon\n0000.jpg,{place['true_lat']},{place['true_lon']}\n0001.jpg,,\n"
    )
    outcome = run(
        "evaluate",
        misplaced.region,
        tmp_path / "frames.csv",
        "--truth",
        tmp_path / "truth.csv",
        "--report",
        tmp_path / "r.html",
    )
    assert outcome.out.startswith("Found 1 of 1 frames, with 1 wrong fix.")
    page = visit(tmp_path / "r.html")
    page.check("#only-failures")
    wrong, blank, missing = page.locator(".card:visible").all_inner_texts()
    assert "wrong fix" in wrong and "off the map" in wrong
    assert "the frame is blank" in blank
    assert name in missing
    assert page.evaluate("window.pwned") is None
