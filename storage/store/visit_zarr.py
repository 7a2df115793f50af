"""One visit as a Zarr group that xarray opens. docs/storage.md gives the format."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cohort.kernels.values import (
    Array,
    Cine,
    CompactFit,
    Derived,
    Label,
    LongAxisMask,
    Person,
    Scan,
    Scanner,
    usual_gap_mm,
)
from cohort.storage.store.format_version import FORMAT_VERSION, check_format
from cohort.storage.store.migrations import finding_from
from cohort.storage.store.zarr_writer import GroupWriter

DIMENSIONS = ("slice", "frame", "row", "column")
VIEW_DIMENSIONS = ("view", "view_frame", "view_row", "view_column")
FIT_DIMENSIONS = ("component", "surface", "ring", "spoke", "xyz")
COORDINATES = {"coordinates": "z_mm time_ms y_mm x_mm"}
LABELS = {"flag_values": [label.value for label in Label], "flag_meanings": "background lv myocardium rv"}
# As Zarr arrays, the slice shares and long-axis masks would take a visit past its 20 files.
EXTRAS = "extras.npz"


def geometry_of(cine: Cine) -> dict[str, Any]:
    return {"affine": cine.affine.tolist(), "pixel_mm": cine.pixel_mm, "heart_rate_bpm": cine.heart_rate_bpm}


def cine_of(pixels: Array, geometry: Any, slice_mm: Array, time_ms: Any) -> Cine:
    times = None if time_ms is None or np.isnan(time_ms).any() else np.array(time_ms)
    pixel_mm, affine = tuple(geometry["pixel_mm"]), np.array(geometry["affine"])
    return Cine(pixels, pixel_mm, slice_mm, affine, times, geometry["heart_rate_bpm"])


def add_long_axes(group: GroupWriter, views: Sequence[Cine], read_from: Path | None) -> None:
    """Views differ in size, so they are padded into one array: an array each would take too many files."""
    shapes = [view.pixels.shape[1:] for view in views]
    padded = np.zeros((len(views), *np.max(shapes, 0)), np.result_type(*(view.pixels for view in views)))
    about = []
    for target, view, shape in zip(padded, views, shapes, strict=True):
        target[tuple(map(slice, shape))] = view.pixels[0]
        time_ms = None if view.time_ms is None else view.time_ms.tolist()
        about.append(geometry_of(view) | {"shape": shape, "time_ms": time_ms})
    group.add_stack("long_axis", padded, VIEW_DIMENSIONS, {"views": about}, read_from)


def add_derived(group: GroupWriter, derived: Derived) -> None:
    assert derived.masks is not None
    group.add_stack("mask", derived.masks, DIMENSIONS, COORDINATES | LABELS)
    if derived.imputed:
        layers = np.stack(
            [derived.imputed.pixels, derived.imputed.masks.astype(derived.imputed.pixels.dtype)]
        )
        about = {"synthetic": True, "layers": ["image", "mask"]}
        group.add_stack("imputed", layers, ("layer", "imputed_slice", *DIMENSIONS[1:]), about)
    if fit := derived.fit:
        place: dict[str, Any] = {"courses": fit.courses.tolist(), "to_patient": fit.to_patient.tolist()}
        group.add_plain("fit", fit.shapes, FIT_DIMENSIONS, place)


def add_short_axis(group: GroupWriter, cine: Cine, read_from: Path | None) -> None:
    _, frames, rows, columns = cine.pixels.shape
    coordinates = {
        "z_mm": cine.slice_mm,
        "time_ms": np.full(frames, np.nan) if cine.time_ms is None else cine.time_ms,
        "y_mm": np.arange(rows) * cine.pixel_mm[0],
        "x_mm": np.arange(columns) * cine.pixel_mm[1],
    }
    for (name, values), dimension in zip(coordinates.items(), DIMENSIONS, strict=True):
        group.add_plain(name, values.astype(float), [dimension], {})
    group.add_stack("image", cine.pixels, DIMENSIONS, COORDINATES, read_from)


def write_extras(path: Path, derived: Derived) -> list[str]:
    """What `numpy.savez_compressed` writes, at a faster level. Returns the arrays' names."""
    arrays = {f"long_axis_mask_{mask.view}": mask.masks for mask in derived.long_axis_masks}
    if derived.slice_shares is not None:
        arrays["slice_shares"] = derived.slice_shares
    if arrays:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, values in arrays.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, values)
    return list(arrays)


