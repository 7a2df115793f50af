"""Damaged bytes give a scan or a VisitError, and nothing else. COHORT_FUZZ_CASES runs more."""

import os
import random

import numpy as np
import pytest

from cohort.kernels.values import VisitError
from cohort.storage.inputs import nifti
from cohort.storage.inputs.discovery import discover
from tests.storage.dicom.test_dicom import members_of, random_cine
from tests.studies import write_zip

CASES = int(os.environ.get("COHORT_FUZZ_CASES", 150))


def damaged(content, rng, start, stop):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 3, 10])):
        content[rng.randrange(start, stop)] = rng.choice([rng.randrange(256), 0, 255, rng.randrange(45, 58)])
    return bytes(content)


def archive_cases(folder, cine, rng):
    content = write_zip(folder / "a.zip", dict(members_of(cine))).read_bytes()
    while True:
        start = rng.choice([0, content.index(b"PK\1\2"), len(content) - 22])
        (folder / "a.zip").write_bytes(damaged(content, rng, start, len(content)))
        yield


def dicom_cases(folder, cine, rng):
    files = dict(members_of(cine))
    while True:
        seed, names = rng.random(), rng.sample(list(files), rng.choice([1, 2, len(files)]))
        write_zip(
            folder / "a.zip", files | {n: damaged(files[n], random.Random(seed), 128, 1000) for n in names}
        )
        yield


def nifti_cases(folder, cine, rng):
    nifti.write_nifti(folder / "sa.nii", cine)
    content = (folder / "sa.nii").read_bytes()
    while True:
        (folder / "sa.nii").write_bytes(damaged(content, rng, 0, 352))
        yield


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cases", [archive_cases, dicom_cases, nifti_cases])
def test_damage_is_reported_as_the_visits_fault(cases, tmp_path):
    cine, refused = random_cine(np.random.default_rng(0), slices=4), 0
    for _ in zip(range(CASES), cases(tmp_path, cine, random.Random(0)), strict=False):
        try:
            scan = discover([tmp_path]).sources[0].read()
        except VisitError:
            refused += 1
        else:
            assert np.isfinite(scan.short_axis.affine).all() and np.isfinite(scan.short_axis.pixels).all()
    assert 0 < refused < CASES
