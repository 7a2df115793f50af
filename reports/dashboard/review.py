"""The review queue: doubtful visits first, a player, and the reviewer's decision."""

from collections.abc import Callable
from functools import partial
from html import escape
from threading import RLock

import ipywidgets as widgets
import pandas as pd

from cohort.reports.dashboard.charts import WATCHED
from cohort.reports.dashboard.player import Player
from cohort.reports.pages.rendering import render
from cohort.storage.errors import UsageError
from cohort.storage.store.folder import Store
from cohort.storage.store.live import rows_of
from cohort.storage.store.reviews import Decision, decide, decisions, read_reviews

MOST_LISTED = 200
ACTIONS: dict[str, tuple[Decision | None, str]] = {
    "Accept": ("accepted", "success"),
    "Reject": ("rejected", "danger"),
    "Undo": (None, ""),
}


def worst_first(visits: pd.DataFrame, reviews: pd.DataFrame) -> pd.DataFrame:
    """Visits with values: the flagged before the rest, each from the lowest quality score."""
    measured = visits[visits["status"] != "failed"]
    queue = pd.concat([measured, decisions(reviews, measured)], axis=1)
    return queue.sort_values(["status", "quality_score"], kind="stable")


def entry(name: str, row: pd.Series) -> str:
    score = "" if pd.isna(row["quality_score"]) else f"{row['quality_score']:.2f}"
    parts = [name, row["status"], score, row["decision"], "changed since review" if row["changed"] else ""]
    return " · ".join(filter(None, parts))


class Review:
    """`lock` is shared with the thread that follows the run. Only the reviewer changes the visit on show."""

    def __init__(self, store: Store, lock: RLock) -> None:
        self.store, self.lock, self.player = store, lock, Player()
        self.visits, self.reviews = rows_of([]), read_reviews(store)
        self.seen: pd.Series | None = None
        self.is_listing = False
        self.view = widgets.Dropdown(options=["To review", "Decided"], layout={"width": "110px"})
        self.search = widgets.Text(
            placeholder="Find an ID", continuous_update=False, layout={"flex": "1", "width": "0"}
        )
        self.queue = widgets.Select(rows=7, layout={"width": "auto"})
        self.count, self.about, self.message = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self.buttons = {
            word: widgets.Button(
                description=word, button_style=style, disabled=True, layout={"width": "90px"}
            )
            for word, (_, style) in ACTIONS.items()
        }
        for word, button in self.buttons.items():
            button.on_click(self.guarded(partial(self.decide, ACTIONS[word][0])))
        for control in (self.view, self.search):
            control.observe(self.guarded(self.list_queue), "value")
        self.queue.observe(lambda change: self.guarded(partial(self.choose, change.new))(change), "value")
        finder = widgets.HBox([self.view, self.search])
        left = widgets.VBox([finder, self.queue, self.count], layout={"flex": "0 0 340px"})
        right = widgets.VBox(
            [widgets.HBox(list(self.buttons.values())), self.about], layout={"margin": "0 1em"}
        )
        self.widget = widgets.VBox([widgets.HBox([left, right]), self.message, self.player.widget])

    def guarded(self, action: Callable[[], None]) -> Callable[[object], None]:
        """A handler whose faults show on the page: Jupyter would hide them in its log."""

        def handler(_: object) -> None:
            with self.lock:
                try:
                    action()
                except (UsageError, OSError) as error:
                    self.message.value = f"<b>{escape(str(error))}</b>"

        return handler

    def update(self, visits: pd.DataFrame) -> None:
        self.visits = visits
        if self.seen is not None and self.store.read_record(str(self.seen.name)) is None:
            self.clear()  # Withdrawn.
        self.list_queue()

    def list_queue(self) -> None:
        queue = worst_first(self.visits, self.reviews)
        is_open = (queue["decision"] == "") | queue["changed"]
        if text := self.search.value.strip():
            queue = queue[queue.index.str.contains(text, regex=False)]
        else:
            queue = queue[is_open if self.view.value == "To review" else ~is_open]
        listed = queue.head(MOST_LISTED)
        current = None if self.seen is None else self.seen.name
        self.is_listing = True
        try:
            self.queue.options = [(entry(str(name), row), name) for name, row in listed.iterrows()]
            self.queue.value = current if current in listed.index else None
        finally:
            self.is_listing = False
        flagged = (queue["status"] == "flagged").sum()
        self.count.value = f"<small>Worst {len(listed):,} of {len(queue):,}; {flagged:,} flagged</small>"

    def choose(self, name: str | None) -> None:
        """The name comes from the click: the list may have been redrawn while it waited for the lock."""
        if name is not None and not self.is_listing:
            self.show(name)
            if self.queue.value != name:
                self.list_queue()

    def clear(self) -> None:
        self.seen, self.about.value = None, ""
        self.player.clear()
        for button in self.buttons.values():
            button.disabled = True

    def show(self, name: str) -> None:
        """A decision is tied to the record that is read here, whatever a run writes afterwards."""
        record = self.store.read_record(name)
        self.seen, self.message.value = None, ""
        try:
            if record is None or not record.has_values:
                raise UsageError(f"{name} has no measurements to review")
            row = worst_first(rows_of([record]), self.reviews).iloc[0]
            self.player.load(self.store, record)
            self.about.value = render("visit.html", record=record, row=row, watched=WATCHED)
        except Exception:
            self.clear()  # No decision may land on a visit whose pictures are another's.
            raise
        self.seen = row
        for word, button in self.buttons.items():
            button.disabled = word == "Undo" and not (row["decision"] or row["changed"])

    def decide(self, decision: Decision | None) -> None:
        if (seen := self.seen) is None:
            return
        decide(self.store, seen, decision)
        self.reviews = read_reviews(self.store)
        names = [name for _, name in self.queue.options]
        place = names.index(seen.name) if seen.name in names else 0
        self.list_queue()
        if self.queue.value is not None or not decision:
            self.show(str(seen.name))
        elif self.queue.options:
            self.queue.index = min(place, len(self.queue.options) - 1)
        else:
            self.clear()
        self.message.value = escape(f"{seen.name}: {decision or 'decision taken back'}")
