import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from nodule_data.converters.read import read_dataset
from nodule_data.dataset.model import Box
from nodule_data.runs.recipe import Recipe
from nodule_data.train.fit.auto_settings import choose_input, choose_schedule, choose_training, make_card
from nodule_data.train.fit.schedule import State, advance, rate
from nodule_data.train.spec import Spec


@pytest.mark.parametrize(
    ("size", "boxes", "asked", "expected"),
    [
        ((200, 200), [(80, 60)], {}, (224, False, None)),
        ((2560, 1920), [(900, 400)], {}, (416, False, None)),
        ((1280, 960), [(32, 32)], {}, (640, False, None)),
        ((640, 480), [(6, 6)], {}, (640, False, None)),
        ((8000, 400), [(64, 64)], {}, (640, True, 0.375)),
        ((4000, 3000), [(8, 8)], {}, (640, True, 1)),
        ((4000, 3000), [(8, 8), (3000, 200)], {}, (1280, False, None)),  # tiles would cut the long ones up
        ((8000, 400), [(64, 64)], {"tile": False}, (1280, False, None)),
        ((8000, 400), [(64, 64)], {"imgsz": 640}, (640, False, None)),
        ((1280, 960), [(32, 32)], {"tile": True, "imgsz": 320}, (320, True, 0.75)),
    ],
)
def test_input_follows_the_boxes(described, size, boxes, asked, expected):
    chosen = choose_input(Recipe(**asked), described(size, boxes))
    assert (chosen.imgsz, chosen.tile, chosen.scale) == expected
    assert choose_input(chosen, described(size, boxes)) == chosen


@pytest.mark.parametrize(
    ("boxes", "strides"), [([(5, 5)], (4, 8, 16)), ([(24, 24)], (8, 16)), ([(24, 24), (300, 90)], (8, 16, 32))]
)
def test_strides_follow_the_boxes(described, boxes, strides):
    train = described((640, 480), boxes)
    recipe = choose_input(Recipe(), train)
    assert choose_training(recipe, Spec(free_strides=True), train, "cpu").strides == strides
    assert choose_training(recipe, Spec(), train, "cpu").strides is None


@given(
    image=st.sampled_from([(640, 480), (1280, 960), (2500, 2400), (6000, 800)]),
    common=st.integers(12, 90),
    times_larger=st.sampled_from([1, 2, 4]),
    rare_share=st.sampled_from([0.01, 0.06, 0.3]),
)
def test_the_choices_serve_a_rare_class_of_large_boxes(described, image, common, times_larger, rare_share):
    train, rare = described(image, [(common, common)] * 100), common * times_larger
    cracks = (Box("crack", (0, 0, rare, rare)),) * round(100 * rare_share)
    samples = tuple(replace(sample, boxes=sample.boxes + cracks) for sample in train.samples)
    train = replace(train, samples=samples, classes=("a", "crack"))
    recipe = choose_training(choose_input(Recipe(), train), Spec(free_strides=True), train, "cpu")
    card = make_card(recipe, train, 32)
    crack = rare * card.scale_of(*image)
    assert recipe.crop >= min(max(crack, min(1.5 * crack, 320)), recipe.imgsz)
    assert (32 in recipe.strides) == (crack > 64)
    assert not recipe.tile or card.overlap >= min(crack, card.size // 2)


@pytest.mark.parametrize(("name", "tiled"), [("steel-bars", True), ("rebar", False), ("alu-sheet", False)])
def test_only_the_strips_are_tiled(real_data, name, tiled):
    data = read_dataset(real_data / name)
    card = make_card(choose_input(Recipe(), data), data, 32)
    assert (card.scale is not None, card.overlap > 0) == (tiled, tiled)


def test_a_budget_is_chosen_only_where_there_is_none():
    assert choose_schedule(Recipe(batch=16), Spec(), 960, 10**6).epochs == 100
    assert choose_schedule(Recipe(batch=16, minutes=3), Spec(), 960, 10**6).epochs is None


def test_the_clock_ends_the_schedule_in_time_for_the_scoring():
    recipe, state, rates = Recipe(minutes=2), State(Spec(), seconds=10), []
    while state.progress < 1:
        before = state.progress
        advance(state, recipe, 100, state.seconds + 0.5, reserve=30 if state.seconds < 40 else 15)
        assert 0 < state.progress - before < 0.01
        rates.append(rate(recipe, state))
    assert state.seconds == 105
    assert rates[0] < 0.3 < 0.98 < max(rates) and rates[-1] == pytest.approx(recipe.final_lr)


@pytest.mark.parametrize(("boxes", "turns"), [([(20, 90)] * 3, False), ([(20, 90), (90, 20), (30, 30)], True)])
def test_defects_that_lie_one_way_are_not_turned(described, boxes, turns):
    train = described((640, 480), boxes)
    assert choose_training(choose_input(Recipe(), train), Spec(), train, "cpu").turns is turns


def test_a_rare_class_of_small_defects_sets_the_size(described):
    common = described((1280, 960), [(200, 200)] * 50, count=10)
    samples = tuple(replace(s, boxes=(*s.boxes, Box("pinhole", (0, 0, 20, 20)))) for s in common.samples)
    assert choose_input(Recipe(), replace(common, samples=samples, classes=("a", "pinhole"))).imgsz == 1024


def test_only_the_slim_head_under_muon_gets_the_higher_rate():
    asked = [(Recipe(), "slim"), (Recipe(), "anchor"), (Recipe(optimizer="adamw"), "slim"), (Recipe(lr=0.01), "slim")]
    rates = [choose_schedule(recipe, Spec(head=head), 960, 10**6).lr for recipe, head in asked]
    assert rates == [0.006, 0.003, 0.003, 0.01]


@pytest.mark.parametrize(("head", "share"), [("slim", 0.75), ("anchor", 0.854)])
def test_the_rate_falls_in_a_line_for_the_slim_head_and_along_a_cosine_for_others(head, share):
    recipe = choose_schedule(Recipe(final_lr=0), Spec(head=head), 960, 10**6)
    assert rate(recipe, State(Spec(), progress=0.25)) == pytest.approx(share, abs=0.001)
    assert choose_schedule(Recipe(calm=0.0), Spec(head=head), 960, 10**6).calm == 0


@pytest.mark.parametrize(
    ("budget", "head", "count", "expected"),
    [
        ({"minutes": 3}, "slim", 2, (32, 0.008)),
        ({"minutes": 3, "batch": 16}, "slim", 2, (16, 0.006)),
        ({"minutes": 1}, "slim", 2, (16, 0.006)),
        ({"minutes": 3}, "slim", 1, (16, 0.006)),
        ({"epochs": 100}, "slim", 2, (16, 0.006)),
        ({"minutes": 3}, "anchor", 2, (16, 0.003)),
    ],
)
def test_a_light_model_with_time_and_two_cores_takes_a_larger_batch(
    described, monkeypatch, budget, head, count, expected
):
    monkeypatch.setattr("nodule_data.train.fit.auto_settings.cores", lambda: count)
    spec, data = Spec(head=head), described((640, 480), [(20, 20)])
    recipe = choose_schedule(choose_training(Recipe(imgsz=640, **budget), spec, data, "cpu"), spec, 960, 10**6)
    assert (recipe.batch, recipe.lr) == expected
