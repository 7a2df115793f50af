"""The Dask graph: a task for each visit, a bounded number of them in flight."""

import os
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from queue import SimpleQueue

from distributed import Client, Future, KilledWorker, get_worker

from cohort.execution.cluster import CPU, GPU, workers_with
from cohort.execution.jobs import Job
from cohort.kernels.values import Finding
from cohort.pipeline.settings import Settings
from cohort.storage.store.folder import Store
from cohort.storage.store.records import Status

IN_FLIGHT_PER_THREAD, LEAST_IN_FLIGHT = 4, 64
RECOUNT_EVERY = 32
TIMED_OUT = 124


@dataclass(frozen=True)
class Context:
    """What every task of a run shares. `offload` sends the segmenter's work to the GPU workers."""

    store: Store
    settings: Settings
    timeout_s: float
    offload: bool = False


Task = Callable[[Job, Context], Status]


def measure_task(job: Job, context: Context) -> Status:
    from cohort.execution.measure_visit import measure_visit  # Here, so that only workers load torch.

    name = get_worker().name
    return measure_visit(
        job, context.store, context.settings, name if isinstance(name, int) else 0, context.offload
    )


def ingest_task(job: Job, context: Context) -> Status:
    from cohort.execution.visit_storage import ingest_visit

    return ingest_visit(job, context.store)


def guarded(task: Task, job: Job, context: Context) -> Status:
    """A thread can't be stopped, so a visit that hangs ends its worker, and the nanny starts another."""
    watchdog = threading.Timer(context.timeout_s, os._exit, [TIMED_OUT])
    watchdog.start()
    try:
        return task(job, context)
    finally:
        watchdog.cancel()


def run_jobs(
    client: Client, jobs: Sequence[Job], context: Context, task: Task = measure_task
) -> Iterator[Status]:
    """Yield each visit's status as it ends."""
    if context.settings.device != "cpu" and workers_with(client, GPU) and workers_with(client, CPU):
        context = replace(context, offload=True)
    ended: SimpleQueue[tuple[Job, Future[Status]]] = SimpleQueue()

    def submit(job: Job) -> "Future[Status]":
        # Bound in a partial, the arguments are hidden from Dask, which would search them for tasks.
        call, resources = partial(guarded, task, job, context), CPU if context.offload else None
        future: Future[Status] = client.submit(call, key=f"visit-{uuid.uuid4().hex}", resources=resources)
        return future

    waiting, in_flight, suspects = iter(jobs), set[Future[Status]](), []
    for done in range(len(jobs)):
        if done % RECOUNT_EVERY == 0:
            room = max(LEAST_IN_FLIGHT, IN_FLIGHT_PER_THREAD * sum(client.nthreads().values()))
        for job in islice(waiting, max(0, room - len(in_flight))):
            in_flight.add(future := submit(job))
            future.add_done_callback(lambda future, job=job: ended.put((job, future)))
        job, future = ended.get()
        in_flight.remove(future)
        try:
            yield future.result()
        except KilledWorker:
            suspects.append(job)
        future.release()

    # A dying worker takes its queue with it. Only a visit that kills one by itself is to blame.
    for job in suspects:
        yield alone(job, submit, context)


def alone(job: Job, submit: Callable[[Job], "Future[Status]"], context: Context) -> Status:
    try:
        return submit(job).result()
    except KilledWorker:
        message = f"run alone, it still crashed, ran out of memory or took over {context.timeout_s:g} s"
        record, store = (
            replace(job.record, findings=[Finding("worker died", message, "failure")], retry=True),
            context.store,
        )
        store.write_record(record.keeping_scans_of(store.read_record(record.name)))
        return "failed"
