"""Lending the segmenter's work to GPU workers. Only the heart's crop travels, from worker to worker."""

import random
import time
import uuid
from concurrent.futures import CancelledError

from distributed import KilledWorker, get_client

from cohort.execution.cluster import GPU, workers_with
from cohort.kernels.segmentation.segment import Crop, label_crop
from cohort.kernels.values import Array
from cohort.pipeline.models import load_models
from cohort.pipeline.settings import Settings

TRIES, RESTART_S = 5, 5.0


def on_gpu(crop: Crop, settings: Settings, method: str) -> tuple[Array, Array, dict[str, str]]:
    segmenter = load_models(settings, method).segmenter
    return *label_crop(crop, segmenter), segmenter.about


class Offload:
    """Stands in for `label_crop`. Afterwards, `about` tells where and how the network ran."""

    def __init__(self, settings: Settings, method: str) -> None:
        self.settings, self.method, self.about = settings, method, dict[str, str]()

    def __call__(self, crop: Crop, _local_segmenter: object) -> tuple[Array, Array]:
        client = get_client()
        for _ in range(TRIES):
            if not (gpus := workers_with(client, GPU)):
                time.sleep(RESTART_S)
                continue
            try:
                sent = client.scatter(crop, workers=[random.choice(gpus)], direct=True, hash=False)
                key = f"segment-{uuid.uuid4().hex}"
                future = client.submit(on_gpu, sent, self.settings, self.method, key=key, resources=GPU)
                labels, uncertainty, self.about = client.gather(future, direct=True)
            except (CancelledError, KilledWorker, OSError):
                continue
            return labels, uncertainty
        raise OSError("no GPU worker stayed up long enough to segment it")
