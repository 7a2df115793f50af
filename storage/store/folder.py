"""The output folder: its layout, its lock and its records."""

import json
import os
import re
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cohort.storage.errors import UsageError
from cohort.storage.files import PathLike, children, is_remote, location, remove_tree, replacing, upload
from cohort.storage.store.format_version import FORMAT_VERSION, check_format
from cohort.storage.store.locks import sole_writer
from cohort.storage.store.migrations import record_findings
from cohort.storage.store.origin import Origin
from cohort.storage.store.records import Record

MARKER = "cohort.json"
RETIRED = ".retired"
FOLDERS = ("visits", "records", "tables", ".staging")
LATER_FOLDERS = ("reviews", "report_figures")
REMOTE_READS = 32


def upload_over(draft: Path, target: Path) -> None:
    """Objects can't be renamed. The root's metadata goes last, and old files only once the new are there."""
    names = sorted(
        (str(file.relative_to(draft)) for file in draft.rglob("*") if file.is_file()), key="zarr.json".__eq__
    )
    old = [path for path in target.rglob("*") if path.is_file()] if target.exists() else []
    for name in names:
        upload(draft / name, target / name)
    for path in {*map(str, old)} - {str(target / name) for name in names}:
        location(path).unlink()


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def open(cls, out: PathLike) -> "Store":
        """An existing output folder."""
        store = cls(root := location(out))
        if not (root / MARKER).is_file():
            raise UsageError(f"{root} is not the output of `cohort run`: it has no {MARKER}")
        check_format(store.about()["format_version"], root)
        return store

    @classmethod
    def create(cls, out: PathLike) -> "Store":
        """Open `out`, making it if it is absent or holds none of the names that a store uses."""
        if not ((root := location(out)) / MARKER).exists():
            if root.is_file():
                raise UsageError(f"{root} is a file, and the output must be a folder")
            if taken := [name for name in FOLDERS if (root / name).exists()]:
                raise UsageError(
                    f"{root} holds `{taken[0]}`, which cohort didn't write: choose another folder"
                )
            if not is_remote(root):
                root.mkdir(parents=True, exist_ok=True)
                # Scans aren't for everyone to read. A folder that holds other things is left as it is.
                if not any(root.iterdir()) and root.stat().st_uid == os.getuid():
                    root.chmod(root.stat().st_mode & ~stat.S_IRWXO)
                for name in (*FOLDERS[:3], "reviews"):
                    (root / name).mkdir(mode=0o770, exist_ok=True)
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
        with sole_writer(self.root):
            if is_remote(self.root):
                yield
                return
            for retired in self.staging.glob(f"*{RETIRED}"):
                if not self.zarr_path(retired.stem).exists():
                    retired.rename(self.zarr_path(retired.stem))
            shutil.rmtree(self.staging, ignore_errors=True)
            for draft in (*self.root.glob("records/.draft-*"), *self.root.glob("tables/.draft-*")):
                draft.unlink()
            yield

    @contextmanager
    def publishing(self, name: str) -> Iterator[Path]:
        """Yield a path to write a visit's Zarr to, and then move it into place whole."""
        if is_remote(self.root):
            with tempfile.TemporaryDirectory(prefix="cohort-") as scratch:
                yield Path(scratch)
                upload_over(Path(scratch), self.zarr_path(name))
            return
        draft, retired = self.staging / uuid.uuid4().hex, self.staging / f"{name}{RETIRED}"
        target = self.zarr_path(name)
        self.staging.mkdir(mode=0o770, exist_ok=True)
        draft.mkdir()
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

    def withdrawn(self) -> set[str]:
        """Subject IDs that no run may take up again."""
        path = self.root / "withdrawn.json"
        return set(json.loads(path.read_bytes())) if path.exists() else set()

    def withdraw(self, subject_ids: Iterable[str]) -> set[str]:
        if withdrawn := self.withdrawn().union(subject_ids):
            with replacing(self.root / "withdrawn.json") as draft:
                draft.touch(0o660)
                draft.write_text(json.dumps(sorted(withdrawn)))
        return withdrawn

    def remove_visits(self, subject_ids: set[str]) -> int:
        """By the files' names, so that a Zarr whose run was killed before its record goes too."""
        paths = [*(self.root / "visits").glob("*.zarr"), *(self.root / "records").glob("*.json")]
        names = {path.stem for path in paths}
        visits = {name for name in names if re.sub(r"_\d$", "", name) in subject_ids}
        # "9_2" may be a visit of subject 9, or another subject's whole name: the record tells.
        others = {r.name for r in map(self.read_record, visits) if r and r.subject_id not in subject_ids}
        doomed = visits - others | names & subject_ids
        for name in doomed:
            if self.zarr_path(name).exists():
                remove_tree(self.zarr_path(name))
            self.record_path(name).unlink(missing_ok=True)
        return len(doomed)

    def record_path(self, name: str) -> Path:
        return self.root / "records" / f"{name}.json"

    def write_record(self, record: Record) -> None:
        with replacing(self.record_path(record.name)) as draft:
            draft.write_text(json.dumps(record, default=vars))

    def read_record(self, name: str) -> Record | None:
        """None where there is none, or a power cut left it unfinished: the visit is then measured again."""
        try:
            fields = json.loads(self.record_path(name).read_bytes())
        except (FileNotFoundError, json.JSONDecodeError):
            return None
        findings = record_findings(fields)
        return Record(**fields | {"origin": Origin(**fields["origin"]), "findings": findings})

    def records(self) -> Iterator[Record]:
        """One at a time, in order of name."""
        folder = self.root / "records"
        files = [path.name for path, _ in children(folder)] if folder.exists() else []
        names = sorted(
            file.removesuffix(".json") for file in files if file.endswith(".json") and file[0] != "."
        )
        if not is_remote(folder):
            yield from filter(None, map(self.read_record, names))
            return
        with ThreadPoolExecutor(REMOTE_READS) as pool:
            for start in range(0, len(names), 8 * REMOTE_READS):
                yield from filter(None, pool.map(self.read_record, names[start : start + 8 * REMOTE_READS]))
