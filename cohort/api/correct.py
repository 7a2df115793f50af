"""`cohort correct`: a reviewer's word on one visit, which is then measured again in this process."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

from cohort.execution.corrected_visit import Proposal, short_axis_of
from cohort.execution.drawn_frames import Phases
from cohort.execution.visit_storage import keep
from cohort.kernels.values import Cine, Scan, VisitError
from cohort.pipeline.settings import Settings
from cohort.pipeline.stopwatch import Stopwatch
from cohort.storage.errors import UsageError
from cohort.storage.files import PathLike, location, names_in
from cohort.storage.store.corrections import Amendments, History, read_history
from cohort.storage.store.folder import Store
from cohort.storage.store.lookup import one_visit
from cohort.storage.store.records import Record
from cohort.storage.store.uncorrected import keep_uncorrected, restore_uncorrected
from cohort.storage.store.visit_zarr import StoredVisit


@dataclass(frozen=True)
class Corrected:
    """The visit's record before and after, all its corrections so far, and notes for the user."""

    record: Record
    history: History
    messages: list[str]
    before: Record


@dataclass(frozen=True)
class Request:
    """What one call asks for. The fields are the parameters of `correct`."""

    masks: tuple[Path, ...]
    base: int | None
    drop_slices: tuple[int, ...]
    ed_frame: int | None
    es_frame: int | None
    impute: bool

    def in_words(self) -> list[str]:
        """All but the masks."""
        numbered = {"base at slice": self.base, "ED at frame": self.ed_frame, "ES at frame": self.es_frame}
        words = [f"{what} {number}" for what, number in numbered.items() if number is not None]
        words += [f"slice {index} left out" for index in self.drop_slices]
        return words + ([] if self.impute else ["no imputing"])

    def check(self, cine: Cine) -> None:
        slices, frames = cine.pixels.shape[:2]
        numbers = [
            ("--base", self.base, slices),
            *(("--drop-slice", each, slices) for each in self.drop_slices),
        ]
        numbers += [("--ed-frame", self.ed_frame, frames), ("--es-frame", self.es_frame, frames)]
        for option, number, count in numbers:
            if number is not None and not 0 <= number < count:
                raise UsageError(f"{option} is {number}, and this visit's are numbered 0 to {count - 1}")
        if self.masks and self.base is not None:
            raise UsageError("a mask says itself where the base is: give --mask or --base")
        for path in self.masks:
            if not path.is_file():
                raise UsageError(f"{path} is not a file")

    @property
    def phases(self) -> Phases:
        frames: Phases = {}
        if self.ed_frame is not None:
            frames["ed"] = self.ed_frame
        if self.es_frame is not None:
            frames["es"] = self.es_frame
        return frames

    def added_to(self, earlier: Amendments) -> Amendments:
        joined = replace(
            earlier,
            base_slice=earlier.base_slice if self.base is None else self.base,
            dropped_slices=tuple(sorted({*earlier.dropped_slices, *self.drop_slices})),
            ed_frame=self.phases.get("ed", earlier.ed_frame),
            es_frame=self.phases.get("es", earlier.es_frame),
            impute=earlier.impute and self.impute,
        )
        if joined.ed_frame is not None and joined.ed_frame == joined.es_frame:
            raise UsageError(f"ED and ES can't both be frame {joined.ed_frame}")
        if joined.mask_file and joined.base_slice is not None:
            raise UsageError("this visit's mask says where the base is: edit the mask, or --undo it first")
        return joined


def whole(number: object, option: str) -> int:
    if isinstance(number, bool) or not isinstance(number, Integral):
        raise UsageError(f"{option} must be a whole number, not {number!r}")
    return int(number)


def with_request(proposal: Proposal, request: Request, scan: Scan, reviewer: str | None) -> Proposal:
    request.check(cine := short_axis_of(scan))
    amendments, masks, words = proposal.to_build_on(scan), None, request.in_words()
    if request.masks:
        amendments, masks, what = proposal.with_masks(amendments, request.masks, cine, request.phases)
        words.insert(0, what)
    history = proposal.history.followed_by(
        "correct", ", ".join(words), request.added_to(amendments), reviewer
    )
    return replace(proposal, history=history, new_masks=masks)


def with_undo(proposal: Proposal, last_only: bool, reviewer: str | None) -> Proposal:
    history = proposal.history
    if not (history.standing if last_only else history.in_force):
        raise UsageError(f"{proposal.name} has no correction to undo")
    if last_only:
        history = history.followed_by("undo last", f"undid: {history.standing[-1].what}", who=reviewer)
    else:
        history = history.followed_by("undo", "undid all corrections", who=reviewer)
    return replace(proposal, history=history)


