"""`label --no-app`, with a stand-in for the model."""

import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace
from PIL import Image

from nodule_data import Box, NoduleError, ReadOptions, convert, label, read_dataset
from nodule_data.dataset.model import MadeBy
from nodule_data.system import records
from nodule_data.workflows.label.effort import Effort, count_edits, still_pays
from nodule_data.workflows.label.learner import Lesson, learn
from nodule_data.workflows.label.photos import Photos
from nodule_data.workflows.label.session import Session
from nodule_data.workflows.label.work import Work
from nodule_data.workflows.synthetic_plates import generate_plates
from tests.annotation.reviewer import FORMATS, labels, rectangle, snapshot
from tests.identity.photos import swap
from tests.workflows.label.person import correct, finish_all, photographs, shapes_of
from tests.workflows.label.stand_in import stand_in


class Job:
    def __init__(self, folder):
        self.photos, self.work = folder / "photos", folder / "work"
        self.truth = photographs(self.photos, 12)

    def step(self, **options):
        return label(self.photos, self.work, app=False, **options)


@pytest.fixture
def job(tmp_path, monkeypatch):
    job = Job(tmp_path)
    job.lessons = stand_in(job.truth, monkeypatch.setattr)
    return job


def test_a_folder_is_labelled_from_nothing_and_held_out_images_are_the_persons_own(job):
    result = job.step()
    assert (len(result.files), result.done, result.remaining, result.run) == (1, 0, 12, None)
    while result.files:
        finish_all(result, job.truth)
        result = job.step()
    assert (result.done, result.remaining, result.run) == (12, 0, str(job.work / "run"))
    final = job.lessons[-1]
    assert final.splits == {"train": 10, "val": 1, "test": 1}
    assert {sample.name: len(sample.boxes) for sample in final.samples} == {n: len(b) for n, b in job.truth.items()}
    assert not any(sample.assisted for sample in final.subset("val", "test").samples)
    helped = [effort for effort in result.edits if effort.suggested]
    assert len(helped) == 9 and all(effort.edits == min(effort.boxes, 1) for effort in helped)
    first, *others = max((s for s in final.samples if s.assisted), key=lambda sample: len(sample.boxes)).boxes
    assert first.made_by is None
    assert {replace(box.made_by, model="") for box in others} == {MadeBy("", prelabel=True)}
    job.step()
    assert len(job.lessons) == 4


def test_only_finished_pages_become_labels_and_begun_ones_are_left_alone(job):
    result = job.step(batch=4)
    finished, begun, broken, untouched = (Path(result.folder, file) for file in result.files)
    correct(finished, job.truth[result.files[finished.name]])
    correct(begun, job.truth[result.files[begun.name]][:1], done=False)
    broken.write_bytes(broken.read_bytes()[:40])
    before = begun.read_bytes(), broken.read_bytes()
    after = job.step(batch=4)
    assert list(labels(job.photos)) == [Path(result.files[finished.name]).stem]
    assert (begun.read_bytes(), broken.read_bytes()) == before
    assert len(shapes_of(untouched)) == len(job.truth[result.files[untouched.name]][1:])
    assert len(after.files) == 4 and finished.name not in after.files
    assert [finding.file for finding in after.findings] == [broken.name]


def test_a_finished_page_can_be_corrected_and_undone(job):
    bare, result = snapshot(job.photos), job.step(batch=1)
    ((file, name),) = result.files.items()
    file = Path(result.folder, file)
    correct(file, [Box("pit", (5, 5, 20, 20)), Box("pit", (40, 40, 60, 60))])
    job.step(batch=1)
    correct(file, [Box("crack", (40, 40, 60, 60))])
    job.step(batch=1)
    assert labels(job.photos) == {Path(name).stem: [("crack", (40, 40, 60, 60))]}
    assert "crack" in job.lessons[-1].classes
    job.step(undo=True)
    assert len(labels(job.photos)[Path(name).stem]) == 2
    assert job.step(undo=True).done == 0 and snapshot(job.photos) == bare
    assert job.step(batch=1).done == 0 and len(shapes_of(file)) == 1
    with pytest.raises(NoduleError, match="undo"):
        job.step(undo=True)


def test_a_dense_part_is_learned_once_and_its_boxes_come_back_on_the_whole_plate(tmp_path, monkeypatch):
    photographs(tmp_path / "photos", 2, size=(512, 384))
    lessons, photos = stand_in({}, monkeypatch.setattr), Photos([tmp_path / "photos"], ReadOptions())
    session = Session(Work.open(tmp_path / "work", ()), photos, photos.read(), {})

    def learn_in_the_background():
        stored = records.decode(records.encode(session.lesson(1)), Lesson, "lesson")
        learn(session.work, stored)
        session.read_forecast()

    learn_in_the_background()
    session.offer_part()
    (part,) = session.waiting
    correct(session.pages.file(part), [Box("pit", (x, 10, x + 8, 20)) for x in range(10, 130, 12)])
    assert session.take_in() and session.is_due(session.lesson(1))
    learn_in_the_background()
    assert len(lessons) == 1 and not session.is_due(session.lesson(1)) and session.result().done == 0
    session.offer(1)
    (whole,) = session.waiting
    assert whole.photograph == part.photograph and whole.drawn[0].xyxy[0] == part.part.x + 10
    assert len(shapes_of(session.pages.file(whole))) == 10


