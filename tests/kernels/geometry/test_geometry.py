import itertools

import numpy as np
import pytest
import torch

from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.geometry.window import Sampler, Window, context_step, out_of_window, standardise
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.networks.unet import Design, UNet
from cohort.kernels.segmentation.labelling import best_labels
from tests.storage.dicom.test_dicom import random_cine


@pytest.mark.parametrize("seed", range(20))
def test_a_ramp_survives_the_trip_to_a_window_and_back(seed):
    rng = np.random.default_rng(seed)
    pixel_mm, shape = tuple(rng.uniform(1.2, 2.3, 2)), tuple(rng.integers(120, 200, 2))
    window = Window(tuple(rng.uniform(65, 75, 2)), (48, 64), 1.5)
    y_mm, x_mm = (np.arange(size) * step for size, step in zip(shape, pixel_mm, strict=True))
    ramp = 2 * y_mm[:, None] + x_mm

    sampled = Sampler(shape, pixel_mm, window, torch.device("cpu"))(ramp)
    offset = 2 * window.axis_mm(0)[:, None] + window.axis_mm(1) - sampled
    assert float(offset.max() - offset.min()) < 0.01

    spans = window.covered(shape, pixel_mm)
    back = out_of_window(sampled + offset.mean(), window, spans, pixel_mm)
    np.testing.assert_allclose(back[1:-1, 1:-1], ramp[spans][1:-1, 1:-1], atol=0.3)


@pytest.mark.parametrize("seed", range(5))
def test_all_sixteen_layouts_turn_to_the_same_picture(seed):
    pixels = np.random.default_rng(seed).integers(0, 999, (5, 2, 8, 11))
    expected = Orientation.from_brightness(pixels).view(pixels)
    for *flips, swap in itertools.product((False, True), repeat=4):
        saved = Orientation(tuple(itertools.compress((0, 2, 3), flips)), swap).view(pixels)
        np.testing.assert_array_equal(Orientation.from_brightness(saved).view(saved), expected)


def test_standardising_ignores_scale_and_offset_and_survives_a_blank():
    images = torch.rand(2, 8, 8, generator=torch.manual_seed(0))
    torch.testing.assert_close(standardise(images * 900 - 40, (1, 2)), standardise(images, (1, 2)))
    assert not standardise(torch.full((1, 8, 8), 7.0), (1, 2)).any()


def test_neighbours_are_about_ten_millimetres_away():
    assert [context_step(spacing) for spacing in (3.3, 5, 7, 8, 10, 18, 30)] == [3, 2, 1, 1, 1, 1, 1]


def test_best_labels_equals_argmax():
    scores = torch.randn(3, 4, 20, 20, generator=torch.manual_seed(0))
    assert torch.equal(best_labels(scores[:, 1:] - scores[:, :1]).long(), scores.argmax(1))


@pytest.mark.parametrize("seed", range(16))
def test_a_turned_voxel_keeps_its_place_in_the_patient(seed):
    rng = np.random.default_rng(seed)
    cine = random_cine(rng)
    turn = Orientation(tuple(itertools.compress((0, 2, 3), rng.integers(2, size=3))), bool(seed % 2))
    numbers = np.arange(cine.pixels.size).reshape(cine.pixels.shape)
    index, _, row, column = np.unravel_index(turn.view(numbers)[1, 0, 2, 3], numbers.shape)
    row_mm, column_mm = turn.pixel_mm(cine.pixel_mm)
    turned_mm = turn.to_patient(cine) @ [3 * column_mm, 2 * row_mm, cine.slice_spacing_mm, 1]
    np.testing.assert_allclose(turned_mm, cine.affine @ [column, row, index, 1])
    np.testing.assert_array_equal(turn.undo(turn.view(numbers)), numbers)


def test_running_out_of_memory_halves_the_batch():
    def small_device(batch):
        if len(batch) > 3:
            raise torch.OutOfMemoryError
        return network(batch)

    runner = Runner(UNet(Design((4, 8), 4, 2.0)), torch.device("cpu"), "float32")
    images, network = torch.randn(9, 3, 8, 8), runner.network
    expected, runner.network = runner(images), small_device
    torch.testing.assert_close(runner(images), expected)
    assert runner.batch_size == 2
