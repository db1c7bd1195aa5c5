"""A fix counts as applied only where it is, and waits for an image that is away."""

import shutil

import pytest

from nodule_data import NoduleError, annotate, apply, convert
from tests.identity.photos import boxes_on_disk, draw, images_in, move, photograph, photographs, renumber


@pytest.fixture
def source(tmp_path):
    return photographs(tmp_path / "project/src", range(3))


@pytest.fixture
def fixes(source):
    annotate(source, source.with_name("fx"), app=False)
    return source.with_name("fx")


def into_a_trial_copy(source, fixes, tmp_path):
    apply(fixes, into=shutil.copytree(source, tmp_path / "trial"))


def on_a_laptop(source, fixes, tmp_path, back="fx"):
    laptop = shutil.copytree(source.parent, tmp_path / "laptop")
    apply(laptop / "fx")
    shutil.copytree(laptop / "fx", fixes.with_name(back), dirs_exist_ok=True)


def on_a_laptop_and_back_beside_it(source, fixes, tmp_path):
    on_a_laptop(source, fixes, tmp_path, "fx-back")


@pytest.mark.parametrize("elsewhere", [into_a_trial_copy, on_a_laptop, on_a_laptop_and_back_beside_it])
def test_fixes_that_were_applied_to_another_copy_still_wait(source, fixes, tmp_path, elsewhere):
    drawn = draw(fixes / "001.png", 5)
    elsewhere(source, fixes, tmp_path)
    with pytest.raises(NoduleError, match="not applied"):
        annotate(source, fixes, app=False, overwrite=True)
    apply(fixes)
    assert drawn in boxes_on_disk(source)
    annotate(source, fixes, app=False, overwrite=True)


def test_a_copy_of_a_project_has_the_fixes_that_were_applied_before(source, fixes, tmp_path):
    draw(fixes / "001.png", 5)
    apply(fixes)
    copy = shutil.copytree(source.parent, tmp_path / "copy")
    assert not apply(copy / "fx").files
    annotate(copy / "src", copy / "fx", app=False, overwrite=True)


def test_the_fix_of_an_image_that_is_away_waits_for_it(source, fixes, tmp_path):
    drawn = {draw(fixes / "001.png", 5), draw(fixes / "002.png", 5)}
    move(source / "001.png", tmp_path / "attic/001.png")
    assert apply(fixes, keep_source=True).added == 1
    with pytest.raises(NoduleError, match="not applied"):
        annotate(source, fixes, app=False, overwrite=True)
    move(tmp_path / "attic/001.png", source / "back.png")
    assert apply(fixes).added == 1 and drawn <= boxes_on_disk(source)


def test_of_two_identical_images_the_one_with_the_sent_labels_is_fixed(tmp_path):
    for name in ("a/1.png", "a/2.png"):
        photograph(tmp_path / name, 7)
    draw(tmp_path / "a/2.png", 3)
    annotate(tmp_path / "a", tmp_path / "fx", app=False)
    draw(tmp_path / "fx/2.png", 5)
    renumber(tmp_path / "a")
    apply(tmp_path / "fx")
    assert [image.with_suffix(".json").read_text().count("pit") for image in images_in(tmp_path / "a")] == [3, 1]


def test_annotate_says_that_the_source_has_none_of_the_images(source, tmp_path):
    convert(source, tmp_path / "copy")
    photographs(source, [9])
    for number in range(3):
        photograph(source / f"{number:03}.png", 20 + number)
    with pytest.raises(NoduleError, match="none of the 3 images is in its source"):
        annotate(tmp_path / "copy", tmp_path / "fx", app=False)
