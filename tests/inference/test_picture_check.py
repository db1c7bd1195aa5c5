"""The picture check, fitted on synthetic plates and tried on others that the benchmark's code spoils."""

import cv2
import msgspec
import numpy as np
import pytest
from msgspec.structs import replace
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks import spoilers
from nodule_data import inspect, load_image, predict
from nodule_data.dataset.model import Dataset
from nodule_data.dataset.pixels import fit_intensity
from nodule_data.inference.card import ModelCard
from nodule_data.inference.picture import measures
from nodule_data.inference.picture_reference import BLANKS, CAUSES, Scorer
from nodule_data.inference.predictor import Predictor
from nodule_data.system import records
from nodule_data.system.findings import NoduleError
from nodule_data.train.picture.fit import with_picture_check
from nodule_data.workflows.conveyor import conveyor
from nodule_data.workflows.predict import read_images
from tests.line.marks import line_file

CARD = ModelCard(("nodule",), 256)


def finds_nothing(card):
    return Predictor(card, lambda images: np.zeros((len(images), 1, 5), np.float32))


def metal(seed, width=256, height=192):
    """A grainy plate that is lit from the middle."""
    random = np.random.default_rng(seed)
    grain = sum(cv2.GaussianBlur(random.normal(0, 16 * s, (height, width)), (0, 0), s) for s in (0.6, 2, 5))
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    grey = (random.uniform(130, 150) + grain) * (1 - 0.2 * (x**2 + y**2))
    return (grey[..., None] * (1.1, 0.9, 0.7)).clip(0, 255).astype(np.uint8)


def dataset_of(folder, pictures):
    """Every fourth picture is in val, from the first on."""
    for number, pixels in enumerate(pictures):
        cv2.imwrite(str(folder / f"{number:03}.png"), pixels[..., ::-1] if pixels.ndim == 3 else pixels)
    samples = read_images(folder, False, None).samples
    return Dataset(tuple(replace(s, split="train" if n % 4 else "val") for n, s in enumerate(samples)), CARD.classes)


def with_no_limits(predictor, *names):
    """A patch may also be refused as a covered plate. Without that scorer's limits, it is always drawn."""
    reference = predictor.card.picture_check
    scorers = {name: getattr(reference, name) for name in names}
    lifted = {name: replace(scorer, limits=(1e6,) * len(scorer.limits)) for name, scorer in scorers.items()}
    return finds_nothing(replace(predictor.card, picture_check=replace(reference, **lifted)))


def is_stopped(prediction):
    return bool(prediction.unfit or len(prediction.unfamiliar))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """One of its pictures is out of focus and one is black, as in a real folder. The card has been stored."""
    pictures = [metal(seed) for seed in range(46)] + [cv2.GaussianBlur(metal(46), (0, 0), 4), metal(47) * 0]
    pictures[44], pictures[46] = pictures[46], pictures[44]  # into val, where it would set the limit
    card = with_picture_check(CARD, dataset_of(tmp_path_factory.mktemp("metal"), pictures))
    return finds_nothing(records.decode(records.encode(card), ModelCard, "card"))


@pytest.mark.parametrize("kind", spoilers.SPOILERS[0].strengths)
@pytest.mark.parametrize("size", [(640, 480), (100, 100), (2516, 1200)])
def test_a_dead_camera_is_refused_with_no_reference(kind, size):
    picture = spoilers.dead_camera(np.zeros((*size[::-1], 3), np.uint8), kind, np.random.default_rng(0))
    assert finds_nothing(replace(CARD, size=576)).predict(picture).unfit


def test_sound_pictures_pass_on_any_day(fitted):
    random = np.random.default_rng(0)
    pictures = [metal(seed) for seed in range(100, 120)]
    for predictor in (fitted, finds_nothing(CARD)):
        assert not any(is_stopped(predictor.predict(spoilers.another_day(one, random))) for one in pictures)
    assert not is_stopped(fitted.predict(np.ascontiguousarray(np.rot90(pictures[0]))))


