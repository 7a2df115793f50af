import random
import struct
import zipfile

import numpy as np
import pytest
from pydicom.uid import DeflatedExplicitVRLittleEndian
from scipy.spatial.transform import Rotation

from cohort.kernels.values import Cine, VisitError
from cohort.storage.dicom.biobank_writer import cine_datasets, dicom_bytes
from cohort.storage.dicom.scan import read_scan
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.discovery import discover
from cohort.storage.inputs.members import archive_members
from tests.studies import write_zip


def random_cine(rng, slices=None, rotation=None):
    shape = (slices or rng.integers(4, 9), rng.integers(3, 7), *rng.integers(32, 41, 2))
    row_mm, column_mm, spacing_mm = (*rng.uniform(0.8, 2.4, 2).round(3), rng.uniform(5, 12))
    rotation = Rotation.random(random_state=rng) if rotation is None else rotation
    affine = np.eye(4)
    affine[:3, :3] = rotation.as_matrix() * [column_mm, row_mm, spacing_mm * rng.choice([-1, 1])]
    affine[:3, 3] = rng.uniform(-200, 200, 3)
    pixels = rng.integers(0, 4096, shape, np.uint16)
    time_ms = np.arange(shape[1]) * 800 / shape[1]
    return Cine(pixels, (row_mm, column_mm), np.arange(shape[0]) * spacing_mm, affine, time_ms, 75.0)


def members_of(cine, **naming):
    return [(f"{d.SOPInstanceUID}.dcm", dicom_bytes(d)) for d in cine_datasets(cine, "study", **naming)]


@pytest.mark.parametrize("seed", range(25))
def test_any_orientation_spacing_and_file_order_reads_back(seed):
    cine = random_cine(np.random.default_rng(seed))
    members = members_of(cine)
    random.Random(seed).shuffle(members)
    scan = read_scan(members)
    np.testing.assert_array_equal(scan.short_axis.pixels, cine.pixels)
    for name in ("affine", "slice_mm", "time_ms", "pixel_mm", "heart_rate_bpm"):
        np.testing.assert_allclose(getattr(scan.short_axis, name), getattr(cine, name), atol=2e-3)
    assert not scan.doubts and not scan.notes


def test_long_axes_are_told_by_geometry_and_a_broken_twin_costs_nothing_else(tmp_path):
    rng = np.random.default_rng(0)
    stack = random_cine(rng, rotation=Rotation.identity())
    views = [random_cine(rng, 1, Rotation.from_euler("xz", [90, turn], degrees=True)) for turn in (0, 60)]
    files = [file for i, view in enumerate(views) for file in members_of(view, first_series=50 + i)]
    write_zip(tmp_path / "a/9000001_20209_2_0.zip", dict(members_of(stack)))
    twin = write_zip(tmp_path / "b/9000001_20208_2_0.zip", dict(files))
    (source,) = discover([tmp_path]).sources
    for read, written in zip(source.read().long_axes, views, strict=True):
        np.testing.assert_array_equal(read.pixels, written.pixels)

    twin.write_bytes(twin.read_bytes()[:999])
    scan = source.read()
    np.testing.assert_array_equal(scan.short_axis.pixels, stack.pixels)
    assert str(scan.doubts[0]).startswith(f"long axis left out: unreadable archive: {twin.name}")
    assert scan.doubts[0].severity == "note"


def test_real_spacing_comes_from_positions(data):
    scans = [source.read() for source in discover([data / "sunnybrook/studies", data / "multiview"]).sources]
    assert [round(scan.short_axis.slice_spacing_mm, 1) for scan in scans] == [10, 10, 8, 17.7]
    assert [len(scan.long_axes) for scan in scans] == [0, 0, 0, 5]


def test_an_archive_that_declares_too_much_is_refused_unopened(tmp_path):
    path = write_zip(tmp_path / "big.zip", {"a.dcm": b"0" * 99})
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"PK\1\2") + 24, size_limits.MOST_BYTES + 1)
    path.write_bytes(content)
    with pytest.raises(VisitError, match=r"over a size limit.*once inflated"):
        next(archive_members(path))


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
def test_a_member_larger_than_it_declares_is_damaged(tmp_path, method):
    with zipfile.ZipFile(path := tmp_path / "liar.zip", "w", method) as archive:
        archive.writestr("a.dcm", bytes(10**6))
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"PK\1\2") + 24, 100)
    path.write_bytes(content)
    assert list(archive_members(path)) == [("a.dcm", "its checksum is wrong")]


def test_deflated_dicom_counts_against_the_limit_once_inflated(monkeypatch):
    cine = random_cine(np.random.default_rng(0))
    members = []
    for dataset in cine_datasets(cine, "study"):
        dataset.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
        members.append(("a.dcm", dicom_bytes(dataset)))
    monkeypatch.setattr(size_limits, "MOST_BYTES", cine.pixels.nbytes)
    with pytest.raises(VisitError, match="bytes of deflated DICOM"):
        read_scan(members)


def test_too_many_members_are_refused(tmp_path):
    path = write_zip(tmp_path / "many.zip", dict.fromkeys(map(str, range(size_limits.MOST_FILES + 1)), b""))
    with pytest.raises(VisitError, match="20,001 files"):
        next(archive_members(path))


@pytest.mark.parametrize(
    ("shape", "what"),
    [((65, 2, 32, 32), "slices"), ((4, 201, 32, 32), "frames"), ((4, 2, 32, 1025), "a side")],
)
def test_too_large_a_stack_is_refused(shape, what):
    affine, time_ms = np.diag([1.0, 1, 8, 1]), np.arange(shape[1]) * 4.0
    cine = Cine(np.zeros(shape, np.uint16), (1, 1), np.arange(shape[0]) * 8.0, affine, time_ms, 70.0)
    with pytest.raises(VisitError, match=f"over a size limit.*{what}"):
        read_scan(members_of(cine))
