"""Deciding which visits a run must measure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cohort.storage.discovery import contested
from cohort.storage.files import location
from cohort.storage.given_masks import GivenMasks
from cohort.storage.records import Origin, Record
from cohort.storage.sources import Source
from cohort.storage.store import Store


@dataclass(frozen=True)
class Job:
    """`record` is the visit's, still empty. Without a source, the scans come from the visit's Zarr."""

    record: Record
    source: Source | None


def job_for(source: Source, earlier: Record | None, method: str) -> Job:
    origin = Origin(source.location, *source.fingerprint())
    if earlier and earlier.stored and earlier.origin.location != origin.location and not source.fault:
        # A copy or a move keeps its size. Anything else under the same name is someone else's scan.
        is_rival = earlier.origin.size_bytes != origin.size_bytes and source.layout != "zarr"
        if is_rival and location(earlier.origin.location).exists():
            source = contested(source, [earlier.origin.location])
    if source.fault and earlier and earlier.stored:
        # The stored scans stay as they are, and are measured again once the fault is mended.
        return Job(
            Record(
                source.subject_id, source.visit, replace(earlier.origin, fingerprint=""), method, stored=True
            ),
            source,
        )
    job = Job(Record(source.subject_id, source.visit, origin, method), source)
    return (
        from_zarr(earlier, method)
        if earlier and earlier.status == "ingested" and is_unchanged(job, earlier)
        else job
    )


def from_zarr(earlier: Record, method: str) -> Job:
    return Job(Record(earlier.subject_id, earlier.visit, earlier.origin, method, stored=True), None)


def is_unchanged(job: Job, earlier: Record) -> bool:
    return job.record.origin.fingerprint == earlier.origin.fingerprint != ""


def candidates(sources: Sequence[Source], store: Store, method: str) -> Iterator[tuple[Job, Record | None]]:
    """A job for each visit given or stored, with what is known of it."""
    withdrawn = store.withdrawn()
    waiting = {source.name: source for source in sources if source.subject_id not in withdrawn}
    for record in store.records():
        if source := waiting.pop(record.name, None):
            yield job_for(source, record, method), record
        elif record.stored and record.origin.fingerprint:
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
