"""Reading a visit from its DICOM files."""

import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from cohort.kernels.values import Array, Cine, Finding, Person, Scan, VisitError
from cohort.storage.dicom.acquisitions import Acquisition, group_acquisitions
from cohort.storage.dicom.assembly import assemble, findings
from cohort.storage.dicom.images import Image, read_images
from cohort.storage.dicom.pixels import UNDECODABLE, decoding_fault
from cohort.storage.dicom.stack_choice import choose_long_axes, choose_stack
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.archives import Member
from cohort.storage.inputs.keywords import Keywords
from cohort.storage.inputs.scanners import scanner_of
from cohort.storage.inputs.views import view_left_out, views_alone


def person_in(header: Keywords) -> Person:
    """Values that no person has count as absent. Height should be in metres, but often is not."""
    age = re.fullmatch(r"(\d{1,3})Y", header.text("PatientAge"))
    size, weight_kg = header.number("PatientSize"), header.number("PatientWeight")
    height_cm = round(size * 100, 1) if size < 3 else size
    return Person(
        sex={"F": "female", "M": "male"}.get(header.text("PatientSex")),
        age_years=float(age[1]) if age and 0 < int(age[1]) <= 120 else None,
        height_cm=height_cm if 50 <= height_cm <= 250 else None,
        weight_kg=weight_kg if 10 <= weight_kg <= 400 else None,
    )


def damage(damaged: list[str]) -> Finding:
    return Finding("damaged files", f"{len(damaged)} left out, the first being {damaged[0]}")


def long_axes_in(acquisitions: list[Acquisition], normal: Array | None) -> tuple[list[Cine], list[Finding]]:
    """The views that can be read, and a note on each that can't. A view that lost frames can't be trusted."""
    views, notes = [], []
    for acquisition in choose_long_axes(acquisitions, normal):
        try:
            view = assemble([acquisition])
            size_limits.check_view(view)
            if lost := acquisition.lost_frames:
                raise VisitError("lost frames", f"{lost} in the view of {acquisition.first.name}")
            views.append(view)
        except VisitError as error:
            notes.append(view_left_out(error))
    return views, notes


def scan_of(images: list[Image], twin_images: list[Image]) -> Scan:
    acquisitions = group_acquisitions(images)
    choice = choose_stack(acquisitions)
    cine, first = assemble(choice.stack), choice.stack[0].first
    notes, doubts = findings(choice.stack, cine)
    try:
        acquisitions += group_acquisitions(twin_images) if twin_images else []
    except VisitError as error:
        doubts.append(view_left_out(error))
    views, view_notes = long_axes_in(acquisitions, first.plane.normal)
    return Scan(
        cine,
        tuple(views),
        (*choice.notes, *notes),
        (*choice.doubts, *doubts, *view_notes),
        person_in(first.header),
        scanner_of(first.header),
    )


def without_undecodable(read: Callable[[list[Image]], Scan], images: list[Image], damaged: list[str]) -> Scan:
    """Pixels are decoded only once they are chosen. If that fails, choose again among the images that decode."""
    try:
        return read(images)
    except VisitError as error:
        if error.cause != UNDECODABLE:
            raise
        faults = [decoding_fault(image) for image in images]
        if all(faults) or not any(faults):
            raise
    damaged += filter(None, faults)
    return read([image for image, fault in zip(images, faults, strict=True) if not fault])


def read_twin(members: Iterable[Member]) -> tuple[list[Image], list[Finding]]:
    try:
        images, damaged = read_images(members)
    except VisitError as error:
        return [], [view_left_out(error)]
    return images, [view_left_out(damage(damaged))] if damaged else []


def read_scan(members: Iterable[Member], twin: Iterable[Member] | None = None) -> Scan:
    """`twin` holds further long-axis views; a fault in it costs the visit nothing but those."""
    with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote header values.
        images, damaged = read_images(members)
        twin_images, notes = ([], []) if twin is None else read_twin(twin)
        try:
            scan = without_undecodable(partial(scan_of, twin_images=twin_images), images, damaged)
        except VisitError as error:
            if not damaged:
                raise
            raise VisitError(error.cause, f"{error.detail}; {damage(damaged)}") from error
    return replace(scan, doubts=(*([damage(damaged)] if damaged else []), *scan.doubts, *notes))


def read_long_axes(members: Iterable[Member]) -> Scan:
    """A visit that has no short axis."""
    with warnings.catch_warnings(action="ignore"):
        images, damaged = read_images(members)
        views, notes = long_axes_in(group_acquisitions(images), None)
        person, scanner = person_in(images[0].header), scanner_of(images[0].header)
    notes += [view_left_out(damage(damaged))] if damaged else []
    return views_alone(views, notes, person, scanner)
