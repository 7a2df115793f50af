"""Quality control on a few real hearts that no model saw. tests/benchmarks/quality.py measures them all."""

import pytest

from cohort.evaluation.quality import ALL, SOUND, TRAINED_ON, Outcome, mask_outcomes, scan_outcomes, summary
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


def test_half_a_beat_of_a_whole_cine_is_right_or_not_ok(data, models):
    (source,) = discover(data / "multiview").sources
    spoilers = [timing.part_of_a_beat]
    outcomes = scan_outcomes(source.subject_id, source.read().stack, models, spoilers)
    assert_only_sound_results_are_ok(outcomes, spoilers)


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