@pytest.mark.parametrize(
    ("spoil", "strength", "cause"),
    [
        (spoilers.defocus, 3, CAUSES["focus"]),
        (spoilers.motion, 15, CAUSES["motion"]),
        (spoilers.lamp, 0.25, CAUSES["dark"]),
        (spoilers.lamp, 0.05, BLANKS["black"]),
        (spoilers.lamp, 2.2, CAUSES["bright"]),
        (spoilers.grain, 25, CAUSES["noise"]),
        (spoilers.fog, 0.25, CAUSES["haze"]),
        (spoilers.bad_signal, "one field", CAUSES["signal"]),
        (spoilers.bad_signal, "blocks", CAUSES["signal"]),
        (spoilers.bump, 0.4, CAUSES["framing"]),
        (spoilers.lost_rows, 0.5, CAUSES["framing"]),
        (spoilers.wrong_scale, "4 times as wide", "1024 x 192 pixels, a shape unlike"),
    ],
)
def test_an_unfit_picture_names_its_cause(fitted, spoil, strength, cause):
    assert cause in fitted.predict(spoil(metal(100), strength, np.random.default_rng(0))).unfit


def test_an_unfamiliar_region_is_placed_in_the_original(fitted):
    picture = cv2.circle(metal(100), (160, 96), 36, (40, 90, 70), -1)
    assert is_stopped(fitted.predict(picture))
    prediction = with_no_limits(fitted, "picture").predict(picture, size=(1024, 768))
    assert prediction.unfamiliar.tolist() == [pytest.approx([496, 240, 784, 528], abs=4 * measures.CELL)]


def test_a_mildly_strange_region_counts_if_it_covers_the_middle(fitted):
    """As where backgrounds vary, no cell is strange enough alone."""
    predictor = with_no_limits(fitted, "picture", "cell")
    middle, corner = (cv2.circle(metal(100), centre, 70, (40, 90, 70), -1) for centre in [(128, 96), (0, 0)])
    assert [len(predictor.predict(picture).unfamiliar) for picture in (middle, corner)] == [1, 0]


def on_belt(plate):
    return cv2.copyMakeBorder(plate, 36, 36, 48, 48, cv2.BORDER_CONSTANT, value=(45, 45, 45))


PLATE = 48 / 352, 36 / 264, 304 / 352, 228 / 264  # where `on_belt` puts it


def test_a_plate_is_judged_without_the_belt_that_training_never_showed(fitted):
    predictor = finds_nothing(replace(fitted.card, size=352))
    assert is_stopped(predictor.predict(on_belt(metal(100))))
    assert not is_stopped(predictor.predict(on_belt(metal(100)), plate=PLATE))
    marked = on_belt(cv2.circle(metal(100), (160, 96), 36, (40, 90, 70), -1))
    (region,) = with_no_limits(predictor, "picture").predict(marked, size=(704, 528), plate=PLATE).unfamiliar
    assert region.reshape(2, 2).mean(0).tolist() == pytest.approx([416, 264], abs=measures.CELL)


