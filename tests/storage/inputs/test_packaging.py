"""Visits come from headers and names, however the files are packed."""

import io
import shutil
import tarfile
from functools import cache
from pathlib import PurePosixPath
from types import SimpleNamespace

import pytest

from cohort.kernels.values import VisitError
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.discovery import discover, skipped_lines
from cohort.storage.inputs.sources import Source
from cohort.storage.inputs.stored_names import forget_outdated_failures
from cohort.storage.store.folder import Store
from cohort.storage.store.origin import Origin
from cohort.storage.store.records import Record
from tests.storage.dicom.small_studies import assert_same, small_cine, small_study, small_view, view_study
from tests.studies import as_files, write_folder, write_zip


@cache
def person(seed, patient_id=None, date="20200101"):
    return as_files(small_study(seed, PatientID=patient_id or f"P{seed}", StudyDate=date))


def series_of(files):
    names = list(files)
    return [{name: files[name] for name in names[start : start + 12]} for start in range(0, len(names), 12)]


def write_tar(path, files):
    mode = {".tar": "w", ".gz": "w:gz", ".tgz": "w:gz", ".bz2": "w:bz2", ".xz": "w:xz"}[path.suffix]
    with tarfile.open(path, mode) as archive:
        for name, content in files.items():
            (entry := tarfile.TarInfo(f"./study/{name}")).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


def write(root, place, files):
    (root / place).parent.mkdir(parents=True, exist_ok=True)
    writer = write_folder if place.endswith("/") else write_zip if place.endswith(".zip") else write_tar
    writer(root / place, files)


def assert_visits(root, expected):
    """`expected` gives the seed of the study that each identity must be read as."""
    found = discover(root)
    assert [(source.subject_id, source.visit) for source in found.sources] == list(expected)
    for source, seed in zip(found.sources, expected.values(), strict=True):
        scan = source.read()
        assert_same(scan.short_axis, small_cine(seed))
        assert not scan.doubts
    return found


def skipped_names(found):
    return sorted(path.name for path, _ in found.skipped)


@pytest.mark.parametrize("ending", [".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"])
def test_a_tar_beside_a_zip(tmp_path, ending):
    write_zip(tmp_path / "a.zip", person(0))
    write_tar(tmp_path / f"b{ending}", person(1))
    assert_visits(tmp_path, {("a", None): 0, ("b", None): 1})


@pytest.mark.parametrize(
    ("ending", "kept_bytes"), [(".tar", 20 * 4096), (".tar", 50_000), (".tgz", 50_000), (".tgz", 0)]
)
def test_a_tar_cut_short_fails_by_name(tmp_path, ending, kept_bytes):
    path = write_tar(tmp_path / f"a{ending}", person(0))
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(VisitError, match=f"unreadable archive: a{ending} is damaged"):
        discover(tmp_path).sources[0].read()


def test_limits_hold_for_tars_and_for_archives_within_archives(tmp_path, monkeypatch):
    inner = write_zip(tmp_path / "inner.zip", {"a.dcm": bytes(60_000)}).read_bytes()
    write_zip(tmp_path / "in/a.zip", {"1.zip": inner, "2.zip": inner})
    write_tar(tmp_path / "in/b.tgz", {"a.dcm": bytes(120_000)})
    monkeypatch.setattr(size_limits, "MOST_BYTES", 100_000)
    for source in discover(tmp_path / "in").sources:
        with pytest.raises(VisitError, match="over a size limit"):
            source.read()


def test_whatever_looks_like_a_scan_and_is_not_read_is_named(tmp_path):
    names = ["a.7z", "b.rar", "c.mha", "d.nrrd", "e.zip.crdownload", "f.zip.1", "g"]
    write_folder(tmp_path, dict.fromkeys([*names, "people.xlsx"], b"PK\3\4"))
    found = discover(tmp_path)
    assert skipped_names(found) == names
    assert all(name in "".join(skipped_lines(found.skipped)) for name in names)


