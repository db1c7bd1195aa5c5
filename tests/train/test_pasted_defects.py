import numpy as np

from nodule_data.train.fit.pasted_defects import paste_defects


def test_every_copy_has_its_box_and_lies_on_a_like_surface():
    pixels = np.full((4, 96, 128, 3), 100, np.uint8)
    pixels[0, 20:32, 30:46] = 220
    pixels[2], pixels[3] = 120, 0  # another part of the plate, and a rail
    targets = paste_defects(pixels, np.array([[0, 1, 30, 20, 46, 32]], np.float32), 20, np.random.default_rng(0))
    boxed = np.zeros(pixels.shape[:3], bool)
    for window, _, x0, y0, x1, y1 in targets.astype(int):
        boxed[window, y0:y1, x0:x1] = True
    assert {1, 2} <= set(targets[:, 0]) <= {0, 1, 2} and set(targets[:, 1]) == {1}
    assert ((pixels[..., 0] > 150) == boxed).all() and boxed.sum() == 12 * 16 * len(targets)


def test_a_batch_with_no_defect_stays_as_it_is():
    pixels = np.full((2, 32, 32, 3), 100, np.uint8)
    assert not len(paste_defects(pixels, np.empty((0, 6), np.float32), 5, np.random.default_rng(0)))
    assert (pixels == 100).all()
