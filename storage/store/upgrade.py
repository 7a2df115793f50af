"""Rewriting a locked output folder of format 1 in today's format.

Every step can be done again, and the folder's format changes last: the next writer finishes an upgrade that
was interrupted. Readers need no upgrade.
"""

import base64
import json
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohort.storage.files import move, names_in, remove_file
from cohort.storage.identity import Identity, identity_of, visit_name, without_copy_mark
from cohort.storage.own_files import OwnFiles
from cohort.storage.store.contents import Contents, write_json
from cohort.storage.store.corrections import (
    Amendments,
    History,
    mask_file_for,
    scan_digest,
    write_history,
    write_mask,
)
from cohort.storage.store.format_version import FORMAT_VERSION
from cohort.storage.store.migrations import GIVEN_TO_FORMAT_1
from cohort.storage.store.records import Record
from cohort.storage.store.visit_zarr import StoredVisit
from cohort.storage.store.withdrawals import with_usual_names
from cohort.storage.store.zarr_writer import METADATA
from cohort.storage.tables.amend import COVARIATES, check_tables, our_tables, visit_names
from cohort.storage.tables.parquet import about_table, read_arrow, write_arrow

PLAN = ".upgrade.json"
REPORT, FIGURES, REPORT_STAMP = "report.html", "report_figures", b'<meta name="cohort-report" content="0.1.0 '
PAGE_AFTER_FIGURES_S = 60


@dataclass(frozen=True)
class Plan:
    """Visits by the names that they had in format 1.

    renamed: those whose ID, such as `9000001_2`, holds a visit's number.
    superseded: second copies of a visit.
    given_masks: those that `run --masks` measured.
    """

    renamed: list[str]
    superseded: list[str]
    given_masks: list[str]


def upgrade(store: Contents) -> None:
    check_tables(store)
    path = store.root / PLAN
    if not path.exists():  # Kept, because the records tell another story once some have moved.
        write_json(path, make_plan(store))
    plan = Plan(**json.loads(path.read_bytes()))
    for name in plan.superseded:
        set_aside(store, name)
    for name in plan.renamed:
        rename(store, name)
    for name in plan.superseded:
        carry_over_review(store, name)
    for name in set(plan.given_masks).difference(plan.superseded):
        keep_given_mask(store, visit_name(*identity_of(name)) if name in plan.renamed else name)
    store.withdraw(with_usual_names(store.withdrawn()))
    for table in our_tables(store):
        upgrade_table(table, plan)
    adopt_report(store.root)
    remove_file(path)
    store.describe(store.about())


def todays_identity(subject_id: str, visit: int | None) -> Identity:
    named = identity_of(subject_id)
    return Identity(subject_id, visit) if named.visit is None or visit is not None else named


def original_of(record: Record, store: Contents) -> Record | None:
    """`scan (1)` is a second download of `scan` only if their pixels are the same."""
    name = without_copy_mark(record.name)
    original = store.read_record(name) if name != record.name and record.stored else None
    if original is None or not original.has_values:
        return None
    own, theirs = (StoredVisit(store.zarr_path(each.name)).array("image") for each in (record, original))
    return original if np.array_equal(own, theirs) else None


def make_plan(store: Contents) -> Plan:
    """Of several copies of a visit, one with values is kept before one without, and then the plainest name."""
    copies: dict[Identity, list[tuple[tuple[bool, bool, int], str, bool]]] = defaultdict(list)
    plan = Plan([], [], [])
    for record in store.records():
        identity = todays_identity(*(original_of(record, store) or record).identity)
        rank = (not record.has_values, not record.stored, len(record.name))
        copies[identity].append((rank, record.name, identity != record.identity))
        if record.correction == GIVEN_TO_FORMAT_1:
            plan.given_masks.append(record.name)
    for (_, best, is_renamed), *others in map(sorted, copies.values()):
        plan.renamed.extend([best] if is_renamed else [])
        plan.superseded.extend(name for _, name, _ in others)
    return plan


def review_path(store: Contents, name: str) -> Path:
    return store.root / "reviews" / f"{name}.json"


def set_aside(store: Contents, name: str) -> None:
    """Nothing is deleted: the copies' pixels may differ."""
    folder = store.superseded / name
    if not (folder / "record.json").exists():  # Else the name may be the better copy's by now.
        move(store.zarr_path(name), folder / "visit.zarr")
        move(review_path(store, name), folder / "review.json")
        move(store.record_path(name), folder / "record.json")