def test_an_image_with_no_defects_is_labelled_good(job):
    result = job.step(batch=1)
    finish_all(result, dict.fromkeys(job.truth, ()))
    result = job.step(batch=1)
    assert (result.done, result.run, list(labels(job.photos).values())) == (1, None, [[]])


@pytest.mark.parametrize("format", FORMATS)
def test_a_partly_labelled_folder_keeps_its_format(job, tmp_path, format):
    old = tmp_path / "old"
    convert(generate_plates(tmp_path / "drawn", 2, seed=5, size=(128, 96)), old, format)
    (old / "nodule-data.json").unlink()
    images = next(old.rglob("*.jpg")).parent
    for name in list(job.truth)[2:5]:
        shutil.copy(job.photos / name, images)
    job.photos = old
    result = job.step(batch=3)
    assert (result.done, result.remaining) == (2, 3) and result.run
    finish_all(result, {name: job.truth[Path(name).name] for name in result.files.values()})
    assert job.step().remaining == 0
    dataset = read_dataset(old, ReadOptions(format=format))
    assert len(dataset.samples) == 5 and any(sample.prelabelled for sample in dataset.samples)


def test_photographs_come_go_and_move_between_steps(job, tmp_path):
    result = job.step(batch=3)
    finish_all(result, job.truth)
    renamed, deleted, _ = result.files.values()
    (job.photos / renamed).rename(job.photos / "renamed.jpg")
    (job.photos / deleted).unlink()
    photographs(job.photos / "monday", 2, seed=9)
    moved = tmp_path / "moved"
    moved.mkdir()
    job.photos, job.work = (Path(shutil.move(folder, moved)) for folder in (job.photos, job.work))
    result = job.step(batch=20)
    assert (result.done, result.remaining) == (2, 11) and "renamed" in labels(job.photos)
    assert [finding.code for finding in result.findings] == ["conflict"]
    assert "monday/plate_0000.jpg" in result.files.values()


def test_the_folder_is_no_dataset_and_is_never_replaced(job, cli):
    result = cli("label", job.photos, "--out", job.work, "--no-app", "--batch", 3, "--json").json
    assert {"folder", "files", "done", "remaining", "run"} <= result.keys() and len(result["files"]) == 3
    for file, name in result["files"].items():
        page = json.loads(Path(result["folder"], file).read_bytes())
        assert page["flags"] == {"done": False}
        assert Path(result["folder"], page["imagePath"]).read_bytes() == (job.photos / name).read_bytes()
    with pytest.raises(NoduleError, match="beside the photographs"):
        read_dataset(job.work)
    with pytest.raises(NoduleError, match="not replaced"):
        convert(job.photos, job.work, overwrite=True)
    with pytest.raises(NoduleError, match="would be replaced"):
        label(job.photos, job.photos, app=False)


def test_edits_are_counted_and_their_fall_is_watched():
    shown = [Box("a", (0, 0, 10, 10)), Box("a", (20, 0, 30, 10)), Box("a", (40, 0, 50, 10)), Box("a", (60, 0, 70, 10))]
    final = [Box("a", (1, 0, 10, 10)), Box("b", (20, 0, 30, 10)), Box("a", (45, 0, 55, 10)), Box("a", (80, 0, 90, 10))]
    assert count_edits(shown, final) == 4  # renamed, moved, deleted and drawn

    def pays(*edits):
        return still_pays([Effort("", 50, count, True) for count in edits for _ in range(10)])

    assert (pays(20, 10), pays(20, 10, 5), pays(20, 10, 5, 5, 5)) == (None, True, False)


def finish_one_and_rename_it(job):
    result = job.step(batch=1)
    ((file, name),) = result.files.items()
    correct(page := Path(result.folder, file), [Box("pit", (5, 5, 20, 20))])
    job.step(batch=1)
    for old in list(job.photos.glob(f"{Path(name).stem}.*")):
        old.rename(old.with_stem("renamed"))
    return file, page


def test_after_a_rename_undo_refuses_and_a_correction_arrives(job):
    file, page = finish_one_and_rename_it(job)
    with pytest.raises(NoduleError, match="nothing was changed"):
        job.step(undo=True)
    correct(page, [Box("crack", (40, 40, 60, 60))], done=False)
    assert job.step(batch=1).files[file] == "renamed.jpg"
    correct(page, [Box("crack", (40, 40, 60, 60))])
    assert file not in job.step(batch=1).files
    assert labels(job.photos) == {"renamed": [("crack", (40, 40, 60, 60))]}


