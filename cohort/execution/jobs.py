"""Deciding which visits a run must measure, and where their scans come from.

1. Every visit that is given or stored is a candidate, unless it was withdrawn (`candidates`).
2. Its scans come from the input, unless that holds less than the visit's Zarr does (`job_for`).
3. It is skipped if its input, the method and its corrections are those of its record (`is_done`).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cohort.storage.files import location, names_in
from cohort.storage.inputs.sources import NO_SHORT_AXIS, NOT_INGESTED, Source
from cohort.storage.own_files import is_exported
from cohort.storage.store.corrections import History, read_history
from cohort.storage.store.folder import Store
from cohort.storage.store.origin import Origin
from cohort.storage.store.records import Record
from cohort.storage.store.withdrawals import is_withdrawn

# The readers of masks are slow to import, and a run starts its workers only after this module.
if TYPE_CHECKING:
    from cohort.storage.inputs.given_masks import GivenMask, GivenMasks


@dataclass(frozen=True)
class Job:
    """`record` is the visit's, still empty. Without a source, the scans come from the visit's Zarr.

    stored_from: where the visit's stored scans came from, if that is another place than the source.
    keeps_views: whether the stored long-axis views stay, because the source has none.
    given_mask: the files of `run --masks` that have yet to become a correction of the visit.
    """

    record: Record
    source: Source | None
    stored_from: str | None = None
    keeps_views: bool = False
    given_mask: GivenMask | None = None


def from_input(source: Source, method: str) -> Job:
    return Job(Record(source.subject_id, source.visit, source.origin(), method), source)


def from_zarr(earlier: Record, method: str) -> Job:
    return Job(Record(earlier.subject_id, earlier.visit, earlier.origin, method, stored=True), None)


def is_same_input(new: Origin, old: Origin) -> bool:
    """Long-axis views that aren't given again are no change. An input that can't be listed is never the same."""
    has_same_stack = bool(new.fingerprint) and new.fingerprint == old.fingerprint
    has_new_views = new.long_axis_fingerprint not in ("", old.long_axis_fingerprint)
    return has_same_stack and not has_new_views


def lacks_short_axis(source: Source) -> bool:
    return not source.paths or (source.fault is not None and source.fault[0] in (NO_SHORT_AXIS, NOT_INGESTED))


def job_for(source: Source, earlier: Record | None, method: str) -> Job:
    """Stored scans are never replaced by less than they hold."""
    if not earlier or not earlier.stored:
        return from_input(source, method)

    has_moved = source.location != earlier.origin.location
    if has_moved and source.layout == "nifti" and is_exported(location(source.location)):
        return from_zarr(earlier, method)  # Our own export, which lacks the headers' facts.

    if lacks_short_axis(source) and earlier.origin.has_short_axis:
        stack = location(earlier.origin.location)
        if source.layout != "archive" or not stack.is_file():
            return from_zarr(earlier, method)
        # Long-axis views that arrive later join the archive that the stack came from.
        source = replace(source, paths=(stack,), long_axes=source.long_axes or source.paths, fault=None)
        has_moved = False

    job = from_input(source, method)
    new, old = job.record.origin, earlier.origin
    lacks_stored_views = bool(old.long_axis_fingerprint) and not new.long_axis_fingerprint
    if is_same_input(new, old) and (earlier.status == "ingested" or lacks_stored_views):
        return from_zarr(earlier, method)
    if lacks_stored_views:
        origin = replace(new, long_axis_fingerprint=old.long_axis_fingerprint)
        job = replace(job, record=replace(job.record, origin=origin), keeps_views=True)
    return replace(job, stored_from=old.location) if has_moved else job


def candidates(sources: Sequence[Source], store: Store, method: str) -> Iterator[tuple[Job, Record | None]]:
    """A job for each visit given or stored, with its earlier record."""
    withdrawn = store.withdrawn()
    waiting = {
        each.name: each for each in sources if not is_withdrawn(each.subject_id, each.visit, withdrawn)
    }
    for record in store.records(with_values=False):
        if source := waiting.pop(record.name, None):
            yield job_for(source, record, method), record
        elif record.stored:
            yield from_zarr(record, method), record
    yield from ((from_input(source, method), None) for source in waiting.values())


def is_done(job: Job, earlier: Record | None, history: History) -> bool:
    """Whether measuring again would give the earlier record."""
    return (
        earlier is not None
        and not earlier.retry
        and is_same_input(job.record.origin, earlier.origin)
        and earlier.method == job.record.method
        and earlier.correction == history.id
        and job.given_mask is None
    )


def new_mask(given: GivenMask | None, earlier: Record | None, history: History) -> GivenMask | None:
    """The visit's files of `run --masks`, less those taken in before and those that are only our own, exported."""
    if given is None:
        return None
    taken_in = history.in_force.given_files if history.in_force else ()
    known = {view for view, fingerprint in given.fingerprints.items() if fingerprint in taken_in}
    return given.without(known | (given.untouched_exports() if earlier and earlier.has_values else set()))


def plan_jobs(
    sources: Sequence[Source], store: Store, method: str, masks: GivenMasks | None = None
) -> list[Job]:
    """New and changed visits, and those that other models, settings or corrections measured."""
    jobs, corrected = [], set(names_in(store.corrections, ""))
    given_masks = masks.by_visit() if masks else {}
    for job, earlier in candidates(sources, store, method):
        name = job.record.name
        history = read_history(store, name) if name in corrected else History()
        if given_mask := new_mask(given_masks.get(name), earlier, history):
            job = replace(job, given_mask=given_mask)
        if not is_done(job, earlier, history):
            jobs.append(job)
    return jobs


def is_ingested(job: Job, earlier: Record | None) -> bool:
    """Whether the store holds these scans, or knows that they can never be read."""
    if earlier is None or not is_same_input(job.record.origin, earlier.origin):
        return False
    return earlier.stored or not earlier.retry


def plan_ingest(sources: Sequence[Source], store: Store) -> list[Job]:
    """Visits whose scans the store lacks, or holds as they were before their input changed."""
    return [job for job, earlier in candidates(sources, store, method="") if not is_ingested(job, earlier)]
