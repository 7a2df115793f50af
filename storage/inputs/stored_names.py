"""A visit has one row, even where later arrivals or a later release would give it another name.

A person's folder is `007` until a second study makes it `007_1` and `007_2`, and an earlier study that comes
late would shift the numbers.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cohort.storage.files import remove_file
from cohort.storage.identity import Identity, as_text, identity_of, visit_name
from cohort.storage.inputs.sources import Found, Source
from cohort.storage.store.folder import Store
from cohort.storage.store.withdrawals import is_withdrawn


def stored_places(store: Store, names: set[str]) -> dict[str, tuple[Identity, str]]:
    """By the place that each of these visits was read from: its identity and fingerprint."""
    places = {}
    for record in filter(None, map(store.read_record, names)):
        # A folder of format 1 is yet to be upgraded by the same rule.
        identity = (
            identity_of(record.subject_id)
            if record.visit is None
            else Identity(record.subject_id, record.visit)
        )
        if record.stored:
            places[record.origin.location] = identity, record.origin.fingerprint
    return places


def stored_identity(source: Source, places: dict[str, tuple[Identity, str]]) -> Identity | None:
    """That of the visit read from the same place, or of the same files as part of a folder above it."""
    if source.location in places:
        return places[source.location][0]
    for folder in source.first_path.parents:
        identity, fingerprint = places.get(as_text(str(folder)), (None, ""))
        if identity and fingerprint == source.origin().fingerprint:
            return identity
    return None


def with_stored_names(sources: Sequence[Source], store: Store) -> list[Source]:
    stored = set(store.names())
    movable = [source for source in sources if source.is_numbered_by_date or source.name not in stored]
    moving = {source.name for source in movable}
    fixed = {source.name for source in sources} - moving
    if not movable:
        return list(sources)
    places = stored_places(store, stored - fixed)
    kept: dict[Source, Identity] = {}
    for source in movable if places else ():
        if (identity := stored_identity(source, places)) and visit_name(*identity) not in fixed:
            kept[source] = identity
            fixed.add(visit_name(*identity))
    taken = {visit_name(*identity) for identity in kept.values()}
    last_visits: dict[str, int] = defaultdict(int)
    for subject_id, visit in kept.values():
        last_visits[subject_id] = max(last_visits[subject_id], visit or 1)
    withdrawn = store.withdrawn()
    for source in movable:
        if (
            source not in kept
            and not is_withdrawn(*source.identity, withdrawn)  # Under a new number it would come back.
            and source.subject_id in last_visits
            and (source.is_numbered_by_date or source.name in taken)
        ):
            last_visits[source.subject_id] += 1
            kept[source] = Identity(source.subject_id, last_visits[source.subject_id])
    if not kept:
        return list(sources)
    renamed = (replace(s, subject_id=kept[s][0], visit=kept[s][1]) if s in kept else s for s in sources)
    return sorted(renamed, key=lambda source: source.name)


def forget_outdated_failures(found: Found, store: Store) -> None:
    """Drop the row of an input that couldn't be read, once its scans are found as other visits."""
    absent = set(store.names()).difference(source.name for source in found.sources)
    failed = [record for record in filter(None, map(store.read_record, absent)) if not record.stored]
    if not failed:
        return
    paths = {path for source in found.sources for path in (*source.paths, *source.long_axes)}
    paths |= {folder for path in paths for folder in path.parents}
    paths |= {path for path, _ in found.skipped}
    places = {as_text(str(path)) for path in paths}
    for record in failed:
        if record.origin.location in places:
            remove_file(store.record_path(record.name))
