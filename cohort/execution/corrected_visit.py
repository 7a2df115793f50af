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
from cohort.kernels.values import Array, Cine, Correction, Finding, Scan, VisitError
from cohort.storage.identity import as_text
from cohort.storage.inputs.given_masks import GivenMask
from cohort.storage.inputs.mask_files import OUR_NUMBERS
from cohort.storage.store.corrections import (
    Amendments,
    History,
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

    new_masks: the mask that the latest step brings, if it does.
    """

    store: Store
    name: str
    history: History
    new_masks: Array | None = None

    def save(self) -> None:
        if self.new_masks is not None:
            write_mask(self.store, self.name, self.new_masks)
        write_history(self.store, self.name, self.history)

    def fitting(self, scan: Scan) -> Amendments | None:
        """What is in force, unless it was settled for other images."""
        amendments = self.history.in_force
        if amendments and scan.short_axis is not None and amendments.scan == scan_digest(scan.short_axis):
            return amendments
        return None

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
        )
        return correction, []

    def to_build_on(self, scan: Scan) -> Amendments:
        return self.fitting(scan) or Amendments(scan_digest(short_axis_of(scan)))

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

    def with_given_mask(self, given: GivenMask, scan: Scan) -> "Proposal":
        """With a file of `run --masks`."""
        amendments, masks, what = self.with_masks(
            self.to_build_on(scan), [given.path], short_axis_of(scan), {}, given.numbers
        )
        amendments = replace(amendments, given_files=(*amendments.given_files, given.fingerprint))
        history = self.history.followed_by("correct", f"{what}, by `cohort run --masks`", amendments)
        return replace(self, history=history, new_masks=masks)


def short_axis_of(scan: Scan) -> Cine:
    if scan.short_axis is None:
        raise VisitError("no short axis", "only a short-axis stack can be corrected")
    return scan.short_axis
