"""The fit on phantoms' true masks, where every answer is known."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from matplotlib.path import Path
from scipy.spatial.transform import Rotation
from sklearn.ensemble import RandomForestClassifier

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.quality.forest import Forest
from cohort.kernels.shape import template
from cohort.kernels.shape.fit import fit_heart, patient_mesh
from cohort.kernels.shape.fitter import cross_planes
from cohort.kernels.shape.function import (
    greatest_thickness_mm,
    mesh_volumes_ml,
    regional,
    strains_and_mean_thickness,
)
from cohort.kernels.shape.model import ShapeModel
from cohort.kernels.shape.template import ENDO, EPI, RV
from cohort.kernels.values import Label
from cohort.storage.inputs.labelled import read_reference
from cohort.synthetic.phantom import Phantom

AS_IT_IS = Orientation((), False)


def measured(cine, masks, models, turn=AS_IT_IS):
    heart = Heart.of(cine, masks, turn)
    fit = fit_heart(heart, (), models.shape)
    return fit, regional(fit, np.zeros(len(masks), bool))


def meridians(phantom, contraction, heights):
    """Complex (radius + depth j) points of endocardium and epicardium."""
    axes = np.reshape(phantom.axes_mm(contraction), (2, 2))
    return [radius * np.sqrt(1 - heights**2) + 1j * length * heights for radius, length in axes]


def true_thickness_mm(phantom, contraction):
    rings, dense = (
        meridians(phantom, contraction, h)
        for h in (np.array(template.HEIGHTS), np.sin(np.linspace(0, np.pi / 2, 900)))
    )
    by_ring = np.mean(
        [np.abs(start[:, None] - to).min(1) for start, to in zip(rings, dense[::-1], strict=True)], 0
    )
    levels = (template.BASAL, template.MID, template.APICAL, template.CAP)
    return np.repeat([by_ring[level].mean() for level in levels], (6, 6, 4, 1))


@pytest.mark.parametrize("seed", range(4))
def test_thickness_strain_and_volume(seed, models):
    phantom = Phantom.random(seed)
    fit, segments = measured(*phantom.image(2), models)
    truth = [true_thickness_mm(phantom, contraction) for contraction in (0, 1)]
    for phase, expected in zip(("ed", "es"), truth, strict=True):
        np.testing.assert_allclose(segments[f"thickness_{phase}_mm"], expected, atol=0.5)
    assert segments["basis"] == ["acquired"] * 16 + ["model"]

    ed, es = (np.mean(meridians(phantom, c, np.array(template.HEIGHTS)), 0) for c in (0, 1))
    strains = strains_and_mean_thickness(fit.vertices, segments)
    assert strains["lv_gcs_pct"] == pytest.approx(100 * (es.real[:11].sum() / ed.real[:11].sum() - 1), abs=2)
    assert strains["lv_grs_pct"] == pytest.approx(
        100 * (truth[1][:16].sum() / truth[0][:16].sum() - 1), abs=2
    )
    np.testing.assert_allclose(
        mesh_volumes_ml(fit.vertices)[0, 1:], list(phantom.volumes_ml(0).values()), rtol=0.06
    )


@pytest.mark.parametrize(("degrees", "segment"), [(90, 7), (210, 11), (330, 9)])
def test_a_thick_sector_keeps_its_segment_in_all_sixteen_layouts(degrees, segment, models):
    cine, masks = replace(Phantom.random(0), thick_sector_deg=degrees).image(2)
    for *flips, swap in itertools.product((False, True), repeat=4):
        layout = Orientation(tuple(itertools.compress((0, 2, 3), flips)), swap)
        affine = layout.to_patient(cine) * [*cine.pixel_mm, cine.slice_spacing_mm, 1]
        saved = replace(cine, pixels=layout.view(cine.pixels), affine=affine)
        _, segments = measured(
            saved, layout.view(masks), models, Orientation((0,) if flips[0] else (), False)
        )
        assert 7 + np.argmax(segments["thickness_ed_mm"][6:12]) == segment


def test_the_greatest_thickness_is_local_and_of_acquired_slices(models):
    phantom = replace(Phantom.random(0), thick_sector_deg=60)  # Astride two segments, whose means hide it.
    cine, masks = phantom.image(2)
    fit, segments = measured(cine, masks, models)
    greatest_mm = greatest_thickness_mm(fit, np.zeros(len(masks), bool))
    assert greatest_mm == pytest.approx(phantom.wall_mm + 6, abs=1.5)
    assert greatest_mm > max(segments["thickness_ed_mm"]) + 2
    assert greatest_thickness_mm(fit, np.arange(len(masks)) < 6) < greatest_mm - 0.5


def test_a_breath_hold_shift_is_found_and_removed(models):
    cine, masks = Phantom.random(1).image(2)
    steady = measured(cine, masks, models)[1]
    masks[4] = np.roll(masks[4], 3, -1)
    fit, shaken = measured(cine, masks, models)
    shifts = fit.contours.axes.shifts_mm
    assert (shifts[4] - shifts[3]).real == pytest.approx(3 * 1.8, abs=0.5)
    np.testing.assert_allclose(shaken["thickness_ed_mm"][:16], steady["thickness_ed_mm"][:16], atol=0.2)


def crossing_share(vertices):
    """Of points in fine sections, the share with endocardium outside the epicardium or RV inside it."""
    planes = torch.arange(-50.25, 200, 2.5)
    found = cross_planes(vertices, torch.tensor([0.0, 0, 1]), planes)
    xy, start, wrong = found.of(vertices)[:, :2].numpy(), found.start.numpy(), 0
    group = start // (template.RINGS * template.SPOKES)
    for frame, plane in itertools.product(range(len(vertices)), found.plane.unique().numpy()):
        endo, epi, rv = ((group == 3 * frame + s) & (found.plane.numpy() == plane) for s in (ENDO, EPI, RV))
        if epi.sum() == template.SPOKES:
            wall = Path(xy[epi][(start[epi] % template.SPOKES).argsort()])
            wrong += (~wall.contains_points(xy[endo])).sum() + wall.contains_points(xy[rv]).sum()
    return wrong / len(xy)


def test_the_exported_mesh_is_closed_faces_out_and_lies_on_the_masks(models):
    cine, masks = Phantom.random(2).image(2)
    turn = Orientation((2,), True)
    fit, _ = measured(cine, masks, models, turn)
    points, faces, labels = patient_mesh(fit.compact)
    wall = faces[(labels["surface"][faces] < 3).all(1)]
    edges = Counter(map(tuple, np.stack([wall, np.roll(wall, -1, 1)], -1).reshape(-1, 2)))
    assert all(count == 1 and edges[stop, start] == 1 for (start, stop), count in edges.items())
    assert np.linalg.det(points[0][wall]).sum() / 6000 == pytest.approx(
        mesh_volumes_ml(fit.vertices)[0, 2], rel=0.02
    )
    assert set(labels["aha_segment"]) == set(range(18)) and crossing_share(fit.vertices) == 0

    voxels = np.argwhere(masks[:, 0] == Label.RV)[:, ::-1] @ cine.affine[:3, :3].T + cine.affine[:3, 3]
    assert np.linalg.norm(voxels[:, None] - points[0][labels["surface"] == 3][::5], axis=-1).min(1).mean() < 8


@pytest.mark.parametrize("number", range(5, 101, 5))
def test_surfaces_of_real_hearts_dont_cross(number, data, models):
    reference = read_reference(data / f"acdc/patient{number:03}")
    assert crossing_share(measured(reference.cine, reference.masks, models)[0].vertices) == 0


def test_the_model_ignores_pose_and_bounds_its_modes():
    generator, plain = torch.manual_seed(0), template.plain_shape()
    shapes = torch.stack([plain * (1 + 0.1 * torch.randn(3, generator=generator)) for _ in range(30)])
    model = ShapeModel.of(shapes)
    moved = 1.7 * shapes[:1] @ torch.tensor(Rotation.random(random_state=0).as_matrix()).float() + 40
    torch.testing.assert_close(model.scores(moved)[0], model.scores(shapes[:1])[0], atol=0.01, rtol=0)
    assert len(model.modes) == 2  # Three stretches, less overall size.
    assert float(
        model.scores(model.nearest(plain[None] * torch.tensor([2.0, 1, 1]), 2))[0].abs().max()
    ) == pytest.approx(2, abs=0.05)


def test_the_stored_forest_predicts_as_scikit_learn_does():
    features = np.random.default_rng(0).normal(size=(300, 5))
    classifier = RandomForestClassifier(20, min_samples_leaf=3, random_state=0).fit(
        features[:200], features[:200, :2].prod(1) > 0
    )
    ours = [Forest.of(classifier).predict(row) for row in features[200:]]
    np.testing.assert_allclose(ours, classifier.predict_proba(features[200:])[:, 1], atol=1e-6)
