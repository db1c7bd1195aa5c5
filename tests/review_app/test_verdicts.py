"""A verdict over its whole life: given, applied, reopened with other options, and moved with its project."""

import io
import json
import shutil
import zlib

import numpy as np
import pytest

from nodule_data.converters.read import read_dataset
from nodule_data.dataset.options import ReadOptions
from nodule_data.review_app.content import gather
from nodule_data.review_app.desk import Desk, Target
from nodule_data.review_app.load import fill
from nodule_data.review_app.review_files import ReviewFiles, review_name
from nodule_data.review_app.schema import sample_id
from nodule_data.review_app.store import Store
from nodule_data.system.findings import NoduleError
from nodule_data.workflows.apply import apply


@pytest.fixture
def project(made, tmp_path):
    (tmp_path / "project").mkdir()
    made.suspects(made.run(tmp_path / "project/run", made.plates(tmp_path / "project/plates")))
    return tmp_path / "project"


@pytest.fixture
def reopen(database):
    """Load a review as `review` does, but for FiftyOne's own part, which takes seconds and is tested elsewhere."""

    def load(source, predictions=None, split=None, conf=0.4, **reading):
        name = review_name(source)
        header = {"name": name, "sample_collection_name": f"samples.{name}"}
        database.database["datasets"].update_one({"name": name}, {"$set": header}, upsert=True)
        store = Store.find(database, name, ReviewFiles.of(source))
        content = gather(source, predictions, None, False, ReadOptions(**reading), split=split, conf=conf)
        store.save_marks()
        fill(store, content, [sample.image for sample in content.dataset.samples])
        return Desk(store)

    return load


def find(desk, number, **wanted):
    image = str(sample_id(f"plate_{number}.png"))
    boxes = desk.picture(Target(image, None))["boxes"]
    return Target(image, next(box["id"] for box in boxes if wanted.items() <= box.items()))


def alarm(desk, why, number=4):
    return find(desk, number, role="false_alarm", why=why)


def state(desk, target):
    return desk.survey()["states"].get(target.image, {}).get(target.box)


@pytest.mark.parametrize("apply_first", [True, False])
@pytest.mark.parametrize("options", [{"conf": 0.88}, {"split": "val"}])
def test_a_verdict_means_the_same_at_another_threshold_or_split(project, reopen, made, options, apply_first):
    run = project / "run"
    desk = reopen(run)
    desk.judge([alarm(desk, "Wrong class"), alarm(desk, "Box is off")], "accept")
    if apply_first:
        apply(run)
    reopen(run, **options)
    assert apply(run).applied != apply_first
    labels = made.labels
    expected = [*labels[:3], ("nodule", (19, 64, 39, 84)), ("nodule", labels[4][1]), labels[5]]
    assert made.shapes(project / "plates", 4) == expected


@pytest.mark.parametrize("source", ["run", "plates"])
def test_an_accepted_box_can_be_deleted_after_it_was_applied(project, reopen, made, source):
    arguments = [project / source, *([project / "run/predictions/test.json"] if source == "plates" else [])]
    desk = reopen(*arguments)
    accepted = alarm(desk, "No label here")
    desk.judge([accepted], "accept")
    assert state(desk, accepted) == "pending"
    assert apply(arguments[0]).added == 1
    assert state(desk, accepted) == "applied"
    assert sum(bool(box.made_by) for sample in read_dataset(project / "plates").samples for box in sample.boxes) == 1
    desk = reopen(*arguments)
    assert (state(desk, accepted), desk.survey()["waiting"]) == ("applied", 0)
    desk.judge([find(desk, 4, is_label=True, xyxy=(130, 90, 150, 110))], "delete")
    assert apply(arguments[0]).deleted == 1
    reopen(*arguments)
    assert apply(arguments[0]).files == () and made.shapes(project / "plates", 4) == made.labels


def test_an_applied_verdict_that_was_taken_back_in_the_source_stays_so(project, reopen, made):
    plates, predictions = project / "plates", project / "run/predictions/test.json"
    desk, original = reopen(plates, predictions), (plates / "plate_4.json").read_bytes()
    accepted = [alarm(desk, "No label here", number) for number in (4, 5)]
    desk.judge(accepted, "accept")
    apply(plates)
    (plates / "plate_4.json").write_bytes(original)
    desk = reopen(plates, predictions)
    assert [state(desk, target) for target in accepted] == [None, "applied"]
    assert apply(plates).files == ()


