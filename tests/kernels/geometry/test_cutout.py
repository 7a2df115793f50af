import numpy as np
import pytest

from cohort.kernels.geometry.cutout import Cutout
from cohort.kernels.values import Cine


@pytest.mark.parametrize("seed", range(10))
def test_a_cutout_keeps_each_voxels_place_and_can_be_put_back(seed):
    rng = np.random.default_rng(seed)
    inside = rng.integers(1, 999, (7, 2, 9, 8))
    affine = np.vstack([rng.normal(size=(3, 4)), [0, 0, 0, 1]])
    margins = rng.integers(0, 5, (2, 2))
    cine = Cine(np.pad(inside, [(0, 0), (0, 0), *margins]), (1.5, 2.0), np.arange(7) * 8.0, affine)
    cutout = Cutout.of(cine).without((0, 4))
    part = cutout.cine()
    np.testing.assert_array_equal(part.pixels, inside[[1, 2, 3, 5, 6]])
    np.testing.assert_allclose(part.slice_mm, [0, 8, 16, 32, 40])
    np.testing.assert_allclose(part.affine @ [0, 0, 4, 1], affine @ [margins[1, 0], margins[0, 0], 5, 1])
    back = cutout.in_all_slices(cutout.padded(part.pixels))
    np.testing.assert_array_equal(back[[1, 2, 3, 5, 6]], cine.pixels[[1, 2, 3, 5, 6]])
    assert not back[[0, 4]].any()
