"""The output folder: its layout, its lock and its records."""

import json
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import filelock

from cohort.storage.errors import UsageError
from cohort.storage.files import replacing
from cohort.storage.records import Origin, Record

FORMAT_VERSION = 1
MARKER = "cohort.json"
RETIRED = ".retired"


def check_format(version: object, path: Path) -> None:
    if version != FORMAT_VERSION:
        raise UsageError(
            f"{path} has format {version}, and this release reads {FORMAT_VERSION}: upgrade cohort"
        )


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def open(cls, root: Path) -> "Store":
        """An existing output folder."""
        store = cls(root.absolute())
        if not (root / MARKER).is_file():
            raise UsageError(f"{root} is not the output of `cohort run`: it has no {MARKER}")
        check_format(store.about()["format_version"], root)
        return store

    @classmethod
    def create(cls, root: Path) -> "Store":
        """Open `root`, making it if it is absent or holds none of the names that a store uses."""
        if not (root / MARKER).exists():
            if root.is_file():
                raise UsageError(f"{root} is a file, and the output must be a folder")
            if taken := [
                name for name in ("visits", "records", "tables", ".staging") if (root / name).exists()
            ]:
                raise UsageError(
                    f"{root} holds `{taken[0]}`, which cohort didn't write: choose another folder"
                )
            root.mkdir(parents=True, exist_ok=True)
            if not any(root.iterdir()) and root.stat().st_uid == os.getuid():
                root.chmod(root.stat().st_mode & ~stat.S_IRWXO)
            cls(root).describe({})
        return cls.open(root)

    def about(self) -> dict[str, Any]:
        """The format version, and the provenance of the latest run."""
        return dict(json.loads((self.root / MARKER).read_bytes()))

    def describe(self, provenance: dict[str, Any]) -> None:
        with replacing(self.root / MARKER) as draft:
            draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **provenance}, indent=2))

    def zarr_path(self, name: str) -> Path:
        return self.root / "visits" / f"{name}.zarr"

    def table_path(self, table: str) -> Path:
        return self.root / "tables" / f"{table}.parquet"

    @property
    def staging(self) -> Path:
        return self.root / ".staging"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer, and tidy up after one that was killed."""
        try:
            lock = filelock.FileLock(self.root / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UsageError(f"another run is using {self.root}") from None
        with lock:
            for retired in self.staging.glob(f"*{RETIRED}"):
                if not self.zarr_path(retired.stem).exists():
                    retired.rename(self.zarr_path(retired.stem))
            shutil.rmtree(self.staging, ignore_errors=True)
            yield

    @contextmanager
    def publishing(self, name: str) -> Iterator[Path]:
        """Yield a path to write a visit's Zarr to, and then move it into place whole."""
        draft, retired = self.staging / uuid.uuid4().hex, self.staging / f"{name}{RETIRED}"
        target = self.zarr_path(name)
        draft.mkdir(parents=True)
        target.parent.mkdir(exist_ok=True)
        try:
            yield draft
            if target.exists():
                shutil.rmtree(retired, ignore_errors=True)
                target.rename(retired)
            draft.rename(target)
            shutil.rmtree(retired, ignore_errors=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def record_path(self, name: str) -> Path:
        return self.root / "records" / f"{name}.json"

    def write_record(self, record: Record) -> None:
        with replacing(self.record_path(record.name)) as draft:
            draft.write_text(json.dumps(asdict(record)))

    def read_record(self, name: str) -> Record | None:
        """None where there is none, or a power cut left it unfinished: the visit is then measured again."""
        try:
            fields = json.loads(self.record_path(name).read_bytes())
        except (FileNotFoundError, json.JSONDecodeError):
            return None
        return Record(**fields | {"origin": Origin(**fields["origin"])})

    def records(self) -> Iterator[Record]:
        """One at a time, in order of name."""
        names = sorted(path.stem for path in (self.root / "records").glob("[!.]*.json"))
        return filter(None, map(self.read_record, names))
