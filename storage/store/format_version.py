"""The version of all that an output folder stores."""

from pathlib import Path

from cohort.storage.errors import UsageError

FORMAT_VERSION = 2


def check_format(version: object, path: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise UsageError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}: upgrade cohort"
        )
