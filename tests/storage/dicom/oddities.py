"""Ways to rewrite a study, each with the outcome it must have. docs/inputs.md lists them in a user's words."""

import io
import tempfile
from copy import deepcopy
from pathlib import Path

import gdcm
import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset

from cohort.storage.dicom.biobank_writer import decimals, dicom_bytes
from tests.studies import as_files, flat

ODDITIES = {}
MIDDLE = 5


def oddity(status, words=""):
    """`words` must be in the reason, or in the notes of an `ok` visit."""

    def register(rewrite):
        ODDITIES[rewrite.__name__] = (rewrite, status, words)
        return rewrite

    return register


def edit(slices, **values):
    """Set elements in every image; None deletes, and a function is given the dataset."""
    for dataset in flat(slices):
        for keyword, value in values.items():
            if value is None:
                dataset.pop(keyword, None)
            else:
                setattr(dataset, keyword, value(dataset) if callable(value) else value)
    return slices


def repaint(slices, paint):
    for dataset in flat(slices):
        pixels = np.ascontiguousarray(paint(dataset.pixel_array))
        dataset.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize)
    return slices


def axes(dataset):
    across, down = np.reshape(dataset.ImageOrientationPatient, (2, 3)).astype(float)
    return across, down, np.cross(across, down)


def move(slices, across=0.0, down=0.0, normal=0.0):
    def position(dataset):
        return decimals(
            np.array(dataset.ImagePositionPatient) + np.dot([across, down, normal], axes(dataset))
        )

    return edit(slices, ImagePositionPatient=position)


def tilt(slices, degrees):
    """Turn each plane about its middle row."""
    for dataset in flat(slices):
        across, down, normal = axes(dataset)
        turned = down * np.cos(np.radians(degrees)) + normal * np.sin(np.radians(degrees))
        half_mm = (dataset.Rows - 1) / 2 * dataset.PixelSpacing[0]
        dataset.ImagePositionPatient = decimals(dataset.ImagePositionPatient + half_mm * (down - turned))
        dataset.ImageOrientationPatient = decimals([*across, *turned])
    return slices


def decoy(slices, first_series, **values):
    """Further series whose pictures would give wrong volumes."""
    copies = repaint(deepcopy(slices), lambda pixels: np.roll(pixels, 40, 0) // 2)
    for index, frames in enumerate(copies):
        edit([frames], SeriesNumber=first_series + index, SeriesInstanceUID=uid.generate_uid(), **values)
    return copies


def later(slices):
    return edit(slices, SeriesNumber=lambda dataset: dataset.SeriesNumber + 500)


def transcoded(slices, syntax):
    """Encoded by GDCM, which unlike pydicom writes every lossless kind."""
    files = {}
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "image.dcm"
        for name, content in as_files(slices).items():
            path.write_bytes(content)
            reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
            reader.SetFileName(str(path))
            assert reader.Read()
            change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(str(syntax))))
            change.SetInput(reader.GetImage())
            assert change.Change()
            writer.SetFileName(str(path))
            writer.SetFile(reader.GetFile())
            writer.SetImage(change.GetOutput())
            assert writer.Write()
            files[name] = path.read_bytes()
        assert pydicom.dcmread(path).file_meta.TransferSyntaxUID == syntax
    return files


def item(**values):
    return [edit([[Dataset()]], **values)[0][0]]


# Packaging


@oddity("ok")
def no_file_extension(slices):
    return {name.removesuffix(".dcm"): content for name, content in as_files(slices).items()}


@oddity("ok")
def nested_folders(slices):
    return {f"a/{name[2]}/b/{name}": content for name, content in as_files(slices).items()}


@oddity("ok")
def stray_files(slices):
    clutter = ("DICOMDIR", "__MACOSX/0001.dcm", "._0002.dcm", "Thumbs.db", "manifest.cvs", "notes.txt")
    screenshot = edit(deepcopy([slices[0][:1]]), ImagePositionPatient=None, ImageType="DERIVED")[0][0]
    return as_files(slices) | dict.fromkeys(clutter, b"Aug 30, 2015") | {"s.dcm": dicom_bytes(screenshot)}


