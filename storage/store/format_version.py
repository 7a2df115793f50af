"""The version of all that an output folder stores."""

from pathlib import Path

from cohort.storage.errors import UsageError

FORMAT_VERSION = 1


def check_format(version: object, path: Path) -> None:
    if version != FORMAT_VERSION:
        raise UsageError(
            f"{path} has format {version}, and this release reads {FORMAT_VERSION}: upgrade cohort"
        )
