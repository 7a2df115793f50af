"""What decides a result: the release, the weights and the settings."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohort.pipeline.model_files import MODELS, weights_path
from cohort.storage.errors import UsageError, check_choice
from cohort.storage.files import PathLike, location
from cohort.storage.store.format_version import had_own_weights

if TYPE_CHECKING:
    from cohort.storage.inputs.given_masks import GivenMasks

DEVICES = ("auto", "cpu", "cuda")
PRECISIONS = ("auto", "float32", "bfloat16", "int8")
ED_RULES = ("largest", "first")
SHIPPED = "shipped"


def models_of(last_run: Mapping[str, Any]) -> Path | None:
    """The folder of weights that the last run was given. Going back to ours would measure every visit again."""
    folder = last_run.get("models_folder")
    is_lost = not location(folder).exists() if folder else had_own_weights(last_run)
    if is_lost:
        raise UsageError(
            f"the last run used --models {folder or 'DIR'}: say where those weights are now,"
            f" or give --models {SHIPPED} to measure with the package's own"
        )
    return location(folder) if folder else None


@dataclass(frozen=True)
class Settings:
    models: Path | None = None
    device: str = "auto"
    precision: str = "auto"
    impute: bool = True
    masks: "GivenMasks | None" = None
    ed: str = "largest"

    @classmethod
    def of(
        cls,
        models: PathLike | None = None,
        device: str = "auto",
        precision: str | None = None,
        impute: bool | None = None,
        masks: PathLike | None = None,
        mask_labels: str | None = None,
        ed: str | None = None,
        last_run: Mapping[str, Any] | None = None,
    ) -> "Settings":
        """`models`, `precision`, `impute` and `ed`, where left out, stay as in the provenance of `last_run`."""
        if mask_labels and not masks:
            raise UsageError("--mask-labels goes with --masks")
        given = None
        if masks:
            from cohort.storage.inputs.given_masks import GivenMasks

            given = GivenMasks.of(location(masks), mask_labels)
        if not models:
            folder = models_of(last_run or {})
        else:
            folder = None if str(models) == SHIPPED and not Path(SHIPPED).exists() else location(models)
        earlier = (last_run or {}).get("settings", {})
        precision, ed = precision or earlier.get("precision", cls.precision), ed or earlier.get("ed", cls.ed)
        if impute is None:
            impute = earlier.get("impute", cls.impute)
        return cls(folder, device, precision, impute, given, ed)

    def __post_init__(self) -> None:
        check_choice("device", self.device, DEVICES)
        check_choice("precision", self.precision, PRECISIONS)
        check_choice("ed", self.ed, ED_RULES)
        if self.models and not any((self.models / f"{model}.safetensors").is_file() for model in MODELS):
            raise UsageError(f"{self.models} holds none of {', '.join(f'{m}.safetensors' for m in MODELS)}")

    def unusual_options(self) -> list[str]:
        """Those that change results and aren't the defaults, as a user types them."""
        options = {
            f"--models {self.models}": self.models is not None,
            f"--precision {self.precision}": self.precision != Settings.precision,
            "--no-impute": not self.impute,
            f"--ed {self.ed}": self.ed != Settings.ed,
        }
        return [option for option, is_set in options.items() if is_set]

    def provenance(self) -> dict[str, Any]:
        """`method` is a hash of the release, weights and settings: results that differ in it never share a table."""
        hashes = {
            model: hashlib.sha256(weights_path(self.models, model).read_bytes()).hexdigest()
            for model in MODELS
        }
        about = {
            "version": version("cmr-cohort"),
            "weights_sha256": hashes,
            "settings": {"precision": self.precision, "impute": self.impute, "ed": self.ed},
        }
        method = hashlib.sha256(json.dumps(about).encode()).hexdigest()[:16]
        return about | {"method": method, "models_folder": self.models and str(self.models)}