def test_a_model_that_learned_the_belt_still_takes_the_whole_view(tmp_path):
    card = with_picture_check(replace(CARD, size=352), dataset_of(tmp_path, [on_belt(metal(n)) for n in range(12)]))
    assert not is_stopped(finds_nothing(card).predict(on_belt(metal(100)), plate=PLATE))
    for spoiled in (cv2.GaussianBlur(metal(100), (0, 0), 3), metal(100) // 4):
        assert finds_nothing(card).predict(on_belt(spoiled), plate=PLATE).unfit


def test_on_a_conveyor_only_the_blurred_and_the_dim_plate_are_errors(fitted):
    plates = [metal(100), cv2.GaussianBlur(metal(101), (0, 0), 3), metal(102), metal(103) // 4 + 40, metal(104)]
    predictor = finds_nothing(replace(fitted.card, size=320))
    graded = inspect(predictor, conveyor(plates, (320, 240)), trigger="passage").plates
    assert [plate.grade for plate in graded] == ["Good", "Error", "Good", "Error", "Good"]


def test_a_sliver_of_belt_beside_a_plate_that_fills_the_view_is_no_fault(fitted):
    graded = inspect(fitted, conveyor(map(metal, range(100, 108)), (256, 192)), trigger="passage").plates
    assert [plate.grade for plate in graded] == ["Good"] * 8


def test_a_kept_region_is_judged_without_the_factory_behind(fitted, tmp_path):
    setup = line_file(tmp_path, "[[camera]]\nregion = [[48, 36], [304, 36], [304, 228], [48, 228]]")
    frames = [on_belt(metal(100)), on_belt(metal(101) // 4)]
    graded = inspect(finds_nothing(replace(fitted.card, size=352)), iter(frames), line=setup).plates
    assert [plate.error for plate in graded] == [None, CAUSES["dark"]]


def test_the_check_wakes_no_threads_that_would_hold_up_the_network(fitted, monkeypatch):
    describe, threads = measures.describe, set()

    def watched(cells):
        threads.update(pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"])
        return describe(cells)

    monkeypatch.setattr(measures, "describe", watched)
    with threadpool_limits(2):
        fitted.predict(metal(100))
    assert threads <= {1}


def test_a_check_that_knows_fewer_causes_still_reads(fitted):
    reference = fitted.card.picture_check
    hidden, output = reference.picture.layers
    fewer = Scorer(hidden.tobytes(), output[:, :2].tobytes(), reference.picture.limits[:2])
    predictor = finds_nothing(replace(fitted.card, picture_check=replace(reference, picture=fewer)))
    assert predictor.predict(spoilers.defocus(metal(100), 3, np.random.default_rng(0))).unfit == CAUSES["focus"]


def test_three_deep_grey_images_of_mixed_sizes_are_enough_for_a_tiled_model(tmp_path):
    sizes = [(300, 200), (500, 100), (200, 260), (420, 230)]
    dataset = dataset_of(tmp_path, [metal(n, *size)[..., 0] * np.uint16(16) for n, size in enumerate(sizes)])
    card = replace(CARD, size=128, scale=1.0, overlap=32, intensity=fit_intensity(dataset.samples))
    predictor = finds_nothing(with_picture_check(card, dataset))
    cv2.imwrite(str(tmp_path / "new.png"), metal(9, 900, 120)[..., 0] * np.uint16(16))
    new = load_image(read_images(tmp_path / "new.png", False, None).samples[0], card.intensity)
    assert not is_stopped(predictor.predict(new))
    assert predictor.predict(spoilers.defocus(new, 4, np.random.default_rng(0))).unfit


def test_a_dark_field_is_no_dead_camera_where_the_training_pictures_are_so(tmp_path):
    pictures = [cv2.circle(metal(seed) // 16, (20 * seed + 20, 90), 3, (255, 255, 255), -1) for seed in range(5)]
    predictor = finds_nothing(with_picture_check(CARD, dataset_of(tmp_path, pictures[:4])))
    assert not is_stopped(predictor.predict(pictures[4]))
    assert predictor.predict(np.full_like(pictures[4], 128)).unfit == BLANKS["even"]


def test_black_that_a_video_turns_into_a_faint_green_is_still_black(tmp_path):
    def partly_black(seed):
        return cv2.circle(metal(seed), (seed * 53 % 256, 0), 110, (0, 0, 0), -1)

    predictor = finds_nothing(with_picture_check(CARD, dataset_of(tmp_path, [partly_black(n) for n in range(24)])))
    assert not any(predictor.predict(cv2.add(partly_black(n), (0, 2, 0, 0))).unfit for n in range(100, 108))


def test_predict_names_the_pictures_that_it_could_not_judge(fitted, tmp_path):
    dataset_of(tmp_path, [metal(100), metal(101) // 4])
    (finding,) = predict(fitted, tmp_path).attrs["findings"]
    assert (finding.code, finding.file, finding.message) == ("unfit-picture", "001.png", CAUSES["dark"])


@pytest.mark.parametrize("weights", ["", "AAAA", "/////w=="])
def test_a_damaged_check_is_refused_and_not_passed_over(fitted, weights):
    fields = msgspec.json.decode(records.encode(fitted.card))
    fields["picture_check"]["cell"]["hidden"] = weights
    with pytest.raises(NoduleError, match=r"card\.json: is damaged"):
        records.decode(msgspec.json.encode(fields), ModelCard, "card.json")


def test_detail_agrees_with_a_plain_loop():
    pixels = metal(0, 100, 70)
    level, cells = cv2.cvtColor(pixels[:64, :96], cv2.COLOR_RGB2GRAY), measures.measure_cells(pixels)
    for index, scale in enumerate(measures.SCALES):
        side = measures.CELL // scale
        a, b = (level[first : side + first : side // 4, side : 2 * side].astype(float) for first in (0, 1))
        steps = a[:, 1:] - a[:, :-1], (b - a)[:, :-1], b[:, 1:] - a[:, :-1], b[:, :-1] - a[:, 1:]
        assert cells[0, 1, 4 * index : 4 * index + 4] == pytest.approx([abs(step).mean() for step in steps])
        level = cv2.resize(level, None, fx=0.5, fy=0.5)
