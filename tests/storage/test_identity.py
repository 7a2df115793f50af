import pytest

from cohort.storage.identity import biobank_field, identity_of, unmistakable_name, without_copy_mark


@pytest.mark.parametrize(
    "name",
    [
        "9000001_2",
        "9000001_2_0",
        "9000001_2.0",
        "9000001_2 (1)",
        "9000001_2.nii.gz",
        "9000001_20209_2_0",
        "9000001_20208_2_0.ZIP",
        "9000001_20209_2_0.tar.gz",
        "9000001_20209_2_0 (1).zip",
        "9000001_20209_2_0(12).zip",
        "9000001_20209_2_0-1.zip",
        "9000001_20209_2_0 2",
        "9000001_20209_2_0 - Copy (2).zip",
        "9000001_20209_2_0 copy 2.zip",
        "9000001_20209_2_0 (another copy).zip",
        "Copy of 9000001_20209_2_0.zip",
        "9000001_i2",
        "9000001_visit2",
        "9000001_Follow-up.zip",
    ],
)
def test_every_spelling_of_a_biobank_visit_is_one_identity(name):
    assert identity_of(name) == ("9000001", 2)


@pytest.mark.parametrize(
    "name", ["9000001", "007", "Zoë B", "case_2", "901_2", "9000001_12", "scan (2)", "9.1"]
)
def test_any_other_name_is_an_id_as_it_stands(name):
    assert identity_of(name) == identity_of(f"{name}.zip") == (name, None)


@pytest.mark.parametrize(
    "name", ["sub-901_ses-02", "sub-901_visit2.zip", "sub-901 Visit 2", "sub-901-session_2 (1)"]
)
def test_a_name_that_says_which_visit_it_is(name):
    assert identity_of(name) == ("sub-901", 2)


@pytest.mark.parametrize("identity", [("9000001", 2), ("P7", 2), ("P7_2", None), ("P7_visit", 12)])
def test_an_unmistakable_name_reads_back(identity):
    assert identity_of(unmistakable_name(*identity)) == identity


def test_fields_and_copy_marks():
    assert biobank_field("9000001_20208_2_0 (1).zip") == "20208"
    assert biobank_field("9000001_2") is None
    assert without_copy_mark("scan - Copy (2).zip") == without_copy_mark("scan.zip") == "scan"
    assert without_copy_mark("(1).zip") == "(1)"