def write_visit(
    path: Path, scan: Scan, derived: Derived | None, about: dict[str, Any], read_from: Path | None = None
) -> None:
    """Nothing of the headers is kept but geometry, timing, sex, age, height and weight.

    read_from: the visit's Zarr on this disk, if `scan` is just as it was read from there. Its images are kept.
    """
    group = GroupWriter(path)
    about = about | {
        "format_version": FORMAT_VERSION,
        "notes": scan.notes,
        "doubts": [asdict(doubt) for doubt in scan.doubts],
        "scanner": asdict(scan.scanner),
        "person": asdict(scan.person),
        "imputed_z_mm": derived.imputed.slice_mm.tolist() if derived and derived.imputed else [],
    }
    if scan.short_axis is not None:
        about |= geometry_of(scan.short_axis)
        add_short_axis(group, scan.short_axis, read_from)
        if derived:
            add_derived(group, derived)
    if scan.long_axes:
        add_long_axes(group, scan.long_axes, read_from)
    if derived:
        about["extras"] = write_extras(path / EXTRAS, derived)
        about["long_axis_masks"] = [
            {"view": each.view, "kind": each.kind} for each in derived.long_axis_masks
        ]
    group.finish(about)


class StoredVisit:
    def __init__(self, path: Path) -> None:
        import zarr  # Slow to load, and a worker that reads archives never needs it.

        self.path, self.group = path, zarr.open_group(str(path), mode="r")
        self.about: dict[str, Any] = dict(self.group.attrs)
        check_format(self.about["format_version"], path)

    @property
    def has_short_axis(self) -> bool:
        return "image" in self.group

    @property
    def has_masks(self) -> bool:
        """Whether the short axis was segmented."""
        return "mask" in self.group

    @cached_property
    def extras(self) -> Any:
        return np.load(io.BytesIO((self.path / EXTRAS).read_bytes()))

    def slice_shares(self) -> Array | None:
        """(slice, frame, label) how much of each acquired slice's area counts. None means all of it."""
        return self.extras["slice_shares"] if "slice_shares" in self.about.get("extras", ()) else None

    def long_axis_masks(self) -> tuple[LongAxisMask, ...]:
        return tuple(
            LongAxisMask(each["view"], each["kind"], self.extras[f"long_axis_mask_{each['view']}"])
            for each in self.about.get("long_axis_masks", ())
        )

    def padded_long_axis_masks(self) -> tuple[Array, list[str]]:
        """The masks in the shape of the `long_axis` array, and each view's kind: empty where it has no mask."""
        views: Any = self.group["long_axis"]
        padded, kinds = np.zeros(views.shape, np.uint8), [""] * views.shape[0]
        for each in self.long_axis_masks():
            padded[each.view][tuple(map(slice, each.masks.shape))] = each.masks
            kinds[each.view] = each.kind
        return padded, kinds

    def array(self, name: str) -> Array:
        return np.asarray(self.group[name])

    def cine(self, name: str = "image") -> Cine:
        """The short axis, with the images or the masks as its pixels."""
        return cine_of(self.array(name), self.about, self.array("z_mm"), self.array("time_ms"))

    def completed(self) -> tuple[Array, Array, Array]:
        """Images and masks with any imputed slices in their places, and (slice,) which are imputed."""
        images, masks = self.array("image"), self.array("mask")
        if "imputed" not in self.group:
            return images, masks, np.zeros(len(images), bool)
        new_images, new_masks = self.array("imputed")
        order = self.completed_order()
        masks = np.concatenate([masks, new_masks.astype(masks.dtype)])
        return np.concatenate([images, new_images])[order], masks[order], order >= len(images)

    def completed_order(self) -> Array:
        """The completed stack as indices into the acquired slices followed by the imputed ones.

        An acquired slice that was left out, and imputed in its place, isn't among them.
        """
        acquired_mm, imputed_mm = self.array("z_mm"), np.array(self.about["imputed_z_mm"])
        is_near = np.abs(acquired_mm[:, None] - imputed_mm) < usual_gap_mm(acquired_mm) / 2
        order = np.append(acquired_mm, imputed_mm).argsort()
        return order[~np.isin(order, np.flatnonzero(is_near.any(axis=1)))]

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
        short_axis = self.cine() if self.has_short_axis else None
        return Scan(short_axis, self.long_axes(), notes, doubts, person, scanner)