def measure_again(before: Record, scan: Scan, proposal: Proposal, settings: Settings) -> list[str]:
    """Nothing is saved unless the corrected visit can be measured. Returns notes for the user."""
    from cohort.execution.measure_visit import measured  # Loads torch.

    store, method, timed = proposal.store, settings.provenance()["method"], Stopwatch()
    empty = Record(before.subject_id, before.visit, before.origin, method)
    record, derived = measured(empty, scan, proposal, settings, timed)
    if proposal.history.in_force and not record.has_values:
        raise UsageError(f"{before.name} is left as it was: so corrected, it fails with {record.reasons[0]}")
    is_other_method = method != store.about().get("method", method)
    if is_other_method and not before.correction:
        keep_uncorrected(store, before)
    proposal.save()
    keep(store, record, scan, derived, timed)
    if not is_other_method:
        return []
    return [
        f"Another release or other models measured the rest of {store.root}:"
        " `cohort run -o` on it measures all visits alike, and keeps the corrections"
    ]


def correct(
    out: PathLike,
    subject_id: str,
    visit: int | None = None,
    *,
    mask: PathLike | Sequence[PathLike] | None = None,
    base: int | None = None,
    drop_slice: int | Sequence[int] | None = None,
    ed_frame: int | None = None,
    es_frame: int | None = None,
    impute: bool = True,
    undo: bool = False,
    undo_last: bool = False,
    reviewer: str | None = None,
    models: PathLike | None = None,
) -> Corrected:
    """Add to a visit's corrections, measure it again, and bring the tables and ranges up to date.

    Slices and frames count from 0, as in the dashboard and in the exported files. With nothing to change,
    it only returns the history. If it raises `UsageError`, nothing was changed.

    Args:
        out: The output folder of a run.
        subject_id: The participant.
        visit: The visit's number, where the participant has more than one.
        mask: An edited mask as NIfTI or NRRD: all frames, ED and ES, or one frame. Or two files, ED and ES.
        base: The most basal slice of the LV at ED.
        drop_slice: A slice to leave out, or several.
        ed_frame: The frame of end-diastole.
        es_frame: The frame of end-systole.
        impute: False to add no synthetic slices to this visit.
        undo: Take back all corrections of the visit. They stay in its history.
        undo_last: Take back the latest step only.
        reviewer: The name for the history. By default, the login name.
        models: Where the weights of `run(models=...)` are now, if their folder has moved.

    Returns:
        The visit's record before and after, its history, and notes.
    """
    files = [mask] if isinstance(mask, str | os.PathLike) else list(mask or ())
    dropped = () if drop_slice is None else drop_slice if isinstance(drop_slice, Iterable) else [drop_slice]
    request = Request(
        masks=tuple(map(location, files)),
        base=None if base is None else whole(base, "base"),
        drop_slices=tuple(whole(each, "drop_slice") for each in dropped),
        ed_frame=None if ed_frame is None else whole(ed_frame, "ed_frame"),
        es_frame=None if es_frame is None else whole(es_frame, "es_frame"),
        impute=impute,
    )
    asks_for_change = bool(request.masks or request.in_words())
    if asks_for_change + undo + undo_last > 1:
        raise UsageError("--undo and --undo-last each stand alone: undo first, then correct")
    store = Store.open(out)
    if not (asks_for_change or undo or undo_last):
        record = one_visit(store, subject_id, visit)
        return Corrected(record, read_history(store, record.name), [], record)

    from cohort.api.stored_ranges import refresh
    from cohort.storage.tables.amend import check_tables, replace_rows

    with store.locked():
        before = one_visit(store, subject_id, visit)
        check_correctable(store, before)
        check_tables(store)
        scan = StoredVisit(store.zarr_path(before.name)).scan()
        proposal = Proposal(store, before.name, read_history(store, before.name))
        try:
            if asks_for_change:
                proposal = with_request(proposal, request, scan, reviewer)
            else:
                proposal = with_undo(proposal, undo_last, reviewer)
        except VisitError as error:
            raise UsageError(f"{before.name} is left as it was. {error}") from error
        if not proposal.history.in_force and restore_uncorrected(store, before):
            proposal.save()
            messages = []
        else:
            # On the CPU, where one visit is done before a GPU has started.
            settings = Settings.of(models, "cpu", last_run=store.about())
            messages = measure_again(before, scan, proposal, settings)
        after = one_visit(store, *before.identity)
        replace_rows(store, after)
        return Corrected(after, proposal.history, messages + refresh(store), before)


def check_correctable(store: Store, record: Record) -> None:
    if not record.stored or not store.zarr_path(record.name).exists():
        raise UsageError(f"{record.name} has no scans to correct: {'; '.join(record.reasons)}")
    if record.status == "ingested":
        raise UsageError(f"{record.name} isn't measured yet: `cohort run -o {store.root}` does that")


def corrections(out: PathLike) -> dict[str, History]:
    """The history of each visit that was ever corrected, by the visit's name.

    Args:
        out: The output folder of a run.
    """
    store = Store.open(out)
    return {name: read_history(store, name) for name in names_in(store.corrections, "")}
