import re
import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from nodule_data import NoduleError, audit, read_dataset, split
from nodule_data.dataset.model import IGNORED, Box


def box(label, x0=10, y0=10, x1=40, y1=30):
    return label, "rectangle", [[x0, y0], [x1, y1]]


@pytest.fixture(scope="module")
def dirty(tmp_path_factory, surface, save):
    root = tmp_path_factory.mktemp("dirty")
    for number in range(14):
        save(root / ("train" if number < 11 else "test") / f"{number}.jpg", surface(number), [box("scratch")])
    odd = {
        "twice": [box("scratch"), box("scratch", x1=41)],
        "both": [box("scratch"), box("<b>dent</b>")],
        "typo": [box("scrach")],
        "clipped": [box("scratch", x1=500)],
        "click": [box("scratch"), box("scratch", x1=10, y1=10)],
        "pinhole": [box("scratch", x1=10.3)],
        "hair": [box("scratch", x1=120, y1=11)],
        "cut": [box("scratch")],
    }
    for number, (name, shapes) in enumerate(odd.items(), 20):
        save(root / "train" / f"{name}.jpg", surface(number), shapes)
    (root / "train/cut.jpg").write_bytes((root / "train/cut.jpg").read_bytes()[:900])
    surface(40).save(root / "train/bare.jpg")
    save(root / "train/same.jpg", surface(0), [box("scratch")])
    save(root / "train/mirror.jpg", surface(12).transpose(Image.Transpose.FLIP_TOP_BOTTOM), [box("scratch")])
    save(root / "train/13_aug2.jpg", surface(41), [box("scratch")])
    return root


def test_each_kind_of_dirt_is_found_in_one_pass(dirty):
    found = {(f.code, f.severity, f.file.removeprefix("train/").split(".")[0]) for f in audit(dirty).findings}
    assert {(code, file) for code, severity, file in found if severity == "error"} == {
        ("unreadable-image", "cut"),
        ("leakage", "mirror"),
        ("leakage", "13_aug2"),
    }
    assert {(code, file) for code, severity, file in found if severity == "warning"} == {
        ("duplicate-image", "same"),
        ("near-duplicate", "mirror"),
        ("duplicate-box", "twice"),
        ("conflicting-box", "both"),
        ("similar-class", "typo"),
        *((code, file) for code in ("rare-class", "absent-class") for file in ("typo", "both")),
        ("clipped", "clipped"),
        ("degenerate", "click"),
        ("small-box", "pinhole"),
        ("thin-box", "hair"),
        ("unlabelled", "bare"),
    }


def test_a_clean_split_has_no_findings_until_a_group_spans_it(plates):
    dataset = split(plates)
    assert audit(dataset).findings == ()
    assert {finding.code for finding in audit(dataset, group="plate").findings} == {"leakage"}
    assert {finding.code for finding in audit(dataset, imgsz=12).findings} == {"small-box"}


def test_numbered_classes_are_not_misspellings(tmp_path, surface, save):
    save(tmp_path / "a.jpg", surface(0), [box(f"defect_{n}", x0=n * 9, x1=n * 9 + 8) for n in range(12)])
    assert "similar-class" not in {finding.code for finding in audit(tmp_path).findings}


def test_the_command_fails_on_errors_and_its_report_stands_alone(dirty, cli, tmp_path):
    result = cli("audit", dirty, "--report", tmp_path / "audit.html", "--json", code=1).json
    assert (result["errors"], result["unlabelled"], result["splits"]) == (3, 1, {"train": 21, "test": 3})
    assert not re.search(r"""(src|href)=["'](?!data:|#)""", (tmp_path / "audit.html").read_text("utf-8"))
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto((tmp_path / "audit.html").as_uri())
        assert all(text in page.inner_text("body") for text in ("<b>dent</b>", "leakage (error, 2)", "Position"))
        widths = page.evaluate("Promise.all([...document.images].map(i => i.decode().then(() => i.naturalWidth)))")
        assert len(widths) > 20 and all(widths)


def test_blank_images_with_boxes_are_found(tmp_path, surface, save):
    rng = np.random.default_rng(0)
    nodule = np.full((1200, 1600), 128, np.uint8)
    nodule[15:20, 15:20] = 150
    images = {
        "black": Image.new("RGB", (128, 96)),
        "covered": Image.fromarray(rng.normal(12, 3, (480, 640)).clip(0).astype(np.uint8)),
        "tiny_nodule": Image.fromarray(nodule),
        "steel": surface(0),
    }
    for name, image in images.items():
        save(tmp_path / f"{name}.png", image)
    save(tmp_path / "good.png", Image.new("L", (128, 96), 200), [])
    assert {f.file for f in audit(tmp_path).findings if f.code == "blank-image"} == {"black.png", "covered.png"}


def test_mirror_images_are_one_line_of_news(tmp_path, surface, save, cli):
    flips = Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM, Image.Transpose.ROTATE_180
    for number in range(5):
        for way, image in enumerate([surface(number), *map(surface(number).transpose, flips)]):
            save(tmp_path / "plates" / f"{number}{way}.jpg", image)
    printed = cli("audit", tmp_path / "plates", "--report", tmp_path / "audit.html")
    news = "5 photographs, each with three mirror images, which `split` keeps together."
    assert news in printed.stdout and "Warnings: 0." in printed.stdout and "near-duplicate" not in printed.stderr
    assert news in (tmp_path / "audit.html").read_text("utf-8")
    summary = audit(tmp_path / "plates").summary()
    assert (len(summary["findings"]), summary["copies"][0]) == (15, ["00.jpg", "01.jpg", "02.jpg", "03.jpg"])


def test_the_page_names_every_file(tmp_path, surface, save):
    names = {kind: [f"{kind}{number}.jpg" for number in range(15)] for kind in ("twice", "typo")}
    for number in range(15):
        save(tmp_path / "plates" / names["twice"][number], surface(number), [box("scratch"), box("scratch")])
        save(tmp_path / "plates" / names["typo"][number], surface(20 + number), [box("scrach")])
    summary = audit(tmp_path / "plates", report=tmp_path / "audit.html").summary()
    page = (tmp_path / "audit.html").read_text("utf-8")
    assert all(name in page for name in names["twice"] + names["typo"])
    assert summary["class_files"] == {"scrach": sorted(names["typo"])}


def test_an_ignored_region_is_no_class(plates, tmp_path):
    dataset = read_dataset(plates)
    first = dataset.samples[0]
    first = replace(first, boxes=(*first.boxes, Box(IGNORED, first.boxes[0].xyxy, 1, crowd=True)))
    assert audit(replace(dataset, samples=(first, *dataset.samples[1:])), report=tmp_path / "a.html").findings == ()


def test_the_report_never_replaces_an_annotation(plates):
    with pytest.raises(NoduleError, match=r"ends in \.html"):
        audit(plates, report=plates / "plate0.json")


def test_known_dirt_in_neu_det(real_data):
    found = {(f.code, f.file.removeprefix("JPEGImages/")) for f in audit(real_data / "neu-det").findings}
    assert {file for code, file in found if code == "duplicate-image"} == {"patches_105.jpg"}
    assert {file for code, file in found if code == "duplicate-box"} == {
        "crazing_120.jpg",
        "inclusion_62.jpg",
        "patches_198.jpg",
    }
