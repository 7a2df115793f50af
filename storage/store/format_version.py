"""The version of all that an output folder stores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cohort.storage.errors import UsageError

FORMAT_VERSION = 2
# How the SHA-256 of each file of weights that release 0.1.0 shipped begins.
SHIPPED_WITH_FORMAT_1 = ("fa51777d", "a43e7bf9", "92fb959c", "763cc965", "32b3a67f", "99726458")


def had_own_weights(provenance: Mapping[str, Any]) -> bool:
    """Whether a run of format 1 was given `--models`. It didn't note the folder, as later runs do."""
    digests = () if "models_folder" in provenance else provenance.get("weights_sha256", {}).values()
    return not all(digest.startswith(SHIPPED_WITH_FORMAT_1) for digest in digests)


def check_format(version: object, path: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise UsageError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}: upgrade cohort"
        )
