"""What decides a result: the release, the weights and the settings."""

import hashlib
import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohort.pipeline.model_files import MODELS, weights_path
from cohort.storage.errors import UsageError, check_choice
from cohort.storage.files import PathLike, location

if TYPE_CHECKING:
    from cohort.storage.inputs.given_masks import GivenMasks

DEVICES = ("auto", "cpu", "cuda")
PRECISIONS = ("auto", "float32", "bfloat16")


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
        from cohort.storage.inputs.given_masks import GivenMasks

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
