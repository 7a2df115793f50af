"""DICOM files as single images: where and when each was taken, and its pixels on demand."""

import math
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.multival import MultiValue
from pydicom.pixels import as_pixel_options, get_decoder, pixel_array
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian, MRImageStorage

from cohort.kernels.values import Array, VisitError
from cohort.storage.dicom.datasets import StudyFiles, looks_like_dicom
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.members import Member

OTHER_SEQUENCE = re.compile(
    r"inline_?vf|tagging|molli|flow|aort|locali[sz]er|scout|perf|t[12]_?map|psir|lge", re.I
)
NOT_MAGNITUDE = {"P", "PHASE", "PHASE MAP", "VELOCITY"}
PLAIN_SYNTAXES = (ExplicitVRLittleEndian, ImplicitVRLittleEndian)
# Where enhanced MR (PS3.3 C.7.6.16) keeps what a classic file has under another keyword.
ENHANCED_KEYWORDS = {
    "TriggerTime": "NominalCardiacTriggerDelayTime",
    "NominalInterval": "RRIntervalTimeNominal",
    "ImageType": "FrameType",
}

Lookup = Callable[[str], Any]


@dataclass(frozen=True)
class Plane:
    """An image's grid in LPS millimetres. `across` runs along a row, `down` along a column."""

    corner_mm: tuple[float, ...]
    across: tuple[float, ...]
    down: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    shape: tuple[int, int]

    @property
    def normal(self) -> Array:
        return unit_normal(self.across, self.down)

    @property
    def centre_mm(self) -> Array:
        half_mm = (np.array(self.shape) - 1) / 2 * self.pixel_mm
        return np.asarray(self.corner_mm + half_mm @ [self.down, self.across])


@lru_cache(maxsize=256)
def unit_normal(across: tuple[float, ...], down: tuple[float, ...]) -> Array:
    normal = np.cross(across, down)
    if not 0.98 < np.linalg.norm(normal) < 1.02:
        raise ValueError("its orientation is not two perpendicular unit vectors")
    return np.asarray(normal / np.linalg.norm(normal))


@dataclass(frozen=True, eq=False)
class Image:
    """One frame of one slice. `get` gives any other element's value by keyword, or None."""

    file: str
    plane: Plane
    series: str
    trigger_ms: float | None
    instance: tuple[float, int]
    get: Lookup = field(repr=False)
    dataset: pydicom.Dataset = field(repr=False)

    def number(self, keyword: str, default: float = 0.0) -> float:
        return float(number(self.get(keyword), default))

    @property
    def image_type(self) -> set[str]:
        return words(self.get("ImageType"))

    @property
    def is_derived(self) -> bool:
        return "DERIVED" in self.image_type

    @property
    def is_named_otherwise(self) -> bool:
        """Whether the description names a sequence that isn't the plain cine."""
        return bool(OTHER_SEQUENCE.search(str(self.get("SeriesDescription") or "")))


def number(value: Any, default: Any) -> Any:
    """Optional elements that are empty or malformed count as absent."""
    try:
        return float(value) if math.isfinite(float(value)) else default
    except (TypeError, ValueError):
        return default


def words(value: Any) -> set[str]:
    return set(value) if isinstance(value, MultiValue) else {str(value)}


tag_of = cache(Tag)


def classic_lookup(dataset: pydicom.Dataset, converted: dict[Any, Any]) -> Lookup:
    """A slice's frames repeat most values, so each distinct one is converted once."""

    def get(keyword: str) -> Any:
        element = dataset.get_item(tag_of(keyword))
        if not isinstance(element, RawDataElement):
            return None if element is None else element.value
        key = (keyword, element.value, element.is_little_endian)
        if key not in converted:
            try:
                converted[key] = convert_raw_data_element(element).value
            except Exception:  # A malformed element counts as absent; a file that needs it is then damaged.
                converted[key] = None
        return converted[key]

    return get


def enhanced_lookup(dataset: pydicom.Dataset, index: int) -> Lookup:
    groups = [
        *dataset.get("SharedFunctionalGroupsSequence", []),
        dataset.PerFrameFunctionalGroupsSequence[index],
    ]
    macros = [macro.value[0] for group in groups for macro in group if macro.VR == "SQ" and macro.value]
    values = {element.keyword: element.value for macro in macros for element in macro}
    return lambda keyword: values.get(ENHANCED_KEYWORDS.get(keyword, keyword), dataset.get(keyword))


