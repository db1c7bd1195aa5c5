import pytest
import yaml

from nodule_data.runs.recipe import Recipe
from nodule_data.system.findings import NoduleError
from nodule_data.train.models.table import model_spec
from nodule_data.train.recipe_files import asked_recipe, load_recipe, recipe_file, recipe_names


def test_the_default_file_holds_every_setting_at_its_default():
    assert set(yaml.safe_load(recipe_file("default").read_bytes())) == set(Recipe.__struct_fields__)
    assert load_recipe("default") == Recipe()


@pytest.mark.parametrize("name", recipe_names())
def test_built_in_recipes_name_real_parts(name):
    assert model_spec(load_recipe(name)).backbone


def test_a_budget_replaces_the_recipes_own():
    recipe = load_recipe("copper-paper", {"minutes": 3})
    assert (recipe.epochs, recipe.minutes, recipe.lr, recipe.momentum) == (None, 3, 0.01, 0.937)


def test_budgets_from_a_flag_and_from_settings_both_count():
    recipe = asked_recipe("copper-paper", {"steps": 30}, minutes=600, epochs=None)
    assert (recipe.epochs, recipe.steps, recipe.minutes) == (None, 30, 600)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_notepad_saves_it(tmp_path, encoding):
    (tmp_path / "r.yaml").write_bytes("# 铜\r\nlr: 1e-3\r\nimgsz: 500\r\ndevice: 0\r\n".encode(encoding))
    assert load_recipe(tmp_path / "r.yaml") == Recipe(lr=0.001, imgsz=512, device="0")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epoch: 3", "Use one of: epochs"),
        ("epochs: 0", "epochs"),
        ("lr: .nan", "lr"),
        ("box_loss: siou", "box_loss"),
        ("- a list", "Expected `object`"),
        ("\n", "is empty"),
        ("lr: [", "not YAML"),
        ("model: !!python/object/apply:print [ran]", "not YAML"),
        pytest.param("[" * 1200, "not YAML", id="deep"),
        pytest.param("#" * 70_000, "limit", id="huge"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, text, cause):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(NoduleError, match=f"r.yaml.*{cause}"):
        load_recipe(tmp_path / "r.yaml")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model": "nodule-x"}, "nodule-n"),
        ({"model": "yolo11q"}, "yolo11n"),
        ({"backbone": "vgg"}, "mobilenetv4"),
        ({"model": "yolo11n", "neck": "slim"}, "stock model"),
        ({"model": "yolov5s", "strides": (8, 16)}, "strides"),
        ({"strides": (8, 32)}, "twice"),
    ],
)
def test_parts_that_do_not_exist_or_fit_are_refused(settings, cause):
    with pytest.raises(NoduleError, match=cause):
        model_spec(Recipe(**settings))
