"""However a converter names, splits or turns a cine, the same cine is read."""

import gzip
import itertools
import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest

from cohort.storage.inputs import nifti
from cohort.storage.inputs.discovery import discover
from cohort.storage.own_files import write_own
from tests.storage.dicom.small_studies import BEAT_MS, FRAMES, SLICES, assert_same, small_cine, small_view
from tests.studies import phantom_cine


def save(path, cine=None, slices=slice(None), frames=slice(None), **sidecar):
    cine = cine or small_cine()
    pixels, affine = cine.pixels[slices, frames].transpose(3, 2, 0, 1), cine.affine.copy()
    affine[:, 3] = cine.affine @ [0, 0, slices.start or 0, 1]
    image = nibabel.Nifti1Image(pixels if pixels.shape[3] > 1 else pixels[..., 0], affine)
    image.header["pixdim"][4] = BEAT_MS / FRAMES / 1000
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(image, path)
    if sidecar:
        path.with_name(path.name.split(".nii")[0] + ".json").write_text(json.dumps(sidecar))
    return path


def one(index):
    return slice(index, index + 1)


def the_scan(root, name="901"):
    (source,) = discover(root).sources
    assert source.name == name
    return source.read()


@pytest.mark.parametrize(
    "pattern",
    [
        "{}.nii.gz",
        "{}.nii",
        "{}_sa.nii.gz",
        "all/{}_sa.nii.gz",
        "{0}/{0}_SA_CINE.nii.gz",
        "{}/cine.nii.gz",
        "{}/nifti/sax_4d.nii.gz",
        "{}/patient_sa.nii.gz",
        "{}/heart_cine_sax_7.nii.gz",
        "site/{}/stack_xyz.nii.gz",
    ],
)
def test_cines_named_by_subject_or_by_folder(tmp_path, pattern):
    for seed, who in enumerate(("901", "902")):
        path = save(tmp_path / pattern.format(who), small_cine(seed))
        save(path.with_name(path.name.replace(".nii", "_gt.nii")), small_cine(3))
    found = discover(tmp_path)
    assert [source.name for source in found.sources] == ["901", "902"]
    assert [why for _, why in found.skipped] == ["a NIfTI mask"] * 2
    for seed, source in enumerate(found.sources):
        assert_same(source.read().short_axis, small_cine(seed))


@pytest.mark.parametrize(
    ("pattern", "subject_id"),
    [
        ("9000001_{}/sa.nii.gz", "9000001"),
        ("9000001_{}_sa.nii.gz", "9000001"),
        ("9000001/{}/sa.nii.gz", "9000001"),
        ("P7_visit{}_sa.nii.gz", "P7"),
        ("901/visit{}/sa.nii.gz", "901"),
        ("901/visit{}.nii.gz", "901"),
        ("smith/sa_visit{}.nii.gz", "smith"),
        ("sub-901/ses-{0}/anat/sub-901_ses-{0}_acq-sax_cine.nii.gz", "sub-901"),
    ],
)
def test_two_visits_are_one_person(tmp_path, pattern, subject_id):
    for visit in (2, 3):
        save(tmp_path / pattern.format(visit))
    assert [(s.subject_id, s.visit) for s in discover(tmp_path).sources] == [(subject_id, 2), (subject_id, 3)]


@pytest.mark.parametrize(
    "pattern", ["p_frame{}.nii.gz", "frame{}.nii.gz", "phase_{}.nii", "{}.nii.gz", "frame{}_sa.nii"]
)
def test_a_file_for_each_frame_in_the_order_of_their_numbers(tmp_path, pattern):
    for frame in range(FRAMES):
        save(tmp_path / "901" / pattern.format(frame + 1), frames=one(frame))
    scan = the_scan(tmp_path)
    assert_same(scan.short_axis, small_cine(), timed=False)
    assert not scan.doubts and scan.short_axis.heart_rate_bpm is None
    (tmp_path / "901" / pattern.format(5)).unlink()
    assert [doubt.cause for doubt in the_scan(tmp_path).doubts] == ["lost frames"]