def image_of(name: str, dataset: pydicom.Dataset, get: Lookup, index: int) -> Image | None:
    """None for a picture that has no place in the patient, such as a screenshot."""
    geometry = [
        get(keyword) for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
    ]
    if not all(geometry) or get("SamplesPerPixel") != 1:
        if get("SOPClassUID") == MRImageStorage and "DERIVED" not in words(get("ImageType")):
            raise ValueError("it lacks a position, an orientation or a pixel spacing")
        return None
    corner, cosines, pixel_mm = (tuple(map(float, values)) for values in geometry)
    if (len(corner), len(cosines), len(pixel_mm)) != (3, 6, 2) or not math.isfinite(sum(corner + pixel_mm)):
        raise ValueError("its position, orientation or pixel spacing is malformed")
    unit_normal(cosines[:3], cosines[3:])
    plane = Plane(corner, cosines[:3], cosines[3:], pixel_mm, (int(get("Rows")), int(get("Columns"))))
    series = str(get("SeriesInstanceUID") or get("SeriesNumber") or "")
    instance = (number(get("InstanceNumber"), 0), index)
    return Image(name, plane, series, number(get("TriggerTime"), None), instance, get, dataset)


def parse(name: str, dataset: pydicom.Dataset, converted: dict[Any, Any]) -> list[Image | None]:
    get = classic_lookup(dataset, converted)
    pixels = dataset.get_item(tag_of("PixelData"))
    if pixels is None:
        kind = dataset.file_meta.get("MediaStorageSOPClassUID") or get("SOPClassUID")
        if kind is None or "MR Image" in kind.name:
            raise ValueError("it ends before its pixels")
        return []
    frames = int(get("NumberOfFrames") or 1)
    size_limits.refuse_above(size_limits.MOST_SLICES * size_limits.MOST_FRAMES, frames, f"frames in {name}")
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    if not dataset.file_meta.TransferSyntaxUID.is_compressed:
        expected_bytes = frames * get("Rows") * get("Columns") * get("BitsAllocated") // 8
        if len(pixels.value) < expected_bytes:
            raise ValueError("it ends in the middle of its pixels")
    if frames > 1 and dataset.get("PerFrameFunctionalGroupsSequence"):
        return [image_of(name, dataset, enhanced_lookup(dataset, index), index) for index in range(frames)]
    return [image_of(name, dataset, get, index) for index in range(frames)]


def read_images(members: Iterable[Member]) -> tuple[list[Image], list[str]]:
    """Every magnitude image among the files, and a line for each DICOM file that is damaged."""
    found: list[Image | None] = []
    damaged, converted, files = [], dict[Any, Any](), StudyFiles()
    with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote header values.
        for name, data in members:
            if data is None:
                damaged.append(f"{name}: its checksum is wrong")
            elif looks_like_dicom(name, data):
                try:
                    found += parse(name, files.read(data), converted)
                except (VisitError, MemoryError):
                    raise
                except Exception as error:  # pydicom raises a dozen kinds on broken files.
                    damaged.append(f"{name}: {error}")
    if not any(found):
        if damaged:
            raise VisitError("unreadable DICOM", damaged[0])
        if found:
            raise VisitError("no geometry", "no image has a position, an orientation and a pixel spacing")
        raise VisitError("no DICOM images")
    return [image for image in found if image and not image.image_type & NOT_MAGNITUDE], damaged


def stored_pixels(images: Sequence[Image]) -> Array:
    """Plain files of one format are decoded in one call: pydicom's set-up costs more than the copy."""
    first, syntax = images[0].dataset, images[0].dataset.file_meta.TransferSyntaxUID
    formats = {
        (image.dataset.file_meta.TransferSyntaxUID, *map(image.get, ("BitsStored", "PixelRepresentation")))
        for image in images
    }
    size = math.prod(images[0].plane.shape) * first.BitsAllocated // 8
    if syntax in PLAIN_SYNTAXES and len(formats) == 1:
        joined = bytearray().join(
            memoryview(image.dataset.get_item(tag_of("PixelData")).value)[image.instance[1] * size :][:size]
            for image in images
        )
        options = as_pixel_options(first, number_of_frames=len(images), pixel_keyword="PixelData")
        return get_decoder(syntax).as_array(joined, **options)[0].reshape(-1, *images[0].plane.shape)
    return np.stack([pixel_array(i.dataset, index=i.instance[1]).reshape(i.plane.shape) for i in images])


def decode(images: Sequence[Image]) -> Array:
    """(frame, row, column) signal: the stored integers, or float32 where the headers rescale them."""
    try:
        pixels = stored_pixels(images)
    except MemoryError:
        raise
    except Exception as error:
        raise VisitError("undecodable pixels", f"the slice of {images[0].file}: {error}") from error
    if images[0].get("PhotometricInterpretation") == "MONOCHROME1":
        pixels = 2 ** images[0].get("BitsStored") - 1 - pixels.astype(np.int32)
    lines = np.array(
        [(i.number("RescaleSlope", 1), i.number("RescaleIntercept")) for i in images], np.float32
    )
    if (lines == (1, 0)).all():
        return pixels
    return np.asarray(pixels * lines[:, :1, None] + lines[:, 1:, None], np.float32)
