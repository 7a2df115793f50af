"""Loading the networks, once for each worker."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from safetensors import SafetensorError

from cohort.kernels.completion.coverage import load_coverage
from cohort.kernels.completion.impute import Cascade
from cohort.kernels.completion.shortfall import CoverageModel
from cohort.kernels.long_axis.network import LongAxisModel
from cohort.kernels.networks.runtime import Runner, fastest_precision
from cohort.kernels.networks.weights import Weights
from cohort.kernels.quality.judge import Judge
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.shape.fit import ShapeKit
from cohort.pipeline.devices import choose_device, loading_onto
from cohort.pipeline.model_files import MODELS, weights_path
from cohort.pipeline.settings import Settings
from cohort.storage.errors import UsageError


@dataclass(frozen=True)
class Models:
    locator: Runner
    segmenter: Segmenter
    coverage: CoverageModel
    cascade: Cascade
    shape: ShapeKit
    judge: Judge
    long_axis: LongAxisModel


def read_weights(path: Path) -> Weights:
    try:
        return Weights.from_bytes(path.read_bytes())
    except (SafetensorError, KeyError) as error:
        raise UsageError(f"{path} is not a weights file from `cohort train`: {error}") from error


@lru_cache(maxsize=2)
def load_models(settings: Settings, method: str, gpu_index: int = 0) -> Models:
    """`method` is what the client expects; a worker that would compute anything else refuses."""
    if settings.provenance()["method"] != method:
        raise UsageError("a worker has another release of cohort, or other weights, than this machine")
    device = choose_device(settings.device, gpu_index)
    precision = fastest_precision(device) if settings.precision == "auto" else settings.precision
    if precision == "int8" and device.type != "cpu":
        raise UsageError("--precision int8 is for CPUs: give --device cpu, or --precision auto")
    weights = {model: read_weights(weights_path(settings.models, model)) for model in MODELS}
    try:
        with loading_onto(device):
            return Models(
                # The small networks are cheap, and in float32 every machine decides alike.
                locator=Runner(weights["locator"].unet(), device, "float32"),
                segmenter=Segmenter.from_weights(weights["segmenter"], device, precision),
                coverage=load_coverage(weights["coverage"], device),
                cascade=Cascade.from_weights(weights["imputer"], device),
                shape=ShapeKit.from_weights(weights["shape"]),
                judge=Judge.from_weights(weights["quality"]),
                long_axis=LongAxisModel.from_weights(weights["long_axis"], device, precision),
            )
    except (KeyError, TypeError, RuntimeError) as error:
        folder = settings.models or "the installed package"
        raise UsageError(f"a file in {folder} is not the model that it is named for: {error}") from error
