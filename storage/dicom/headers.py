"""The values in a DICOM header, found by keyword wherever a classic or an enhanced file keeps them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.sequence import Sequence
from pydicom.tag import Tag

from cohort.storage.dicom.files import Element, Elements
from cohort.storage.inputs.keywords import Keywords

# What enhanced MR (PS3.3 C.7.6.16, C.8.13) calls a classic element. A legacy-converted file (A.71) may keep
# the classic one instead, among its unassigned attributes.
ENHANCED_KEYWORDS = {
    "TriggerTime": ("NominalCardiacTriggerDelayTime", "ActualCardiacTriggerDelayTime"),
    "NominalInterval": ("RRIntervalTimeNominal",),
    "ImageType": ("FrameType",),
}
NUMBERS_AS_TEXT = ("DS", "IS")
GE_IMAGE_KIND = 0x0043102F  # 0 magnitude, 1 phase, 2 real, 3 imaginary.
GE_NOT_MAGNITUDE = (b"\1\0", b"\2\0", b"\3\0")

# A study's files repeat most values, so each distinct one is converted once.
Converted = dict[tuple[int, bytes | None, bool], Any]


@cache
def tags_of(keyword: str) -> tuple[int, ...]:
    return tuple(int(Tag(each)) for each in (keyword, *ENHANCED_KEYWORDS.get(keyword, ())))


@dataclass(frozen=True, slots=True)
class Header(Keywords):
    """The elements of a file, or of one frame of it."""

    elements: Elements
    converted: Converted

    def get(self, keyword: str) -> Any:
        for tag in tags_of(keyword):
            if tag in self.elements and (value := self.value(tag)) is not None:
                return value
        return None

    def value(self, tag: int) -> Any:
        element = self.elements[tag]
        if not isinstance(element, RawDataElement):
            return plain(element.value)
        key = (tag, element.value, element.is_little_endian)
        if key not in self.converted:
            self.converted[key] = convert(element)
        return self.converted[key]

    def is_magnitude(self) -> bool:
        private = self.elements.get(GE_IMAGE_KIND)
        is_marked = (
            private and private.value in GE_NOT_MAGNITUDE and self.text("Manufacturer").startswith("GE")
        )
        return not is_marked and Keywords.is_magnitude(self)

    def frames(self, count: int) -> list[Header]:
        """A header for each frame: its own functional groups, then the shared ones, then the file's elements."""
        shared, own = self.get("SharedFunctionalGroupsSequence"), self.get("PerFrameFunctionalGroupsSequence")
        if not shared and not own:
            return [self] * count
        common = overlaid(self.elements, shared[0]) if shared else self.elements
        if not own:
            return [Header(common, self.converted)] * count
        if len(own) < count:
            raise ValueError(f"it describes only {len(own)} of its {count} frames")
        return [Header(overlaid(common, groups), self.converted) for groups in own[:count]]


def overlaid(general: Elements, groups: Dataset) -> Elements:
    """A value in the groups hides the general one, under whichever keyword either has it."""
    specific = dict(group_elements(groups))
    elements = general.copy()
    for tags in map(tags_of, ENHANCED_KEYWORDS):
        for tag in () if specific.keys().isdisjoint(tags) else tags:
            elements.pop(tag, None)
    return elements | specific


def group_elements(groups: Dataset) -> Iterator[tuple[int, Element]]:
    """Private groups are left out: Philips repeats standard elements there, with other values."""
    for macro in groups.values():
        items = None if macro.tag.is_private else groups[macro.tag].value
        if isinstance(items, Sequence) and items:
            yield from ((int(each.tag), each) for each in items[0].values() if each.value not in (None, b""))


def convert(element: RawDataElement) -> Any:
    if not element.value:
        return None
    try:
        if not element.tag.is_private and dictionary_VR(element.tag) in NUMBERS_AS_TEXT:
            return numbers_in(element.value)
        value = convert_raw_data_element(element).value
    except Exception:  # pydicom raises a dozen kinds. A file that needs the element then counts as damaged.
        return None
    return plain(value)


def plain(value: Any) -> Any:
    return tuple(value) if isinstance(value, MultiValue | list) else value


def numbers_in(text: bytes) -> float | tuple[float, ...]:
    """Software set to another language writes decimal commas, and some writes commas between the numbers."""
    text = text.strip(b"\0 \\")
    text = text.replace(b",", b"\\" if b"." in text and b"\\" not in text else b".")
    numbers = tuple(map(float, text.split(b"\\")))
    return numbers[0] if len(numbers) == 1 else numbers
