"""The Dask graph: a task for each visit, a bounded number of them in flight."""

import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue

from distributed import Future, KilledWorker, get_worker

from cohort.execution.cluster import CPU, GOES_ON, GPU, Cluster, workers_of
from cohort.execution.gpus import gpu_index
from cohort.execution.jobs import Job
from cohort.kernels.values import Finding
from cohort.pipeline.settings import Settings
from cohort.storage.store.folder import Store
from cohort.storage.store.records import Status

IN_FLIGHT_PER_THREAD, LEAST_IN_FLIGHT = 4, 64
WATCH_EVERY_S, FIRST_WORKER_POLL_S = 2.0, 0.5
TIMED_OUT = 124


@dataclass(frozen=True)
class Context:
    """What every task of a run shares. `offload` sends the networks' work to the GPU workers."""

    store: Store
    settings: Settings
    timeout_s: float
    offload: bool = False


Task = Callable[[Job, Context], Status]


def measure_task(job: Job, context: Context) -> Status:
    from cohort.execution.measure_visit import measure_visit  # Here, so that only workers load torch.

    gpu = 0 if context.offload else gpu_index(get_worker(), context.settings.device)
    return measure_visit(job, context.store, context.settings, gpu, context.offload)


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


class Dispatcher:
    """Hands visits to the workers, and watches the cluster while it waits for them."""

    def __init__(self, cluster: Cluster, context: Context, task: Task) -> None:
        self.cluster, self.context, self.task = cluster, context, task
        self.in_flight: dict[Future[Status], Job] = {}
        self.ended: SimpleQueue[Future[Status]] = SimpleQueue()
        while not cluster.has_workers():
            time.sleep(FIRST_WORKER_POLL_S)
        self.fit_to_workers()

    def fit_to_workers(self) -> None:
        """Workers come and go, and with them the room for visits and the GPUs."""
        workers = workers_of(self.cluster.client).values()
        self.room = max(LEAST_IN_FLIGHT, IN_FLIGHT_PER_THREAD * sum(each["nthreads"] for each in workers))
        labels = {label for each in workers for label in each["resources"]}
        if self.context.settings.device != "cpu" and labels.issuperset(GPU | CPU):
            self.context = replace(self.context, offload=True)
        self.next_watch = time.monotonic() + WATCH_EVERY_S

    def submit(self, job: Job) -> None:
        # Bound in a partial, the arguments are hidden from Dask, which would search them for tasks.
        call = partial(guarded, self.task, job, self.context)
        label = CPU if self.context.offload else None
        future = self.cluster.client.submit(call, key=f"visit-{uuid.uuid4().hex}", resources=label)
        self.in_flight[future] = job
        future.add_done_callback(self.ended.put)

    def watch(self) -> None:
        """Raises once waiting is in vain."""
        if time.monotonic() >= self.next_watch:
            self.cluster.has_workers()
            self.fit_to_workers()

    def next_ended(self) -> Future[Status]:
        while True:
            self.watch()
            with suppress(Empty):
                return self.ended.get(timeout=WATCH_EVERY_S)

    def status_from(self, future: Future[Status]) -> Status:
        """If the worker that held the status has gone since, Dask waits for another to do the visit again."""
        while future.status != "error":
            with suppress(TimeoutError):
                return future.result(WATCH_EVERY_S)
            self.watch()
        return future.result()  # Raises the task's own error, which may be a TimeoutError too.

    def next_result(self) -> tuple[Job, Status | None]:
        """The next visit to end. It has no status if its worker died."""
        future = self.next_ended()
        job = self.in_flight.pop(future)
        try:
            return job, self.status_from(future)
        except KilledWorker:
            return job, None
        except CancelledError as error:
            raise ConnectionError(f"the Dask scheduler has gone, or dropped our visits; {GOES_ON}") from error
        finally:
            future.release()


def run_jobs(
    cluster: Cluster, jobs: Sequence[Job], context: Context, task: Task = measure_task
) -> Iterator[Status]:
    """Yield each visit's status as it ends."""
    dispatcher, waiting, suspects = Dispatcher(cluster, context, task), iter(jobs), []
    for _ in jobs:
        for job in islice(waiting, max(0, dispatcher.room - len(dispatcher.in_flight))):
            dispatcher.submit(job)
        job, status = dispatcher.next_result()
        if status:
            yield status
        else:
            suspects.append(job)

    # A dying worker takes its queue with it. Only a visit that kills one by itself is to blame.
    for job in suspects:
        dispatcher.submit(job)
        _, status = dispatcher.next_result()
        yield status or record_death(job, context)


def record_death(job: Job, context: Context) -> Status:
    message = f"run alone, it still crashed, ran out of memory or took over {context.timeout_s:g} s"
    record = replace(job.record, findings=[Finding("worker died", message, "failure")], retry=True)
    context.store.write_record(record.keeping_scans_of(context.store.read_record(record.name)))
    return "failed"
