"""Everything that decides a result but the scan: the release, the weights and the settings."""

import hashlib
import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cohort.storage.errors import UsageError

SHIPPED = Path(__file__).parent / "weights"
MODELS = ("locator", "segmenter")
DEVICES = ("auto", "cpu", "cuda")
PRECISIONS = ("auto", "float32", "bfloat16")


def check_choice(what: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{what} is {value!r}; choose from {', '.join(choices)}")


@dataclass(frozen=True)
class Settings:
    """A model that `models` doesn't hold is taken from the package."""

    models: Path | None = None
    device: str = "auto"
    precision: str = "auto"

    def __post_init__(self) -> None:
        check_choice("device", self.device, DEVICES)
        check_choice("precision", self.precision, PRECISIONS)
        if self.models and all(self.weights_path(model).parent == SHIPPED != self.models for model in MODELS):
            raise UsageError(f"{self.models} holds none of {', '.join(f'{m}.safetensors' for m in MODELS)}")

    def weights_path(self, model: str) -> Path:
        name = f"{model}.safetensors"
        return self.models / name if self.models and (self.models / name).is_file() else SHIPPED / name

    def provenance(self) -> dict[str, Any]:
        """`method` is a hash of the rest: results that differ in it never share a table."""
        hashes = {
            model: hashlib.sha256(self.weights_path(model).read_bytes()).hexdigest() for model in MODELS
        }
        about = {
            "version": version("cmr-cohort"),
            "weights_sha256": hashes,
            "settings": {"precision": self.precision},
        }
        return about | {"method": hashlib.sha256(json.dumps(about).encode()).hexdigest()[:16]}