@pytest.mark.parametrize("unit_ms", [1, 1000])
def test_a_file_for_each_phase_in_the_order_of_their_trigger_times(tmp_path, unit_ms):
    for frame, time_ms in enumerate(small_cine().time_ms):
        timing = {"TriggerDelayTime": time_ms / unit_ms} if frame else {}
        path = tmp_path / f"901/scan_sBTFE_BH_601_t{frame * 7 % FRAMES}.nii.gz"
        save(path, frames=one(frame), Manufacturer="Philips", **timing)
    scan = the_scan(tmp_path)
    assert_same(scan.short_axis, small_cine())
    assert scan.scanner.manufacturer == "Philips"


@pytest.mark.parametrize(
    "pattern", ["cine_sax_{}", "DICOM_CINE_segmented_SAX_b{0}_20200101_{0}", "x{}", "a{0}b{0}c", "slice{}_4d"]
)
def test_a_file_for_each_slice_among_a_studys_other_series(tmp_path, pattern):
    folder = tmp_path / "901"
    for index in range(SLICES):
        save(folder / f"{pattern.format(8 + index)}.nii.gz", slices=one(index), SeriesNumber=8 + index)
    save(folder / f"{pattern.format(7)}.nii.gz", small_cine(1), slices=one(0), SeriesNumber=7)  # Taken again.
    save(folder / f"{pattern.format(20)}.nii.gz", small_view(), SeriesNumber=20)
    save(folder / f"{pattern.format(30)}.nii.gz", small_cine(2), SeriesDescription="perfusion")
    save(folder / f"{pattern.format(8)}_ph.nii.gz", small_cine(3), slices=one(0))
    scan = the_scan(tmp_path)
    assert_same(scan.short_axis, small_cine())
    assert len(scan.long_axes) == 1 and not scan.doubts

    (folder / f"{pattern.format(10)}.nii.gz").unlink()
    assert [doubt.cause for doubt in the_scan(tmp_path).doubts] == ["lost slice"]


@pytest.mark.parametrize("pattern", ["901_{protocol}_20200101120000_{series}", "{series}_{protocol}"])
def test_a_studys_other_cines_are_not_people(tmp_path, pattern):
    others = {"cine_LVOT_bh": (12, small_view()), "cine_4ch_iPAT": (13, small_view(8))}
    for protocol, (series, cine) in ({"cine_sax_iPAT": (9, small_cine())} | others).items():
        name = pattern.format(protocol=protocol, series=series)
        save(tmp_path / f"901/{name}.nii", cine, SeriesNumber=series)
    scan = the_scan(tmp_path)
    assert_same(scan.short_axis, small_cine())
    assert len(scan.long_axes) == 2 and not scan.doubts


def test_a_file_for_each_image(tmp_path):
    for index, frame in itertools.product(range(SLICES), range(FRAMES)):
        time_ms = int(small_cine().time_ms[frame])
        path = tmp_path / f"901/cine_{index}_t{time_ms}.nii"
        save(path, slices=one(index), frames=one(frame), SeriesNumber=index, TriggerDelayTime=time_ms)
    assert_same(the_scan(tmp_path).short_axis, small_cine())


