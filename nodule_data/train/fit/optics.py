"""What a camera and its lamp may do to a picture. A model that has met some of it needs fewer pictures refused."""

import cv2
import numpy as np

from nodule_data.runs.recipe import Recipe

_BLUR_SIGMAS = (0.4, 1.3)  # input pixels
_DIMMEST = 0.5  # of the lamp's light


def blur_some(windows: np.ndarray, recipe: Recipe, random: np.random.Generator) -> None:
    """In place. Each axis has a blur of its own, so that some windows look defocused and some moved."""
    for index in np.flatnonzero(random.random(len(windows)) < recipe.blur):
        sigma_x, sigma_y = random.uniform(*_BLUR_SIGMAS, 2)
        cv2.GaussianBlur(windows[index], (0, 0), sigma_x, windows[index], sigma_y)


def draw_light(count: int, recipe: Recipe, random: np.random.Generator) -> np.ndarray:
    """For each window, the gain and the offset that take its bytes to about 0..1."""
    contrast = np.exp(random.uniform(-1, 1, count) * recipe.light)
    brightness = random.uniform(-1, 1, count) * recipe.light / 3
    lamp = np.where(random.random(count) < recipe.dim, random.uniform(_DIMMEST, 1, count), 1)
    gain, offset = contrast / 255, (1 - contrast) / 2 + brightness
    return (np.column_stack([gain, offset]) * lamp[:, None]).astype(np.float32)