def test_undoing_a_correction_says_so_under_the_photographs_new_name(job, caplog):
    caplog.set_level("INFO", "nodule_data")
    file, page = finish_one_and_rename_it(job)
    correct(page, [Box("crack", (40, 40, 60, 60))])
    assert [effort.image for effort in job.step(batch=1).edits] == ["renamed.jpg"]
    result = job.step(undo=True)
    assert (result.done, result.files[file]) == (1, "renamed.jpg")
    assert "renamed.jpg: 1 box, 1 edit." in caplog.messages
    assert "renamed.jpg: has its earlier labels again." in caplog.messages and "no longer done" not in caplog.text


def test_the_window_may_be_closed_when_all_is_done_and_no_change_waits(job):
    result = job.step(batch=12)
    finish_all(result, job.truth)
    photos = Photos([job.photos], ReadOptions())
    session = Session(Work(job.work), photos, photos.read(), {})
    assert "close" not in session.progress()
    assert session.take_in() and "You can close this window" in session.progress()
    (file, name), saved = next(iter(result.files.items())), snapshot(job.photos)
    correct(Path(result.folder, file), [Box("slip", (5, 5, 20, 20))], done=False)
    assert not session.take_in() and snapshot(job.photos) == saved
    assert session.progress().endswith(f"not saved until you press F: {name}.")


def test_it_says_why_good_plates_alone_give_no_model(job, caplog):
    caplog.set_level("INFO", "nodule_data")
    result = job.step(batch=1)
    correct(Path(result.folder, next(iter(result.files))), [])
    assert job.step(batch=1).run is None and "First finish an image with a defect" in caplog.text


def test_photographs_that_swapped_names_are_not_learned_with_each_others_labels(job):
    result = job.step(batch=2)
    for file, boxes in zip(result.files, ([Box("pit", (5, 5, 20, 20))], []), strict=True):
        correct(Path(result.folder, file), boxes)
    job.step(batch=1)
    swap(*(job.photos / name for name in result.files.values()))
    with pytest.raises(NoduleError, match="2 photographs belong to another"):
        job.step(batch=1)


def test_photographs_that_would_share_a_label_file_are_named_and_hold_no_other_back(job):
    result = job.step(batch=2)
    finish_all(result, job.truth)
    clashing, other = result.files.values()
    (job.photos / other).with_suffix(".json").mkdir()  # in the way of its label file
    assert job.step(batch=1).done == 1
    (job.photos / other).with_suffix(".json").rmdir()
    free = next(name for name in job.truth if name not in (clashing, other))
    Image.open(job.photos / other).rotate(90).save((job.photos / free).with_suffix(".png"))
    result = job.step(batch=20)
    assert (result.done, result.remaining, len(result.files)) == (2, 11, 9)
    assert {Path(f.file).stem for f in result.findings if f.code == "name-clash"} == {Path(free).stem}


def test_a_renamed_page_is_named_and_counts_once_it_has_its_name_again(job):
    result = job.step(batch=1)
    finish_all(result, job.truth)
    page = Path(result.folder, *result.files)
    stray = page.rename(page.with_name("mine.json"))
    assert [(finding.code, finding.file) for finding in job.step(batch=1).findings] == [("not-sent", "mine.json")]
    stray.rename(page)
    assert job.step(batch=1).done == 1


def test_the_loop_ends_when_photographs_go_and_no_copy_is_held_out(job):
    result = job.step(batch=4)
    finish_all(result, job.truth)
    gone, *kept = result.files.values()
    for name in set(job.truth) - set(kept):
        (job.photos / name).unlink()
    for number, name in enumerate(kept * 2):
        job.truth[shutil.copy(job.photos / name, job.photos / f"copy{number}.jpg").name] = job.truth[name]
    for _ in range(4):
        finish_all(result := job.step(batch=5), job.truth)
        assert gone not in result.files.values() and not any("by-hand" in file for file in result.files)
    assert (result.files, result.remaining) == ({}, 0)


def test_a_copy_of_a_learned_photograph_is_never_to_be_labelled_by_hand(tmp_path, monkeypatch):
    photos, work = tmp_path / "photos", tmp_path / "work"
    truth = photographs(photos, 4)
    for name in list(truth):
        Image.open(photos / name).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(photos / f"other-{name}")
    stand_in(truth, monkeypatch.setattr)
    for name, boxes in truth.items():
        shapes = [rectangle(box.label, box.xyxy) for box in boxes]
        page = {"shapes": shapes, "imagePath": name, "imageWidth": 128, "imageHeight": 96}
        (photos / name).with_suffix(".json").write_text(json.dumps(page))
    files = label(photos, work, app=False, batch=4).files
    assert len(files) == 4 and not any("by-hand" in file for file in files)