@pytest.mark.parametrize(
    "pattern",
    [
        "site/{who}/study/sax_{series}/",
        "a/b/{who}/",
        "{who}/series_{series}.zip",
        "{who}/1.2.840.{series}.zip",
        "site/{who}/scans/{series}/DICOM.zip",
        "{who}_cine_sax_{series}.zip",
        "{who}/dicom.zip",
        "site/{who}/export/images.zip",
        "{who}/from_pacs.zip",
        "{who}/{series}.tar",
        "batch_{who}/{who}/",
    ],
)
def test_people_are_found_at_any_depth_and_in_any_packaging(tmp_path, pattern):
    for seed, who in enumerate(("901", "902")):
        places = {}
        for series, files in enumerate(series_of(person(seed))):
            places.setdefault(pattern.format(who=who, series=series), {}).update(files)
        for place, files in places.items():
            write(tmp_path, place, files)
    assert_visits(tmp_path, {("901", None): 0, ("902", None): 1})


def test_a_zip_for_each_series_as_the_input_or_within_one_zip(tmp_path):
    for series, files in enumerate(series_of(person(0))):
        write_zip(tmp_path / f"901/{series}.zip", files)
    assert_visits(tmp_path / "901", {("901", None): 0})
    write_zip(tmp_path / "902.zip", {path.name: path.read_bytes() for path in (tmp_path / "901").iterdir()})
    assert_visits(tmp_path / "902.zip", {("902", None): 0})

    (tmp_path / "901/4.zip").write_bytes(b"PK")
    (source,) = discover(tmp_path / "901").sources
    assert "4.zip is damaged" in str(source.read().doubts[0])


def test_a_partial_copy_beside_a_whole_study_keeps_its_own_row(tmp_path):
    write_zip(tmp_path / "whole.zip", person(0))
    write_zip(tmp_path / "part.zip", small_study(0, PatientID="P0", SeriesInstanceUID="1.2")[:2])
    write_zip(tmp_path / "empty.zip", {"readme.txt": b""})
    assert [source.name for source in discover(tmp_path).sources] == ["empty", "part", "whole"]


@pytest.mark.parametrize("root", [".", "901"])
def test_a_disc_with_a_zipped_viewer(tmp_path, root):
    write_folder(tmp_path / "901/DICOM/ST0", person(0))
    write_zip(tmp_path / "901/viewer/win32.zip", {"viewer.exe": b"MZ"})
    write_zip(tmp_path / "901/mac.zip", {"viewer.app": b""})
    assert skipped_names(assert_visits(tmp_path / root, {("901", None): 0})) == ["mac.zip", "win32.zip"]


@pytest.mark.parametrize(
    "places",
    [
        ("901/z/", "901/a/"),
        ("901/baseline/", "901/followup/"),
        ("901/visit1/dicom.zip", "901/visit2/dicom.zip"),
        ("901/baseline.zip", "901/follow-up.zip"),
        ("901/2019-05-01.zip", "901/2021-05-01.zip"),
        ("site/901/x/DICOM/", "site/901/y/DICOM/"),
        ("901/", "901/"),
        ("901/901_b.zip", "901/901_a.zip"),
        ("901/accession77.zip", "901/accession55.zip"),
        ("901/dicom.zip", "901/dicom (1).zip"),
        ("901/x/from_pacs.zip", "901/y/from_pacs.zip"),
        ("901_visit1/", "901_visit2.zip"),
        ("901_baseline/", "901_followup.zip"),
        ("baseline/901.zip", "followup/901.zip"),
        ("batch7/901.zip", "batch3/901.zip"),
    ],
)
def test_two_visits_are_one_person(tmp_path, places):
    for seed, (place, date) in enumerate(zip(places, ("20190501", "20210501"), strict=True)):
        files = {f"{seed}_{name}": content for name, content in person(seed, "P7", date).items()}
        write(tmp_path, place, files)
    if places[0].startswith("site"):
        write_folder(tmp_path / "site/902", person(2))
    others = {("902", None): 2} if places[0].startswith("site") else {}
    assert_visits(tmp_path, {("901", 1): 0, ("901", 2): 1} | others)


@pytest.mark.parametrize(("patient_id", "dates"), [("ANONYMOUS", ("20190501", "20210501")), ("P7", ("", ""))])
def test_people_who_were_all_given_one_id_stay_apart(tmp_path, patient_id, dates):
    for seed, date in enumerate(dates):
        write_folder(tmp_path / f"site/90{seed}", person(seed, patient_id, date))
    assert_visits(tmp_path, {("900", None): 0, ("901", None): 1})


