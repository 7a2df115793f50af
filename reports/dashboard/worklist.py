"""The list of visits beside the player. Its order changes only when it is listed again."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pandas as pd

from cohort.storage.store.live import LiveIndices, LiveReviews
from cohort.storage.store.reviews import decisions

MOST_LISTED = 200
TO_REVIEW, DECIDED, FAILED = "To review", "Decided", "Failed"
URGENCY = {"flagged": 0, "ok": 1}


@dataclass(frozen=True)
class Row:
    """`is_open`: it has values, and no decision on these values."""

    name: str
    status: str
    quality: str
    decision: str
    remark: str
    is_open: bool


def with_decisions(visits: pd.DataFrame, reviews: LiveReviews) -> pd.DataFrame:
    found = decisions(reviews.of(visits.index), visits)
    is_undecided = (found["decision"] == "") | found["changed"]
    return pd.concat([visits, found], axis=1).assign(is_open=visits["status"].isin(URGENCY) & is_undecided)


def contains(texts: pd.Series, search: str) -> pd.Series:
    return texts.astype("string").str.contains(search, case=False, regex=False, na=False)


def remark(status: str, reason: str, reviewer: str, changed: bool, holder: str | None) -> str:
    if holder is not None:
        return f"open by {holder}"
    if status == "failed":
        return reason
    return "changed since review" if changed else f"by {reviewer}" if reviewer else ""


class Worklist:
    """A search looks among all visits, whatever the view."""

    def __init__(self, live: LiveIndices, reviews: LiveReviews) -> None:
        self.live, self.reviews = live, reviews
        self.view, self.search = TO_REVIEW, ""
        self.names: list[str] = []
        self.known = pd.Index([])
        self.count = ""
        self.arrivals = 0

    @property
    def is_queue(self) -> bool:
        return self.view == TO_REVIEW and not self.search

    def matching(self, view: str, search: str) -> pd.DataFrame:
        visits = self.live.visits
        if search:
            is_found = contains(visits.index.to_series(), search) | contains(visits["reason"], search)
            return with_decisions(visits[is_found], self.reviews)
        if view == FAILED:
            return with_decisions(visits[visits["status"] == "failed"], self.reviews)
        visits = with_decisions(visits, self.reviews)
        return visits[visits["is_open"] if view == TO_REVIEW else visits["decision"] != ""]

    def relist(self, last: Collection[str] = ()) -> None:
        """The best matches of a search come first; then the flagged and the rest, from the lowest quality."""
        visits, wanted = self.matching(self.view, self.search), self.search.lower()
        names = visits.index.to_series().astype("string")
        order = pd.DataFrame(
            {
                "is_last": names.isin(last),
                "is_other_visit": names.str.lower() != wanted,
                "is_other_person": visits["subject_id"].str.lower() != wanted,
                "is_found_by_reason": ~contains(names, wanted),
                "urgency": visits["status"].map(URGENCY),
                "quality_score": visits["quality_score"],
            }
        )
        self.names = order.sort_values(list(order.columns), kind="stable").index[:MOST_LISTED].tolist()
        self.known = visits.index
        self.recount(visits)

    def recount(self, visits: pd.DataFrame) -> None:
        """`visits` are those that match now."""
        flagged = (visits["status"] == "flagged").sum()
        what = "found" if self.search else self.view.lower()
        self.count = f"{len(visits):,} {what}" + (f"; {flagged:,} flagged" if flagged else "")
        if len(self.known) > MOST_LISTED:
            self.count += f". The first {MOST_LISTED} are listed"
        self.arrivals = len(visits.index.difference(self.known, sort=False))

    def rows(self, holders: Mapping[str, str]) -> list[Row]:
        """As they stand now. The withdrawn are gone."""
        visits = self.live.visits
        listed = with_decisions(
            visits.loc[[name for name in self.names if name in visits.index]], self.reviews
        )
        return [
            Row(
                name=str(name),
                status=row["status"],
                quality="" if pd.isna(row["quality_score"]) else f"{row['quality_score']:.2f}",
                decision=row["decision"],
                remark=remark(
                    row["status"],
                    row["reason"] or "",
                    row["reviewer"],
                    row["changed"],
                    holders.get(str(name)),
                ),
                is_open=bool(row["is_open"]),
            )
            for name, row in listed.to_dict("index").items()
        ]

    def following(self, name: str | None) -> list[Row]:
        """The rows below that one, and then those above it."""
        rows = self.rows({})
        place = next((index for index, row in enumerate(rows) if row.name == name), None)
        return rows if place is None else rows[place + 1 :] + rows[:place]