@pytest.mark.parametrize(
    ("sidecar", "rate_bpm", "last_ms"),
    [
        ({"HeartRate": 60}, 60, 770),
        ({"VolumeTiming": [frame * 0.05 for frame in range(FRAMES)]}, 100, 550),
        ({"ConversionSoftware": "dcm2niix", "RepetitionTime": 0.07}, None, None),
        (
            {"ConversionSoftware": "dcm2niix", "RepetitionTime": 0.07, "ImageComments": "RR 1200 +/- 9"},
            50,
            1100,
        ),
    ],
)
def test_the_json_tells_the_timing(tmp_path, sidecar, rate_bpm, last_ms):
    cine = the_scan(save(tmp_path / "901.nii.gz", **sidecar)).short_axis
    assert cine.heart_rate_bpm == pytest.approx(rate_bpm)
    assert (None if cine.time_ms is None else cine.time_ms[-1]) == pytest.approx(last_ms)


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("time_axis", [3, 4])
def test_axes_come_from_the_header(tmp_path, axes, time_axis):
    cine = small_cine()
    voxels = cine.pixels.transpose(3, 2, 0, 1).transpose(*axes, 3)
    image = nibabel.Nifti1Image(
        voxels if time_axis == 3 else voxels[..., None, :], cine.affine[:, [*axes, 3]]
    )
    image.header["pixdim"][1 + time_axis] = BEAT_MS / FRAMES / 1000
    nibabel.save(image, tmp_path / "901.nii")
    if axes.index(0) > axes.index(1):
        turned = {"pixel_mm": cine.pixel_mm[::-1], "affine": cine.affine[:, [1, 0, 2, 3]]}
        cine = replace(cine, pixels=cine.pixels.swapaxes(2, 3), **turned)
    assert_same(the_scan(tmp_path).short_axis, cine)


def test_nifti_2_and_a_download_that_the_browser_unpacked(tmp_path):
    image = nibabel.load(path := save(tmp_path / "901.nii.gz"))
    path.write_bytes(nibabel.Nifti2Image.from_image(image).to_bytes())
    assert_same(the_scan(tmp_path).short_axis, small_cine())
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert_same(the_scan(tmp_path).short_axis, small_cine())


def test_slices_and_frames_that_were_swapped_are_doubted(tmp_path):
    cine = phantom_cine()
    assert not the_scan(save(tmp_path / "901.nii", cine)).doubts
    (doubt,) = the_scan(save(tmp_path / "901.nii", replace(cine, pixels=cine.pixels.swapaxes(0, 1)))).doubts
    assert (doubt.cause, doubt.severity) == ("slices and frames mixed up", "doubt")


def test_a_view_is_kept_whatever_its_orientation_and_may_stand_alone(tmp_path):
    view = replace(small_view(), affine=np.diag([1.25, 1.5, 1, 1]))
    save(tmp_path / "901/la_4ch.nii.gz", view, frames=slice(0, 2))
    alone = the_scan(tmp_path)
    assert alone.short_axis is None and alone.long_axes[0].pixel_mm == (1.5, 1.25)
    np.testing.assert_array_equal(alone.long_axes[0].pixels, view.pixels[:, :2])

    save(tmp_path / "901/sa.nii.gz")
    (tmp_path / "901/la_2ch.nii.gz").write_bytes(b"lost")
    scan = the_scan(tmp_path)
    assert len(scan.long_axes) == 1
    assert [(doubt.severity, "la_2ch" in doubt.message) for doubt in scan.doubts] == [("note", True)]


def test_a_view_without_a_pixel_size_is_never_trusted(tmp_path):
    save(tmp_path / "901/la_4ch.nii.gz", replace(small_view(), affine=np.eye(4)))
    assert [(each.cause, each.severity) for each in the_scan(tmp_path).doubts] == [
        ("implausible spacing", "doubt")
    ]

    save(tmp_path / "901/sa.nii.gz")
    scan = the_scan(tmp_path)
    assert not scan.long_axes and [each.severity for each in scan.doubts] == ["note"]


def test_a_view_whose_affine_has_no_third_axis(tmp_path):
    image = nibabel.load(path := save(tmp_path / "901/la_4ch.nii.gz", small_view()))
    image.header["srow_x"][2] = image.header["srow_y"][2] = image.header["srow_z"][2] = 0
    nibabel.save(nibabel.Nifti1Image(np.asarray(image.dataobj), None, image.header), path)
    np.testing.assert_allclose(the_scan(tmp_path).long_axes[0].affine, small_view().affine, atol=1e-4)


