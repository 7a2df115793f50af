"""A small study of random pixels, for tests that compare what is read rather than what is measured."""

from dataclasses import replace
from functools import cache

import numpy as np
from pydicom import uid
from scipy.spatial.transform import Rotation

from cohort.kernels.values import Cine
from cohort.storage.dicom.biobank_writer import cine_datasets, dicom_bytes
from tests.storage.dicom.oddities import edit
from tests.studies import as_slices

SLICES, FRAMES, BEAT_MS = 5, 12, 840


@cache
def small_cine(seed=0, turn_deg=0):
    rotation = Rotation.from_euler("ZYX", [31, 47, 23 + turn_deg], degrees=True)
    affine = np.eye(4)
    affine[:3] = np.column_stack([rotation.as_matrix() * [1.25, 1.5, 10], [-20.5, 31.5, 12.5]])
    pixels = np.random.default_rng(seed).integers(0, 4096, (SLICES, FRAMES, 32, 36), np.uint16)
    time_ms = np.arange(FRAMES) * BEAT_MS / FRAMES
    return Cine(pixels, (1.5, 1.25), np.arange(SLICES) * 10.0, affine, time_ms, 60_000 / BEAT_MS)


def small_view(seed=9):
    cine = small_cine(seed, turn_deg=90)
    return replace(cine, pixels=cine.pixels[:1], slice_mm=cine.slice_mm[:1])


@cache
def small_files(seed):
    return [dicom_bytes(dataset) for dataset in cine_datasets(small_cine(seed), f"study {seed}")]


def small_study(seed=0, **values):
    """Each seed is another study, with other pixels."""
    return edit(as_slices(small_files(seed)), **values)


def view_study(seed=0, **values):
    """A long-axis view of that study."""
    datasets = cine_datasets(small_view(), f"study {seed}", first_series=50)
    return edit([list(datasets)], SOPInstanceUID=lambda _: uid.generate_uid(), **values)


def assert_same(read, written, timed=True):
    np.testing.assert_array_equal(read.pixels, written.pixels)
    for name in ("affine", "slice_mm", "pixel_mm", *(("time_ms", "heart_rate_bpm") if timed else ())):
        np.testing.assert_allclose(getattr(read, name), getattr(written, name), atol=0.06, err_msg=name)
