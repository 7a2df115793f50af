"""Deciding which visits a run must measure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cohort.storage.discovery import contested
from cohort.storage.records import Origin, Record
from cohort.storage.sources import Source
from cohort.storage.store import Store


@dataclass(frozen=True)
class Job:
    """`record` is the visit's, still empty. Without a source, the scans come from the visit's Zarr."""

    record: Record
    source: Source | None


def job_for(source: Source, earlier: Record | None, method: str) -> Job | None:
    """None where the earlier result still holds."""
    origin = Origin(source.location, *source.fingerprint())
    if earlier and earlier.stored and earlier.origin.location != origin.location and not source.fault:
        # A copy or a move keeps its size. Anything else under the same name is someone else's scan.
        rival = Path(earlier.origin.location)
        if earlier.origin.size_bytes != origin.size_bytes and rival.exists():
            source = contested(source, [earlier.origin.location])
    if source.fault and earlier and earlier.stored:
        # The stored scans stay as they are, and are measured again once the fault is mended.
        origin = replace(earlier.origin, fingerprint="")
        return Job(Record(source.subject_id, source.visit, origin, method, stored=True), source)
    is_unchanged = earlier and origin.fingerprint and earlier.origin.fingerprint == origin.fingerprint
    if earlier and is_unchanged and earlier.method == method and not earlier.retry:
        return None
    return Job(Record(source.subject_id, source.visit, origin, method), source)


def plan_jobs(sources: Sequence[Source], store: Store, method: str) -> list[Job]:
    """New and changed visits, and those of earlier runs that other models or settings measured."""
    waiting, jobs = {source.name: source for source in sources}, []
    for record in store.records():
        if source := waiting.pop(record.name, None):
            jobs.append(job_for(source, record, method))
        elif record.stored and record.origin.fingerprint and (record.method != method or record.retry):
            jobs.append(
                Job(Record(record.subject_id, record.visit, record.origin, method, stored=True), None)
            )
    jobs += [job_for(source, None, method) for source in waiting.values()]
    return [job for job in jobs if job]
