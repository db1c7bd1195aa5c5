"""YOLO11n's neck and head on the ImageNet backbone that our models start from, for Ultralytics' own trainer."""

from pathlib import Path

import timm
import torch
import yaml

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
# Layer 0 gives the three maps, and layers 1 to 3 pick them. From there on it is YOLO11n, at its own widths.
LAYERS = {
    "nc": 80,
    "backbone": [
        [-1, 1, "TorchVision", [960]],
        [0, 1, "Index", [64, 0]],
        [0, 1, "Index", [96, 1]],
        [0, 1, "Index", [960, 2]],
        [-1, 1, "Conv", [256, 1, 1]],
        [-1, 1, "SPPF", [256, 5]],
    ],
    "head": [
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 2], 1, "Concat", [1]],
        [-1, 1, "C3k2", [128, False]],
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 1], 1, "Concat", [1]],
        [-1, 1, "C3k2", [64, False]],
        [-1, 1, "Conv", [64, 3, 2]],
        [[-1, 8], 1, "Concat", [1]],
        [-1, 1, "C3k2", [128, False]],
        [-1, 1, "Conv", [128, 3, 2]],
        [[-1, 5], 1, "Concat", [1]],
        [-1, 1, "C3k2", [256, True]],
        [[11, 14, 17], 1, "Detect", ["nc"]],
    ],
}


class TimmMaps(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = timm.create_model(BACKBONE, pretrained=True, features_only=True, out_indices=(2, 3, 4))
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(self.model.pretrained_cfg[name]).view(1, 3, 1, 1))

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        return self.model((images - self.mean) / self.std)


def describe_peer(folder: Path) -> str:
    """The file to give to `YOLO`. Its parser knows one outside backbone, torchvision's, so ours takes that name."""
    from ultralytics.nn import tasks

    tasks.TorchVision = TimmMaps
    file = folder / "mobilenetv4-yolo11.yaml"
    file.write_text(yaml.safe_dump(LAYERS), "utf-8")
    return str(file)
