import json
import shutil
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import xarray as xr

from cohort.kernels.values import Finding, Scan
from cohort.storage.errors import UsageError
from cohort.storage.store import zarr_writer
from cohort.storage.store.folder import Store
from cohort.storage.store.visit_zarr import StoredVisit, write_visit
from tests.storage.dicom.oddities import edit
from tests.storage.dicom.test_dicom import random_cine
from tests.studies import measure_here, phantom_cine, phantom_slices, write_zip


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32", "float64"])
def test_a_scan_comes_back_without_loss(dtype, tmp_path):
    rng = np.random.default_rng(0)
    cine = random_cine(rng)
    cine = replace(cine, pixels=(cine.pixels / 7).astype(dtype))
    scan = Scan(
        cine, (random_cine(rng, 1), replace(random_cine(rng, 1), time_ms=None)), ("a",), (Finding("b"),)
    )
    write_visit(tmp_path, scan, None, {})
    back = StoredVisit(tmp_path).scan()
    assert back.short_axis.pixels.dtype == dtype and (back.notes, back.doubts) == (("a",), (Finding("b"),))
    for read, written in zip((back.short_axis, *back.long_axes), (cine, *scan.long_axes), strict=True):
        np.testing.assert_equal(vars(read), vars(written))


@pytest.mark.filterwarnings("error")
def test_xarray_opens_a_visit(finished):
    path, cine = finished[1] / "visits/9000000_2.zarr", phantom_cine()
    visit = xr.open_zarr(path)
    assert visit["image"].dims == visit["mask"].dims == ("slice", "frame", "row", "column")
    np.testing.assert_array_equal(visit["image"], cine.pixels)
    np.testing.assert_allclose(visit["mask"].z_mm, cine.slice_mm)
    np.testing.assert_allclose(visit.time_ms, cine.time_ms, atol=1e-3)
    np.testing.assert_allclose(visit.attrs["affine"], cine.affine, atol=1e-4)  # DICOM rounds it.
    assert float(visit.x_mm[10]) == 18
    assert sum(file.is_file() for file in path.rglob("*")) <= 20


def test_a_record_without_its_values_is_otherwise_whole(finished):
    store = Store.open(finished[1])
    bare = [replace(record, indices={}, rows={}, core_seconds={}) for record in store.records()]
    assert list(store.records(with_values=False)) == bare != list(store.records())


def test_nothing_personal_is_kept(tmp_path):
    secrets = {"PatientName": "SECRETNAME", "PatientID": "SECRETID", "PatientBirthDate": "19471130"}
    secrets |= {"SeriesDescription": "SECRET_SAX", "ImageComments": "SECRETWORDS"}
    measure_here(write_zip(tmp_path / "s.zip", edit(phantom_slices(), **secrets)), tmp_path / "out")
    written = b"".join(file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file())
    assert b"lv_edv_ml" in written and b"SECRET" not in written and b"19471130" not in written


def test_parquet_carries_units_and_provenance(finished):
    schema = pq.read_schema(finished[1] / "tables/indices.parquet")
    assert schema.field("lv_mass_g").metadata[b"unit"] == b"g"
    provenance = json.loads(schema.metadata[b"cohort"])
    assert len(provenance["weights_sha256"]["segmenter"]) == 64 and provenance["version"]


def test_a_failed_write_leaves_the_old_visit(tmp_path):
    store = Store.create(tmp_path)
    with store.publishing("a") as draft:
        (draft / "old").touch()
    with pytest.raises(OSError, match="full"), store.publishing("a") as draft:
        (draft / "new").touch()
        raise OSError("disk full")
    assert [file.name for file in store.zarr_path("a").iterdir()] == ["old"]


def test_a_kill_between_the_two_renames_loses_nothing(tmp_path):
    store = Store.create(tmp_path)
    with store.publishing("a.b") as draft:
        (draft / "old").touch()
    store.zarr_path("a.b").rename(store.staging / "a.b.retired")
    with store.locked():
        assert (store.zarr_path("a.b") / "old").exists()


def test_guards_on_the_output_folder(tmp_path):
    store = Store.create(tmp_path / "out")
    assert not store.root.stat().st_mode & 0o007
    with store.locked(), pytest.raises(UsageError, match="another run"), Store.open(store.root).locked():
        pass
    (tmp_path / "theirs/tables").mkdir(parents=True)
    with pytest.raises(UsageError, match="didn't write"):
        Store.create(tmp_path / "theirs")
    (store.root / "cohort.json").write_text('{"format_version": 99}')
    with pytest.raises(UsageError, match="upgrade"):
        Store.open(store.root)


@pytest.mark.parametrize("hindrance", [None, "packed otherwise", "no hard links"])
def test_images_that_were_read_from_the_store_are_kept_and_not_written_again(
    hindrance, tmp_path, monkeypatch
):
    def refuse(*_):
        raise PermissionError("this filesystem has no hard links")

    scan, old, new, shard = Scan(phantom_cine(), ()), tmp_path / "old", tmp_path / "new", "image/c/0/0/0/0"
    with monkeypatch.context() as patch:
        if hindrance == "packed otherwise":
            patch.setattr(zarr_writer, "COMPRESSOR", "zstd")
        write_visit(old, scan, None, {})
    if hindrance == "no hard links":
        monkeypatch.setattr(type(old), "hardlink_to", refuse)
    write_visit(new, StoredVisit(old).scan(), None, {}, read_from=old)
    assert (new / shard).samefile(old / shard) == (hindrance is None)
    shutil.rmtree(old)
    np.testing.assert_array_equal(StoredVisit(new).array("image"), scan.short_axis.pixels)
