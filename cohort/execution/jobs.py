"""Deciding which visits a run must measure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cohort.storage.files import location
from cohort.storage.inputs.given_masks import GivenMasks
from cohort.storage.inputs.sources import NO_SHORT_AXIS, NOT_INGESTED, Source
from cohort.storage.store.folder import Store
from cohort.storage.store.records import Record


@dataclass(frozen=True)
class Job:
    """`record` is the visit's, still empty. Without a source, the scans come from the visit's Zarr.

    stored_from: where the visit's stored scans came from, if that is another place than the source.
    """

    record: Record
    source: Source | None
    stored_from: str | None = None


def job_for(source: Source, earlier: Record | None, method: str) -> Job:
    if not earlier or not earlier.stored:
        return Job(Record(source.subject_id, source.visit, source.origin(), method), source)
    if source.fault and source.fault[0] in (NO_SHORT_AXIS, NOT_INGESTED):
        short_axis = location(earlier.origin.location)
        if source.layout != "archive" or not short_axis.is_file():
            return from_zarr(earlier, method)
        source = replace(source, paths=(short_axis,), long_axes=source.paths, fault=None)
    origin = source.origin()
    elsewhere = earlier.origin.location if earlier.origin.location != origin.location else None
    job = Job(Record(source.subject_id, source.visit, origin, method), source, elsewhere)
    has_more = earlier.origin.long_axis_fingerprint and not origin.long_axis_fingerprint
    use_stored = is_unchanged(job, earlier) and (earlier.status == "ingested" or has_more)
    return from_zarr(earlier, method) if use_stored else job


def from_zarr(earlier: Record, method: str) -> Job:
    return Job(Record(earlier.subject_id, earlier.visit, earlier.origin, method, stored=True), None)


def is_unchanged(job: Job, earlier: Record) -> bool:
    """Long-axis views that aren't given again are no change."""
    new, old = job.record.origin, earlier.origin
    return new.fingerprint == old.fingerprint != "" and new.long_axis_fingerprint in (
        "",
        old.long_axis_fingerprint,
    )


def candidates(sources: Sequence[Source], store: Store, method: str) -> Iterator[tuple[Job, Record | None]]:
    """A job for each visit given or stored, with what is known of it."""
    withdrawn = store.withdrawn()
    waiting = {source.name: source for source in sources if source.subject_id not in withdrawn}
    for record in store.records():
        if source := waiting.pop(record.name, None):
            yield job_for(source, record, method), record
        elif record.stored:
            yield from_zarr(record, method), record
    yield from ((job_for(source, None, method), None) for source in waiting.values())


def plan_jobs(
    sources: Sequence[Source], store: Store, method: str, masks: GivenMasks | None = None
) -> list[Job]:
    """New and changed visits, and those of earlier runs that other models or settings measured."""
    jobs = []
    for job, earlier in candidates(sources, store, method):
        given = masks.fingerprint(job.record.name) if masks else ""
        is_same = (
            earlier
            and is_unchanged(job, earlier)
            and (earlier.method, earlier.masks_fingerprint) == (method, given)
        )
        if not earlier or not is_same or earlier.retry:
            jobs.append(replace(job, record=replace(job.record, masks_fingerprint=given)))
    return jobs


def plan_ingest(sources: Sequence[Source], store: Store) -> list[Job]:
    """Visits whose scans the store lacks, or holds as they were before their input changed."""
    return [
        job
        for job, earlier in candidates(sources, store, method="")
        if not earlier or not is_unchanged(job, earlier) or (earlier.retry and not earlier.stored)
    ]