def test_clearing_an_applied_verdict_takes_it_back_and_undoing_apply_makes_it_wait(project, reopen, made):
    run = project / "run"
    desk = reopen(run)
    target = alarm(desk, "Box is off")
    desk.judge([target], "accept")
    apply(run)
    apply(run, undo=True)
    assert state(desk, target) == "pending"
    apply(run)
    assert desk.judge([target], "clear")["waiting"] == 1
    assert apply(run).moved == 1 and made.shapes(project / "plates", 4) == made.labels


def test_a_star_goes_with_a_verdict_and_undo_takes_one_step_at_a_time(project, reopen):
    run = project / "run"
    desk = reopen(run)
    target = find(desk, 0, why="Label missing?")
    desk.judge([target], "accept")
    desk.judge([target], "hard")
    for expected in [(1, 1), (1, 0)]:
        result = apply(run, dry_run=True)
        assert (result.added, result.hard) == expected
        desk.undo()
    assert apply(run, dry_run=True).files == ()
    with pytest.raises(NoduleError, match="nothing to undo"):
        desk.undo()


def test_a_verdict_with_no_effect_is_refused_and_leaves_no_trace(project, reopen):
    desk = reopen(project / "run")
    label, background = find(desk, 4, why="Not seen"), alarm(desk, "No label here")
    for targets, verdict, reason in [
        ([label], "class: ", "needs a name"),
        ([background], "class:", "needs a name"),
        ([label], "class:nodule", "'nodule' already"),
        ([label], "class:Nodule ", "'nodule' already"),
        ([label], "hard", "never enter training"),
        ([label], "reject", "This is a label"),
        ([label], "clear", "no verdict to clear"),
        ([background], "delete", "Only a label"),
        ([find(desk, 4, role="near_miss")], "accept", "has that label already"),
        ([find(desk, 4, role="right")], "add", "has that label already"),
        ([Target(label.image, None)], "delete", "Select a box"),
    ]:
        with pytest.raises(NoduleError, match=reason):
            desk.judge(targets, verdict)
    for xyxy, reason in [((10, 10, 30, 30), "there already"), ((200, 10, 220, 30), "no area")]:
        with pytest.raises(NoduleError, match=reason):
            desk.draw(Target(label.image, None), "nodule", xyxy)
    assert desk.survey() == {"states": {}, "waiting": 0} and not (project / "run/review").exists()
    report = desk.judge([find(desk, 4, role="near_miss"), background], "accept")
    assert (len(report["refused"]), report["waiting"]) == (1, 1)
    assert apply(project / "run", dry_run=True).findings == ()


def test_verdicts_that_change_no_label_are_counted_as_seen(project, reopen):
    desk = reopen(project / "run")
    accepted, label = alarm(desk, "No label here"), find(desk, 5, is_label=True)
    desk.judge([accepted], "accept")
    desk.judge([find(desk, 4, is_label=True, xyxy=(130, 90, 150, 110))], "delete")
    desk.judge([label], "class:pit")
    desk.judge([label], "class:nodule")
    report = desk.judge([Target(str(sample_id("plate_6.png")), None)], "accept")
    assert report["waiting"] == 0 and [len(image) for image in desk.survey()["states"].values()] == [2, 1, 1]
    assert {state for image in desk.survey()["states"].values() for state in image.values()} == {"seen"}
    result = apply(project / "run")
    assert result.files == result.findings == ()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("source", ["run", "plates"])
@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
def test_verdicts_go_with_their_project(project, reopen, made, source, carry):
    desk = reopen(project / source)
    first, second = (find(desk, number, is_label=True) for number in (4, 5))
    desk.judge([first], "delete")
    apply(project / source)
    desk.judge([second], "class:pit")
    there = project.with_name("there")
    carry(project, there)
    before = contents(project)
    result = apply(there / source)  # without opening it there
    assert (result.deleted, result.renamed) == (0, 1)
    assert made.shapes(there / "plates", 5)[0] == ("pit", made.labels[0][1])
    desk = reopen(there / source)
    desk.judge([find(desk, 6, is_label=True)], "delete")
    assert apply(there / source).files == (str(there / "plates/plate_6.json"),)
    assert contents(project) == before


def test_files_that_come_back_from_a_colleague_win_over_the_database(project, reopen):
    desk = reopen(project / "run")
    target = find(desk, 4, is_label=True)
    desk.judge([target], "delete")
    there = shutil.copytree(project, project.with_name("there"))
    reopen(there / "run").judge([target], "class:pit")
    shutil.copytree(there, project, dirs_exist_ok=True)
    with pytest.raises(NoduleError, match="changed from outside"):
        desk.judge([target], "accept")
    assert [fix.kind for fix in apply(project / "run", dry_run=True).changes] == ["renamed"]
    assert find(reopen(project / "run"), 4, label="pit") == target


