"""The words of training's progress."""

from nodule_data.runs.recipe import Recipe
from nodule_data.train.fit.display import Display


def test_a_batch_that_is_larger_than_the_data_ends_at_the_last_epoch(caplog):
    caplog.set_level("INFO", "nodule_data")
    with Display(0, epochs=1) as display:
        display.update(1, epoch=1.6, loss=3)
        display.validated(1, 0.5, 0.5, best=False)
    assert "epoch 1.0/1 " in caplog.text


def test_a_budget_of_one_is_singular():
    assert Recipe(epochs=1, minutes=1.5).budget == "1 epoch or 1.5 minutes"
