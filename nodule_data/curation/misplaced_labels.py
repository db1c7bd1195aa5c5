"""Labels that stayed under their name while the photographs were renamed, and so lie on another photograph now."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from nodule_data.curation.flips import view_of
from nodule_data.curation.split.earlier import Photograph, recognise
from nodule_data.dataset.geometry import same_labels
from nodule_data.dataset.model import Box, Sample, Transform
from nodule_data.system.findings import Finding, NoduleError
from nodule_data.system.plurals import counted

_Labels = dict[Transform, Sequence[Box]]  # of a photograph, by tile


def check_labels_in_place(earlier: Sequence[Sample], samples: Sequence[Sample]) -> None:
    """Stop if unchanged labels lie on another photograph than in `earlier`. Both sides need their digests."""
    if findings := list(_misplaced(earlier, samples)):
        raise NoduleError(
            f"The labels of {counted(len(findings), 'photograph')} belong to another one. Give the photographs their "
            "old names again. If the labels are right, give each of these photographs and its label file a name that "
            "was not used before.",
            findings,
        )


def _misplaced(earlier: Sequence[Sample], samples: Sequence[Sample]) -> Iterator[Finding]:
    olds = {old.origin.photograph: old for old in earlier if old.origin.digest}
    labelled = {sample.origin.photograph: sample for sample in samples if sample.labelled}
    replaced = [place for place, s in labelled.items() if place in olds and s.contents.isdisjoint(olds[place].contents)]
    if not replaced:
        return
    then, now = _labels(earlier), _labels(samples)
    digests = {sample.origin.photograph: sample.origin.digest for sample in samples}
    selves = ((place, old.origin) for place, old in recognise(samples, earlier).items())
    came_from = {place: old.photograph for place, old in selves if old.digest == digests[place]}  # no edited copy
    went_to = {old: new for new, old in came_from.items()}
    for place in sorted(place for place in replaced if _same(then[place], now[place])):
        # Boxes that the earlier photograph still has were not left behind. All good plates' labels are alike, though.
        if then[place] and place in went_to and _same(then[place], now[went_to[place]]):
            continue
        if place in came_from and not _same(then[came_from[place]], now[place]):
            cause = f"is now the photograph that was {came_from[place][1]}, and that had other labels"
        elif place not in came_from and place in went_to and then[place]:
            cause = f"is now a new photograph. The labelled one is now {went_to[place][1]}"
        else:
            continue
        origin = labelled[place].origin
        message = f"its labels for {origin.name} are unchanged, but {origin.name} {cause}."
        yield Finding("misplaced-labels", "error", origin.annotation or labelled[place].image, message)


def _labels(samples: Sequence[Sample]) -> defaultdict[Photograph, _Labels]:
    """Without flips and empty tiles, since the split decides which of those there are."""
    labels: defaultdict[Photograph, _Labels] = defaultdict(dict)
    for sample in samples:
        if sample.boxes and not sample.origin.mirrored:
            place, window = view_of(sample)
            labels[place][window] = sample.boxes
    return labels


def _same(first: _Labels, second: _Labels) -> bool:
    return first.keys() == second.keys() and all(same_labels(first[window], second[window]) for window in first)
