"""The whole dashboard, and the thread that keeps it in step with the output folder."""

import threading
import time
from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets as widgets

from cohort.reports.dashboard.charts import growing_distributions
from cohort.reports.dashboard.player import chart
from cohort.reports.dashboard.review import Review
from cohort.reports.pages.rendering import render
from cohort.reports.statistics.selection import first_causes
from cohort.storage.errors import UsageError
from cohort.storage.store.folder import Store
from cohort.storage.store.live import LiveIndices, read_progress

INTERVAL_S = 2.0
MOST_BUSY = 0.2  # The share of a core that watching may take from a run on the same machine.
LATEST_FAILURES = 20


def duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min" if seconds >= 90 else f"{seconds:.0f} s"


class Dashboard:
    """Shows itself as a notebook cell's value. It follows the folder until `close()`."""

    def __init__(self, store: Store, update_ranges: Callable[[], str]) -> None:
        self.store, self.update_ranges, self.live = store, update_ranges, LiveIndices(store)
        self.lock, self.closed = threading.RLock(), threading.Event()
        self.progress, self.tally, self.distributions, self.outcome = (widgets.HTML() for _ in range(4))
        self.causes = widgets.HTML()
        # A widget, since a <details> element would shut at each redrawing.
        causes = widgets.Accordion([self.causes], titles=["Causes and latest failures"])
        self.review = Review(store, self.lock)
        self.ranges = widgets.Button(description="Update ranges", tooltip="Apply the decisions to the ranges")
        self.ranges.on_click(self.review.guarded(self.apply_decisions))
        footer = widgets.HBox([self.ranges, self.outcome])
        parts = [self.progress, self.tally, causes, self.distributions, self.review.widget, footer]
        self.widget = widgets.VBox(parts, layout={"max_width": "1200px"})
        self.draw_progress()
        self.draw_visits()
        self.thread = threading.Thread(target=self.follow, daemon=True)
        self.thread.start()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.widget._repr_mimebundle_(**options)

    def show(self, name: str) -> None:
        """Put a visit in the player, by the name of its files: `9000001_2`."""
        with self.lock:
            self.review.show(name)
            self.review.list_queue()

    def close(self) -> None:
        self.closed.set()
        self.thread.join()
        self.widget.close()

    def apply_decisions(self) -> None:
        self.outcome.value = "Working…"
        try:
            self.outcome.value = escape(self.update_ranges())
        except UsageError as error:
            self.outcome.value = escape(f"Not now: {error}. A run applies the decisions when it ends.")

    def draw_progress(self) -> None:
        self.progress.value = render(
            "progress.html",
            progress=read_progress(self.store),
            duration=duration,
            unread=len(self.live.waiting),
        )

    def draw_visits(self) -> None:
        visits = self.live.visits
        troubled = visits[visits["status"] != "ok"]
        failed = visits["reason"][visits["status"] == "failed"]
        counts = visits["status"].value_counts()
        self.tally.value = " · ".join(f"<b>{counts.get(s, 0):,}</b> {s}" for s in ("ok", "flagged", "failed"))
        self.causes.value = render(
            "causes.html",
            causes=first_causes(troubled["reason"]).groupby(troubled["status"]).value_counts().to_dict(),
            failures=failed.tail(LATEST_FAILURES).to_dict(),
        )
        png = growing_distributions(visits[visits["status"] == "ok"])
        self.distributions.value = chart(png, "Distributions of the ok visits")
        self.review.update(visits)

    def catch_up(self) -> None:
        """Read all that is new, drawing as it comes."""
        drawn_at = 0.0
        while not self.closed.is_set() and self.live.step():
            if not self.live.waiting or time.monotonic() - drawn_at > INTERVAL_S:
                with self.lock:
                    self.draw_visits()
                self.draw_progress()
                drawn_at = time.monotonic()
            if not self.live.waiting:
                break
        self.draw_progress()

    def follow(self) -> None:
        import cohort.storage.store.visit_zarr  # noqa: F401  Now, so that the first cine doesn't wait for Zarr.

        pause_s = 0.0
        while not self.closed.wait(pause_s):
            start = time.thread_time()
            try:
                self.catch_up()
            except (OSError, ValueError) as error:  # A shared disk may be back in a moment.
                self.progress.value = f"<b>{escape(f'Could not read {self.store.root}: {error}')}</b>"
            pause_s = float(min(max(INTERVAL_S, (time.thread_time() - start) / MOST_BUSY), 5 * INTERVAL_S))
