"""What decides a result: the release, the weights and the settings; and where to work."""

import hashlib
import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohort.storage.errors import UsageError
from cohort.storage.files import PathLike, location

if TYPE_CHECKING:
    from cohort.storage.given_masks import GivenMasks

SHIPPED = Path(__file__).parent / "weights"
MODELS = ("locator", "segmenter", "coverage", "imputer", "shape", "quality")
DEVICES = ("auto", "cpu", "cuda")
PRECISIONS = ("auto", "float32", "bfloat16")
EVALUATION_PARTS = ("segmentation", "completion", "mesh", "quality")
VISIT_TIMEOUT_S = 300.0


def check_choice(what: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{what} is {value!r}; choose from {', '.join(choices)}")


def weights_path(models: Path | None, model: str) -> Path:
    """A model that the folder doesn't hold is taken from the package."""
    name = f"{model}.safetensors"
    return models / name if models and (models / name).is_file() else SHIPPED / name


@dataclass(frozen=True)
class Settings:
    models: Path | None = None
    device: str = "auto"
    precision: str = "auto"
    impute: bool = True
    masks: "GivenMasks | None" = None

    @classmethod
    def of(
        cls,
        models: PathLike | None = None,
        device: str = "auto",
        precision: str = "auto",
        impute: bool = True,
        masks: PathLike | None = None,
        mask_labels: str | None = None,
    ) -> "Settings":
        from cohort.storage.given_masks import GivenMasks

        if mask_labels and not masks:
            raise UsageError("--mask-labels goes with --masks")
        given = GivenMasks.of(location(masks), mask_labels) if masks else None
        return cls(location(models) if models else None, device, precision, impute, given)

    def __post_init__(self) -> None:
        check_choice("device", self.device, DEVICES)
        check_choice("precision", self.precision, PRECISIONS)
        if self.models and not any((self.models / f"{model}.safetensors").is_file() for model in MODELS):
            raise UsageError(f"{self.models} holds none of {', '.join(f'{m}.safetensors' for m in MODELS)}")

    def provenance(self) -> dict[str, Any]:
        """`method` is a hash of the rest: results that differ in it never share a table."""
        hashes = {
            model: hashlib.sha256(weights_path(self.models, model).read_bytes()).hexdigest()
            for model in MODELS
        }
        about = {
            "version": version("cmr-cohort"),
            "weights_sha256": hashes,
            "settings": {
                "precision": self.precision,
                "impute": self.impute,
                "given_mask_labels": self.masks and self.masks.numbers,
            },
        }
        return about | {"method": hashlib.sha256(json.dumps(about).encode()).hexdigest()[:16]}


@dataclass(frozen=True)
class Compute:
    """Where the visits run. With `slurm_jobs`, `workers` counts those of each job."""

    workers: int | None = None
    scheduler: str | None = None
    slurm_jobs: int | None = None
    visit_timeout_s: float = VISIT_TIMEOUT_S

    def __post_init__(self) -> None:
        if any(
            count is not None and not count > 0
            for count in (self.workers, self.slurm_jobs, self.visit_timeout_s)
        ):
            raise UsageError("workers, Slurm jobs and the time allowed for a visit must be above 0")
        if self.scheduler and (self.workers or self.slurm_jobs):
            raise UsageError("--scheduler takes the workers that it has: leave out --workers and --slurm")
