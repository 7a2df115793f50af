"""A stored visit as it is shown: each slice and long-axis view, in 8 bits and cropped around the heart."""

from dataclasses import dataclass, replace

import numpy as np

from cohort.kernels.values import Array, Cine, Label
from cohort.storage.errors import UsageError
from cohort.storage.store.contents import Contents
from cohort.storage.store.records import Record
from cohort.storage.store.visit_zarr import StoredVisit

ROW, COLUMN = -2, -1
SHOWN_MARGIN_MM = 12
KEPT_MARGIN_MM = 30  # To zoom out into.
WINDOW_PERCENTILES = (0.5, 99.7)
HEADROOM = 1.1  # White, over the brightest blood.
GAMMA = 0.8  # Brightens the myocardium, which is dark beside blood and fat.
NO_SCANS = "No scans could be stored of this visit"
IMPUTED_COLOUR, FINDING_COLOUR = "#ffbe28", "#ff5cf0"
NAMES_OF_VIEWS = {"2ch": "2-chamber", "3ch": "3-chamber", "4ch": "4-chamber"}


@dataclass(frozen=True)
class Structure:
    label: int
    name: str
    short_name: str
    colour: str
    is_atrium: bool = False


# In order of drawing: the cavity's line lies over the myocardium's inner edge.
STRUCTURES = (
    Structure(2, "Myocardium", "wall", "#50dc78"),
    Structure(3, "RV cavity", "RV", "#50b4ff"),
    Structure(4, "Left atrium", "LA", "#f5f56e", is_atrium=True),
    Structure(5, "Right atrium", "RA", "#b99bff", is_atrium=True),
    Structure(1, "LV cavity", "LV", "#ff5050"),
)


@dataclass(frozen=True)
class Framing:
    """The square that shows the heart. Its centre is (down, across) from the corner of the cropped pixels."""

    pixel_mm: tuple[float, float]
    centre_mm: tuple[float, float]
    side_mm: float


@dataclass(frozen=True)
class View:
    """One slice or long-axis view through the beat.

    images, masks: (frame, row, column), of uint8.
    slice: its number in the stored scan and in exported masks. Imputed slices and long axes have none.
    is_replaced: it was acquired, but an imputed slice counted in its place.
    shares: (frame, label) how much of each structure counted, where that isn't all of everything.
    """

    title: str
    images: Array
    masks: Array
    framing: Framing
    slice: int | None = None
    is_imputed: bool = False
    is_long_axis: bool = False
    is_replaced: bool = False
    shares: Array | None = None


class DamagedScanError(UsageError):
    """A visit's stored scans can't be read."""


def around_heart(masks: Array, pixel_mm: tuple[float, float]) -> tuple[tuple[slice, slice], Framing]:
    """The rows and columns to keep: all of them where `masks` (..., row, column) is empty."""
    size = np.array(masks.shape[ROW:])
    heart = masks.reshape(-1, *size).max(axis=0) > 0
    if not heart.any():
        return whole_field(masks, pixel_mm)
    rows, columns = np.flatnonzero(heart.any(COLUMN)), np.flatnonzero(heart.any(ROW))
    first, after = np.array([rows[0], columns[0]]), np.array([rows[-1], columns[-1]]) + 1
    centre, heart_mm = (first + after) / 2, float(((after - first) * pixel_mm).max())
    reach = (heart_mm / 2 + KEPT_MARGIN_MM) / np.array(pixel_mm)
    top, left = np.maximum(0, np.floor(centre - reach)).astype(int)
    bottom, right = np.minimum(size, np.ceil(centre + reach)).astype(int)
    down_mm, across_mm = ((centre - (top, left)) * pixel_mm).tolist()
    framing = Framing(pixel_mm, (down_mm, across_mm), heart_mm + 2 * SHOWN_MARGIN_MM)
    return (slice(top, bottom), slice(left, right)), framing


def whole_field(masks: Array, pixel_mm: tuple[float, float]) -> tuple[tuple[slice, slice], Framing]:
    height_mm, width_mm = masks.shape[ROW] * pixel_mm[0], masks.shape[COLUMN] * pixel_mm[1]
    return (slice(None), slice(None)), Framing(
        pixel_mm, (height_mm / 2, width_mm / 2), max(height_mm, width_mm)
    )


def as_grey(images: Array, masks: Array) -> Array:
    """(slice, frame, row, column) in 8 bits, with one window for all, so that a dark slice looks dark."""
    low, high = np.nanpercentile(images[:, 0], WINDOW_PERCENTILES).tolist()
    if (heart := images[:, 0][masks[:, 0] > 0]).size:  # Else fat under the coil would leave the heart dark.
        high = HEADROOM * float(np.nanpercentile(heart, WINDOW_PERCENTILES[1]) - low) + low
    levels = images.astype(np.float32)
    levels -= low
    levels *= 255 / ((high - low) or 1)
    curve = np.rint(255 * np.linspace(0, 1, 256) ** GAMMA).astype(np.uint8)
    return np.asarray(curve[np.fmin(np.fmax(levels, 0), 255).astype(np.uint8)])  # fmax turns NaN into 0.


def cropped(
    images: Array, masks: Array, pixel_mm: tuple[float, float], is_whole: bool
) -> tuple[Array, Array, Framing]:
    (rows, columns), framing = (whole_field if is_whole else around_heart)(masks, pixel_mm)
    images, masks = images[..., rows, columns], masks[..., rows, columns].astype(np.uint8)
    return as_grey(images, masks), masks, framing


