from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.interpolate import CubicSpline

from cohort.kernels.metrics.indices import mask_volumes_ml
from cohort.kernels.networks.runtime import CUDA_BATCH
from cohort.kernels.segmentation.key_frames import KEY_FRAMES, between_keys, key_frames, with_corrections
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.scores import Effort
from cohort.kernels.segmentation.segment import Request, segment
from cohort.synthetic.phantom import Phantom


@pytest.fixture(scope="module")
def cine():
    return Phantom.random(0).image(40)[0]


@pytest.mark.parametrize("phases", [[0, 17], [49, 20], [7, 8], [3]])
def test_corrected_weights_give_each_phase_its_own_scores_and_change_nothing_far_away(phases):
    keys = list(range(0, 50, 7))
    plain = between_keys(keys, 50)
    weights = with_corrections(plain, phases)
    torch.testing.assert_close(weights[phases], torch.eye(weights.shape[1])[len(keys) :])
    torch.testing.assert_close(weights.sum(1), torch.ones(50))
    torch.testing.assert_close(weights[30:40, : len(keys)], plain[30:40])


def test_weights_are_those_of_a_periodic_cubic_spline():
    keys, values = [3, 9, 14, 22, 27], np.array([1.0, 5, -2, 0, 4])
    spline = CubicSpline([*keys, 33], [*values, values[0]], bc_type="periodic")
    np.testing.assert_allclose(between_keys(keys, 30).numpy() @ values, spline(np.arange(30)), atol=1e-4)


@pytest.mark.parametrize("later", [1, 4, 20])
def test_key_frames_are_the_same_pictures_whichever_comes_first(cine, later):
    moved = key_frames(np.roll(cine.pixels, -later, 1))
    assert [(frame + later) % 40 for frame in moved] == key_frames(cine.pixels)


def test_key_frames_give_the_curve_that_every_frame_gives(cine, models):
    location = locate(cine, models.locator)
    assert len(key_frames(cine.pixels)) == KEY_FRAMES
    shared, every = (
        segment(cine, location, models.segmenter, Request(Effort(every_frame=every_frame))).heart.volumes_ml
        for every_frame in (False, True)
    )
    assert 0 < np.abs(shared - every).max() < 2.5


def test_with_a_gpus_batch_a_visit_takes_three_passes_and_few_waits(cine, models, monkeypatch):
    location, passes, waits = locate(cine, models.locator), [], []
    expected = segment(cine, location, models.segmenter).heart.volumes_ml
    for runner in (models.segmenter.fast, models.segmenter.fine):
        monkeypatch.setattr(runner, "batch_size", CUDA_BATCH)
        monkeypatch.setattr(
            runner, "network", lambda batch, run=runner.network: passes.append(len(batch)) or run(batch)
        )
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: waits.append(1) or tensor)
    np.testing.assert_allclose(segment(cine, location, models.segmenter).heart.volumes_ml, expected, atol=0.5)
    assert len(passes) == 3 and min(passes) >= 32 and len(waits) == 3


def test_a_frame_out_of_place_is_segmented_as_it_is(cine, models):
    odd = next(frame for frame in range(12, 40) if frame not in key_frames(cine.pixels))
    cine = replace(cine, pixels=cine.pixels[:, [0 if frame == odd else frame for frame in range(40)]])
    masks = segment(cine, locate(cine, models.locator), models.segmenter).masks
    assert mask_volumes_ml(masks, cine)[odd, 1] == pytest.approx(mask_volumes_ml(masks, cine)[0, 1], rel=0.03)
