"""A network simple enough to know its answers, and plates to match.

It sees each 8-pixel cell as a candidate: the cell's mean red is the score of `nodule`, its mean green that of `pit`,
and the box is the cell with 8 pixels round it. Neighbouring cells' boxes have an IoU of 0.5.
"""

import cv2
import numpy as np
import torch
from torch import nn

from nodule_data.inference.card import ModelCard

WIDTH, HEIGHT = 384, 288
CARD = ModelCard(("nodule", "pit"), WIDTH, conf=0.5, iou=0.4)
PLACES = [(x, y) for y in range(8, HEIGHT - 16, 24) for x in range(8, WIDTH - 16, 24)]


class Spots(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = nn.Conv2d(3, 2, 8, 8, bias=False)
        self.mean.weight.data = torch.eye(2, 3)[:, :, None, None].repeat(1, 1, 8, 8) / 64

    def forward(self, images):
        scores = self.mean(images)
        zeros = torch.zeros_like(scores[:, :1])
        x = torch.arange(scores.shape[3]) * 8 + zeros
        y = torch.arange(scores.shape[2])[:, None] * 8 + zeros
        return torch.cat([x - 8, y - 8, x + 16, y + 16, scores], 1).flatten(2).transpose(1, 2)


def plate(nodules, pits=0, faint=0):
    """BGR pixels. Faint nodules score 0.45, just under the threshold."""
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    pixels[..., 0] = np.linspace(120, 250, WIDTH)  # the network ignores blue, but a blank picture would be refused
    colours = [(90, 0, 240)] * nodules + [(90, 240, 0)] * pits + [(90, 0, 115)] * faint
    for (x, y), colour in zip(PLACES[: len(colours)], colours, strict=True):
        pixels[y : y + 8, x : x + 8] = colour
    return pixels


def encoded(pixels, extension=".png"):
    return cv2.imencode(extension, pixels)[1].tobytes()


def write_plates(folder, counts):
    folder.mkdir(parents=True, exist_ok=True)
    for number, count in enumerate(counts):
        (folder / f"{number:03}.png").write_bytes(encoded(plate(count)))
    return folder


def write_video(path, frames, fps=25):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), fps, (WIDTH, HEIGHT))  # lossless
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path