@oddity("ok")
def duplicate_files(slices):
    return slices + edit(deepcopy(slices[3:6]), SOPInstanceUID=lambda _: uid.generate_uid())


@oddity("flagged", "0054.dcm: it ends in the middle of its pixels")
def file_that_ends_early(slices):
    files = as_files(slices)
    return files | {"0054.dcm": files["0054.dcm"][:-3000]}


@oddity("flagged", "0054.dcm")
def file_that_ends_in_its_header(slices):
    files = as_files(slices)
    return files | {"0054.dcm": files["0054.dcm"][:600]}


@oddity("failed", "no DICOM images")
def no_images(slices):
    return {"manifest.csv": b"filename"}


@oddity("failed", "more than one study")
def two_people_together(slices):
    return slices + decoy(slices, 900, PatientID="another")


@oddity("failed", "more than one study")
def two_studies_of_one_person(slices):
    return slices + decoy(slices[:6], 900, StudyInstanceUID="1.2.3")


# Encoding


@oddity("ok")
def implicit_vr(slices):
    for dataset in flat(slices):
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return slices


@oddity("ok")
def deflated_dicom(slices):
    for dataset in flat(slices):
        dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    return slices


@oddity("ok")
def no_preamble(slices):
    files = {}
    for index, dataset in enumerate(flat(slices)):
        pydicom.dcmwrite(file := io.BytesIO(), Dataset(dataset), implicit_vr=True, little_endian=True)
        files[f"IM{index}"] = file.getvalue()
    return files


@oddity("ok")
def rle(slices):
    return transcoded(slices, uid.RLELossless)


@oddity("ok")
def jpeg_lossless(slices):
    return transcoded(slices, uid.JPEGLosslessSV1)


@oddity("ok")
def jpeg_ls(slices):
    return transcoded(slices, uid.JPEGLSLossless)


@oddity("ok")
def jpeg_2000(slices):
    return transcoded(slices, uid.JPEG2000Lossless)


@oddity("ok")
def enhanced_multi_frame(slices):
    images = flat(slices)
    whole = deepcopy(first := images[0])
    whole.set_pixel_data(np.stack([image.pixel_array for image in images]), "MONOCHROME2", 16)
    whole.SOPClassUID = uid.EnhancedMRImageStorage
    whole.SharedFunctionalGroupsSequence = item(
        PixelMeasuresSequence=item(PixelSpacing=first.PixelSpacing, SliceThickness=first.SliceThickness),
        PlaneOrientationSequence=item(ImageOrientationPatient=first.ImageOrientationPatient),
    )
    whole.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=image.ImagePositionPatient),
            CardiacSynchronizationSequence=item(
                NominalCardiacTriggerDelayTime=float(image.TriggerTime),
                RRIntervalTimeNominal=float(image.NominalInterval),
            ),
        )[0]
        for image in images
    ]
    moved = "ImagePositionPatient ImageOrientationPatient PixelSpacing TriggerTime NominalInterval HeartRate"
    return edit([[whole]], **dict.fromkeys(moved.split()))


@oddity("ok")
def signed_pixels(slices):
    return repaint(slices, lambda pixels: pixels.astype(np.int16) - 1000)


@oddity("ok")
def inverted_greys(slices):
    inverted = repaint(slices, lambda pixels: 65535 - pixels.astype(np.uint16))
    return edit(inverted, PhotometricInterpretation="MONOCHROME1")


@oddity("ok")
def rescale_slope_by_slice(slices):
    edit(repaint(slices[::2], lambda pixels: pixels * 4 + 40), RescaleSlope=0.25, RescaleIntercept=-10)
    return slices


# Grouping


@oddity("ok")
def whole_stack_in_one_series(slices):
    for number, dataset in enumerate(flat(slices)):
        dataset.InstanceNumber = number
    return edit(slices, SeriesInstanceUID="1.2.3", SeriesNumber=7, SeriesDescription="CINE_segmented_SAX")


@oddity("ok")
def series_for_each_frame(slices):
    for index, phase in enumerate(zip(*slices, strict=True)):
        edit([phase], SeriesInstanceUID=uid.generate_uid(), SeriesNumber=index)
    return slices


@oddity("ok")
def no_description_or_series_uid(slices):
    return edit(slices, SeriesDescription=None, SeriesInstanceUID=None)


