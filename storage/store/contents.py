"""Where things lie in an output folder, and reading and writing its small files."""

import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cohort.storage.errors import UsageError
from cohort.storage.files import is_remote, names_in, replacing
from cohort.storage.store.format_version import FORMAT_VERSION
from cohort.storage.store.migrations import record_from
from cohort.storage.store.records import Record

MARKER = "cohort.json"
REMOTE_READS = 32


def write_json(path: Path, content: object, indent: int | None = None) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, default=vars, indent=indent))


@dataclass(frozen=True)
class Contents:
    root: Path

    def about(self) -> dict[str, Any]:
        """The format version, and the provenance of the latest run."""
        try:
            about = json.loads((self.root / MARKER).read_bytes())
        except ValueError:
            about = None
        if not isinstance(about, dict) or "format_version" not in about:
            raise UsageError(f"{self.root / MARKER} is damaged, or is not a file that cohort wrote")
        return about

    def describe(self, provenance: dict[str, Any]) -> None:
        write_json(self.root / MARKER, provenance | {"format_version": FORMAT_VERSION}, indent=2)

    def zarr_path(self, name: str) -> Path:
        return self.root / "visits" / f"{name}.zarr"

    def record_path(self, name: str) -> Path:
        return self.root / f"records/{name}.json"

    def table_path(self, table: str) -> Path:
        return self.root / "tables" / f"{table}.parquet"

    @property
    def corrections(self) -> Path:
        """Holds a folder for each visit that was ever corrected."""
        return self.root / "corrections"

    @property
    def superseded(self) -> Path:
        """Holds a folder for each second copy of a visit that format 1 took for another person."""
        return self.root / "superseded"

    def withdrawn(self) -> set[str]:
        """Subject IDs, and names of single visits, that no run may take up again."""
        path = self.root / "withdrawn.json"
        return set(json.loads(path.read_bytes())) if path.exists() else set()

    def withdraw(self, subject_ids: Iterable[str]) -> set[str]:
        if withdrawn := self.withdrawn().union(subject_ids):
            with replacing(self.root / "withdrawn.json") as draft:
                draft.touch(0o660)
                draft.write_text(json.dumps(sorted(withdrawn)))
        return withdrawn

    def write_record(self, record: Record) -> None:
        write_json(self.record_path(record.name), record)

    def read_record(self, name: str, with_values: bool = True) -> Record | None:
        """None where there is none, or a power cut left it unfinished: the visit is then measured again.

        Without its values, a record has no indices, rows or times. Parsing their decimals takes most of the time.
        """
        try:
            fields = json.loads(self.record_path(name).read_bytes(), parse_float=None if with_values else len)
        except FileNotFoundError, ValueError:
            return None
        return record_from(
            fields if with_values else fields | {"indices": {}, "rows": {}, "core_seconds": {}}
        )

    def names(self) -> list[str]:
        """Of the visits that have a record, in order."""
        return names_in(self.root / "records", ".json")

    def records(self, with_values: bool = True) -> Iterator[Record]:
        """One at a time, in order of name."""
        names, read = self.names(), partial(self.read_record, with_values=with_values)
        if not is_remote(self.root):
            yield from filter(None, map(read, names))
            return
        with ThreadPoolExecutor(REMOTE_READS) as pool:
            for start in range(0, len(names), 8 * REMOTE_READS):
                yield from filter(None, pool.map(read, names[start : start + 8 * REMOTE_READS]))
