"""However a scanner, an archive or an anonymiser saves a study, the same cine is read."""

import io
import random
import struct
from copy import deepcopy

import numpy as np
import pydicom
import pytest
from pydicom import uid

from cohort.kernels.values import Scanner, VisitError
from cohort.storage.dicom.files import StudyFiles
from cohort.storage.dicom.scan import read_scan
from cohort.storage.inputs.scanners import scanner_of
from cohort.storage.inputs.sidecars import Sidecar
from tests.storage.dicom.oddities import edit, item, repaint
from tests.storage.dicom.small_studies import BEAT_MS, FRAMES, assert_same, small_cine, small_study
from tests.studies import as_files, flat

MOVED = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "TriggerTime", "NominalInterval")


def read(study):
    return read_scan(as_files(study).items())


def assert_clean(study):
    scan = read(study)
    assert_same(scan.short_axis, small_cine())
    assert not scan.doubts


def standard_timing(image):
    delay = {"NominalCardiacTriggerDelayTime": float(image.TriggerTime), "RRIntervalTimeNominal": BEAT_MS}
    return {"CardiacSynchronizationSequence": item(**delay)}


def legacy_timing(image):
    kept = item(TriggerTime=image.TriggerTime, NominalInterval=image.NominalInterval)
    return {"UnassignedPerFrameConvertedAttributesSequence": kept}


def counted_timing(image):
    return {
        "FrameContentSequence": item(TemporalPositionIndex=int(image.InstanceNumber)),
        "CardiacSynchronizationSequence": item(RRIntervalTimeNominal=BEAT_MS),
    }


def indexed_timing(image):
    indices = item(DimensionIndexValues=[1, int(image.SeriesNumber), int(image.InstanceNumber)])
    return counted_timing(image) | {"FrameContentSequence": indices}


def clock_timing(image):
    clock = item(FrameReferenceDateTime=f"20200101120000.{int(image.TriggerTime * 1000):06}")
    return counted_timing(image) | {"FrameContentSequence": clock}


def enhanced(images, timing=standard_timing, **values):
    first, whole = images[0], deepcopy(images[0])
    whole.SOPClassUID, whole.NumberOfFrames = uid.EnhancedMRImageStorage, len(images)
    whole.PixelData = b"".join(image.PixelData for image in images)
    whole.SharedFunctionalGroupsSequence = item(
        PixelMeasuresSequence=item(PixelSpacing=first.PixelSpacing),
        PlaneOrientationSequence=item(ImageOrientationPatient=first.ImageOrientationPatient),
    )
    whole.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=image.ImagePositionPatient),
            MRImageFrameTypeSequence=item(
                ComplexImageComponent=image.get("ComplexImageComponent", "MAGNITUDE")
            ),
            **timing(image),
        )[0]
        for image in images
    ]
    return edit([[whole]], **dict.fromkeys(MOVED) | values)[0]


def noise(**values):
    return edit(repaint(small_study(), lambda pixels: pixels[::-1]), SeriesNumber=99, **values)


@pytest.mark.parametrize(
    "timing", [standard_timing, legacy_timing, counted_timing, indexed_timing, clock_timing]
)
def test_an_enhanced_file_in_any_order_of_frames(timing):
    images = random.Random(0).sample(flat(small_study()), 60)
    # A converter leaves the first file's time where a classic file has it.
    is_timed = timing in (standard_timing, legacy_timing)
    stale = {"NominalCardiacTriggerDelayTime": 70.0, "TriggerTime": 70} if is_timed else {}
    assert_clean([enhanced(images, timing, **stale)])


def test_enhanced_files_of_one_frame_each():
    assert_clean([enhanced([image]) for image in flat(small_study())])


def test_a_private_group_does_not_hide_the_standard_ones():
    (file,) = enhanced(flat(small_study()))
    for groups in file.PerFrameFunctionalGroupsSequence:
        block = groups.private_block(0x2005, "MAKER", create=True)
        block.add_new(0x0F, "SQ", item(ImagePositionPatient=[0, 0, 0], TriggerTime=0))
    assert_clean([[file]])


def test_a_classic_multi_frame_file_for_each_slice():
    files = []
    for frames in small_study():
        frames[0].PixelData = b"".join(image.PixelData for image in frames)
        files += edit([frames[:1]], NumberOfFrames=FRAMES, FrameTime=BEAT_MS / FRAMES, NominalInterval=None)
    assert_clean(files)