@oddity("ok")
def wrong_description(slices):
    return edit(slices, SeriesDescription="CINE_segmented_LAX_4Ch")


@oddity("ok", "filled an empty position")
def one_slice_described_as_another_sequence(slices):
    edit(slices[MIDDLE : MIDDLE + 1], SeriesDescription="localizer")
    return slices


@oddity("flagged", "other sequence")
def only_a_tagged_stack(slices):
    return edit(slices, SeriesDescription="cine_tagging_SAX")


@oddity("ok")
def study_time_and_frame_of_reference_change(slices):
    return edit(
        slices,
        FrameOfReferenceUID=lambda _: uid.generate_uid(),
        StudyTime=lambda d: f"12{d.InstanceNumber % 60:02}",
    )


@oddity("ok", "not part of the short-axis stack")
def derived_copies(slices):
    named = decoy(slices, 900, SeriesDescription="CINE_segmented_SAX_InlineVF")
    return slices + named + decoy(slices, 950, ImageType=["DERIVED", "SECONDARY"])


@oddity("ok", "not part of the short-axis stack")
def localisers_tagging_maps_and_flow(slices):
    tagging = decoy(slices[3:9:2], 900, SeriesDescription="cine_tagging_3sl_SAX_b1s")
    maps = decoy([slices[MIDDLE][:7]], 910, SeriesDescription="ShMOLLI_192i_SAX_b2s")
    localisers = tilt(decoy([frames[:1] for frames in slices], 920, CardiacNumberOfImages=None), 50)
    return (
        slices + tagging + maps + localisers + decoy(slices[:1], 940, ImageType=["ORIGINAL", "PRIMARY", "P"])
    )


@oddity("ok", "taken more than once")
def slice_taken_three_times(slices):
    return decoy([slices[MIDDLE]], 1) + decoy([slices[MIDDLE]], 2) + later(slices)


@oddity("ok", "taken more than once")
def repeat_broken_off(slices):
    return slices + decoy([slices[MIDDLE][:6]], 900)


@oddity("ok", "taken more than once")
def slice_repeated_within_its_series(slices):
    early = repaint(deepcopy([slices[MIDDLE]]), lambda pixels: np.roll(pixels, 40, 0))
    edit(early, TriggerTime=lambda dataset: round(dataset.TriggerTime * 1.03 + 1, 2))
    return early + edit(slices, InstanceNumber=lambda dataset: dataset.InstanceNumber + 1000)


@oddity("ok", "latest whole short-axis stack")
def stack_planned_again_at_an_angle(slices):
    return tilt(decoy(slices, 1), 8) + later(slices)


@oddity("ok", "latest whole short-axis stack")
def stack_planned_again_between_the_slices(slices):
    return move(decoy(slices, 1), normal=4) + later(slices)


@oddity("ok", "not part of the short-axis stack")
def stack_planned_again_one_slice_along(slices):
    return move(decoy(slices, 1), normal=10) + later(slices)


@oddity("ok", "not part of the short-axis stack")
def stack_planned_again_three_slices_along(slices):
    return move(decoy(slices, 1), normal=30) + later(slices)


@oddity("ok", "not part of the short-axis stack")
def stack_planned_again_three_slices_back(slices):
    return move(decoy(slices, 1), normal=-30) + later(slices)


@oddity("ok", "not part of the short-axis stack")
def still_pictures_taken_twice(slices):
    stills = [frames[:1] for frames in slices]
    values = {"SliceThickness": 4, "CardiacNumberOfImages": None}
    return (
        slices + decoy(stills, 900, TriggerTime=700, **values) + decoy(stills, 950, TriggerTime=705, **values)
    )


@oddity("ok", "latest whole short-axis stack")
def second_plan_broken_off(slices):
    return slices + move(decoy(slices[:5], 900), normal=4)


# Geometry


@oddity("ok")
def apex_first(slices):
    for index, frames in enumerate(slices[::-1]):
        edit([frames], SeriesNumber=index)
    return slices[::-1]


def transpose(slices):
    edit(slices, ImageOrientationPatient=lambda dataset: decimals(np.ravel(axes(dataset)[1::-1])))
    return repaint(slices, np.transpose)


