import random
from collections import Counter

import cv2
import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from threadpoolctl import threadpool_info

from benchmarks.copies import EDITS, save_copy
from benchmarks.leak_proofing import plant, worst_share
from nodule_data import NoduleError, read_dataset, split
from nodule_data.curation.duplicates.neighbours import Forest
from nodule_data.curation.duplicates.survey import sign
from nodule_data.curation.split.groups import find_groups
from nodule_data.curation.split.name_groups import group_keys, named_copies


def families(folder):
    samples = read_dataset(folder).samples
    members = {}
    for sample, group in zip(samples, find_groups(samples).groups, strict=True):
        members.setdefault(group, []).append(sample.name.rpartition(".")[0])
    return sorted(sorted(names) for names in members.values() if len(names) > 1)


@pytest.mark.parametrize("size", [(200, 200), (256, 192)])
def test_each_kind_of_copy_joins_its_original_only(tmp_path, surface, save, size):
    for number in range(30):
        save(tmp_path / f"a{number}.png", surface(number, *size))
    for number, kind in enumerate(EDITS):
        save(tmp_path / f"b{number}.jpg", surface(0))
        save_copy(surface(number, *size), kind, tmp_path / f"b{number}.jpg", random.Random(number))
    assert families(tmp_path) == sorted([f"a{number}", f"b{number}"] for number in range(len(EDITS)))


def test_the_frames_of_a_drifting_video_are_one_group(plates, surface, save):
    scene, rng = np.asarray(surface(99, 500, 260), float), np.random.default_rng(0)
    for number in range(20):  # the first and the last have nothing in common
        frame = scene[3 * number : 3 * number + 150, 14 * number : 14 * number + 200] + rng.normal(0, 2, (150, 200))
        save(plates / f"x{number}.jpg", Image.fromarray(frame.clip(0, 255).astype(np.uint8)))
    assert families(plates) == [sorted(f"x{number}" for number in range(20))]


def test_two_frames_that_differ_in_their_clocks_are_one_group(plates, surface, save):
    for number in range(2):
        save(plates / f"x{number}.jpg", EDITS["stamped"](surface(99, 320, 240), random.Random(number)))
    assert families(plates) == [["x0", "x1"]]


def test_a_clock_that_bright_metal_partly_hides_is_one_stamp(plates, surface, save):
    pixels = np.array(surface(99, 480, 240))
    pixels[:30, 22:70] = 255
    save(plates / "x0.png", Image.fromarray(pixels))
    cv2.putText(pixels, "2027-01-04 16:26:24", (5, 20), cv2.FONT_HERSHEY_PLAIN, 0.8, (255, 255, 255))
    save(plates / "x1.png", Image.fromarray(pixels))
    assert families(plates) == [["x0", "x1"]]


def test_a_labelled_scratch_is_not_taken_for_a_stamp(tmp_path, surface, save):
    for number in range(3):
        pixels, y = np.array(surface(0, 320, 240)), 20 + 80 * number
        pixels[y : y + 5, 30:110] = 250
        save(tmp_path / f"{number}.jpg", Image.fromarray(pixels), [("scratch", "rectangle", [[30, y], [110, y + 5]])])
    assert families(tmp_path) == []


def gone(samples):
    signatures = sign(samples)
    return [
        replace(sample, image="", origin=replace(sample.origin, root="/gone", signature=signature))
        for sample, signature in zip(samples, signatures, strict=True)
    ]


def test_an_absent_image_draws_its_copies_by_its_signature(plates, tmp_path, surface, save):
    kinds = ["re-encoded", "resized", "stretched", "brighter", "flipped", "quarter turn", None]
    for number, kind in enumerate(kinds):
        save(tmp_path / "old" / f"old{number}.png", surface(100 + number, 256, 192))
        if kind:
            save(plates / f"new{number}.jpg", surface(0))
            save_copy(surface(100 + number, 256, 192), kind, plates / f"new{number}.jpg", random.Random(number))
    samples = [*read_dataset(plates).samples, *gone(read_dataset(tmp_path / "old").samples)]
    grouping = find_groups(samples)
    pairs = {(samples[link.first].name, samples[link.second].name) for link in grouping.links}
    assert pairs == {(f"new{number}.jpg", f"old{number}.png") for number in range(6)}
    assert not grouping.unreadable


def test_an_absent_plate_does_not_draw_its_look_alikes(tmp_path, surface, save):
    for number in range(12):
        pixels = np.asarray(surface(0, 320, 240), float) + np.random.default_rng(number).normal(0, 12, (240, 320))
        pixels[100:108, 20 * number + 20 : 20 * number + 28] += 80
        save(tmp_path / f"{number}.png", Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), [])
    samples = read_dataset(tmp_path).samples
    assert find_groups([*samples[3:], *gone(samples[:3])]).links == []


def test_a_large_family_is_one_group_without_its_original(plates, surface, save):
    for number in range(20):
        save(plates / f"x{number}.jpg", surface(99, 200, 200).rotate(5 + 17 * number, Image.Resampling.BILINEAR))
    assert families(plates) == [sorted(f"x{number}" for number in range(20))]


