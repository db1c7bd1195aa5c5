"""A state machine that plays a careless user, against a simple model of what should be.

The tests run it briefly. For a long run: `python -m tests.identity.careless_user --steps 100000`.
"""

import argparse
import logging
import os
import re
import shutil
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import nodule_data as nd
from nodule_data.annotation import journal
from nodule_data.runs.lineage import learned_images
from tests.identity import photos

SOURCE, ATTIC = "plates", "attic"  # a deleted image goes to the attic, so that it can come back
OUTPUTS, FIXES = ("a", "b"), ("fixes1", "fixes2")
STEPS_A_PROJECT = 50
_FIRST_IMAGES, _LEAST_IMAGES = 8, 6

picks = st.integers(0, 63)
outputs, fixes = st.sampled_from(OUTPUTS), st.sampled_from(FIXES)
conversions = st.fixed_dictionaries(
    {"to": st.sampled_from(["labelme", "yolo", "coco"]), "images": st.sampled_from(["copy", "link"])},
    optional={"flip": st.just("h"), "tile": st.just(32)},
)
tally = Counter()  # of the steps, and of how the commands ended


class Round(NamedTuple):
    """What the model knows of a run. The sets hold photographs' numbers, and take in its ancestors."""

    name: str
    data: str
    learned: frozenset
    held_out: frozenset


def stamps(folder):
    """Changes when any file in the folder does."""
    found = {}
    for entry in os.scandir(folder) if os.path.isdir(folder) else ():
        if entry.is_dir():
            found |= stamps(entry.path)
        else:
            found[entry.path] = (status := entry.stat()).st_mtime_ns, status.st_size, status.st_ino
    return found


def pick(items, number):
    return items[number % len(items)]