@oddity("ok")
def transposed(slices):
    return transpose(slices)


@oddity("ok")
def one_slice_transposed(slices):
    transpose([slices[MIDDLE]])
    return slices


@oddity("ok")
def flipped(slices):
    first = slices[0][0]
    across, down, _ = axes(first)
    move(slices, across=(first.Columns - 1) * first.PixelSpacing[1])
    return repaint(edit(slices, ImageOrientationPatient=decimals([*-across, *down])), np.fliplr)


@oddity("ok")
def non_square_pixels(slices):
    def halve_columns(pixels):
        wide = np.repeat(pixels.astype(np.int32), 2, 1)
        return ((wide[:, :-1] + wide[:, 1:]) // 2).astype(pixels.dtype)

    row_mm, column_mm = slices[0][0].PixelSpacing
    return edit(repaint(slices, halve_columns), PixelSpacing=decimals([row_mm, column_mm / 2]))


@oddity("ok", "padded to one grid")
def matrix_changes_by_slice(slices):
    row_mm, column_mm = slices[0][0].PixelSpacing
    move(repaint(slices[::3], lambda pixels: pixels[4:-2, 2:]), across=2 * column_mm, down=4 * row_mm)
    return slices


@oddity("ok", "each counts by its own gaps")
def uneven_gaps(slices):
    move([slices[MIDDLE]], normal=1)
    return slices


@oddity("ok")
def wrong_spacing_elements(slices):
    return edit(slices, SpacingBetweenSlices=3, SliceLocation=0, SliceThickness=5)


@oddity("flagged", "lost slice")
def lost_middle_slice(slices):
    return slices[:MIDDLE] + slices[MIDDLE + 1 :]


@oddity("flagged", "tilted by 12 degrees")
def non_parallel_slice(slices):
    tilt(slices[-1:], 12)
    return slices


@oddity("flagged", "another protocol")
def protocol_changes_part_way(slices):
    edit(slices[-4:], SliceThickness=4)
    return slices


@oddity("flagged", "another protocol")
def pixel_size_changes_by_slice(slices):
    edit([slices[MIDDLE]], PixelSpacing=[1.5, 1.5])
    return slices


@oddity("flagged", "sparse stack")
def sparse_stack(slices):
    return slices[::2]


@oddity("failed", "too few slices")
def three_slices(slices):
    return slices[4:7]


@oddity("failed", "it lacks a position")
def no_positions(slices):
    return edit(slices, ImagePositionPatient=None)


# Time


@oddity("ok", "frames follow the instance numbers")
def no_trigger_time(slices):
    return [frames[::-1] for frames in edit(slices, TriggerTime=None, NominalCardiacTriggerDelayTime=None)]


@oddity("failed", "no frame order")
def no_trigger_time_or_instance_number(slices):
    return edit(slices, TriggerTime=None, NominalCardiacTriggerDelayTime=None, InstanceNumber=None)


@oddity("ok")
def heart_rate_differs_by_slice(slices):
    edit([slices[2]], TriggerTime=lambda dataset: round(dataset.TriggerTime * 1.2, 2), NominalInterval=1100)
    return slices


@oddity("flagged", "uneven frames")
def frame_counts_differ(slices):
    slices[MIDDLE] = edit([slices[MIDDLE][::2]], CardiacNumberOfImages=5)[0]
    return slices


@oddity("flagged", "lost frames")
def lost_frames(slices):
    del slices[MIDDLE][3], slices[2][0], slices[3][-1]
    return slices


@oddity("failed", "not a cine")
def one_frame(slices):
    return [frames[:1] for frames in slices]


# Content


@oddity("failed", "no heart in view")
def all_black(slices):
    return repaint(slices, np.zeros_like)


@oddity("flagged", "blank image")
def one_black_slice(slices):
    repaint([slices[MIDDLE]], np.zeros_like)
    return slices


@oddity("failed", "no heart in view")
def noise_only(slices):
    rng = np.random.default_rng(0)
    return repaint(slices, lambda pixels: rng.integers(0, 500, pixels.shape, pixels.dtype))


@oddity("ok")
def breath_hold_shifts(slices):
    repaint(slices[1::3], lambda pixels: np.roll(pixels, (2, -2), (0, 1)))
    return slices
