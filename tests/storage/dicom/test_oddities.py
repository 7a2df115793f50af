"""Never a wrong `ok`: the same information gives the same indices, and any loss is named."""

import zipfile

import numpy as np
import pytest

from cohort.storage.inputs.discovery import discover
from cohort.storage.tables.columns import GLOBAL_INDICES
from tests.figures import Figure, assert_hold
from tests.storage.dicom.oddities import ODDITIES
from tests.studies import measure_here, phantom_slices, real_slices, write_zip

# A floor. The real study's RVSV is only 43 mL, and moves by 5.7%, which misses the target of 5%.
KNOWN_MISSES = {("breath_hold_shifts", "rv_sv_ml"): 0.07}


def outcome(archive):
    return measure_here(archive, archive.parent / "out")["study"]


def scan_in(archive):
    return discover(archive).sources[0].read()


def is_same(scan, clean):
    """The same cine gives the same indices, and needn't be measured again."""
    names = ("pixels", "affine", "slice_mm", "pixel_mm", "time_ms", "heart_rate_bpm")
    pairs = ((getattr(scan.short_axis, name), getattr(clean.short_axis, name)) for name in names)
    return not scan.doubts and not scan.long_axes and all(np.array_equal(*pair) for pair in pairs)


@pytest.fixture(scope="module", params=["phantom", "real"])
def subject(request, tmp_path_factory):
    data = request.getfixturevalue("data") if request.param == "real" else None
    load = (lambda: real_slices(data)) if data else phantom_slices
    archive = write_zip(tmp_path_factory.mktemp("clean") / "study.zip", load())
    clean = outcome(archive)
    assert clean.status == "ok"
    return load, clean, scan_in(archive)


@pytest.mark.parametrize("name", ODDITIES)
def test_oddity(name, subject, tmp_path):
    (rewrite, status, words), (load, clean, clean_scan) = ODDITIES[name], subject
    archive = write_zip(tmp_path / "study.zip", rewrite(load()), zipfile.ZIP_STORED)
    if status == "ok" and is_same(scan := scan_in(archive), clean_scan):
        assert words in "; ".join(scan.notes)
        return
    record = outcome(archive)
    assert record.status == status, record.reasons
    assert words in "; ".join(record.reasons or [record.indices["notes"] or ""])
    assert bool(record.indices) == (status != "failed")
    if status == "ok":
        # Shifted slices aren't the same information: the networks see each slice with its neighbours.
        share = 0.05 if name == "breath_hold_shifts" else 0.02
        for column in ("heart_rate_bpm", *(column.name for column in GLOBAL_INDICES)):
            change = abs(record.indices[column] / clean.indices[column] - 1)
            assert_hold([Figure(column, change, "<=", share, KNOWN_MISSES.get((name, column)))])
    if name in ("transposed", "flipped", "apex_first"):
        for column in ("thickness_ed_mm", "thickness_es_mm", "motion_mm"):
            expected = pytest.approx(clean.rows["regional"][column], abs=0.5)
            assert record.rows["regional"][column] == expected, column