def short_axis_stack(record: Record, visit: StoredVisit) -> tuple[Array, Array]:
    """Images and masks of the acquired slices, followed by the imputed ones. A failed visit has no masks."""
    images = visit.array("image")
    if not record.has_values or not visit.has_masks:
        return images, np.zeros(images.shape, np.uint8)
    masks = visit.array("mask")
    # Zarr reads a lost file as zeros, and nothing could have been measured in those.
    if not images[:, 0].any() or not masks.max():
        raise ValueError("its images or its masks are blank")
    if not visit.about["imputed_z_mm"]:
        return images, masks
    new_images, new_masks = visit.array("imputed")
    if not new_images[:, 0].any():
        raise ValueError("its imputed slices are blank")
    return np.concatenate([images, new_images]), np.concatenate([masks, new_masks.astype(np.uint8)])


def short_axis_views(record: Record, visit: StoredVisit, is_whole: bool) -> list[View]:
    """Base first, where it is known which end that is."""
    images, masks = short_axis_stack(record, visit)
    images, masks, framing = cropped(images, masks, tuple(visit.about["pixel_mm"]), is_whole)
    acquired_mm, shares = visit.array("z_mm"), visit.slice_shares() if record.has_values else None
    counted = set(visit.completed_order().tolist()) if record.has_values else range(len(images))
    views = []
    for index in (
        np.append(acquired_mm, visit.about["imputed_z_mm"])[: len(images)].argsort(kind="stable").tolist()
    ):
        view = View("Imputed", images[index], masks[index], framing, is_imputed=True)
        if index < len(acquired_mm):
            own_shares = None if shares is None or (shares[index] == 1).all() else shares[index]
            view = replace(view, title=f"Slice {index}", slice=index, is_imputed=False, shares=own_shares)
            if index not in counted:
                view = replace(view, title=f"{view.title} · left out", is_replaced=True)
        views.append(view)
    if (base_first := record.indices.get("base_first")) is None:
        return views
    return with_ends_named(views if base_first else views[::-1], record.indices["ed_frame"])


def with_ends_named(views: list[View], ed_frame: int) -> list[View]:
    """Base and apex are the first and last slices of the LV at ED, which is what a correction means by them."""
    with_lv = [
        place for place, view in enumerate(views) if not view.is_replaced and Label.LV in view.masks[ed_frame]
    ]
    ends = {with_lv[-1]: "Apex", with_lv[0]: "Base"} if with_lv else {}
    return [
        replace(view, title=f"{view.title} · {ends[place]}") if place in ends else view
        for place, view in enumerate(views)
    ]


def long_axis_view(cine: Cine, title: str, masks: Array | None, is_whole: bool) -> View:
    masks = np.zeros(cine.pixels.shape, np.uint8) if masks is None else masks[None]
    images, masks, framing = cropped(cine.pixels, masks, cine.pixel_mm, is_whole)
    return View(title, images[0], masks[0], framing, is_long_axis=True)


def long_axis_views(visit: StoredVisit, is_whole: bool) -> list[View]:
    """Those with contours first."""
    cines, drawn = visit.long_axes(), {each.view: each for each in visit.long_axis_masks()}
    if not all(cines[n].pixels.any() for n in drawn):
        raise ValueError("its long-axis images are blank")
    views = [
        long_axis_view(cines[n], NAMES_OF_VIEWS[each.kind], each.masks, is_whole) for n, each in drawn.items()
    ]
    others = [cine for n, cine in enumerate(cines) if n not in drawn]
    return views + [long_axis_view(cine, "Long axis", None, is_whole) for cine in others]


def open_scans(store: Contents, record: Record) -> StoredVisit:
    try:
        return StoredVisit(store.zarr_path(record.name))
    except Exception as error:  # Zarr raises many kinds.
        raise damaged(record, error) from error


def views_of(record: Record, visit: StoredVisit, is_whole: bool = False) -> list[View]:
    """Short-axis slices, then long axes. With `is_whole`, nothing is cropped."""
    try:
        slices = short_axis_views(record, visit, is_whole) if visit.has_short_axis else []
        return slices + long_axis_views(visit, is_whole)
    except Exception as error:  # Zarr and its codecs raise many kinds.
        raise damaged(record, error) from error


def damaged(record: Record, error: Exception) -> DamagedScanError:
    return DamagedScanError(
        f"The stored scans of {record.name} are damaged or missing ({error}). "
        f"Delete records/{record.name}.json in the output folder, and `cohort run` will read them again"
    )


def counted_shares(view: View, frame: int) -> dict[int, float]:
    """Of each structure drawn in this frame, unless it is 1. Over 1, a sliver of the next slice counted with it."""
    if view.shares is None:
        return {}
    drawn = np.flatnonzero(np.bincount(view.masks[frame].ravel()))
    shares = {int(label): round(float(view.shares[frame, label]), 2) for label in drawn if label}
    return {label: share for label, share in shares.items() if share != 1}


def share_in_words(shares: dict[int, float]) -> str:
    names = {structure.label: structure.short_name for structure in STRUCTURES}
    return " ".join(f"{names[label]}\N{NO-BREAK SPACE}{share:.0%}" for label, share in shares.items())
