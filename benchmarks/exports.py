"""Every model, with untrained weights, through both formats: whether it takes any size, and how large the file is.

python -m benchmarks.exports [--int8] [MODEL ...]
"""

import argparse

import numpy as np
import torch

from benchmarks.harness import print_table
from nodule_data.inference.card import ModelCard
from nodule_data.inference.exported_file import parse_artefact
from nodule_data.inference.runtimes import start
from nodule_data.runs.recipe import Recipe
from nodule_data.train.export.graphs import convert, trace
from nodule_data.train.models.table import MODELS, STOCK_MODELS, build_network, model_spec
from nodule_data.train.torch_predictor import torch_forward


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*MODELS, *STOCK_MODELS])
    parser.add_argument("--int8", action="store_true")
    args = parser.parse_args()
    images, rows = np.random.default_rng(0).integers(0, 256, (1, 96, 160, 3), np.uint8), []
    for name in args.models:
        torch.manual_seed(0)
        network = build_network(model_spec(Recipe(model=name)), 2).fuse()
        card = ModelCard(("a", "b"), 160, network.stride)
        graph, expected, row = trace(network, card), torch_forward(network)(images), [name]
        for format in ("onnx", "openvino"):
            data = convert(graph, format, [images] if args.int8 else None)(card)
            artefact = parse_artefact(data, name)
            output = start(artefact, name, "cpu").forward(images)
            free = artefact.graph.input().get_partial_shape().is_dynamic
            row.append(
                f"{len(data) / 1e6:.2f} MB, " + (f"{np.abs(output - expected).max():.2f} px" if free else "square")
            )
        rows.append(row)
    print_table(("Model", "ONNX: size, largest difference", "OpenVINO"), rows)


if __name__ == "__main__":
    main()