def test_marks_follow_an_image_that_was_renamed(project, reopen, made):
    plates = project / "plates"
    desk = reopen(plates)
    desk.judge([find(desk, 4, is_label=True)], "delete")
    annotation = json.loads((plates / "plate_4.json").read_text())
    (plates / "plate_4.png").rename(plates / "plate_9.png")
    (plates / "plate_9.json").write_text(json.dumps(annotation | {"imagePath": "plate_9.png"}))
    shutil.copy(plates / "plate_5.png", plates / "plate_4.png")
    reopen(plates)
    apply(plates)
    assert (made.shapes(plates, 4), made.shapes(plates, 9)) == (made.labels, made.labels[1:])


@pytest.fixture
def data(project):
    """The plates, and predictions that name their classes."""
    rows = json.loads((project / "run/predictions/test.json").read_text())
    named = [row | {"category_name": ("nodule", "pit")[row["category_id"] - 1]} for row in rows]
    (project / "named.json").write_text(json.dumps(named))
    return project / "plates", project / "named.json"


def change_in_every_way(desk):
    desk.judge([alarm(desk, why) for why in ("Wrong class", "Box is off", "No label here")], "accept")
    desk.judge([find(desk, 5, is_label=True, label="pit")], "delete")
    desk.judge([find(desk, 5, is_label=True)], "class:pit")
    desk.judge([find(desk, 6, is_label=True, label="pit")], "class:nodule")
    desk.draw(Target(str(sample_id("plate_6.png")), None), "pit", (130, 40, 140, 50))


def planned(plates):
    return set(apply(plates, dry_run=True).changes)


@pytest.mark.parametrize("rename", [{"pit": "nodule"}, {"pit": "hole"}, {"pit": "nodule", "nodule": "pit"}])
def test_reopening_with_other_class_names_loses_no_verdict(data, reopen, rename):
    plates, desk = data[0], reopen(*data)
    change_in_every_way(desk)
    wanted, accepted = planned(plates), alarm(desk, "Wrong class")
    for _ in range(2):
        reopen(*data, rename=rename)
        result = apply(plates, dry_run=True)
        held = [finding.message for finding in result.findings if finding.code == "held-verdict"]
        assert len(held) + len(result.changes) == len(wanted) == 7
        assert all("without --rename" in message for message in held) and "deleted 'pit' at (50, 60" in " ".join(held)
    desk = reopen(*data)
    assert planned(plates) == wanted and apply(plates, dry_run=True).findings == ()
    assert state(desk, accepted) == "pending"


def test_a_verdict_under_a_new_class_name_never_writes_that_name(data, reopen, made):
    plates, desk = data[0], reopen(*data, rename={"pit": "hole"})
    assert find(desk, 4, role="right", label="hole")  # the predictions are renamed too
    desk.judge([find(desk, 4, is_label=True)], "class:hole")
    reopen(*data)
    result = apply(plates)
    assert not result.files and "with --rename pit=hole" in result.findings[0].message
    reopen(*data, rename={"pit": "hole"})
    assert apply(plates).renamed == 1 and made.shapes(plates, 4)[0][0] == "pit"


@pytest.mark.parametrize("name", ["plate_4.json", "plate_4.png"])
def test_a_change_to_what_was_replaced_in_the_source_comes_back_with_it(data, reopen, name):
    plates, desk = data[0], reopen(*data)
    desk.judge([find(desk, 4, is_label=True)], "delete")
    wanted, original = planned(plates), (plates / name).read_bytes()
    other = original.replace(b"[10, 10]", b"[14, 14]") if "json" in name else (plates / "plate_5.png").read_bytes()
    (plates / name).write_bytes(other)
    reopen(*data)
    result = apply(plates)
    assert not result.files and [(f.code, f.file) for f in result.findings] == [("held-verdict", "plate_4.png")]
    (plates / name).write_bytes(original)
    reopen(*data)
    assert planned(plates) == wanted


@pytest.mark.parametrize("reopen_again", [False, True])
def test_undoing_apply_after_a_reopening_makes_the_verdicts_wait_again(data, reopen, made, reopen_again):
    plates = data[0]
    change_in_every_way(reopen(*data))
    first = set(apply(plates).changes)
    desk = reopen(*data)
    desk.judge([find(desk, 4, is_label=True)], "delete")
    second = set(apply(plates).changes)
    reopen(*data)
    for wanted in (second, first | second):
        apply(plates, undo=True)
        if reopen_again:
            assert reopen(*data).survey()["waiting"] == len(wanted)
        assert planned(plates) == wanted
    assert made.shapes(plates, 4) == made.labels