@pytest.mark.parametrize("component", ["PHASE", "REAL", "IMAGINARY"])
def test_other_components_never_replace_the_magnitude(component):
    others = noise(ComplexImageComponent=component)
    assert_clean([enhanced(flat(small_study() + others), ComplexImageComponent="MIXED")])
    assert_clean(small_study() + noise(ImageType=["ORIGINAL", "PRIMARY", component[0]]))
    with pytest.raises(VisitError, match="no magnitude images"):
        read(others)


@pytest.mark.parametrize("kind", ["P_FFE", "R_FFE", "PHASE MAP", "IMAG"])
def test_vendors_words_for_other_components(kind):
    assert_clean(noise(ImageType=["ORIGINAL", "PRIMARY", kind]) + small_study())


def test_a_second_unmarked_picture_of_each_frame():
    magnitudes = edit(small_study(), InstanceNumber=lambda image: 2 * image.InstanceNumber)
    assert_clean(magnitudes + noise(InstanceNumber=lambda image: 2 * image.InstanceNumber + 1))


def test_phase_images_that_only_a_private_element_of_ge_marks():
    phases = noise(Manufacturer="GE MEDICAL SYSTEMS")
    for image in flat(phases):
        image.private_block(0x0043, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", 1)
    assert_clean(small_study() + phases)


@pytest.mark.parametrize("places", [2, 3, 4])
def test_rounded_cosines(places):
    study = small_study(
        ImageOrientationPatient=lambda d: [f"{c:.{places}f}" for c in d.ImageOrientationPatient]
    )
    scan = read(study)
    np.testing.assert_array_equal(scan.short_axis.pixels, small_cine().pixels)
    np.testing.assert_allclose(scan.short_axis.slice_mm, small_cine().slice_mm, atol=0.01)
    assert not scan.doubts


def test_cosines_that_each_file_rounds_in_its_own_way():
    def rounded(image):
        return [f"{value:.{6 - image.InstanceNumber % 5}f}" for value in image.ImageOrientationPatient]

    assert_clean(edit(small_study(), ImageOrientationPatient=rounded))


def test_a_sequence_that_is_never_closed():
    study = edit(small_study(), ReferencedImageSequence=lambda _: item(ReferencedSOPInstanceUID="1.2.34"))
    for image in flat(study):
        image["ReferencedImageSequence"].is_undefined_length = True
    files, delimiter = as_files(study), b"\xfe\xff\xdd\xe0\0\0\0\0"
    assert all(file.count(delimiter) == 1 for file in files.values())
    assert_clean({name: file.replace(delimiter, b"") for name, file in files.items()})


def test_decimal_commas_in_any_number():
    study = small_study(TriggerTime=lambda d: f"{d.TriggerTime:.1f}", PatientWeight="71.5")
    files = as_files(study)
    for name, image in zip(files, flat(study), strict=True):
        for keyword in (*MOVED[:4], "PatientWeight"):
            text = "\\".join(map(str, np.ravel(np.array(image.get(keyword), object)))).encode()
            assert text in files[name]
            files[name] = files[name].replace(text, text.replace(b".", b","))
    assert_clean(files)
    assert read(files).person.weight_kg == 71.5


@pytest.fixture(scope="module")
def compressed():
    study = small_study()
    for image in flat(study):
        image.compress(uid.RLELossless)
    return as_files(study)


@pytest.mark.parametrize("lost_bytes", [8, 5, 4])
def test_a_lost_closing_delimiter_costs_nothing(compressed, lost_bytes):
    assert_clean({name: content[:-lost_bytes] for name, content in compressed.items()})


@pytest.mark.parametrize("fault", ["cut short", "garbled"])
def test_one_broken_compressed_file_costs_one_frame(compressed, fault):
    content = compressed["0015.dcm"]
    segments = struct.pack("<II", 2, 64)  # How the header of RLE's two segments starts.
    broken = content[:-99] if fault == "cut short" else content.replace(segments, struct.pack("<II", 9, 64))
    scan = read(compressed | {"0015.dcm": broken})
    assert [doubt.cause for doubt in scan.doubts] == ["damaged files", "lost frames"]
    assert "0015.dcm" in scan.doubts[0].message
    assert (scan.short_axis.pixels != small_cine().pixels).any((2, 3)).sum() == 1


def test_big_endian_files():
    files = {}
    for index, image in enumerate(flat(small_study())):
        image.PixelData = image.pixel_array.astype(">u2").tobytes()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
        pydicom.dcmwrite(
            file := io.BytesIO(), image, implicit_vr=False, little_endian=False, force_encoding=True
        )
        files[f"{index}.dcm"] = file.getvalue()
    assert_clean(files)


@pytest.mark.parametrize("seed", range(3))
def test_parsing_once_what_files_share_changes_no_element(seed):
    rng, files = random.Random(seed), StudyFiles()
    keywords = ("PatientID", "StationName", "ImageComments", "ProtocolName", "SeriesDescription")
    study = small_study()
    for image in flat(study):
        edit(
            [[image]], **{keyword: rng.choice([None, "", "a", "a", "a", "a", "bcd"]) for keyword in keywords}
        )
    for content in as_files(study).values():
        expected, file = pydicom.dcmread(io.BytesIO(content)), files.read(content)
        assert file.pixel_data == expected.pop(0x7FE00010).value
        ours = {tag: each.value for tag, each in file.elements.items() if tag >> 16 != 2}
        assert ours == {int(each.tag): each.value for each in expected.values()}


def test_trigger_times_that_keep_counting():
    assert_clean(small_study(TriggerTime=lambda d: d.TriggerTime + d.SeriesNumber * (BEAT_MS + 7)))


def test_uneven_times_reach_the_cine():
    time_ms = np.cumsum([10, *[30] * 7, *[120] * 4])
    scan = read(small_study(TriggerTime=lambda d: int(time_ms[d.InstanceNumber - 1])))
    np.testing.assert_array_equal(scan.short_axis.time_ms, time_ms)
    assert not scan.doubts


@pytest.mark.parametrize(
    ("values", "rate_bpm"),
    [
        ({"NominalInterval": 1000}, 60),
        ({"NominalInterval": 0, "HeartRate": 60}, 60),
        ({"ImageComments": "RR 1000 +/- 12; 8 heartbeats"}, 60),
        ({"CardiacRRIntervalSpecified": 1000.0}, 60),
        ({"CardiacSynchronizationTechnique": "PROSPECTIVE"}, None),
        ({"ScanOptions": "CT", "ImageType": ["ORIGINAL", "PRIMARY", "M"]}, None),
        ({"ScanOptions": "CT"}, 60_000 / BEAT_MS),
    ],
)
def test_a_cine_of_part_of_the_beat_has_the_true_rate_or_none(values, rate_bpm):
    cine = read(small_study(**{"NominalInterval": None} | values)).short_axis
    assert cine.heart_rate_bpm == rate_bpm
    np.testing.assert_array_equal(cine.time_ms, small_cine().time_ms)


def test_prospective_slices_of_fewer_frames_are_matched_by_time():
    study = small_study()
    study[2] = edit([study[2][:10]], CardiacNumberOfImages=10)[0]
    np.testing.assert_array_equal(read(study).short_axis.pixels[:, :10], small_cine().pixels[:, :10])


def test_a_scanner_has_one_anonymous_key_in_dicom_and_in_json():
    machine = {"Manufacturer": "GE MEDICAL SYSTEMS", "ManufacturerModelName": "SIGNA HDx"}
    scanner = read(small_study(**machine, MagneticFieldStrength=15000, DeviceSerialNumber="90001")).scanner
    assert scanner == Scanner("GE MEDICAL SYSTEMS", "SIGNA HDx", 1.5, scanner.key)
    converted = {"Manufacturer": "GE", "ManufacturersModelName": "SIGNA_HDx", "DeviceSerialNumber": "90001"}
    assert scanner_of(Sidecar(converted)).key == scanner.key and "90001" not in scanner.key
    assert scanner_of(Sidecar(converted | {"DeviceSerialNumber": "90002"})).key != scanner.key
    assert scanner_of(Sidecar()) == Scanner()


def test_json_with_numbers_as_text_and_names_in_any_script():
    one, other = (
        scanner_of(Sidecar({"MagneticFieldStrength": "1.5", "InstitutionName": name}))
        for name in ("北京", "上海")
    )
    assert one.field_strength_t == 1.5 and None not in (one.key, other.key) and one.key != other.key
