"""The Dask graph: a task for each visit, a bounded number of them in flight."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from distributed import Client, Future, KilledWorker, as_completed, get_worker

from cohort.jobs import Job
from cohort.method import Settings
from cohort.storage.records import Status
from cohort.storage.store import Store

MOST_IN_FLIGHT = 2048
CRASH = "worker died: the visit ended its worker even when run alone, perhaps for lack of memory"

Task = Callable[[Job, Store, Settings], Status]


def on_worker(job: Job, store: Store, settings: Settings) -> Status:
    from cohort.task import measure_visit  # Here, so that only workers load torch.

    name = get_worker().name
    return measure_visit(job, store, settings, name if isinstance(name, int) else 0)


def run_jobs(
    client: Client, jobs: Sequence[Job], store: Store, settings: Settings, task: Task = on_worker
) -> Iterator[Status]:
    """Yield each visit's status as it ends."""
    in_flight: dict[Future[Status], Job] = {}

    def submit(job: Job) -> "Future[Status]":
        # Bound in a partial, the arguments are hidden from Dask, which would search them for tasks.
        future = client.submit(partial(task, job, store, settings), key=f"visit-{uuid.uuid4().hex}")
        in_flight[future] = job
        return future

    waiting, suspects = iter(jobs), []
    finishing = as_completed(
        map(submit, islice(waiting, MOST_IN_FLIGHT)), loop=client.loop, with_results=True, raise_errors=False
    )
    for future, outcome in finishing:
        job = in_flight.pop(future)
        finishing.update(map(submit, islice(waiting, 1)))
        if future.status == "finished":
            yield outcome
        elif isinstance(future.exception(), KilledWorker):
            suspects.append(job)
        else:
            yield future.result()

    # A dying worker takes its queue with it. Only a visit that kills one by itself is to blame.
    for job in suspects:
        try:
            yield submit(job).result()
        except KilledWorker:
            store.write_record(replace(job.record, reasons=[CRASH], retry=True))
            yield "failed"
