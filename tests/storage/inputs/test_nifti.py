from dataclasses import replace

import nibabel
import numpy as np
import pytest

from cohort.storage.inputs import nifti
from cohort.storage.tables.columns import GLOBAL_INDICES
from tests.storage.dicom.test_dicom import random_cine
from tests.studies import measure_here, phantom_cine


@pytest.mark.parametrize("seed", range(10))
def test_a_written_cine_reads_back(seed, tmp_path):
    cine = random_cine(np.random.default_rng(seed))
    nifti.write_nifti(tmp_path / "sa.nii.gz", cine)
    read, doubts = nifti.read_cine(tmp_path / "sa.nii.gz")
    for name in ("pixels", "affine", "slice_mm", "time_ms", "pixel_mm", "heart_rate_bpm"):
        np.testing.assert_allclose(getattr(read, name), getattr(cine, name), atol=1e-3)
    assert not doubts


def image_of(pixels=None, affine=None):
    cine = phantom_cine()
    pixels = cine.pixels if pixels is None else pixels
    return nibabel.Nifti1Image(pixels.transpose(3, 2, 0, 1), cine.affine if affine is None else affine)


def in_metres():
    image = image_of(affine=np.diag([0.0018, 0.0018, 0.01, 1]))
    image.header.set_xyzt_units("meter")
    return image


def with_forms(sform, zooms):
    header = image_of().header
    header.set_qform(np.diag([*zooms, 1]), code=1)
    header.set_sform(np.diag([*sform, 1]), code=2)
    return nibabel.Nifti1Image(image_of().dataobj, None, header)


CASES = {
    "units_of_metres": (in_metres, "ok", ""),
    "intensities_0_to_1": (lambda: image_of(phantom_cine().pixels / 1000), "ok", ""),
    "affine_of_unit_scale": (lambda: with_forms((1, 1, 1), (1.8, 1.8, 10)), "ok", ""),
    "forms_differ_in_direction": (lambda: with_forms((-1.8, 1.8, -10), (1.8, 1.8, 10)), "ok", ""),
    "forms_differ_in_spacing": (lambda: with_forms((1.8, 1.8, 8), (1.8, 1.8, 10)), "flagged", "conflicting"),
    "no_spacing": (lambda: image_of(affine=np.eye(4)), "failed", "implausible spacing"),
    "three_dimensions": (lambda: image_of().slicer[..., 0], "failed", "not a cine"),
}


def outcome(image, folder):
    (folder / "s").mkdir(parents=True)
    nibabel.save(image, folder / "s/sa.nii.gz")
    return measure_here(folder / "s", folder / "out")["s"]


@pytest.mark.parametrize("name", CASES)
def test_oddity(name, tmp_path):
    make, status, words = CASES[name]
    record, clean = outcome(make(), tmp_path / "odd"), outcome(image_of(), tmp_path / "clean")
    assert record.status == status and words in "".join(record.reasons)
    if status == "ok":
        for column in GLOBAL_INDICES:
            assert record.indices[column.name] == pytest.approx(clean.indices[column.name], rel=0.02)


def test_ed_and_es_alone_are_ok_and_have_no_rate(tmp_path):
    cine = phantom_cine()
    nifti.write_nifti(
        tmp_path / "two.nii.gz", replace(cine, pixels=cine.pixels[:, [4, 0]], time_ms=np.array([0, 400]))
    )
    record = measure_here(tmp_path / "two.nii.gz", tmp_path / "out")["two"]
    assert (record.status, record.indices["ed_frame"], record.indices["heart_rate_bpm"]) == ("ok", 1, None)


def test_a_download_cut_short_names_its_file(tmp_path):
    nifti.write_nifti(path := tmp_path / "cut.nii.gz", phantom_cine())
    path.write_bytes(path.read_bytes()[:50_000])
    record = measure_here(path, tmp_path / "out")["cut"]
    assert record.reasons[0].startswith("unreadable NIfTI: cut.nii.gz") and not record.retry
