"""The run as a whole: its progress, its counts and causes, and the distributions so far."""

from dataclasses import dataclass

import pandas as pd

from cohort.reports.labels import label
from cohort.reports.statistics.histograms import bin_width, histogram
from cohort.storage.store.live import Progress
from cohort.storage.tables.columns import CAUSE_SEPARATOR

WATCHED = ("lv_edv_ml", "lv_ef_pct", "lv_mass_g", "rv_edv_ml", "rv_ef_pct")
STATUSES = ("ok", "flagged", "failed")
LATEST_FAILURES = 20


@dataclass(frozen=True)
class Distribution:
    """Bars start at `lefts`, and only those that hold a visit are listed."""

    name: str
    width: float
    lefts: list[float]
    visits: list[int]


@dataclass(frozen=True)
class Overview:
    """causes: the visits, status and cause of each line. failures: the name and the reason."""

    tally: str
    causes: list[tuple[int, str, str]]
    failures: list[tuple[str, str]]
    distributions: list[Distribution]


def duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min" if seconds >= 90 else f"{seconds:.0f} s"


def progress_in_words(progress: Progress | None, unread: int) -> str:
    parts = ["No run in progress"]
    if progress:
        parts = [progress.state.capitalize(), f"{progress.done:,} of {progress.total:,} visits"]
        parts.append(f"{3600 * progress.per_s:,.0f} an hour")
        if progress.left_s is not None:
            parts.append(f"{duration(progress.left_s)} left")
        if progress.state == "running":
            parts.append(f"{progress.workers} worker{'' if progress.workers == 1 else 's'}")
        if progress.state == "stopped":
            parts.append("silent for over a minute: the same command goes on from here")
    if unread:
        parts.append(f"reading {unread:,} more records")
    return " · ".join(parts)


def count_causes(visits: pd.DataFrame) -> list[tuple[int, str, str]]:
    """As `cohort status` counts them: a visit under each of its causes, and the commonest first."""
    lines = []
    for status in STATUSES:
        listed = visits.loc[visits["status"] == status, "causes"].dropna()
        counts = listed.str.split(CAUSE_SEPARATOR).explode().value_counts()
        lines += [(int(count), status, str(cause)) for cause, count in counts.items()]
    return lines


def distribution(values: pd.Series) -> Distribution:
    width = bin_width(values)
    bars = histogram(values, width)
    return Distribution(label(str(values.name)), width, bars["left"].tolist(), bars["people"].tolist())


def overview(visits: pd.DataFrame) -> Overview:
    counts = dict.fromkeys(STATUSES, 0) | visits["status"].value_counts().to_dict()
    failures = visits.loc[visits["status"] == "failed", "reason"].fillna("").tail(LATEST_FAILURES)
    ok = visits[visits["status"] == "ok"]
    return Overview(
        tally=" · ".join(f"{count:,} {status}" for status, count in counts.items()),
        causes=count_causes(visits),
        failures=list(zip(failures.index, failures, strict=True)),
        distributions=[distribution(ok[name].dropna()) for name in WATCHED if ok[name].notna().any()],
    )
