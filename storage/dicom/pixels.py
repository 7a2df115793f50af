"""Decoding images into signal."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydicom.pixels import get_decoder

from cohort.kernels.values import Array, VisitError
from cohort.storage.dicom.files import DicomFile
from cohort.storage.dicom.images import DecodedFile, Image

UNDECODABLE = "undecodable pixels"
FORMAT = ("BitsAllocated", "BitsStored", "PixelRepresentation", "PhotometricInterpretation")


def decoder_options(image: Image, frames: int) -> dict[str, Any]:
    allocated, stored, representation, _ = map(image.header.get, FORMAT)
    rows, columns = image.plane.shape
    return {
        "rows": rows,
        "columns": columns,
        "number_of_frames": frames,
        "samples_per_pixel": 1,
        "bits_allocated": allocated,
        "bits_stored": stored or allocated,
        "pixel_representation": representation or 0,
        "photometric_interpretation": "MONOCHROME2",
        "pixel_keyword": "PixelData",
    }


def stored_values(images: Sequence[Image]) -> Array:
    """Of images of one format. Uncompressed ones are decoded in one call: pydicom's set-up costs more than the copy."""
    first, files = images[0], [image.file for image in images if isinstance(image.file, DicomFile)]
    decoder, shape = get_decoder(files[0].syntax), (-1, *first.plane.shape)
    if files[0].is_compressed:
        frames = []
        for image, file in zip(images, files, strict=True):
            options = decoder_options(image, int(image.header.number("NumberOfFrames") or 1))
            frames.append(decoder.as_array(file.pixel_data or b"", index=image.index, **options)[0])
        return np.reshape(frames, shape)
    size = math.prod(first.plane.shape) * first.header.get("BitsAllocated") // 8
    joined = bytearray().join(
        memoryview(file.pixel_data or b"")[image.index * size :][:size]
        for image, file in zip(images, files, strict=True)
    )
    return decoder.as_array(joined, **decoder_options(first, len(images)))[0].reshape(shape)


def signal(images: Sequence[Image]) -> Array:
    first, pixels = images[0], stored_values(images)
    if first.header.get("PhotometricInterpretation") == "MONOCHROME1":
        return np.asarray(2 ** first.header.get("BitsStored") - 1 - pixels.astype(np.int32))
    return pixels


def decode(images: Sequence[Image]) -> Array:
    """(frame, row, column) signal: the stored integers, or float32 where the headers rescale them."""
    if decoded := [image.file.pixels for image in images if isinstance(image.file, DecodedFile)]:
        return np.stack(decoded)
    try:
        formats = {
            (i.file.syntax, *map(i.header.get, FORMAT)) for i in images if isinstance(i.file, DicomFile)
        }
        pixels = signal(images) if len(formats) == 1 else np.concatenate([signal([each]) for each in images])
    except MemoryError:
        raise
    except Exception as error:  # Each decoder raises kinds of its own.
        raise VisitError(UNDECODABLE, f"{images[0].name}: {error}") from error
    lines = [(i.header.number("RescaleSlope") or 1, i.header.number("RescaleIntercept")) for i in images]
    if set(lines) == {(1, 0)}:
        return pixels
    slopes, intercepts = np.array(lines, np.float32).T[:, :, None, None]
    return np.asarray(pixels * slopes + intercepts, np.float32)


def decoding_fault(image: Image) -> str | None:
    try:
        decode([image])
    except VisitError as error:
        return error.detail
    return None
