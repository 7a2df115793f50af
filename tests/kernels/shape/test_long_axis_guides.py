"""What long-axis views add to the fit, on a phantom's true masks and contours."""

import numpy as np
import pytest

from cohort.kernels.long_axis.reading import read_long_axis
from cohort.kernels.shape.fit import fit_heart
from cohort.kernels.shape.function import mesh_volumes_ml, sphericity
from cohort.kernels.shape.template import ENDO, Z
from cohort.kernels.values import Label
from cohort.pipeline.long_axis import guides
from cohort.synthetic.phantom import Phantom
from tests.phantom_visits import true_masks, true_stack, views

PHANTOM = Phantom.whole(0)


def guided_fit(stack, models, shift_mm=(0.0, 0.0, 0.0)):
    long_axis = read_long_axis(views(0, shift_mm), models.long_axis, stack, true_masks(0, shift_mm))
    return fit_heart(stack.heart, guides(long_axis), models.shape)


@pytest.mark.parametrize("shift_mm", [(0.0, 0.0, 0.0), (3.0, 0.0, -4.0)])
def test_the_base_descends_with_the_hinges_and_the_apex_stays(shift_mm, models):
    cavity = guided_fit(true_stack(), models, shift_mm).vertices[:, ENDO, :, :, Z].mean(-1).numpy()
    np.testing.assert_allclose(cavity[:, 0], [5, 5 + PHANTOM.descent_mm(1)], atol=1.5)
    np.testing.assert_allclose(cavity[:, -1], 5 + PHANTOM.length_mm, atol=2)


def test_the_views_restore_the_cavity_that_a_stack_lacks(models):
    stack, true_ml = true_stack(first_slice=3), PHANTOM.volumes_ml(0)[Label.LV]
    alone, guided = fit_heart(stack.heart, (), models.shape), guided_fit(stack, models)
    assert mesh_volumes_ml(alone.vertices)[0, Label.LV] < 0.7 * true_ml
    assert mesh_volumes_ml(guided.vertices)[0, Label.LV] == pytest.approx(true_ml, rel=0.06)


@pytest.mark.parametrize("first_slice", [0, 2, 3])
def test_sphericity_is_the_same_or_null_whatever_the_stack_covers(first_slice, models):
    stack, expected = true_stack(first_slice=first_slice), 4 * (PHANTOM.radius_mm / PHANTOM.length_mm) ** 2
    none_imputed = np.zeros(len(stack.heart.masks), bool)
    assert sphericity(guided_fit(stack, models), none_imputed) == pytest.approx(expected, rel=0.08)
    alone = sphericity(fit_heart(stack.heart, (), models.shape), none_imputed)
    assert alone is None if first_slice else alone == pytest.approx(expected, rel=0.08)
