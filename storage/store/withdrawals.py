"""Telling which visits a list of withdrawals covers, and deleting their files."""

from collections.abc import Iterable
from dataclasses import dataclass

from cohort.storage.files import names_in, remove_file, remove_tree
from cohort.storage.identity import identity_of, unmistakable_name, visit_name, without_copy_mark
from cohort.storage.store.contents import Contents
from cohort.storage.store.lookup import composed, ids_of, possible_ids


def with_usual_names(given: Iterable[str]) -> set[str]:
    """The IDs as given and as we name them: `9000001_20209_2_0 (1).zip` is also `9000001_2`."""
    names = set()
    for each in given:
        identity = identity_of(each)
        names |= {each, composed(visit_name(*identity)), composed(unmistakable_name(*identity))}
    return names


def is_withdrawn(subject_id: str, visit: int | None, withdrawn: set[str]) -> bool:
    """A participant's ID covers all their visits. A name such as `9000001_2` covers that visit alone."""
    if not withdrawn:
        return False
    return subject_id in withdrawn or not withdrawn.isdisjoint(ids_of(subject_id, visit))


def held_names(store: Contents) -> set[str]:
    """Every name with a file in the store: a run may have been killed between a visit's Zarr and its record."""
    places = {store.root / "records": ".json", store.root / "visits": ".zarr", store.corrections: ""}
    return {name for folder, ending in places.items() for name in names_in(folder, ending)}


def held_ids(store: Contents, listed: Iterable[str]) -> set[str]:
    """What the stored visits go by. Where a listed ID depends on it, the record tells if `P7_2` is P7's."""
    wanted, held = with_usual_names(listed), set[str]()
    for name in held_names(store):
        possible = possible_ids(name)
        record = None if wanted.isdisjoint(possible) else store.read_record(name)
        held |= ids_of(*record.identity) if record else possible
    return held


def remove_visits(store: Contents, withdrawn: set[str]) -> int:
    """Returns how many went. A record goes last, so that an interrupted removal is found again."""
    for name in names_in(store.superseded, ""):
        if any(is_withdrawn(each, None, withdrawn) for each in (name, without_copy_mark(name))):
            remove_tree(store.superseded / name)
    removed = 0
    for name in held_names(store):
        if withdrawn.isdisjoint(possible_ids(name)):
            continue
        # "9_2" may be a visit of subject 9, or another subject's whole name: the record tells.
        record = store.read_record(name)
        if record and not is_withdrawn(*record.identity, withdrawn):
            continue
        removed += bool(record) or store.zarr_path(name).exists()
        for folder in (store.zarr_path(name), store.corrections / name):
            remove_tree(folder)
        remove_file(store.root / "reviews" / f"{name}.json")
        remove_file(store.record_path(name))
    return removed


def loosely(subject_id: str) -> str:
    """What is left of an ID once a spreadsheet, a typist and a second download have had their way."""
    return without_copy_mark(subject_id).casefold().removeprefix("sub-").lstrip("0")


@dataclass(frozen=True)
class Matching:
    """`unmatched` IDs stand for no visit. `lookalikes` gives, for a listed ID, an unlisted one much like it."""

    unmatched: list[str]
    lookalikes: dict[str, str]

    @classmethod
    def of(cls, given: Iterable[str], known: set[str], withdrawn: set[str]) -> Matching:
        """`known` are the IDs that visits go by, and `withdrawn` those that were removed earlier."""
        listed = list(dict.fromkeys(map(composed, given)))
        unlisted = {loosely(each): each for each in sorted(known - with_usual_names(listed) - withdrawn)}
        unmatched = [each for each in listed if known.isdisjoint(with_usual_names([each]))]
        lookalikes = {each: unlisted[loosely(each)] for each in listed if loosely(each) in unlisted}
        return cls([each for each in unmatched if each in lookalikes or each not in withdrawn], lookalikes)