@pytest.mark.parametrize(("patient_id", "dates"), [("ANONYMOUS", ("20190501", "20210501")), ("P7", ("", ""))])
def test_folders_named_as_visits_make_up_for_a_lost_id_or_date(tmp_path, patient_id, dates):
    for seed, (folder, date) in enumerate(zip(("scan", "scan_2"), dates, strict=True)):
        write_folder(tmp_path / "901" / folder, person(seed, patient_id, date))
    assert_visits(tmp_path, {("901", 1): 0, ("901", 2): 1})


@pytest.mark.parametrize("second", ["site/902/", "site/902.zip", "elsewhere/902.zip"])
def test_a_sites_folder_is_no_person_whatever_the_headers_say(tmp_path, second):
    write(tmp_path, "site/901/", person(0, "12345", "20190501"))
    write(tmp_path, second, person(1, "12345", "20210501"))
    assert_visits(tmp_path, {("901", None): 0, ("902", None): 1})


@pytest.mark.parametrize("root", [".", "9000001"])
def test_a_biobank_participants_folders_keep_their_instances(tmp_path, root):
    write(tmp_path, "9000001/2/", person(0, "P7", "20190501"))
    write(tmp_path, "9000001/3.zip", person(1, "P7", "20210501"))
    assert_visits(tmp_path / root, {("9000001", 2): 0, ("9000001", 3): 1})


def test_a_zipped_copy_and_a_viewer_make_no_visit(tmp_path):
    write(tmp_path, "901/DICOM/", person(0))
    write(tmp_path, "901/backup.zip", person(0))
    write(tmp_path, "more/902.zip", person(1))
    write(tmp_path, "more/Viewer.zip", {"viewer.exe": b"MZ"})
    found = assert_visits(tmp_path, {("901", None): 0, ("902", None): 1})
    assert skipped_names(found) == ["Viewer.zip", "backup.zip"]


def test_still_pictures_of_another_day_make_no_visit(tmp_path):
    write_folder(tmp_path / "901/study_1", person(0))
    stills = small_study(
        1, PatientID="P0", StudyDate="20150301", TriggerTime=None, CardiacNumberOfImages=None
    )
    write_folder(tmp_path / "901/study_2", [frames[:1] for frames in stills])
    assert_visits(tmp_path, {("901", None): 0})


def test_biobank_folders_are_one_person_and_have_twins(tmp_path):
    write_folder(tmp_path / "9000001_2", person(0))
    write_folder(tmp_path / "9000001/9000001_20209_3_0", person(1))
    write_folder(tmp_path / "9000001/9000001_20208_3_0", view_study(1, PatientID="P1"))
    first, second = assert_visits(tmp_path, {("9000001", 2): 0, ("9000001", 3): 1}).sources
    assert not first.read().long_axes and len(second.read().long_axes) == 1


def test_a_second_download_counts_once(tmp_path):
    original = write_zip(tmp_path / "9000001_20209_2_0.zip", person(0))
    again = shutil.copy(original, tmp_path / "9000001_20209_2_0 (1).zip")
    write_folder(tmp_path / "9000001_20209_2_0", person(0))
    assert (
        skipped_names(assert_visits(tmp_path, {("9000001", 2): 0}))
        == ["9000001_20209_2_0 (1).zip", "9000001_20209_2_0"][::-1]
    )

    shutil.rmtree(tmp_path / "9000001_20209_2_0")
    original.write_bytes(original.read_bytes()[:999])
    assert assert_visits(tmp_path, {("9000001", 2): 0}).sources[0].paths == (again,)

    write_zip(original, person(1))
    (source,) = discover(tmp_path).sources
    assert source.fault[0] == "more than one input for the visit"


def test_a_numbered_name_is_a_copy_only_if_it_holds_the_same(tmp_path):
    shutil.copy(write_zip(tmp_path / "case.zip", person(0)), tmp_path / "case (1).zip")
    write_zip(tmp_path / "case (2).zip", person(1))
    found = assert_visits(tmp_path, {("case", None): 0, ("case (2)", None): 1})
    assert skipped_names(found) == ["case (1).zip"]


