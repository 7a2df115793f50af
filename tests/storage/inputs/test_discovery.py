import os

import pytest

from cohort.storage.errors import UsageError
from cohort.storage.inputs.discovery import discover
from tests.storage.dicom.oddities import edit
from tests.studies import as_files, phantom_slices, write_folder


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"")


def identities(*inputs):
    return [(source.subject_id, source.visit) for source in discover(inputs).sources]


def test_a_folder_that_mixes_every_layout(tmp_path):
    touch(tmp_path, "Bulk/Heart MRI/Short axis/90/9000001_20209_2_0.zip", "Bulk/Long/9000001_20208_2_0.zip")
    touch(
        tmp_path, "9000001_20209_3_0.zip", "9000001_20210_2_0.zip", "007.zip", "Zoë B/sa.nii.gz", "._007.zip"
    )
    touch(tmp_path, "acdc/p1/p1_frame01.nii.gz", "acdc/p1/p1_frame01_gt.nii.gz", "acdc/p1/p1_frame09.nii.gz")
    touch(tmp_path, "notes/readme.txt", "other.nii.gz", "earlier/cohort.json", "earlier/x.zip")
    write_folder(tmp_path / "folder/deep", phantom_slices())
    found = discover([tmp_path])
    expected = [
        ("007", None),
        ("9000001", 2),
        ("9000001", 3),
        ("Zoë B", None),
        ("folder", None),
        ("other", None),
        ("p1", None),
    ]
    assert identities(tmp_path) == expected
    assert [len(source.long_axes) for source in found.sources] == [0, 1, 0, 0, 0, 0, 0]
    assert [path.name for path in found.sources[-1].paths] == ["p1_frame01.nii.gz", "p1_frame09.nii.gz"]
    assert {path.name for path, _ in found.skipped} == {
        "9000001_20210_2_0.zip",
        "p1_frame01_gt.nii.gz",
        "notes",
        "x.zip",
    }


def test_a_folder_that_is_itself_one_study(tmp_path):
    write_folder(tmp_path / "flat", phantom_slices())
    for index, frames in enumerate(phantom_slices()):
        write_folder(tmp_path / f"by series/Se{index}", [frames])
    assert identities(tmp_path / "flat", tmp_path / "by series") == [("by series", None), ("flat", None)]
    assert identities(tmp_path) == [("by series", None), ("flat", None)]


def test_a_disc_and_a_study_with_localisers_are_each_one_visit(tmp_path):
    slices = phantom_slices()
    write_folder(tmp_path / "disc/DICOM", slices)
    write_folder(tmp_path / "study/SAX", slices)
    write_folder(
        tmp_path / "study/scout", edit([frames[:1] for frames in slices], CardiacNumberOfImages=None)
    )
    assert identities(tmp_path / "disc", tmp_path / "study") == [("disc", None), ("study", None)]


def test_patients_in_one_flat_folder_stay_apart(tmp_path):
    touch(
        tmp_path,
        "p1_frame01.nii.gz",
        "p1_frame09.nii.gz",
        "p2_frame01.nii.gz",
        "p2_4d.nii.gz",
        "p3/sa.nii.gz",
    )
    assert [(s.name, len(s.paths)) for s in discover(tmp_path).sources] == [("p1", 2), ("p2", 1), ("p3", 1)]


def test_long_names_are_shortened_and_stay_distinct(tmp_path):
    touch(tmp_path, *(os.fsdecode(b"\xe9" * 60 + end) for end in (b"a.zip", b"b.zip")))
    assert [len(name) for name, _ in identities(tmp_path)] == [200, 200]


def test_copies_of_one_study_stay_apart(tmp_path):
    for name in "ab":
        write_folder(tmp_path / name, as_files(phantom_slices()))
    assert identities(tmp_path) == [("a", None), ("b", None)]


def test_rival_claims_are_a_fault_and_a_lone_long_axis_is_none(tmp_path):
    touch(tmp_path, "a/9000001_20209_2_0.zip", "b/9000001_20209_2_0.zip", "9000002_20208_2_0.zip")
    rivals, lone = discover([tmp_path]).sources
    assert "a/9000001" in rivals.fault[1] and "b/9000001" in rivals.fault[1]
    assert (lone.fault, lone.paths, len(lone.long_axes)) == (None, (), 1)


def test_one_input_given_twice_is_one_visit(tmp_path):
    touch(tmp_path, "a.zip")
    (source,) = discover([tmp_path, tmp_path / "a.zip"]).sources
    assert source.fault is None


def test_a_name_that_is_not_utf8_and_a_loop_of_links(tmp_path):
    touch(tmp_path, os.fsdecode(b"caf\xe9.zip"))
    (tmp_path / "loop").symlink_to(tmp_path)
    assert identities(tmp_path) == [("caf\\udce9", None)]


@pytest.mark.parametrize("name", ["absent", "notes.txt", "...zip"])
def test_a_wrong_input_is_a_usage_error(tmp_path, name):
    touch(tmp_path, "notes.txt", "...zip")
    with pytest.raises(UsageError, match=name):
        discover([tmp_path / name])