def rename(store: Contents, old: str) -> None:
    identity = identity_of(old)
    if (record := store.read_record(old)) is None:
        return
    new = visit_name(*identity)
    if new != old:
        move(store.zarr_path(old), store.zarr_path(new))
        move(review_path(store, old), review_path(store, new))
    if (path := store.zarr_path(new) / METADATA).exists():
        group = json.loads(path.read_bytes())
        write_json(path, group | {"attributes": group["attributes"] | identity._asdict()})
    if (path := review_path(store, new)).exists():
        copy_review(path, path, identity)
    store.write_record(replace(record, subject_id=identity.subject_id, visit=identity.visit))
    if new != old:
        remove_file(store.record_path(old))


def copy_review(source: Path, target: Path, identity: Identity) -> None:
    write_json(target, json.loads(source.read_bytes()) | identity._asdict())


def carry_over_review(store: Contents, name: str) -> None:
    """A decision on a second copy counts where the visit has none. A rejection of it always does."""
    source, identity = store.superseded / name / "review.json", identity_of(without_copy_mark(name))
    target = review_path(store, visit_name(*identity))
    if source.exists() and (
        not target.exists() or json.loads(source.read_bytes()).get("decision") == "rejected"
    ):
        copy_review(source, target, identity)


def keep_given_mask(store: Contents, name: str) -> None:
    """The Zarr holds the user's mask, and the next run would replace it. As a correction, it stays."""
    record: Record | None = store.read_record(name)
    if record and record.correction == GIVEN_TO_FORMAT_1 and store.zarr_path(name).exists():
        visit = StoredVisit(store.zarr_path(name))
        write_mask(store, name, masks := visit.array("mask"))
        amendments = Amendments(scan_digest(visit.cine()), mask_file_for(masks))
        history = History().followed_by("correct", GIVEN_TO_FORMAT_1, amendments, who="unknown")
        write_history(store, name, history)
        store.write_record(replace(record, correction=history.id))


def upgrade_table(path: Path, plan: Plan) -> None:
    about = about_table(path)
    if about["format_version"] == FORMAT_VERSION:
        return
    table = read_arrow(path)
    if {"subject_id", "visit"} <= set(table.schema.names):
        is_superseded = pc.is_in(visit_names(table), pa.array(plan.superseded, pa.string()))
        if path.stem == COVARIATES:  # One copy's row may be all that there is.
            table = with_todays_ids(table.take(pc.sort_indices(is_superseded)))
            table = first_of_each_visit(table)
        else:
            table = with_todays_ids(table.filter(pc.invert(is_superseded)))
            table = table.take(pc.sort_indices(visit_names(table)))
    stamp = {b"cohort": json.dumps(about | {"format_version": FORMAT_VERSION})}
    write_arrow(table.replace_schema_metadata(table.schema.metadata | stamp), path)


def with_todays_ids(table: pa.Table) -> pa.Table:
    distinct = pc.unique(table["subject_id"])
    identities = [todays_identity(subject_id, None) for subject_id in distinct.to_pylist()]
    rows = pc.index_in(table["subject_id"], distinct)
    subject_ids = pa.array([each.subject_id for each in identities], table["subject_id"].type).take(rows)
    visits = pa.array([each.visit for each in identities], table["visit"].type).take(rows)
    for name, column in (("subject_id", subject_ids), ("visit", pc.coalesce(table["visit"], visits))):
        table = table.set_column(table.schema.get_field_index(name), table.field(name), column)
    return table


def first_of_each_visit(table: pa.Table) -> pa.Table:
    first_row: dict[tuple[str, int | None], int] = {}
    for row, key in enumerate(zip(table["subject_id"].to_pylist(), table["visit"].to_pylist(), strict=True)):
        first_row.setdefault(key, row)
    return table.take(pa.array(first_row.values(), pa.int64()))


def adopt_report(root: Path) -> None:
    """Format 1 kept no digests. But its page bears a stamp, holds a copy of each SVG, and was written last."""
    if not (root / REPORT).exists() or REPORT_STAMP not in (page := (root / REPORT).read_bytes()):
        return
    ours = []
    for figure in names_in(root / FIGURES, ".svg"):
        svg, pdf = (f"{FIGURES}/{figure}{ending}" for ending in (".svg", ".pdf"))
        if base64.b64encode((root / svg).read_bytes()) in page:
            ours += [svg, pdf] if (root / pdf).exists() and is_as_drawn((root / pdf).read_bytes()) else [svg]
    drawn_at = [(root / name).stat().st_mtime for name in ours]
    is_edited = drawn_at and (root / REPORT).stat().st_mtime > max(drawn_at) + PAGE_AFTER_FIGURES_S
    if not is_edited and page.rstrip().endswith(b"</html>"):
        ours.append(REPORT)
    OwnFiles(root).adopt(ours)


def is_as_drawn(pdf: bytes) -> bool:
    """A program that edits a PDF either names itself as the producer, or appends a second ending."""
    return b"/Producer (Matplotlib" in pdf and pdf.count(b"%%EOF") == 1 and pdf.rstrip().endswith(b"%%EOF")