@pytest.mark.parametrize(
    ("pattern", "labels"),
    [
        ("sub-901/{}/sa.nii.gz", ("2019-12-01", "2021-05-01")),
        ("sub-901/{}/sa.nii.gz", ("20191201", "20210501")),
        ("sub-901/{}/nifti/cine.nii.gz", ("study_9", "study_10")),
        ("sub-901/{}/sa.nii.gz", ("baseline", "6m")),
        ("sub-901/{}_sa.nii.gz", ("baseline", "followup")),
        ("sub-901/cine_{}.nii.gz", ("2019-12-01", "2021-05-01")),
        ("sub-901/ses-{0}/anat/sub-901_ses-{0}_cine.nii.gz", ("6mo", "12mo")),
    ],
)
def test_sessions_without_numbers_are_counted_in_order(tmp_path, pattern, labels):
    paths = [save(tmp_path / pattern.format(label)) for label in labels]
    found = [(source.subject_id, source.visit, *source.paths) for source in discover(tmp_path).sources]
    assert found == [("sub-901", 1, paths[0]), ("sub-901", 2, paths[1])]


def test_many_numbered_folders_are_people_and_two_series_of_one_person_are_not(tmp_path):
    for name in (
        *(f"my_hearts/scan_{number}/sa.nii" for number in range(4)),
        "901/sax_5.nii",
        "901/sax_9.nii",
    ):
        save(tmp_path / name)
    person, *others = discover(tmp_path).sources
    assert (person.name, person.fault[0]) == ("901", "more than one input for the visit")
    assert [source.name for source in others] == ["scan_0", "scan_1", "scan_2", "scan_3"]


def test_bids_runs_are_one_visit(tmp_path):
    for run in (1, 2):
        save(tmp_path / f"sub-9/anat/sub-9_run-{run}_cine.nii", small_cine(run))
    assert_same(the_scan(tmp_path, "sub-9").short_axis, small_cine(2))


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("90{study}_SA{index}_retro_iPAT_{index}.nii", ["901", "902"]),
        ("901/DICOM_CINE_SAX_b{index}_202{study}0101120000_{index}.nii", ["901_1", "901_2"]),
    ],
)
def test_the_slices_of_two_studies_in_one_folder_are_not_mixed(tmp_path, pattern, names):
    for study, index in itertools.product((1, 2), range(SLICES)):
        save(tmp_path / pattern.format(study=study, index=index), small_cine(study), slices=one(index))
    sources = discover(tmp_path).sources
    assert [source.name for source in sources] == names
    for study, source in enumerate(sources, 1):
        assert_same(source.read().short_axis, small_cine(study))


def test_a_folder_for_each_slice(tmp_path):
    for index in range(SLICES):
        save(tmp_path / f"901/sax_{7 + index}/cine.nii.gz", slices=one(index))
    assert_same(the_scan(tmp_path).short_axis, small_cine())


def test_second_copies_and_folders_of_masks_make_no_visit(tmp_path):
    for name in ("images/LA_901_sa.nii", "images/LA_901_sa (1).nii", "labelsTr/LA_901.nii"):
        save(tmp_path / name)
    assert not the_scan(tmp_path, "LA_901").doubts
    assert [why for _, why in discover(tmp_path).skipped] == ["a second copy of a visit", "a NIfTI mask"]


def test_files_that_are_no_cine_get_a_row_or_are_named(tmp_path):
    save(tmp_path / "901.nii.gz")
    save(tmp_path / "902.nii.gz", slices=one(0))
    save(tmp_path / "903.nii.gz", frames=one(0))
    (tmp_path / "904.nii.gz").write_bytes(b"lost")
    found = discover(tmp_path)
    assert [source.name for source in found.sources] == ["901", "902", "904"]
    assert [path.name for path, _ in found.skipped] == ["903.nii.gz"]


def test_an_export_is_input_only_where_there_is_no_other(tmp_path):
    nifti.write_nifti(original := tmp_path / "901.nii.gz", small_cine())
    write_own(tmp_path / "exports/901/sa.nii.gz", original.read_bytes())
    assert discover(tmp_path).sources[0].paths == (original,)
    assert [source.name for source in discover(tmp_path / "exports").sources] == ["901"]
