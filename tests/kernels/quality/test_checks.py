"""The checks on a phantom with its true masks, so that no network is needed."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.quality.assess import can_bridge_gaps, image_findings
from cohort.kernels.quality.features import image_features, stack_features, tissue_features
from cohort.kernels.quality.inspection import Inspection
from cohort.kernels.quality.plausibility import implausibilities
from cohort.kernels.quality.timing import base_out_of_time, have_company
from cohort.kernels.segmentation.segment import Segmentation
from cohort.kernels.values import Finding, Label
from cohort.synthetic.phantom import Phantom
from cohort.synthetic.rescans import with_noise

FRAMES, BLOOD = 16, 620


@pytest.fixture(scope="module")
def phantom():
    cine, masks = Phantom.random(0).image(FRAMES)
    return replace(cine, pixels=cine.pixels.astype(np.float32)), masks


@pytest.fixture(scope="module")
def in_fat():
    """A heart with atria, in tissue as bright as a real one lies in. Its first slice is above the valves."""
    cine, masks = Phantom.whole(0).image(FRAMES)
    is_fat = ndimage.binary_dilation(masks.any((0, 1)), iterations=4) & (masks == 0)
    return replace(cine, pixels=cine.pixels + np.float32(0.6 * BLOOD) * is_fat), masks


def segmented(cine, pixels, masks, apex_first=False):
    order = slice(None, None, -1 if apex_first else 1)
    cine = replace(cine, pixels=pixels[order], slice_mm=10.0 * np.arange(len(pixels)), time_ms=None)
    return Segmentation.of_masks(cine, masks[order], Orientation((0,) if apex_first else (), False))


def inspected(found):
    return Inspection.of(found, tuple(range(len(found.masks))))


def faults(found):
    of_scan, of_slices = image_findings(inspected(found))
    return [(fault.cause, fault.slice, fault.frame) for fault in of_scan + of_slices]


def noisy(images):
    return with_noise(images, 0.3 * BLOOD, np.random.default_rng(0))


@pytest.mark.parametrize("apex_first", [False, True])
@pytest.mark.parametrize(
    ("index", "frame", "change", "cause"),
    [
        (1, 11, noisy, "noisy image"),
        (6, 2, noisy, "noisy image"),
        (4, 13, np.zeros_like, "blank image"),
        (3, 9, lambda image: 0.05 * image, "signal lost"),
        (3, 5, lambda image: ndimage.gaussian_filter(image, 3), "blurred image"),
        (
            4,
            8,
            lambda image: np.where(np.indices(image.shape)[0] // 16 == 4, 0.1 * image, image),
            "signal lost",
        ),
    ],
)
def test_one_spoilt_image_is_named_in_the_stored_order(phantom, index, frame, change, cause, apex_first):
    cine, masks = phantom
    pixels = cine.pixels.copy()
    pixels[index, frame] = change(pixels[index, frame])
    stored = len(pixels) - 1 - index if apex_first else index
    assert faults(segmented(cine, pixels, masks, apex_first)) == [(cause, stored, frame)]


@pytest.mark.parametrize(
    "frames",
    [np.roll(range(FRAMES), 8), np.roll(range(FRAMES), 4), np.zeros(FRAMES, int)],
    ids=["half a beat", "a quarter", "frozen"],
)
def test_a_slice_out_of_time(phantom, frames):
    cine, masks = phantom
    pixels = cine.pixels.copy()
    pixels[3] = pixels[3, frames]
    assert faults(segmented(cine, pixels, masks)) == [("slice out of time", 3, None)]


@pytest.mark.parametrize(
    ("frames", "late"),
    [
        (range(FRAMES), []),
        (np.roll(range(FRAMES), 1), []),
        (np.roll(range(FRAMES), 2), [0]),
        (np.roll(range(FRAMES), -5), [0]),
        ([*range(0, FRAMES, 2)] * 2, [0]),
        (np.arange(FRAMES) // 2, [0]),
        (np.zeros(FRAMES, int), [0]),
    ],
    ids=["in step", "drift", "a little late", "early", "two beats", "half a beat", "frozen"],
)
def test_a_slice_without_a_mask_above_the_base_is_timed_too(in_fat, frames, late):
    cine, masks = in_fat
    pixels = cine.pixels.copy()
    pixels[0] = pixels[0, frames]
    assert faults(segmented(cine, pixels, masks)) == [("slice out of time", index, None) for index in late]


def test_half_the_stack_a_little_late_is_a_fault_of_the_scan(phantom):
    cine, masks = phantom
    pixels = cine.pixels.copy()
    pixels[4:] = np.roll(pixels[4:], 2, 1)
    of_scan, of_slices = image_findings(inspected(segmented(cine, pixels, masks)))
    assert [(fault.cause, fault.slice) for fault in of_scan] == [("slice out of time", 4)] and not of_slices


@pytest.mark.parametrize(
    ("change", "causes"),
    [
        (lambda images, rows: 0.5 * images, []),
        (lambda images, rows: images * np.where(abs(rows - 64) < 6, 0.3, 1), ["signal lost"]),
        (lambda images, rows: images + 0.3 * BLOOD * (1 + np.sin(0.8 * rows)), ["striped image"]),
    ],
    ids=["another gain", "band", "stripes"],
)
def test_a_spoilt_slice_without_a_mask_above_the_base(in_fat, change, causes):
    cine, masks = in_fat
    pixels = cine.pixels[:, [0, 6]]
    pixels[0] = change(pixels[0], np.indices(masks.shape[2:])[0])
    assert faults(segmented(cine, pixels, masks[:, [0, 6]])) == [(cause, 0, None) for cause in causes]


@pytest.mark.parametrize(("first_with_rv", "can_bridge"), [(2, True), (3, False)])
def test_no_blend_stands_for_the_first_slice_of_the_rv(phantom, first_with_rv, can_bridge):
    cine, masks = phantom[0], phantom[1].copy()
    masks[:first_with_rv] *= masks[:first_with_rv] != Label.RV
    gapped = {name: np.delete(getattr(cine, name), 3, 0) for name in ("pixels", "slice_mm")}
    found = Segmentation.of_masks(replace(cine, **gapped), np.delete(masks, 3, 0), Orientation((), False))
    assert can_bridge_gaps(found.heart, 10) == can_bridge


@pytest.mark.parametrize(("late", "is_alone"), [(np.s_[3:4], True), (np.s_[3:], False)])
def test_a_late_slice_that_moves_with_the_next_is_not_alone(phantom, late, is_alone):
    cine, masks = phantom
    pixels = cine.pixels.copy()
    pixels[late] = np.roll(pixels[late], FRAMES // 2, 1)
    seen = inspected(segmented(cine, pixels, masks))
    assert have_company(seen.view, seen.timing, [Finding("slice out of time", slice=3)]) != is_alone


@pytest.mark.parametrize(("descent_mm", "late"), [(10, []), (0, []), (np.nan, []), (-10, [1])])
def test_a_first_slice_whose_valves_rise_in_systole_is_late(phantom, descent_mm, late):
    cine, masks = phantom
    seen = inspected(segmented(cine, cine.pixels, masks))
    depths_mm = np.full((len(masks), FRAMES, 2), 5.0)
    depths_mm[:, seen.view.heart.phases[1]] -= descent_mm
    assert [each.slice for each in base_out_of_time(seen.view, seen.timing, depths_mm)] == late


def test_a_late_slice_that_was_taken_for_atrium_is_late_too(in_fat):
    cine, masks = in_fat
    seen = inspected(segmented(cine, cine.pixels[:, [0, 6]], masks[:, [0, 6]]))
    depths_mm = np.zeros((len(masks), 2, 2))
    depths_mm[0, 0] = -10
    assert [each.slice for each in base_out_of_time(seen.view, seen.timing, depths_mm)] == [0]


@pytest.mark.parametrize(
    ("taken", "cause"),
    [
        (np.s_[[0, 1, 2, 3, 4, 4, 5, 6, 7, 8, 9]], "slice repeated"),
        (np.s_[[0, 1, 2, 7, 4, 5, 6, 3, 8, 9]], "slice out of place"),
        (np.s_[:, [*range(0, FRAMES, 2)] * 2], "not one heartbeat"),
        (np.s_[:, :7], "not one heartbeat"),
        (np.s_[:, [0] * FRAMES], "no motion"),
        (np.s_[:, :, :, 45:], "heart outside the image"),
        (np.s_[:, :, :, :72], "heart outside the image"),
    ],
)
def test_faults_of_the_whole_scan(phantom, taken, cause):
    cine, masks = phantom
    assert {fault[0] for fault in faults(segmented(cine, cine.pixels[taken], masks[taken]))} == {cause}


@pytest.mark.parametrize("seed", [1, 2])
def test_a_slice_may_be_dark_above_the_rv(seed):
    """Here the LV is drawn on one slice more than the RV, over which the phantom has next to no signal."""
    cine, masks = Phantom.whole(seed).image(2)
    masks[0, 0] = masks[1, 0] * (masks[1, 0] != Label.RV)
    assert not faults(segmented(cine, cine.pixels, masks))


def test_padding_does_not_hide_a_cut(phantom):
    cine, masks = phantom
    rows, columns = np.indices(masks.shape[2:])
    kept = rows + columns < 145
    assert faults(segmented(cine, cine.pixels * kept, masks * kept))[0][0] == "heart outside the image"


@pytest.mark.parametrize(("doubling_mm", "causes"), [(150, []), (30, ["strong shading"])])
def test_shading(phantom, doubling_mm, causes):
    cine, masks = phantom
    gains = 2 ** (np.arange(masks.shape[3]) * cine.pixel_mm[1] / doubling_mm)
    assert [fault[0] for fault in faults(segmented(cine, cine.pixels * gains, masks))] == causes


@pytest.mark.parametrize(
    ("sigma_mm", "causes"), [((1, 1), []), ((5, 5), ["blurred image"]), ((0, 5), ["blurred image"])]
)
def test_blur_in_all_slices(phantom, sigma_mm, causes):
    cine, masks = phantom
    pixels = ndimage.gaussian_filter(cine.pixels, np.divide(sigma_mm, cine.pixel_mm), axes=(2, 3))
    assert [fault[0] for fault in faults(segmented(cine, pixels, masks))] == causes


@pytest.mark.parametrize("angle", [0, 0.6, 2])
def test_a_dark_band_through_all_slices(in_fat, angle):
    cine, masks = in_fat
    offsets = np.indices(masks.shape[2:]).T - np.argwhere(masks.any((0, 1))).mean(0)
    across_mm = (offsets * cine.pixel_mm @ [np.cos(angle), np.sin(angle)]).T
    pixels = cine.pixels * np.where(np.abs(across_mm - 10) < 6, 0.1, 1)
    assert ("signal lost", None, None) in faults(segmented(cine, pixels, masks))


@pytest.mark.parametrize("axis", [-2, -1])
@pytest.mark.parametrize("ghosted", [[4], [3, 4, 5]])
def test_ghosts_are_named_by_slice(phantom, ghosted, axis):
    cine, masks = phantom
    pixels = cine.pixels.copy()
    pixels[ghosted] += 0.5 * np.roll(pixels[ghosted], 17, axis)
    assert faults(segmented(cine, pixels, masks)) == [("ghosted image", index, None) for index in ghosted]


def test_a_cine_that_stops_before_the_atria_contract_is_one_beat(phantom):
    cine, masks = phantom
    assert not faults(segmented(cine, cine.pixels[:, :13], masks[:, :13]))


def test_nothing_depends_on_the_first_frame_on_padding_or_on_the_scale(phantom):
    cine, masks = phantom
    plain = segmented(cine, cine.pixels, masks)

    def changed(stack):
        return np.pad(np.roll(stack, 5, 1), [(0, 0), (0, 0), (9, 0), (0, 14)])

    other = segmented(cine, changed(cine.pixels) / 800, changed(masks))
    assert faults(plain) == faults(other) == []
    before, after = (inspected(found) for found in (plain, other))
    for features in (image_features, tissue_features, stack_features):
        assert features(after) == pytest.approx(features(before), rel=0.02, abs=0.005)


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        (np.s_[:0], []),
        (np.s_[3, :, :, 66:], [("broken ring", 3, 0)]),
        (np.s_[4, 10], [("broken ventricle", 4, 10)]),
        (np.s_[3, 14, :, :60], [("uneven ventricle", 3, 14)]),
        (np.s_[:5, 14], [("jump between frames", None, 13)]),
    ],
)
def test_rules_catch_erased_masks(phantom, place, expected):
    cine, masks = phantom[0], phantom[1].copy()
    masks[place] = 0
    found = implausibilities(segmented(cine, cine.pixels, masks).heart, tuple(range(len(masks))))
    assert [(fault.cause, fault.slice, fault.frame) for fault in found] == expected


@pytest.mark.parametrize(("rv_stroke_share", "is_doubted"), [(0.35, False), (0.1, True)])
def test_severe_regurgitation_is_believed_and_more_is_not(phantom, rv_stroke_share, is_doubted):
    cine, masks = phantom
    heart = segmented(cine, cine.pixels, masks).heart
    areas_mm2 = 2 * heart.areas_mm2
    areas_mm2[:, :, Label.RV] = rv_stroke_share * areas_mm2[:, :, Label.LV] + areas_mm2[:, :1, Label.LV]
    found = implausibilities(replace(heart, areas_mm2=areas_mm2), tuple(range(len(masks))))
    assert [fault.cause for fault in found] == ["stroke volumes disagree"] * is_doubted
