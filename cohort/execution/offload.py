"""Lending the segmenter's work to GPU workers. Only the heart's crop travels, from worker to worker."""

import random
import time
import uuid
from concurrent.futures import CancelledError
from typing import cast

from distributed import KilledWorker, get_client

from cohort.execution.cluster import GPU, workers_with
from cohort.execution.gpus import gpu_index
from cohort.kernels.segmentation.labelling import Crop, Labelling, label_crop
from cohort.pipeline.models import load_models
from cohort.pipeline.settings import Settings

TRIES, RESTART_S = 5, 5.0


def on_gpu(crop: Crop, settings: Settings, method: str) -> tuple[Labelling, dict[str, str]]:
    segmenter = load_models(settings, method, gpu_index(settings.device)).segmenter
    return label_crop(crop, segmenter), segmenter.about


class Offload:
    """Stands in for `label_crop`. Afterwards, `about` tells where and how the network ran."""

    def __init__(self, settings: Settings, method: str) -> None:
        self.settings, self.method, self.about = settings, method, dict[str, str]()

    def __call__(self, crop: Crop, _local_segmenter: object) -> Labelling:
        client = get_client()
        for _ in range(TRIES):
            if not (gpus := workers_with(client, GPU)):
                time.sleep(RESTART_S)
                continue
            try:
                sent = client.scatter(crop, workers=[random.choice(gpus)], direct=True, hash=False)
                key = f"segment-{uuid.uuid4().hex}"
                future = client.submit(on_gpu, sent, self.settings, self.method, key=key, resources=GPU)
                labelling, self.about = client.gather(future, direct=True)
            except (CancelledError, KilledWorker, OSError):
                continue
            return cast(Labelling, labelling)
        raise OSError("no GPU worker stayed up long enough to segment it")
