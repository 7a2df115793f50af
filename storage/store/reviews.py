"""Reviewers' decisions: a small file for each visit, so that they need no lock and outlive any run."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from cohort.storage.covariates.sheets import KEY
from cohort.storage.errors import UsageError
from cohort.storage.files import replacing
from cohort.storage.identity import visit_name
from cohort.storage.store.folder import Store
from cohort.storage.store.format_version import FORMAT_VERSION, check_format

Decision = Literal["accepted", "rejected"]
REVIEWED = ["lv_edv_ml", "lv_esv_ml", "lv_mass_g", "rv_edv_ml", "rv_esv_ml"]
SAME_WITHIN = 0.01  # Another machine's arithmetic moves a volume by less; other contours, by more.


def review_path(store: Store, subject_id: str, visit: int | None) -> Path:
    return store.root / "reviews" / f"{visit_name(subject_id, visit)}.json"


def decide(store: Store, row: pd.Series, decision: Decision | None) -> None:
    """Record a decision on the row of indices that the reviewer saw. None takes it back."""
    subject_id, visit = row["subject_id"], None if pd.isna(row["visit"]) else int(row["visit"])
    if store.read_record(visit_name(subject_id, visit)) is None or subject_id in store.withdrawn():
        raise UsageError(f"{store.root} no longer holds {subject_id}")
    path = review_path(store, subject_id, visit)
    if decision is None:
        path.unlink(missing_ok=True)
        return
    seen = {name: None if pd.isna(row[name]) else row[name] for name in ("reason", *REVIEWED)}
    about = {"format_version": FORMAT_VERSION, "decided": datetime.now(UTC).isoformat(timespec="seconds")}
    with replacing(path) as draft:
        draft.write_text(
            json.dumps(about | {"subject_id": subject_id, "visit": visit, "decision": decision} | seen)
        )


def read_review(path: Path) -> dict[str, Any]:
    try:
        review = dict(json.loads(path.read_bytes()))
    except json.JSONDecodeError:
        raise UsageError(f"{path} is damaged: delete it, and review that visit again") from None
    check_format(review["format_version"], path)
    return review


def read_reviews(store: Store) -> pd.DataFrame:
    reviews = [read_review(path) for path in (store.root / "reviews").glob("[!.]*.json")]
    types = {"subject_id": "string", "visit": "Int32", "decision": "string", "reason": "string"}
    types |= dict.fromkeys(REVIEWED, "float64")
    return pd.DataFrame(reviews, columns=list(types)).astype(types)


def without_numbers(reasons: pd.Series) -> pd.Series:
    return reasons.astype("string").fillna("").str.replace(r"[\d.]+", "", regex=True)


def decisions(reviews: pd.DataFrame, visits: pd.DataFrame) -> pd.DataFrame:
    """For each visit, the `decision` in force, and whether it was measured otherwise since: `changed`.

    An acceptance lapses when the values or the doubts change. A rejection stands until it is taken back.
    """
    seen = visits[KEY].merge(reviews, how="left", on=KEY).set_axis(visits.index)
    is_close = np.isclose(seen[REVIEWED], visits[REVIEWED].astype(float), SAME_WITHIN, equal_nan=True)
    is_same = pd.DataFrame(is_close, visits.index).all(axis=1)
    has_same_doubts = without_numbers(seen["reason"]) == without_numbers(visits["reason"])
    changed = seen["decision"].notna() & ~((has_same_doubts | visits["reason"].isna()) & is_same).astype(bool)
    decision = seen["decision"].fillna("")
    return pd.DataFrame(
        {"decision": decision.mask(changed & (decision == "accepted"), ""), "changed": changed}
    )


def forget_reviews(store: Store, subject_ids: set[str]) -> None:
    for path in list((store.root / "reviews").glob("*.json")):
        if path.name.startswith(".draft-") or read_review(path)["subject_id"] in subject_ids:
            path.unlink(missing_ok=True)
