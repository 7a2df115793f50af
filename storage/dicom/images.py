"""DICOM files as single images: where and when each was taken, and of what kind it is."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from pydicom.uid import UID

from cohort.kernels.values import Array, VisitError
from cohort.storage.dicom.files import CUT_PIXELS, DicomFile, StudyFiles
from cohort.storage.dicom.headers import Converted, Header
from cohort.storage.dicom.magic import looks_like_dicom
from cohort.storage.dicom.planes import Plane, plane_in
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.archives import Member
from cohort.storage.inputs.keywords import Keywords
from cohort.storage.inputs.names import is_nifti

PHASE_COUNTERS = ("NominalPercentageOfCardiacPhase", "TemporalPositionIndex", "TemporalPositionIdentifier")


@dataclass(frozen=True, eq=False)
class DecodedFile:
    """In place of a DICOM file, for an image that was read from another format."""

    pixels: Array


@dataclass(frozen=True, eq=False, slots=True)
class Image:
    """One frame of one slice. It is frame number `index` in the file called `name`."""

    name: str
    index: int
    plane: Plane
    series: str
    trigger_ms: float | None
    header: Keywords = field(repr=False)
    file: DicomFile | DecodedFile = field(repr=False)

    @property
    def instance(self) -> tuple[float, float]:
        """The order in which the scanner stored it. A concatenation (PS3.3 C.7.6.16) spans several files."""
        offset = self.header.number("ConcatenationFrameOffsetNumber")
        return self.header.number("InstanceNumber"), offset + self.index

    @property
    def phase(self) -> tuple[tuple[float, ...], tuple[int, ...], str]:
        """What orders the frames where there are no trigger times."""
        indices = self.header.get("DimensionIndexValues") or ()  # In one plane, only that of time differs.
        return (
            tuple(map(self.header.number, PHASE_COUNTERS)),
            indices if isinstance(indices, tuple) else (indices,),
            self.header.text("FrameReferenceDateTime"),
        )

    @property
    def content(self) -> object:
        """The same for copies of one picture."""
        return self.index, self.file.pixel_data if isinstance(self.file, DicomFile) else self.file

    @property
    def is_derived(self) -> bool:
        return "DERIVED" in self.header.words("ImageType")

    @property
    def is_named_otherwise(self) -> bool:
        return self.header.names_another_sequence()


def is_mr(header: Header) -> bool:
    """A file that is cut short before it tells its kind counts as MR."""
    kind = header.text("MediaStorageSOPClassUID") or header.text("SOPClassUID")
    return not kind or "MR Image" in UID(kind).name


def trigger_ms(header: Header, index: int) -> float | None:
    time_ms: float | None = header.number("TriggerTime", None)
    if (step_ms := header.number("FrameTime")) and not header.get("PerFrameFunctionalGroupsSequence"):
        return float((time_ms or 0) + index * step_ms)  # A classic multi-frame file: PS3.3 C.7.6.5.
    return time_ms


def image_of(name: str, index: int, header: Header, file: DicomFile) -> Image | None:
    """None for a picture that has no place in the patient, such as a screenshot."""
    plane = plane_in(header)
    if plane is None or header.get("SamplesPerPixel") not in (1, None):
        if plane is None and is_mr(header) and "DERIVED" not in header.words("ImageType"):
            raise ValueError("it lacks a position, an orientation or a pixel spacing")
        return None
    series = header.text("SeriesInstanceUID") or header.text("SeriesNumber")
    return Image(name, index, plane, series, trigger_ms(header, index), header, file)


def images_in(name: str, file: DicomFile, converted: Converted) -> list[Image | None]:
    header = Header(file.elements, converted)
    if file.pixel_data is None:
        if is_mr(header):
            raise ValueError("it ends before its pixels")
        return []
    frames = int(header.number("NumberOfFrames") or 1)
    size_limits.refuse_above(size_limits.MOST_SLICES * size_limits.MOST_FRAMES, frames, f"frames in {name}")
    bits = header.number("Rows") * header.number("Columns") * header.number("BitsAllocated")
    if not bits:
        raise ValueError("it doesn't tell the size of its picture")
    if not file.is_compressed and len(file.pixel_data) < frames * bits // 8:
        raise ValueError(CUT_PIXELS)
    return [image_of(name, index, own, file) for index, own in enumerate(header.frames(frames))]


def read_images(members: Iterable[Member]) -> tuple[list[Image], list[str]]:
    """Every magnitude image among the files, and a line for each DICOM file that is damaged."""
    found: list[Image | None] = []
    damaged: list[str] = []
    converted: Converted = {}
    files, has_nifti = StudyFiles(), False
    for name, data in members:
        if isinstance(data, str):
            damaged.append(f"{name}: {data}")
        elif looks_like_dicom(name, data):
            try:
                found += images_in(name, files.read(data), converted)
            except VisitError, MemoryError:
                raise
            except Exception as error:  # pydicom raises a dozen kinds on broken files.
                damaged.append(f"{name}: {error}")
        else:
            has_nifti |= is_nifti(name)
    if not any(found):
        if damaged:
            raise VisitError("unreadable DICOM", damaged[0])
        if found:
            raise VisitError("no geometry", "no image has a position, an orientation and a pixel spacing")
        raise VisitError("no DICOM images", "it holds NIfTI files: unpack it" if has_nifti else "")
    magnitudes = [image for image in found if image and image.header.is_magnitude()]
    if not magnitudes:
        raise VisitError("no magnitude images", "all are phase, real or imaginary ones")
    return magnitudes, damaged
