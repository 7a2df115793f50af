"""`cohort run --dry-run`: what a run would do, from names, sizes and a few headers. Nothing is written."""

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cohort.api.run import Inputs, excluded_ids, last_run
from cohort.api.withdraw import check_list
from cohort.execution.jobs import plan_jobs
from cohort.pipeline.settings import Settings
from cohort.storage.files import PathLike, is_remote, location
from cohort.storage.inputs.discovery import discover, skipped_lines
from cohort.storage.inputs.sources import Source
from cohort.storage.store.folder import MARKER, Store, check_unused
from cohort.storage.store.withdrawals import is_withdrawn, with_usual_names

# Zarr's size over the input's, with room to spare. Folders hold their pixels uncompressed.
ZARR_SHARE = {"archive": 1.2, "nifti": 1.3, "zarr": 1.0, "folder": 0.6, "loose files": 0.6}
SHOWN_FAULTS = 10


@dataclass(frozen=True)
class DryRun:
    """Counts are of visits. `faults` is (visit, why it will fail); `skipped` is (path, why)."""

    found: Counter[str]
    to_measure: int
    excluded: int
    matched: int | None
    faults: list[tuple[str, str]]
    skipped: list[tuple[Path, str]]
    needed_bytes: int
    free_bytes: int | None

    def __str__(self) -> str:
        layouts = ", ".join(f"{count} {layout}" for layout, count in self.found.most_common())
        lines = [f"Found {self.found.total()} visits ({layouts or 'none'})", *skipped_lines(self.skipped)]
        lines.append(f"{self.to_measure} would be measured; {self.excluded} are excluded; the rest are done")
        lines += [f"{name} will fail: {why}" for name, why in self.faults[:SHOWN_FAULTS]]
        if len(self.faults) > SHOWN_FAULTS:
            lines.append(f"and {len(self.faults) - SHOWN_FAULTS} more will fail")
        if self.matched is not None:
            lines.append(f"{self.matched} of {self.found.total() - self.excluded} match the covariates")
        free = "" if self.free_bytes is None else f", and {self.free_bytes / 1e9:.1f} GB is free"
        return "\n".join([*lines, f"It needs about {self.needed_bytes / 1e9:.2f} GB of disk{free}"])


def view_bytes(source: Source) -> int:
    return sum(file.stat().st_size for file in source.files_of(source.long_axes)) if source.long_axes else 0


def dry_run(
    inputs: Inputs,
    out: PathLike,
    *,
    covariates: PathLike | None = None,
    exclude: PathLike | None = None,
    **settings: Any,
) -> DryRun:
    """Say what `run` would measure, and how much disk it would need. Nothing is written.

    Args:
        inputs: As for `run`.
        out: The output folder, which need not exist.
        covariates: A table of sex, age, height and weight, to count the visits that it matches.
        exclude: A file of participant IDs to leave out.
        settings: Those of `run` that decide results: models, precision, ed, impute, masks and mask_labels.
    """
    root = location(out)
    chosen, found = Settings.of(**settings, last_run=last_run(out)), discover(inputs, root)
    if (root / MARKER).exists():
        store = Store.open(root)
    else:
        check_unused(root)
        store = Store(root)
    check_list(store, excluded := excluded_ids(exclude), (source.identity for source in found.sources))
    gone, matched = with_usual_names(store.withdrawn().union(excluded)), None
    sources = [source for source in found.sources if not is_withdrawn(*source.identity, gone)]
    if covariates:
        from cohort.storage.covariates.people import count_matches, read_covariates

        matched = count_matches(read_covariates(Path(covariates)), [source.identity for source in sources])
    jobs = [
        job
        for job in plan_jobs(sources, store, chosen.provenance()["method"], chosen.masks)
        if not is_withdrawn(*job.record.identity, gone)
    ]
    fresh = [(job.source, job.record) for job in jobs if job.source]
    faults = [(source.name, ": ".join(source.fault)) for source, _ in fresh if source.fault]
    needed = sum(
        ZARR_SHARE[source.layout] * (record.origin.size_bytes + view_bytes(source))
        for source, record in fresh
        if not source.fault
    )
    free = (
        None
        if is_remote(root)
        else shutil.disk_usage(next(p for p in (root, *root.parents) if p.exists())).free
    )
    layouts = Counter[str](source.layout for source in found.sources)
    return DryRun(
        layouts,
        len(jobs),
        len(found.sources) - len(sources),
        matched,
        faults,
        found.skipped,
        int(needed),
        free,
    )
