"""Handing the networks' work to a GPU's worker. Only their images travel, straight from worker to worker."""

import os
import pickle
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from distributed import get_client, get_worker
from distributed.core import clean_exception
from distributed.utils import sync

from cohort.execution.cluster import GOES_ON
from cohort.execution.gpu_service import Request, label, networks_in, run_network, serve
from cohort.execution.gpus import nearest_gpu_workers
from cohort.execution.parcels import packed, unpacked
from cohort.kernels.segmentation.labelling import Labelling
from cohort.kernels.segmentation.scores import Crop
from cohort.pipeline.models import load_models
from cohort.pipeline.settings import Settings
from cohort.storage.errors import UsageError

TRIES = 3
RESTART_WAIT_S, POLL_S = 60.0, 0.5


@dataclass(frozen=True)
class GpuWorker:
    """shared_folder: its own scratch folder, if this worker can write there."""

    address: str
    shared_folder: Path | None

    def send(self, request: Request) -> dict[str, Any]:
        """What `Client.run` does, without the trip through the scheduler. The reply is Dask's."""
        worker, arguments = get_worker(), (packed(request, self.shared_folder),)
        call = worker.rpc(self.address).run
        reply = sync(worker.loop, call, function=pickle.dumps(serve), args=pickle.dumps(arguments))
        return cast(dict[str, Any], reply)


def choose_gpu_worker() -> GpuWorker:
    """Any of the nearest. One that is restarting is waited for."""
    deadline = time.monotonic() + RESTART_WAIT_S
    while not (folders := get_client().run_on_scheduler(nearest_gpu_workers, address=get_worker().address)):
        if time.monotonic() > deadline:
            raise UsageError(f"no GPU worker for {RESTART_WAIT_S:g} s; {GOES_ON}")
        time.sleep(POLL_S)
    address, folder = random.choice(list(folders.items()))
    return GpuWorker(address, Path(folder) if folder and os.access(folder, os.W_OK) else None)


class Offload:
    """`models` whose networks all run on a GPU's worker. `about` tells where and how the segmenter runs."""

    def __init__(self, settings: Settings, method: str) -> None:
        self.settings, self.method, self.about = settings, method, dict[str, str]()
        self.gpu_worker: GpuWorker | None = None
        # A copy of its own: the cached models must go on running here, for a later run without a GPU.
        self.models = load_models.__wrapped__(replace(settings, device="cpu"), method)
        for name, network in networks_in(self.models):
            network.elsewhere = partial(self.call, run_network, name)

    def label(self, crop: Crop, _local_segmenter: object) -> Labelling:
        """Stands in for `label_crop`."""
        # Pickle takes a turned view apart pixel by pixel.
        return cast(Labelling, self.call(label, replace(crop, pixels=np.ascontiguousarray(crop.pixels))))

    def call(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """A worker that dies meanwhile is replaced. What `work` itself raises is raised here."""
        for _ in range(TRIES):
            gpu_worker = self.gpu_worker = self.gpu_worker or choose_gpu_worker()
            try:
                reply = gpu_worker.send(Request(self.settings, self.method, work, arguments))
            except OSError as error:
                self.gpu_worker, fault = None, error
                time.sleep(POLL_S)  # For the scheduler to notice too.
                continue
            if reply["status"] == "OK":
                result, self.about = unpacked(reply["result"])
                return result
            _, raised, traceback = clean_exception(**reply)
            raise cast(Exception, raised).with_traceback(traceback)
        raise OSError(f"no GPU worker took the visit in {TRIES} tries: {fault}")


@lru_cache(maxsize=1)
def offload_of(settings: Settings, method: str) -> Offload:
    return Offload(settings, method)


def offload_for_visit(settings: Settings, method: str) -> Offload:
    """Each visit chooses its GPU afresh, which spreads the work as GPU workers come and go."""
    offload = offload_of(settings, method)
    offload.gpu_worker = None
    return offload