def test_an_applied_class_change_can_be_cleared_on_its_label_after_a_reopening(data, reopen, made):
    plates, desk = data[0], reopen(*data)
    desk.judge([find(desk, 5, is_label=True)], "class:pit")
    desk.judge([alarm(desk, "Wrong class")], "accept")
    apply(plates)
    reopen(*data)
    desk = reopen(*data, conf=0.3)
    labels = [find(desk, 5, is_label=True), find(desk, 4, is_label=True, xyxy=made.labels[4][1])]
    assert state(desk, labels[0]) == "applied"
    assert desk.judge(labels, "clear")["waiting"] == 2
    apply(plates)
    assert made.shapes(plates, 4) == made.shapes(plates, 5) == made.labels


def test_a_star_outlives_its_label_and_comes_back_with_its_image(data, reopen):
    plates, desk = data[0], reopen(*data)
    desk.judge([find(desk, number, is_label=True) for number in (4, 5)], "hard")
    original = (plates / "plate_5.png").read_bytes()
    shutil.copy(plates / "plate_6.png", plates / "plate_5.png")
    (plates / "plate_4.json").write_text((plates / "plate_4.json").read_text().replace("[10, 10]", "[14, 14]"))
    reopen(*data)
    result = apply(plates, dry_run=True)
    assert (result.hard, [finding.file for finding in result.findings]) == (1, ["plate_5.png"])
    (plates / "plate_5.png").write_bytes(original)
    reopen(*data)
    result = apply(plates, dry_run=True)
    assert (result.hard, result.findings) == (2, ())


def triangle(x0, y0, x1, y1):
    return [[x0, y0], [x1, y0], [x0, y1]]


@pytest.fixture
def outlined(made, tmp_path):
    """A run whose labels and predictions are triangles, and its plates."""
    plates = made.plates(tmp_path / "plates")
    for file in plates.glob("*.json"):
        document = json.loads(file.read_bytes())
        for shape in document["shapes"]:
            shape.update(shape_type="polygon", points=triangle(*shape["points"][0], *shape["points"][1]))
        file.write_bytes(json.dumps(document).encode())
    run = made.run(tmp_path / "run", plates)
    for file in map(run.predictions_file, run.scored_splits):
        rows = json.loads(file.read_bytes())
        for row in rows:
            x, y, width, height = row["bbox"]
            row["segmentation"] = [[x + width, y, x + width, y + height, x, y + height]]
        file.write_bytes(json.dumps(rows).encode())
    return run.folder, plates


def test_an_accepted_prediction_brings_its_outline_through_a_reload(outlined, reopen):
    run, plates = outlined
    desk = reopen(run)
    desk.judge([alarm(desk, "No label here"), alarm(desk, "Box is off")], "accept")
    desk = reopen(run)
    _, document = desk.store.image(sample_id("plate_4.png"))
    masks = [np.load(io.BytesIO(zlib.decompress(label["mask"]))) for label in document["ground_truth"]["detections"]]
    assert [bool(mask[-1, -9]) for mask in masks] == [False, False, False, True, False, False, True]
    added = find(desk, 4, is_label=True, xyxy=(130, 90, 150, 110))
    desk.draw(added, "nodule", (130, 90, 156, 110))
    result = apply(run)
    assert (result.added, result.moved) == (1, 1)
    shapes = json.loads((plates / "plate_4.json").read_bytes())["shapes"]
    assert sorted(shapes[3]["points"]) == [[19, 84], [39, 64], [39, 84]]
    assert sorted(shapes[6]["points"]) == [[130, 110], [156, 90], [156, 110]]
    assert set(desk.survey()["states"][added.image].values()) == {"applied"}


def test_a_cleared_verdict_gives_a_label_its_own_outline_back(outlined, reopen):
    desk = reopen(outlined[0])
    target = alarm(desk, "Box is off")
    before = desk.picture(target), desk.store.image(sample_id("plate_4.png")).document["ground_truth"]
    assert before[0]["offer"] == "Gives the label this outline."
    assert before[0]["boxes"][3]["outline"] == [[[0, 0], [1, 0], [0, 1]]]
    desk.judge([target], "accept")
    assert sorted(desk.picture(target)["boxes"][3]["outline"][0]) == [[0, 1], [1, 0], [1, 1]]
    assert desk.judge([target], "clear")["waiting"] == 0
    assert (desk.picture(target), desk.store.image(sample_id("plate_4.png")).document["ground_truth"]) == before
