from dataclasses import asdict, replace

import numpy as np
import pytest
import torch

from cohort.kernels.completion.generator import STAGES, Generator, GeneratorDesign, map_weights
from cohort.kernels.completion.impute import Cascade, extend
from cohort.kernels.completion.upright import Turn, points_mm
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.geometry.window import Window
from cohort.kernels.networks.weights import Weights, prefixed
from cohort.kernels.values import Label
from cohort.storage.inputs.labelled import read_reference
from cohort.synthetic.cuts import cut
from cohort.synthetic.phantom import Phantom

CPU, AS_IT_IS = torch.device("cpu"), Orientation((), False)


@pytest.mark.parametrize("seed", range(4))
def test_a_picture_turned_forth_and_back_is_where_it_was(seed):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(2, 2)))[0] * [[1], [(-1) ** seed]]
    window, turn = (
        Window((50.0, 70.0), (60, 60), 2.0),
        Turn.of(40, 2.0, axes, rng.uniform([45, 65], [55, 75])),
    )
    ramps = points_mm(window).movedim(-1, 0)[None]
    back = turn.back(turn.forth(ramps, window), window)
    np.testing.assert_allclose(back[..., 22:38, 22:38], ramps[..., 22:38, 22:38], atol=1e-3)


def test_a_level_between_two_maps_blends_them():
    hints = torch.zeros(2, 9)
    hints[:, 6], hints[:, 8] = torch.tensor([-1, 1]), 3 / 20
    np.testing.assert_allclose(map_weights(hints), [[0, 0.75, 0.25, 0, 0, 0], [0, 0, 0, 0, 0, 1]], atol=1e-6)


def cut_heart(cine, masks, turn=AS_IT_IS):
    return Heart.of(cut(cine, slice(1, None)), masks[1:], turn)


def first_slice_drawn(heart, cascade):
    areas_mm2 = heart.areas_mm2[:1, heart.phases, Label.LV :]
    return extend(heart, "base", areas_mm2, np.array([[10.0, 2.0]]), cascade)[0][0].astype(float)


def test_a_real_heart_gets_the_same_slice_however_it_is_mirrored(data, models):
    reference = read_reference(data / "acdc/patient045")
    plain = cut_heart(reference.cine, reference.masks)
    mirrored = cut_heart(
        replace(reference.cine, pixels=reference.cine.pixels[..., ::-1]), reference.masks[..., ::-1]
    )
    turns = [models.cascade.turn(heart, "base") for heart in (plain, mirrored)]
    assert torch.det(turns[0].axes @ turns[1].axes).item() == pytest.approx(-1)
    drawn, other = (first_slice_drawn(heart, models.cascade) for heart in (plain, mirrored))
    near_heart = plain.masks.any((0, 1))
    change, gap = ((drawn - each)[:, near_heart].std() for each in (plain.pixels[0], other[..., ::-1]))
    assert gap < 0.15 * change


def test_an_imputer_trained_with_release_0_2_0_draws():
    design = GeneratorDesign(side=96, pixel_mm=1.6, widths=(8, 8, 8, 8), hints=9, sharpness=0.7)
    about = {name: value for name, value in asdict(design).items() if name != "upright"}
    stages = [prefixed(str(index), Generator(design).state_dict()) for index in range(STAGES)]
    weights = Weights(
        {name: value for stage in stages for name, value in stage.items()}, (), {"design": about}
    )
    heart = cut_heart(*Phantom.random(0).image(2))
    drawn = first_slice_drawn(heart, Cascade.from_weights(Weights.from_bytes(weights.to_bytes()), CPU))
    near_heart = heart.masks.any((0, 1))
    assert np.corrcoef(drawn[:, near_heart].ravel(), heart.pixels[0][:, near_heart].ravel())[0, 1] > 0.9
