"""What a reviewer settles is what is measured."""

from dataclasses import replace

import numpy as np
import pytest

from cohort.kernels.metrics.indices import mask_volumes_ml, slice_areas_mm2, volume_curves_ml
from cohort.kernels.segmentation.corrections import with_base_at
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import segment
from cohort.kernels.segmentation.valves import ValvePlanes
from cohort.kernels.values import Correction, Scan, VisitError
from cohort.pipeline.analyse import analyse
from cohort.pipeline.steps import Steps
from cohort.synthetic.phantom import Phantom

ES = 2


@pytest.fixture(scope="module", params=["base first", "apex first"])
def case(request, models):
    cine, masks = Phantom.random(2).image(6)
    order = slice(None, None, 1 if request.param == "base first" else -1)
    cine = replace(cine, pixels=cine.pixels[order])

    def corrected(**settled):
        return analyse(Scan(cine), Steps(models, correction=Correction(**settled)))

    return cine, masks[order], np.arange(len(masks))[order].tolist(), corrected, corrected()


def test_the_stored_masks_and_shares_give_the_acquired_volumes(case):
    cine, _, _, _, plain = case
    areas_mm2 = slice_areas_mm2(plain.derived.masks, cine.pixel_mm) * plain.derived.slice_shares
    assert volume_curves_ml(areas_mm2, cine.slice_mm)[:, 1].max() == pytest.approx(
        plain.indices["lv_edv_acquired_ml"]
    )


def test_masks_of_ed_and_es_alone_count_as_they_stand_and_the_curve_follows(case):
    cine, masks, from_base, corrected, plain = case
    drawn = np.zeros_like(masks)
    drawn[:, [0, ES]] = masks[:, [0, ES]]
    drawn[from_base[1]] = 0
    result, true_ml = corrected(masks=drawn), mask_volumes_ml(drawn, cine)
    found = [
        result.indices[name] for name in ("lv_edv_acquired_ml", "lv_esv_acquired_ml", "rv_edv_acquired_ml")
    ]
    assert found == pytest.approx([true_ml[0, 1], true_ml[ES, 1], true_ml[0, 3]])
    np.testing.assert_array_equal(result.derived.masks[:, [0, ES]], drawn[:, [0, ES]])
    ratios = np.divide(result.rows["curves"]["lv_volume_ml"], plain.rows["curves"]["lv_volume_ml"])
    assert ratios.max() < 0.9 and np.ptp(ratios) < 0.06


@pytest.mark.parametrize("first", [0, 2])
def test_the_base_lies_where_the_reviewer_says(case, first):
    _, _, from_base, corrected, plain = case
    result = corrected(base_slice=from_base[first])
    has_lv = (result.derived.masks[from_base, result.indices["ed_frame"]] == 1).any((1, 2))
    assert has_lv.argmax() == first and result.indices["basal_slices_imputed"] == 0
    change_ml = result.indices["lv_edv_ml"] - plain.indices["lv_edv_ml"]
    assert 15 < change_ml * (1 - first) < 35


def test_a_slice_left_out_is_filled_in(case):
    cine, _, from_base, corrected, plain = case
    result = corrected(dropped_slices=(from_base[3],))
    assert not result.derived.masks[from_base[3]].any()
    assert result.derived.imputed.slice_mm == pytest.approx([cine.slice_mm[from_base[3]]])
    assert result.indices["lv_edv_ml"] == pytest.approx(plain.indices["lv_edv_ml"], rel=0.03)
    unfilled = corrected(dropped_slices=(from_base[3],), impute=False)
    assert "incomplete stack" in {finding.cause for finding in unfilled.findings}
    with pytest.raises(VisitError, match="also left out"):
        corrected(dropped_slices=(3,), base_slice=3)


def test_chosen_frames_are_ed_and_es(case):
    result = case[3](ed_frame=5, es_frame=3)
    curve_ml = result.rows["curves"]["lv_volume_ml"]
    assert [result.indices[name] for name in ("ed_frame", "lv_edv_ml", "lv_esv_ml")] == [
        5,
        curve_ml[5],
        curve_ml[3],
    ]


def test_a_lower_base_leaves_the_rv_in_the_named_slice(models):
    cine = Phantom.random(2).image(2)[0]
    found = segment(cine, locate(cine, models.locator), models.segmenter)
    rv_begins_lower = found.ended_at(ValvePlanes(np.array([[5.0, 15.0]] * 2)))
    np.testing.assert_allclose(with_base_at(rv_begins_lower, 2).planes.depth_mm, 15)
