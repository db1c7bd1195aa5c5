"""Red marks on black, and stand-ins for a network that outlines them."""

import cv2
import numpy as np
import shapely

CLASSES = ("a", "b")


def _redness(image):
    return (image[..., 0].astype(np.float32) - image[..., 1]) / 255


def red_maps(images):
    """Class b is where they are red. The map of class a is the opposite."""
    maps = []
    for image in images:
        points = 8 * (cv2.resize(_redness(image), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) - 0.5)
        cells = points.reshape(len(points) // 4, 4, -1, 4).transpose(0, 2, 1, 3).reshape(len(points) // 4, -1, 16)
        maps.append(np.concatenate([-cells, cells], axis=2))
    return np.stack(maps)


def see_red(images):
    """It finds all red pixels as one defect of class b."""
    candidates = np.zeros((len(images), 1, 6), np.float32)
    for image, candidate in zip(images, candidates, strict=True):
        x, y, width, height = cv2.boundingRect((_redness(image) > 0.5).view(np.uint8))
        candidate[0] = x, y, x + width, y + height, 0, 0.9 * (width > 0)
    return candidates, red_maps(images)


def painted(shape, width, height):
    x, y = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    return shapely.contains_xy(shape, x, y)[..., None] * np.array([255, 0, 0], np.uint8)
