import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nodule_data.train.models.attention import RoutingAttention


def attend(query, keys, values, heads):
    """One token's attention, a head at a time."""
    parts = zip(query.chunk(heads), keys.chunk(heads, 1), values.chunk(heads, 1), strict=True)
    return torch.cat([(k @ q / math.sqrt(len(q))).softmax(0) @ v for q, k, v in parts])


def by_the_equations(module, image):
    height, width = image.shape[1:]
    query, key, value = module.qkv(image).chunk(3)
    rows, columns = math.ceil(height / module.regions), math.ceil(width / module.regions)
    regions = {}
    for y in range(height):
        for x in range(width):
            regions.setdefault((y // rows, x // columns), []).append((y, x))

    def tokens(source, places):
        return torch.stack([source[:, y, x] for y, x in places])

    result = torch.zeros_like(image)
    for places in regions.values():
        mean = tokens(query, places).mean(0)
        ranked = sorted(regions.values(), key=lambda other: -float(mean @ tokens(key, other).mean(0)))
        routed = [place for other in ranked[: module.routes] for place in other]
        for y, x in places:
            result[:, y, x] = attend(query[:, y, x], tokens(key, routed), tokens(value, routed), module.heads)
    return module.project(result + module.local(value))


@given(height=st.integers(1, 9), width=st.integers(1, 9), regions=st.integers(2, 4), routes=st.integers(1, 4))
def test_matches_a_slow_loop_at_any_size(height, width, regions, routes):
    torch.manual_seed(0)
    module = RoutingAttention(64, regions, routes).double().requires_grad_(False)
    images = 3 * torch.randn(2, 64, height, width, dtype=torch.float64)
    torch.testing.assert_close(module(images), torch.stack([by_the_equations(module, image) for image in images]))


@pytest.mark.parametrize("size", [(6, 6), (7, 4)])
def test_routing_everywhere_is_full_attention_plus_the_local_convolution(size):
    torch.manual_seed(0)
    module = RoutingAttention(32, regions=3, routes=9).requires_grad_(False)
    images = torch.randn(2, 32, *size)
    query, key, value = module.qkv(images).chunk(3, 1)
    weights = (query.flatten(2).mT @ key.flatten(2) / math.sqrt(32)).softmax(-1)
    full = (value.flatten(2) @ weights.mT).reshape(images.shape)
    torch.testing.assert_close(module(images), module.project(full + module.local(value)))


def test_gradients_stay_finite_where_regions_are_all_padding():
    module = RoutingAttention(32)
    with torch.autocast("cpu", torch.bfloat16):
        module(torch.randn(2, 32, 1, 3)).float().sum().backward()
    assert all(parameter.grad.isfinite().all() and parameter.grad.any() for parameter in module.parameters())
