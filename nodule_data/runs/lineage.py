"""A run's lineage: the images that it, or a run that it started from, learned from or held out."""

from nodule_data.dataset.identity import identify
from nodule_data.dataset.model import HELD_OUT, Dataset, Placed, Sample
from nodule_data.runs.run import Run, is_run


def lineage(run: Run) -> list[Placed]:
    """The run's own images first. An image may be there twice, as it was in two rounds."""
    dataset = run.stored_dataset
    placed = [Placed(sample, learned=sample.split == "train") for sample in dataset.samples]
    placed += dataset.history
    # A run of format version 1 has no digests and no history, so its parents are asked, where they still are.
    parent = run.record.parent
    if parent and not any(s.digest for s in dataset.samples) and is_run(parent) and parent != str(run.folder):
        placed += lineage(Run.open(parent, unfinished=True))
    return placed


def learned_samples(run: Run) -> tuple[Sample, ...]:
    """What the run has learned, or may have. A score on these means little."""
    return identify([entry.sample for entry in lineage(run) if entry.learned or entry.maybe_learned])


def held_out_contents(run: Run) -> set[str]:
    """The digests of what the run has only held out. Splitting has told them from all that it learned."""
    held = (entry for entry in lineage(run) if entry.sample.split in HELD_OUT and not entry.maybe_learned)
    return {digest for entry in held for digest in entry.sample.contents}


def learned_images(run: Run, dataset: Dataset) -> set[str]:
    """The names of the images in `dataset` that are among the `learned_samples`.

    A file is known under any name, and so are the tiles and flips that this tool made of it. One that another program
    saved anew is not: no pixels are compared here.
    """
    contents = {digest for sample in learned_samples(run) for digest in sample.contents}
    return {sample.name for sample in identify(dataset.samples) if not contents.isdisjoint(sample.contents)}
