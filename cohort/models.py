"""Loading the networks, once for each worker."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from safetensors import SafetensorError

from cohort.devices import choose_device
from cohort.kernels.runtime import Runner, fastest_precision
from cohort.kernels.weights import Trained
from cohort.method import Settings
from cohort.storage.errors import UsageError


@dataclass(frozen=True)
class Models:
    locator: Runner
    segmenter: Runner
    device: str
    precision: str


def read_weights(path: Path) -> Trained:
    try:
        return Trained.from_bytes(path.read_bytes())
    except (SafetensorError, KeyError, TypeError, RuntimeError) as error:
        raise UsageError(f"{path} is not a weights file from `cohort train`: {error}") from error


@lru_cache(maxsize=1)
def load_models(settings: Settings, method: str, worker_index: int = 0) -> Models:
    """`method` is what the client expects; a worker that would compute anything else refuses."""
    if settings.provenance()["method"] != method:
        raise UsageError("a worker has another release of cohort, or other weights, than this machine")
    device = choose_device(settings.device, worker_index)
    precision = fastest_precision(device) if settings.precision == "auto" else settings.precision
    locator, segmenter = (
        read_weights(settings.weights_path(model)).network for model in ("locator", "segmenter")
    )
    # The locator is cheap, and in float32 every machine frames the heart alike.
    return Models(
        Runner(locator, device, "float32"), Runner(segmenter, device, precision), device.type, precision
    )
