"""How real ground may look to another camera, at another time. Pictures are float32 in about 0..1."""

import cv2
import numpy as np

from .drawing import shaded
from .pictures import grey_of
from .textures import SCENE_PX, Textures, blurred, either_sign, log_uniform, pick, standardized


def remapped(rng: np.random.Generator, bands: np.ndarray) -> np.ndarray:
    """A random non-linear mix of the bands, so that each material has a temperature of its own."""
    values = standardized(blurred(bands, 0.6)).reshape(SCENE_PX**2, -1)
    mixing = rng.normal(0, 1.2, (values.shape[1], 6))
    mixing += rng.normal(0, 0.8, 6) / len(mixing) - (mixing.mean(axis=0) if len(mixing) > 1 else 0)
    hidden = np.tanh(values @ mixing.astype(np.float32) + rng.standard_normal(6, np.float32))
    return _as_picture((hidden @ rng.standard_normal(6, np.float32)).reshape(SCENE_PX, SCENE_PX))


def by_plants_and_shade(rng: np.random.Generator, bands: np.ndarray) -> np.ndarray:
    """Needs near-infrared. Dark ground warms in the sun, plants stay near the air's temperature."""
    red, infrared, grey = bands[..., 0], bands[..., 3], grey_of(bands)
    plants = 0.5 + 0.5 * np.tanh(8 * ((infrared - red) / (infrared + red + 0.05) - 0.1))
    shade = 0.5 - 0.5 * np.tanh(15 * (np.maximum(grey, infrared) - 0.25))
    ground = (remapped(rng, bands) - 0.5) * rng.uniform(0, 1) + (grey - 0.5) * rng.normal(-0.4, 0.5)
    heat = ground * (1 - 0.7 * plants) * (1 - shade) + plants * rng.normal(-0.1, 0.25)
    return _as_picture(heat - shade * rng.uniform(0, 0.2))


def at_night(textures: Textures, bands: np.ndarray) -> np.ndarray:
    """Small dark things, such as shrubs and stones, stay warm. So does dark soil, but not everywhere."""
    rng, grey = textures.rng, grey_of(bands)
    spots = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, np.ones((pick(rng, (3, 5, 7, 11)),) * 2, np.uint8))
    soil = blurred(grey, log_uniform(rng, 0.7, 2.5))
    soil_warmth = rng.normal(0.6, 0.6) + textures.smooth(8, 16, 32) * rng.uniform(0, 0.9)
    layers = (
        (blurred(spots ** rng.uniform(1, 2), rng.uniform(0.6, 1.5)), log_uniform(rng, 0.15, 1.5)),
        (blurred(soil, 12) - soil, soil_warmth),
        (shaded(soil, rng.uniform(0, 2 * np.pi)), rng.uniform(0, 0.6)),
        (remapped(rng, bands), rng.uniform(0, 0.8)),
    )
    return _as_picture(np.sum([layer * weight / _detail_strength(layer) for layer, weight in layers], axis=0))


def weathered(rng: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    """Two sensors share little of the finest detail, so much of it is exchanged for another place's."""
    fine = picture - blurred(picture, log_uniform(rng, 0.7, 2.5))
    strength, kept = blurred(np.abs(fine), 3) + 1e-4, rng.uniform(0, 0.9)
    return picture + (kept - 1) * fine + (1 - kept**2) ** 0.5 * _turned(rng, fine / strength) * strength


def cluttered(textures: Textures, picture: np.ndarray) -> np.ndarray:
    """Adds detail that the other picture lacks, and lets the strength of the shared detail wander.

    Most of it is the picture's own, turned: what a map lacks looks no different from what it has.
    """
    rng, detail = textures.rng, picture - blurred(picture, 4)
    foreign = textures.real() * log_uniform(rng, 0.15, 1.5) + textures.fractal() * log_uniform(rng, 0.15, 1.5)
    own = _turned(rng, picture - blurred(picture, 10)) * (0.8 + 0.5 * textures.smooth(8, 16, 32)).clip(0)
    clutter = foreign * float(detail.std()) * either_sign(rng) + own * log_uniform(rng, 0.25, 1.6)
    return picture + clutter + detail * textures.smooth(8, 16) * rng.uniform(0, 0.6)


def _turned(rng: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    """By a quarter, since rows and roads would still lie along themselves after a half."""
    return np.rot90(picture, pick(rng, (1, 3)))


def _detail_strength(picture: np.ndarray) -> float:
    return float((picture - cv2.blur(picture, (13, 13))).std()) + 1e-6


def _as_picture(heat: np.ndarray) -> np.ndarray:
    return 0.5 + 0.17 * standardized(heat)
