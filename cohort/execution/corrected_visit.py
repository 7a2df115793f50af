"""From a visit's history of corrections to what the pipeline applies, and adding a mask to that history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cohort.execution.drawn_frames import (
    PHASES,
    Phase,
    Phases,
    Shown,
    drawn_frames,
    joined_with,
    phases_to_hold,
    read_drawn,
)
from cohort.kernels.values import KINDS, Array, Cine, Correction, Finding, LongAxisMask, Scan, VisitError
from cohort.storage.identity import as_text
from cohort.storage.inputs.given_masks import SHORT_AXIS, GivenMask
from cohort.storage.inputs.long_axis_masks import read_given
from cohort.storage.inputs.mask_files import OUR_NUMBERS
from cohort.storage.store.corrections import (
    Amendments,
    History,
    ViewMask,
    mask_file_for,
    read_mask,
    scan_digest,
    write_history,
    write_mask,
)
from cohort.storage.store.folder import Store
from cohort.storage.store.records import CORRECTION_OUTDATED
from cohort.storage.store.visit_zarr import StoredVisit

OUTDATED = Finding(
    CORRECTION_OUTDATED, "the scans have changed since, so it isn't applied: correct again or undo"
)


@dataclass(frozen=True)
class Proposal:
    """A visit's history with steps that are saved only once the visit is measured with them.

    new_masks: the mask that the latest step brings, if it does. new_view_masks: its long-axis masks.
    """

    store: Store
    name: str
    history: History
    new_masks: Array | None = None
    new_view_masks: tuple[Array, ...] = ()

    def save(self) -> None:
        for masks in self.new_view_masks:
            write_mask(self.store, self.name, masks)
        if self.new_masks is not None:
            write_mask(self.store, self.name, self.new_masks)
        write_history(self.store, self.name, self.history)

    def fitting(self, scan: Scan) -> Amendments | None:
        """What is in force, unless it was settled for other images."""
        amendments = self.history.in_force
        if amendments and amendments.scan:
            return amendments if scan.short_axis and amendments.scan == scan_digest(scan.short_axis) else None
        return amendments

    def view_masks_of(self, amendments: Amendments, scan: Scan) -> tuple[LongAxisMask, ...]:
        """Those whose views the visit still has."""
        if not amendments.long_axis_masks:
            return ()
        indices = {scan_digest(view): index for index, view in enumerate(scan.long_axes)}
        new = {mask_file_for(masks): masks for masks in self.new_view_masks}
        return tuple(
            LongAxisMask(
                indices[each.view],
                each.kind,
                new[each.mask_file]
                if each.mask_file in new
                else read_mask(self.store, self.name, each.mask_file),
            )
            for each in amendments.long_axis_masks
            if each.view in indices
        )

    def masks_of(self, amendments: Amendments) -> Array | None:
        if self.new_masks is not None or amendments.mask_file is None:
            return self.new_masks
        return read_mask(self.store, self.name, amendments.mask_file)

    def for_pipeline(self, scan: Scan) -> tuple[Correction, list[Finding]]:
        """The correction to apply, or a doubt if there is one that no longer fits."""
        if (amendments := self.fitting(scan)) is None:
            return Correction(), [OUTDATED] if self.history.in_force else []
        correction = Correction(
            masks=self.masks_of(amendments),
            base_slice=amendments.base_slice,
            dropped_slices=amendments.dropped_slices,
            ed_frame=amendments.ed_frame,
            es_frame=amendments.es_frame,
            impute=amendments.impute,
            long_axis_masks=self.view_masks_of(amendments, scan),
        )
        has_lost_a_view = len(correction.long_axis_masks) < len(amendments.long_axis_masks)
        return correction, [OUTDATED] if has_lost_a_view else []

    def to_build_on(self, scan: Scan) -> Amendments:
        return replace(self.fitting(scan) or Amendments(""), scan=scan_digest(short_axis_of(scan)))

    def shown(self, cine: Cine) -> Shown:
        record, path = self.store.read_record(self.name), self.store.zarr_path(self.name)
        if not (record and record.has_values and path.exists() and (stored := StoredVisit(path)).has_masks):
            return Shown(None, {})
        masks = stored.array("mask")
        if masks.shape != cine.pixels.shape:
            return Shown(None, {})
        return Shown(masks, {phase: record.indices[f"{phase}_frame"] for phase in PHASES})

    def with_masks(
        self,
        amendments: Amendments,
        paths: Sequence[Path],
        cine: Cine,
        asked: Phases,
        numbers: tuple[int, ...] = OUR_NUMBERS,
    ) -> tuple[Amendments, Array, str]:
        """The amendments with these files' mask in them, the mask, and the change in words."""
        shown = self.shown(cine)
        drawn = read_drawn(paths, cine, asked, shown, numbers)
        masks = joined_with(self.masks_of(amendments), drawn)
        labelled = drawn_frames(masks)
        settled: dict[Phase, int | None] = {"ed": amendments.ed_frame, "es": amendments.es_frame}
        # A frame chosen earlier gives way to masks of ED and ES that are drawn on others.
        phases = {phase: frame for phase, frame in settled.items() if len(labelled) == 1 or frame in labelled}
        phases |= phases_to_hold(masks, shown)
        amendments = replace(
            amendments,
            mask_file=mask_file_for(masks),
            base_slice=None,  # The mask now says where the base is.
            ed_frame=phases.get("ed"),
            es_frame=phases.get("es"),
        )
        frames = drawn_frames(drawn)
        which = (
            f"frame {' and '.join(map(str, frames))}"
            if len(frames) <= len(PHASES)
            else f"{len(frames)} frames"
        )
        return amendments, masks, as_text(f"mask of {which} from {' and '.join(path.name for path in paths)}")

    def with_given_mask(self, given: GivenMask, scan: Scan) -> Proposal:
        """With the files of `run --masks`."""
        amendments, masks, changes = self.fitting(scan) or Amendments(""), None, []
        if path := given.paths.get(SHORT_AXIS):
            numbers = given.numbers[: len(OUR_NUMBERS)]
            amendments, masks, what = self.with_masks(
                self.to_build_on(scan), [path], short_axis_of(scan), {}, numbers
            )
            changes.append(what)
        by_kind, view_masks = {each.kind: each for each in amendments.long_axis_masks}, []
        for kind in (kind for kind in KINDS if kind in given.paths):
            mask = read_given(given.paths[kind], kind, scan.long_axes, given.numbers)
            by_kind[kind] = ViewMask(kind, scan_digest(scan.long_axes[mask.view]), mask_file_for(mask.masks))
            view_masks.append(mask.masks)
            changes.append(f"mask of the {kind} view")
        taken_in = (*amendments.given_files, *given.fingerprints.values())
        amendments = replace(amendments, given_files=taken_in, long_axis_masks=tuple(by_kind.values()))
        what = f"{' and '.join(changes)}, by `cohort run --masks`"
        history = self.history.followed_by("correct", what, amendments)
        return replace(self, history=history, new_masks=masks, new_view_masks=tuple(view_masks))


def short_axis_of(scan: Scan) -> Cine:
    if scan.short_axis is None:
        raise VisitError("no short axis", "only a short-axis stack can be corrected")
    return scan.short_axis
