"""Making a rendered view differ from the map as a camera's frame would. Nothing here moves a pixel."""

import cv2
import numpy as np

from mapprep.synthetic.noise import smooth_noise


def as_daylight_photo(rgb: np.ndarray, seed: int) -> np.ndarray:
    """(h, w, 3) uint8 with another exposure and white balance, haze, cloud shadow, blur and noise."""
    random = np.random.default_rng(seed)
    light = (rgb / np.float32(255)) ** random.uniform(0.8, 1.25) * random.uniform(1.0, 1.09, 3)
    cloud = np.clip(smooth_noise(random, rgb.shape, rgb.shape[1] / 2, rgb.shape[1] / 5) - 0.3, 0, 1)
    light *= ((1 - 0.3 * cloud) * (1 - 0.2 * _off_axis(rgb.shape)))[..., None]
    light += random.uniform(0, 0.15) * (0.8 - light)
    return _recorded(light, random, blur_px=0.7, noise=0.012)


def as_thermal_frame(rgb: np.ndarray, seed: int, rule: tuple[float, float] | None = None) -> np.ndarray:
    """(h, w) uint8, a rough imitation: heat follows colour by a made-up rule, with sensor faults.

    The rule says how much greenery cools, and how fast heat swings with brightness. A flight keeps to one.
    """
    random = np.random.default_rng(seed)
    red, green, blue = np.moveaxis(rgb / np.float32(255), 2, 0)
    greenery, brightness = green - (red + blue) / 2, (red + green + blue) / 3
    cooling, swing = rule or (random.uniform(2, 4), random.uniform(3, 5))
    heat = -cooling * greenery + 0.5 * np.cos(brightness * swing)
    heat = (heat - heat.mean()) / (heat.std() + 1e-6)
    heat += 0.25 * smooth_noise(random, rgb.shape, rgb.shape[1] / 4) - 0.6 * _off_axis(rgb.shape)
    heat += 0.04 * random.standard_normal(rgb.shape[1])  # each column has its own amplifier
    return _recorded(0.55 + 0.17 * heat, random, blur_px=1.2, noise=0.015)


def _off_axis(shape: tuple[int, ...]) -> np.ndarray:
    """Zero at the centre and one in the corners."""
    return (np.linspace(-1, 1, shape[0])[:, None] ** 2 + np.linspace(-1, 1, shape[1]) ** 2) / 2


def _recorded(light: np.ndarray, random: np.random.Generator, blur_px: float, noise: float) -> np.ndarray:
    signal: np.ndarray = cv2.GaussianBlur(light.astype(np.float32), (0, 0), blur_px)
    signal += noise * random.standard_normal(light.shape, np.float32)
    return np.clip(np.rint(signal * 255), 0, 255).astype(np.uint8)