class CarelessUser(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.exits = ExitStack()
        self.world = Path(self.exits.enter_context(tempfile.TemporaryDirectory())).resolve()
        # The second process that guards `apply` against a kill has tests of its own, and would take most of the time.
        self.exits.enter_context(mock.patch.object(journal, "_guarded", journal._locked))
        self.project, self.names = self.world / "project", count()
        photos.photographs(self.project / SOURCE, range(_FIRST_IMAGES))
        self.numbers = count(_FIRST_IMAGES)
        self.drawn = {(number, 0) for number in range(_FIRST_IMAGES)}  # every box that a person made
        self.owed = defaultdict(set, {SOURCE: set(self.drawn)})  # the boxes that each folder must hold
        self.rounds, self.left_behind, self.seen = [], {}, {}

    def teardown(self):
        self.exits.close()

    def has(self, name):
        return (self.project / name).exists()

    def existing(self, *names):
        return [name for name in names if self.has(name)]

    def images(self, name=SOURCE):
        return photos.images_in(self.project / name)

    def boxes_in(self, name):
        """A folder is read again only if it has changed."""
        folder = self.project / name
        if self.seen.get(name, (None,))[0] != (now := stamps(folder)):
            self.seen[name] = now, photos.boxes_on_disk(folder)
        return self.seen[name][1] | (self.boxes_in(ATTIC) if name == SOURCE else set())

    @contextmanager
    def command(self, name, may_refuse=None):
        """A command may refuse for the reasons that `may_refuse` matches, and no others."""
        try:
            yield
        except nd.NoduleError as error:
            if not (may_refuse and re.search(may_refuse, str(error))):
                raise
            tally[f"{name} refused"] += 1
        else:
            tally[name] += 1

    @initialize(fresh=st.booleans())
    def start(self, fresh):
        """Half of the projects have been once round the loop, so that every later step has something to work on."""
        if not fresh:
            self.convert(0, OUTPUTS[0], {"to": "yolo"}, split=0, keep=None)
            self.train(1)
            for position in (1, 2):
                self.annotate(0, FIXES[0], 0, position, apply_first=True)
            self.retrain(0)

    # Housekeeping

    @rule()
    def add(self):
        number = next(self.numbers)
        taken = {image.name for image in self.images()}
        name = next(name for n in count() if (name := f"{n:03}.png") not in taken)  # perhaps a deleted image's
        photos.photograph(self.project / SOURCE / name, number)
        self.drawn.add((number, 0))
        self.owed[SOURCE].add((number, 0))

    @rule(which=picks)
    def delete(self, which):
        if len(images := self.images()) > _LEAST_IMAGES:
            photos.move(pick(images, which), self.project / ATTIC / f"old{next(self.names)}.png")

    @rule(which=picks)
    def bring_back(self, which):
        if images := self.images(ATTIC):
            photos.move(pick(images, which), self.project / SOURCE / f"back{next(self.names)}.png")

    @rule(which=picks, lot=st.sampled_from(["", "lot1", "lot2"]))
    def rename_or_move(self, which, lot):
        photos.move(pick(self.images(), which), self.project / SOURCE / lot / f"plate{next(self.names)}.png")

    @rule()
    def renumber(self):
        photos.renumber(self.project / SOURCE)

    @rule(which=picks)
    def save_anew(self, which):
        photos.save_anew(pick(self.images(), which))

    @rule(copy=st.booleans(), deeper=st.booleans())
    def move_or_copy_the_project(self, copy, deeper):
        new = self.world / ("deeper" if deeper else "") / f"project{next(self.names)}"
        new.parent.mkdir(exist_ok=True)
        if copy:
            shutil.copytree(self.project, new)
            for folder in self.left_behind:
                shutil.rmtree(folder)
            self.left_behind = {self.project: stamps(self.project)}
        else:
            self.project.rename(new)
        self.project = new

    # Converting

    @rule(data=picks, out=outputs, how=conversions, split=st.none() | picks, keep=st.none() | picks)
    def convert(self, data, out, how, split, keep):
        data = pick([name for name in self.existing(SOURCE, *OUTPUTS) if name != out], data)
        steps = {"overlap": 0, "empty": 1, **how}
        if split is not None:
            steps |= {"split": "50/25/25", "seed": split}
        earlier = {}
        if keep is not None and (candidates := self.existing(*OUTPUTS) + [run.name for run in self.rounds[-2:]]):
            steps["keep"] = folder = self.project / pick(candidates, keep)
            earlier = self.splits_of(folder)
        with self.command("convert", "by hand|would be replaced|no splits to keep|No split named train to flip"):
            result = nd.convert(self.project / data, self.project / out, overwrite=True, **steps)
            now = photos.splits(result)
            if split is not None or earlier:
                assert not now["train"] & (now["val"] | now["test"])
            if earlier:
                assert not now["train"] & (earlier["val"] | earlier["test"])
                assert not earlier["train"] & (now["val"] | now["test"])

    def splits_of(self, folder):
        if folder.name in OUTPUTS:
            return photos.splits(nd.read_dataset(folder))
        (run,) = (run for run in self.rounds if run.name == folder.name)
        return {"train": run.learned, "val": set(), "test": run.held_out}

    # Labelling

    @rule(where=picks, which=picks, position=picks)
    def draw(self, where, which, position):
        name = pick(self.existing(*FIXES, *OUTPUTS, SOURCE), where)
        image = pick(self.images(name), which)
        if (box := photos.box_at(image, position)) not in self.drawn:
            self.drawn.add(photos.draw(image, position))
            self.owed[name].add(box)

    @rule(data=picks, out=fixes, which=picks, position=picks, apply_first=st.booleans())
    def annotate(self, data, out, which, position, apply_first):
        if apply_first and self.has(out):
            self.apply(self.existing(*FIXES).index(out))
        folder = self.project / pick(self.existing(SOURCE, *OUTPUTS), data)
        with self.command("annotate", "not applied"):
            nd.annotate(folder, self.project / out, app=False, overwrite=True, limit=4)
        self.draw(self.existing(*FIXES).index(out), which, position)

    @precondition(lambda self: self.existing(*FIXES))
    @rule(which=picks)
    def apply(self, which):
        name = pick(self.existing(*FIXES), which)
        before = {place: self.boxes_in(place) for place in (SOURCE, *OUTPUTS)}
        with self.command("apply"):
            result = nd.apply(self.project / name, keep_source=True)
        for place, held in before.items():
            gained = self.boxes_in(place) - held
            assert gained <= self.boxes_in(name)
            self.owed[place] |= gained
        missing = self.owed.pop(name, set()).difference(*(self.owed[place] for place in before))
        conflicts = sum(finding.code == "conflict" for finding in result.findings)
        assert len({number for number, _ in missing}) <= conflicts
        tally["conflicts"] += conflicts

    @precondition(lambda self: self.existing(*FIXES))
    @rule(which=picks)
    def undo(self, which):
        name = pick(self.existing(*FIXES), which)
        with self.command("undo", "left to undo|lose later work"):
            nd.apply(self.project / name, undo=True)
            for place in (SOURCE, *OUTPUTS):
                undone = self.owed[place] - self.boxes_in(place)
                self.owed[place] -= undone
                self.owed[name] |= undone

    # Training

    @rule(data=picks)
    def train(self, data):
        data = pick(self.existing(SOURCE, *OUTPUTS), data)
        with self.command("train", "both train and val"):
            run = photos.train(self.project / data, self.project / f"run{next(self.names)}")
            self.check_round(run, Round("", data, frozenset(), frozenset()))

    @precondition(lambda self: self.rounds)
    @rule(which=picks)
    def retrain(self, which):
        parent = pick(self.rounds[::-1][:3], which)
        with self.command("retrain", "both train and val"):
            run = photos.retrain(self.project / parent.name, self.project / f"run{next(self.names)}")
            self.check_round(run, parent)
            in_source = self.owed[SOURCE] - self.boxes_in(ATTIC)
            conflicts = [Path(f.file) for f in run.dataset.findings if f.code == "edited-twice"]
            named = {photos.box_at(file.with_suffix(".png"), 0)[0] for file in conflicts if file.suffix == ".json"}
            wanted = {box for box in in_source if box[0] not in named}
            assert photos.boxes(run.dataset) >= wanted | (self.owed[parent.data] if parent.data != SOURCE else set())

    @precondition(lambda self: self.rounds)
    @rule(which=st.lists(picks, min_size=1, max_size=2))
    def leave_images_out_for_a_round(self, which):
        """Single steps seldom fall into this order by chance."""
        for number in which:
            self.delete(number)
        self.retrain(0)
        for number in which:
            self.bring_back(number)
        self.retrain(0)

    def check_round(self, run, parent):
        now = photos.splits(run.dataset)
        learned, held_out = parent.learned | now["train"], parent.held_out | now["val"] | now["test"]
        assert not learned & held_out
        assert all(Path(sample.image).is_relative_to(self.project) for sample in run.dataset.samples)
        assert not learned_images(run, run.dataset.subset("val", "test"))
        self.rounds.append(Round(run.folder.name, parent.data, learned, held_out))
        for old in self.rounds[:-3]:  # a run needs none of its ancestors
            shutil.rmtree(self.project / old.name)
        del self.rounds[:-3]

    @invariant()
    def no_label_is_lost_or_misplaced_and_nothing_outside_changes(self):
        tally["steps"] += 1
        for name, owed in self.owed.items():
            assert name == SOURCE or not owed or owed <= self.boxes_in(name), name
        assert self.boxes_in(SOURCE) == self.owed[SOURCE]
        assert all(stamps(folder) == before for folder, before in self.left_behind.items())


def play(projects, number=0):
    """The same `number` always plays the same steps."""
    quick = settings(
        max_examples=projects,
        stateful_step_count=STEPS_A_PROJECT,
        deadline=None,
        database=None,
        derandomize=False,
        phases=[Phase.generate],  # each step is on disk, so shrinking would take minutes
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(number)(lambda: CarelessUser()), settings=quick)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for number in count(arguments.seed):
        play(20, number)
        print(f"seed {number}: {dict(sorted(tally.items()))}", flush=True)
        if tally["steps"] >= arguments.steps:
            break