@pytest.mark.parametrize(("width", "height", "radius"), [(320, 240, 4), (1600, 1200, 5)])
def test_plates_that_differ_in_one_nodule_stay_apart(tmp_path, surface, save, width, height, radius):
    background = np.asarray(surface(0, 160, 120).resize((width, height)), float)
    ys, xs = np.mgrid[-radius : radius + 1, -radius : radius + 1] / radius
    for number in range(4):
        pixels, x, y = background.copy(), 40 + 50 * number, 100
        pixels[y - radius : y + radius + 1, x - radius : x + radius + 1] += (xs**2 + ys**2 < 1) * 60 * xs
        box = [[x - radius, y - radius], [x + radius, y + radius]]
        save(tmp_path / f"{number}.jpg", Image.fromarray(pixels.astype(np.uint8)), [("0", "rectangle", box)])
    assert families(tmp_path) == []


def test_clean_plates_in_one_fixture_stay_apart(tmp_path, surface, save):
    for number in range(12):
        pixels = 150 + (np.asarray(surface(number, 320, 240), float) - 120) / 4
        pixels[:30] = pixels[-30:] = pixels[:, :30] = pixels[:, -30:] = 20
        save(tmp_path / f"{number}.jpg", Image.fromarray(pixels.astype(np.uint8)), [])
    assert families(tmp_path) == []


def test_a_16_bit_image_matches_its_8_bit_export(plates, surface, save):
    save(plates / "deep.png", Image.fromarray(np.asarray(surface(3), np.uint16) * 16))
    assert families(plates) == [["deep", "plate3"]]


def test_tiny_and_blank_images_are_no_trouble(tmp_path, save):
    for name, size, shade in (("a", (1, 1), 0), ("b", (300, 2), 0), ("c", (64, 64), 90), ("d", (64, 64), 90)):
        save(tmp_path / f"{name}.png", Image.new("L", size, shade), [])
    assert families(tmp_path) == [["c", "d"]]


def test_the_forest_finds_close_pairs_among_many():
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((6000, 64), np.float32)
    vectors[3000:3200] = vectors[:200] + 0.25 * rng.standard_normal((200, 64))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found = Forest(vectors, 10).nearest(np.arange(6000) < 200, np.arange(6000), 1)
    assert (found[:200, 0] == np.arange(3000, 3200)).all()


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        (["plate7.jpg", "plate7_aug3.jpg", "plate70.jpg"], {(0, 1)}),
        (["train/plate7_jpg.rf.0a1b2c3d.jpg", "test/plate7_jpg.rf.ffee0011.jpg"], {(0, 1)}),
        (["lot 1.5.png", "lot-1-5_png.rf.0a1b2c3d.jpg"], {(0, 1)}),
        (
            ["p.jpg", "p_rot90_flip_h.jpg", "p - Copy (2).jpg", "aug_p.jpg", "P_hv.JPG"],
            {(0, 1), (0, 2), (0, 3), (0, 4)},
        ),
        (["lotA/001.jpg", "lotB/001.jpg", "lotB/aug/001_aug1.jpg"], {(1, 2)}),
        (["crazing_10.jpg", "crazing_11.jpg", "crazing_1.jpg", "crazing.jpg"], set()),
        (["spot_dark_1.jpg", "spot_dark_2.jpg", "plate (1).jpg", "plate (2).jpg", "a.jpg", "a.png"], set()),
        (["aug_1.jpg", "aug_2.jpg", *(f"img_aug_{number}.jpg" for number in range(100))], set()),
    ],
)
def test_names_of_copies(names, pairs):
    assert set(named_copies(names)) == pairs


def test_group_patterns_see_the_file_name_and_the_path():
    names = ["images/lot1_a.jpg", "images/lot2_a.jpg", "coil9/x.jpg"]
    assert group_keys(names, r"^(lot\d+)_") == ["lot1", "lot2", None]
    assert group_keys(names, r"^[^/]+/") == ["images/", "images/", "coil9/"]
    for pattern, cause in (("(", "not a regular expression"), ("batch", "matches no image")):
        with pytest.raises(NoduleError, match=cause):
            group_keys(names, pattern)


def test_planted_copies_in_real_steel(real_data, tmp_path):
    dataset, planted = plant(read_dataset(real_data / "neu-det"), 150, tmp_path, seed=1)
    result = split(dataset)
    groups = [sample.group or sample.name for sample in result.samples]
    assert sum(groups[original] == groups[copy] for original, copy, _ in planted) >= 147
    # Many of its images are overlapping cuts of one photograph, which always have one class.
    assert len(
        {(group, s.name.rpartition("_")[0]) for group, s in zip(groups, result.samples[:1800], strict=False)}
    ) == len(set(groups[:1800]))
    assert max(Counter(groups[:1800]).values()) < 12
    assert worst_share(result, {"train": 80, "val": 10, "test": 10}) < 1


def test_look_alike_discs_are_grouped_only_with_their_flips(real_data):
    # The set is 100 photographs, each with the three flips that its authors added.
    assert Counter(map(len, families(real_data / "alu-sheet"))) == {4: 100}


def test_the_search_gives_the_libraries_their_threads_back(plates):
    before = cv2.getNumThreads(), threadpool_info()
    families(plates)
    assert (cv2.getNumThreads(), threadpool_info()) == before
