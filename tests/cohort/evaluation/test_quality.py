"""Quality control on a few real hearts that no model saw. tests/benchmarks/quality.py measures them all."""

from dataclasses import replace

import numpy as np
import pytest

from cohort.evaluation.quality import ALL, SOUND, TRAINED_ON, Outcome, mask_outcomes, scan_outcomes, summary
from cohort.kernels.quality.assess import image_findings
from cohort.kernels.quality.inspection import Inspection
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import Segmentation, segment
from cohort.storage.inputs.discovery import discover
from cohort.storage.inputs.labelled import read_reference
from cohort.synthetic.spoilers import images, mishaps, places, timing

# A patient of each diagnosis, and a fault of each family.
CASES = {
    "patient010": (images.noisy_slice, places.slice_retaken, timing.no_motion),
    "patient030": (images.faint_slice, places.rv_outside_image, timing.slice_out_of_time),
    "patient050": (images.dark_patch, places.slices_exchanged, images.strong_shading),
    "patient070": (mishaps.speckled_slice, places.slice_of_another_level, timing.end_out_of_time),
    "patient090": (images.blurred_stack, places.lv_outside_image, mishaps.slice_moved),
}


def assert_only_sound_results_are_ok(outcomes, spoilers):
    sound, *spoilt = outcomes
    assert sound.is_ok, sound.causes
    assert len(spoilt) == len(spoilers)
    assert not [each.kind for each in spoilt if each.is_ok and each.is_wrong]


@pytest.mark.parametrize(("subject", "spoilers"), CASES.items())
def test_a_spoilt_scan_is_right_or_not_ok(subject, spoilers, data, models):
    cine = read_reference(data / "acdc" / subject).cine
    assert_only_sound_results_are_ok(scan_outcomes(subject, cine, models, spoilers), spoilers)


@pytest.fixture(scope="module")
def whole_cine(data, models):
    """Its six slices lie 18 mm apart, and the first is at the valves."""
    (source,) = discover(data / "multiview").sources
    cine = replace(source.read().stack, time_ms=None)
    return segment(cine, locate(cine, models.locator), models.segmenter)


def causes_in(whole, frames):
    """With those (slice, frame) frames. The masks go with the images, to spare the networks' time."""
    places = np.arange(len(whole.masks))[:, None], frames
    pixels, masks = whole.cine.pixels[places], whole.masks[places]
    found = Segmentation.of_masks(replace(whole.cine, pixels=pixels), masks, whole.turn)
    of_scan, of_slices = image_findings(Inspection.of(found, tuple(range(len(masks)))))
    return [(fault.cause, fault.slice) for fault in of_scan + of_slices]


@pytest.mark.parametrize(
    ("frames", "is_whole"),
    [(np.r_[:25], True), (np.r_[4:21, :4], True), (np.r_[3:17], False), (np.r_[13:25, :7], False)],
    ids=["whole", "prospective", "no ED, and both ends as full", "no ES"],
)
def test_a_real_beat_may_lack_only_its_end(whole_cine, frames, is_whole):
    assert causes_in(whole_cine, frames) == ([] if is_whole else [("not one heartbeat", None)])


@pytest.mark.parametrize("lag", [3, 12])
def test_a_real_basal_slice_out_of_time(whole_cine, lag):
    frames = np.tile(np.arange(25), (6, 1))
    frames[0] = np.roll(frames[0], lag)
    assert ("slice out of time", 0) in causes_in(whole_cine, frames)


def test_failed_masks_from_another_tool_are_flagged(data, models):
    outcomes = list(mask_outcomes(read_reference(data / "acdc/patient070"), models))
    assert outcomes and not [each.kind for each in outcomes if each.is_ok]


def test_only_a_wrong_result_that_is_ok_counts_as_a_miss():
    sound = [Outcome("a", SOUND, name, name == "NOR", False, False, ()) for name in ("NOR", "DCM")]
    spoilt = [
        Outcome("a", TRAINED_ON, "noise", is_ok, is_wrong, False, ())
        for is_ok in (True, False)
        for is_wrong in (True, False)
    ]
    table = summary(sound + spoilt)
    assert table["not_ok_pct"][SOUND].to_dict() == {"DCM": 100, "NOR": 0, ALL: 50}
    assert table["ok_and_wrong_pct"][TRAINED_ON, ALL] == 25
