"""What the pipeline does about a spoilt slice."""

from dataclasses import replace

import numpy as np
import pytest

from cohort.kernels.values import Correction, Scan
from cohort.pipeline.analyse import analyse
from cohort.pipeline.steps import Steps
from cohort.synthetic.phantom import Phantom
from cohort.synthetic.rescans import with_noise

MIDDLE, BASE = 7, 9  # The phantom is stored apex first.


@pytest.fixture(scope="module")
def phantom():
    cine, masks = Phantom.random(0).image(2)
    return replace(cine, pixels=cine.pixels[::-1].astype(np.float32)), masks[::-1]


def with_noisy(cine, index):
    pixels = cine.pixels.copy()
    pixels[index] = with_noise(pixels[index], 300, np.random.default_rng(0))
    return Scan(replace(cine, pixels=pixels))


def noise_findings(analysis):
    return [(each.severity, each.slice) for each in analysis.findings if each.cause == "noisy image"]


def test_a_middle_slice_is_replaced_and_the_table_says_so(phantom, models):
    clean, mended = (
        analyse(scan, Steps(models)) for scan in (Scan(phantom[0]), with_noisy(phantom[0], MIDDLE))
    )
    assert noise_findings(mended) == [("note", MIDDLE)] and len(mended.findings) == 1
    assert f"slice {MIDDLE} " in mended.indices["notes"] and mended.indices["middle_slices_imputed"] == 1
    assert not mended.derived.masks[MIDDLE].any() and mended.derived.imputed.slice_mm == [10 * MIDDLE]
    for name in ("lv_edv_ml", "lv_mass_g", "rv_edv_ml", "lv_ef_pct"):
        assert mended.indices[name] == pytest.approx(clean.indices[name], rel=0.03)

    bare = analyse(with_noisy(phantom[0], MIDDLE), Steps(models, impute=False))
    assert noise_findings(bare) == [("doubt", MIDDLE)]
    assert bare.indices["lv_edv_acquired_ml"] == mended.indices["lv_edv_acquired_ml"]


def test_a_slice_at_the_valve_is_flagged_and_stays(phantom, models):
    analysis = analyse(with_noisy(phantom[0], BASE), Steps(models))
    assert noise_findings(analysis) == [("doubt", BASE)] and analysis.indices["middle_slices_imputed"] == 0


def test_given_masks_are_judged_but_stand(phantom, models):
    cine, masks = phantom
    analysis = analyse(with_noisy(cine, MIDDLE), Steps(models, correction=Correction(masks=masks)))
    assert noise_findings(analysis) == [("doubt", MIDDLE)]
    np.testing.assert_array_equal(analysis.derived.masks, masks)


def test_findings_count_slices_that_a_reviewer_left_out(phantom, models):
    correction = Correction(dropped_slices=(0,))
    analysis = analyse(with_noisy(phantom[0], MIDDLE), Steps(models, correction=correction))
    assert noise_findings(analysis) == [("note", MIDDLE)]
