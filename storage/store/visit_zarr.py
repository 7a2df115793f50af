"""One visit as a Zarr group that xarray opens. docs/storage.md gives the format."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from cohort.kernels.values import Array, Cine, CompactFit, Derived, Label, Person, Scan, Scanner
from cohort.storage.store.format_version import FORMAT_VERSION, check_format
from cohort.storage.store.migrations import finding_from

DIMENSIONS = ("slice", "frame", "row", "column")
VIEW_DIMENSIONS = ("view", "view_frame", "view_row", "view_column")
FIT_DIMENSIONS = ("component", "surface", "ring", "spoke", "xyz")
COORDINATES = {"coordinates": "z_mm time_ms y_mm x_mm"}
LABELS = {"flag_values": [label.value for label in Label], "flag_meanings": "background lv myocardium rv"}


def add_stack(
    group: zarr.Group, name: str, values: Array, dimensions: Sequence[str], about: dict[str, Any]
) -> None:
    """A chunk for each slice, all in one file."""
    array = group.create_array(
        name,
        shape=values.shape,
        dtype=values.dtype,
        chunks=(1, *values.shape[1:]),
        shards=values.shape,
        compressors=BloscCodec(cname="lz4", shuffle="noshuffle" if name == "mask" else "bitshuffle"),
        dimension_names=dimensions,
        attributes=about,
        config={"write_empty_chunks": True},  # Looking for empty ones costs more than packing them.
    )
    array[...] = values


def geometry_of(cine: Cine) -> dict[str, Any]:
    return {"affine": cine.affine.tolist(), "pixel_mm": cine.pixel_mm, "heart_rate_bpm": cine.heart_rate_bpm}


def cine_of(pixels: Array, geometry: Any, slice_mm: Array, time_ms: Any) -> Cine:
    times = None if time_ms is None or np.isnan(time_ms).any() else np.array(time_ms)
    pixel_mm, affine = tuple(geometry["pixel_mm"]), np.array(geometry["affine"])
    return Cine(pixels, pixel_mm, slice_mm, affine, times, geometry["heart_rate_bpm"])


def add_long_axes(group: zarr.Group, views: Sequence[Cine]) -> None:
    """Views differ in size, so they are padded into one array: an array each would take too many files."""
    shapes = [view.pixels.shape[1:] for view in views]
    padded = np.zeros((len(views), *np.max(shapes, 0)), np.result_type(*(view.pixels for view in views)))
    about = []
    for target, view, shape in zip(padded, views, shapes, strict=True):
        target[tuple(map(slice, shape))] = view.pixels[0]
        time_ms = None if view.time_ms is None else view.time_ms.tolist()
        about.append(geometry_of(view) | {"shape": shape, "time_ms": time_ms})
    add_stack(group, "long_axis", padded, VIEW_DIMENSIONS, {"views": about})


def add_derived(group: zarr.Group, derived: Derived) -> None:
    add_stack(group, "mask", derived.masks, DIMENSIONS, COORDINATES | LABELS)
    if derived.imputed:
        layers = np.stack(
            [derived.imputed.pixels, derived.imputed.masks.astype(derived.imputed.pixels.dtype)]
        )
        about = {"synthetic": True, "layers": ["image", "mask"]}
        add_stack(group, "imputed", layers, ("layer", "imputed_slice", *DIMENSIONS[1:]), about)
    if fit := derived.fit:
        place: dict[str, Any] = {"courses": fit.courses.tolist(), "to_patient": fit.to_patient.tolist()}
        group.create_array(
            "fit", data=fit.shapes, chunks=fit.shapes.shape, dimension_names=FIT_DIMENSIONS, attributes=place
        )


def write_visit(path: Path, scan: Scan, derived: Derived | None, about: dict[str, Any]) -> None:
    """Nothing of the headers is kept but geometry, timing, sex, age, height and weight."""
    cine = scan.short_axis
    reading: dict[str, Any] = {"format_version": FORMAT_VERSION, "notes": scan.notes}
    reading |= {"doubts": [asdict(doubt) for doubt in scan.doubts], "scanner": asdict(scan.scanner)}
    reading["imputed_z_mm"] = derived.imputed.slice_mm.tolist() if derived and derived.imputed else []
    files: dict[str, Any] = {}  # Zarr's file store would hand each look-up to a thread, at twice the cost.
    group = zarr.create_group(
        files, attributes=about | reading | {"person": asdict(scan.person)} | geometry_of(cine)
    )
    _, frames, rows, columns = cine.pixels.shape
    coordinates = {
        "z_mm": cine.slice_mm,
        "time_ms": np.full(frames, np.nan) if cine.time_ms is None else cine.time_ms,
        "y_mm": np.arange(rows) * cine.pixel_mm[0],
        "x_mm": np.arange(columns) * cine.pixel_mm[1],
    }
    for (name, values), dimension in zip(coordinates.items(), DIMENSIONS, strict=True):
        group.create_array(name, data=values.astype(float), dimension_names=[dimension], compressors=None)
    add_stack(group, "image", cine.pixels, DIMENSIONS, COORDINATES)
    if derived:
        add_derived(group, derived)
    if scan.long_axes:
        add_long_axes(group, scan.long_axes)
    with warnings.catch_warnings(action="ignore"):  # Zarr 3 calls this an extension; xarray asks for it.
        zarr.consolidate_metadata(group.store)
    for key, content in files.items():
        (path / key).parent.mkdir(parents=True, exist_ok=True)
        (path / key).write_bytes(content.as_numpy_array().data)


class StoredVisit:
    def __init__(self, path: Path) -> None:
        self.group = zarr.open_group(str(path), mode="r")
        self.about: dict[str, Any] = dict(self.group.attrs)
        check_format(self.about["format_version"], path)

    def array(self, name: str) -> Array:
        return np.asarray(self.group[name])

    def cine(self, name: str = "image") -> Cine:
        """The short axis, with the images or the masks as its pixels."""
        return cine_of(self.array(name), self.about, self.array("z_mm"), self.array("time_ms"))

    def completed(self) -> tuple[Array, Array, Array]:
        """Images and masks with any imputed slices in their places, and (slice,) which are imputed."""
        images, masks, slice_mm = self.array("image"), self.array("mask"), self.array("z_mm")
        if "imputed" not in self.group:
            return images, masks, np.zeros(len(images), bool)
        new_images, new_masks = self.array("imputed")
        order = np.append(slice_mm, self.about["imputed_z_mm"]).argsort()
        masks = np.concatenate([masks, new_masks.astype(masks.dtype)])
        return np.concatenate([images, new_images])[order], masks[order], order >= len(images)

    def fit(self) -> CompactFit | None:
        if "fit" not in self.group:
            return None
        about = self.group["fit"].attrs
        return CompactFit(self.array("fit"), np.array(about["courses"]), np.array(about["to_patient"]))

    def long_axes(self) -> tuple[Cine, ...]:
        if "long_axis" not in self.group:
            return ()
        views: Any = self.group["long_axis"].attrs["views"]
        return tuple(
            cine_of(padded[None, *map(slice, view["shape"])], view, np.zeros(1), view["time_ms"])
            for padded, view in zip(self.array("long_axis"), views, strict=True)
        )

    def scan(self) -> Scan:
        notes, doubts = tuple(self.about["notes"]), tuple(map(finding_from, self.about["doubts"]))
        person, scanner = Person(**self.about["person"]), Scanner(**self.about.get("scanner", {}))
        return Scan(self.cine(), self.long_axes(), notes, doubts, person, scanner)
