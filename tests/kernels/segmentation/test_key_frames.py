from dataclasses import replace

import numpy as np
import pytest
import torch

from cohort.kernels.metrics.indices import mask_volumes_ml
from cohort.kernels.segmentation import key_frames as sharing
from cohort.kernels.segmentation.key_frames import KEY_FRAMES, between_keys, key_frames, with_corrections
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import segment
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


def test_key_frames_give_the_curve_that_every_frame_gives(cine, models, monkeypatch):
    location = locate(cine, models.locator)
    assert len(key_frames(cine.pixels)) == KEY_FRAMES
    shared = mask_volumes_ml(segment(cine, location, models.segmenter).masks, cine)
    monkeypatch.setattr(sharing, "KEY_FRAMES", 40)
    np.testing.assert_allclose(
        shared, mask_volumes_ml(segment(cine, location, models.segmenter).masks, cine), atol=2.5
    )


def test_a_frame_out_of_place_is_segmented_as_it_is(cine, models):
    odd = next(frame for frame in range(12, 40) if frame not in key_frames(cine.pixels))
    cine = replace(cine, pixels=cine.pixels[:, [0 if frame == odd else frame for frame in range(40)]])
    masks = segment(cine, locate(cine, models.locator), models.segmenter).masks
    assert mask_volumes_ml(masks, cine)[odd, 1] == pytest.approx(mask_volumes_ml(masks, cine)[0, 1], rel=0.03)