@pytest.mark.parametrize(
    ("places", "name"),
    [
        (("901.zip", "901 (1).zip"), "901"),
        (("901 (1).zip", "901 (2).zip"), "901 (1)"),
        (("901/dicom.zip", "901/dicom (1).zip"), "901"),
    ],
)
def test_a_study_that_was_exported_again_counts_once(tmp_path, places, name):
    for place in places:
        write(tmp_path, place, person(0) | {"log.txt": place.encode()})
    assert_visits(tmp_path, {(name, None): 0})


def test_one_study_under_one_name_in_two_folders_is_contested(tmp_path):
    for folder in "ab":
        write_zip(tmp_path / folder / "901.zip", person(0))
    (source,) = discover(tmp_path).sources
    assert "a/901.zip and" in source.fault[1]


def test_a_long_axis_archive_alone_is_read(tmp_path):
    path = write_zip(tmp_path / "9000001_20208_2_0.zip", view_study(PatientSex="F"))
    (source,) = discover(tmp_path).sources
    scan = source.read()
    assert (source.name, scan.short_axis, scan.person.sex) == ("9000001_2", None, "female")
    assert (scan.long_axes[0].pixels == small_view().pixels).all()

    write_zip(path, [view_study()[0][:1]])
    with pytest.raises(VisitError, match="no short axis"):
        source.read()


def test_a_damaged_file_of_the_twin_costs_only_its_view(tmp_path):
    write_zip(tmp_path / "9000001_20209_2_0.zip", person(0))
    files = as_files(view_study())
    write_zip(tmp_path / "9000001_20208_2_0.zip", files | {"0004.dcm": files["0004.dcm"][:-99]})
    scan = discover(tmp_path).sources[0].read()
    assert not scan.long_axes
    assert {(doubt.cause, doubt.severity) for doubt in scan.doubts} == {("long axis left out", "note")}


def test_a_stored_visit_keeps_its_name_when_more_studies_arrive(tmp_path):
    store, root = Store.create(tmp_path / "out"), tmp_path / "in"

    def arrive(folder, seed, date):
        write_folder(root / "901" / folder, person(seed, "P7", date))
        sources = discover(root, store.root).sources
        for source in sources:
            store.write_record(Record(source.subject_id, source.visit, source.origin(), "", stored=True))
        return [(source.name, source.files()[0].parent.name) for source in sources]

    assert arrive("a", 0, "20200101") == [("901", "a")]
    assert arrive("b", 1, "20220101") == [("901", "a"), ("901_2", "b")]
    assert arrive("c", 2, "20180101") == [("901", "a"), ("901_2", "b"), ("901_3", "c")]


def test_a_withdrawn_first_visit_is_given_no_new_number(tmp_path):
    store, root = Store.create(tmp_path / "out"), tmp_path / "in"
    for seed, date in enumerate(("20190501", "20210501")):
        write_folder(root / "901" / date, person(seed, "P7", date))
    store.write_record(Record("901", 2, discover(root).sources[1].origin(), "", stored=True))
    store.withdraw(["901_1"])
    assert [source.name for source in discover(root, store.root).sources] == ["901_1", "901_2"]


def test_a_failed_row_goes_once_its_scans_are_found_as_other_visits(tmp_path):
    store, root = Store.create(tmp_path / "out"), tmp_path / "in"
    for seed in range(2):
        write(root, f"site/90{seed}/", person(seed))
    for name, stored in (("site", False), ("gone", False), ("measured", True)):
        origin = Origin(str(root / ("gone" if name == "gone" else "site")), 0, "")
        store.write_record(Record(name, None, origin, "", stored=stored))
    forget_outdated_failures(discover(root), store)
    assert store.names() == ["gone", "measured"]


def test_an_object_stores_two_ways_of_telling_a_time_give_one_fingerprint():
    class Listed(PurePosixPath):
        def __str__(self):
            return "s3://bucket/901.zip"

        def stat(self):
            return SimpleNamespace(st_size=9, st_mtime=next(times))

    times = iter([1_700_000_000.734, 1_700_000_000.0, 1_700_000_001.0])
    source = Source("901", None, "archive", (Listed("901.zip"),))
    listed, asked, changed = (source.origin().fingerprint for _ in range(3))
    assert listed == asked != changed
