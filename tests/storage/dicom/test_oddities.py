"""Never a wrong `ok`: the same information gives the same indices, and any loss is named."""

import pytest

from cohort.storage.tables.columns import GLOBAL_INDICES
from tests.storage.dicom.oddities import ODDITIES
from tests.studies import measure_here, phantom_slices, real_slices, write_zip


def outcome(study, folder):
    return measure_here(write_zip(folder / "study.zip", study), folder / "out")["study"]


@pytest.fixture(scope="module", params=["phantom", "real"])
def subject(request, tmp_path_factory):
    data = request.getfixturevalue("data") if request.param == "real" else None
    load = (lambda: real_slices(data)) if data else phantom_slices
    clean = outcome(load(), tmp_path_factory.mktemp("clean"))
    assert clean.status == "ok"
    return load, clean


@pytest.mark.parametrize("name", ODDITIES)
def test_oddity(name, subject, tmp_path):
    (rewrite, status, words), (load, clean) = ODDITIES[name], subject
    record = outcome(rewrite(load()), tmp_path)
    assert record.status == status, record.reasons
    assert words in "; ".join(record.reasons or [record.indices["notes"] or ""])
    assert bool(record.indices) == (status != "failed")
    if status == "ok":
        # Shifted slices aren't the same information: the networks see each slice with its neighbours.
        share = 0.05 if name == "breath_hold_shifts" else 0.02
        for column in ("heart_rate_bpm", *(column.name for column in GLOBAL_INDICES)):
            assert record.indices[column] == pytest.approx(clean.indices[column], rel=share), column
    if name in ("transposed", "flipped", "apex_first"):
        for column in ("thickness_ed_mm", "thickness_es_mm", "motion_mm"):
            expected = pytest.approx(clean.rows["regional"][column], abs=0.5)
            assert record.rows["regional"][column] == expected, column
