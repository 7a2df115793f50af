"""`cohort report`."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from cohort.api.range_request import Request
from cohort.api.stored_ranges import REPORT
from cohort.reports.pages.report import write_report
from cohort.reports.statistics.disclosure import shareable
from cohort.storage.errors import UsageError
from cohort.storage.files import PathLike, location
from cohort.storage.store.folder import Store


def report_with_messages(
    source: PathLike, output: PathLike | None, request: Request
) -> tuple[Path, list[str]]:
    path = location(source)
    if path.is_dir() and not output:
        with (store := Store.open(path)).locked():
            found = request.save(store)
            write_report(shareable(found), store.root / REPORT)
        return store.root / REPORT, found.messages
    if (page := location(output or REPORT)).suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{page} must end in .html")
    found = request.read(path)
    write_report(shareable(found), page)
    return page, found.messages


def report(
    out: PathLike,
    *,
    covariates: PathLike | None = None,
    output: PathLike | None = None,
    by: str | Sequence[str] | None = None,
    where: str | None = None,
    age_bands: Sequence[int] | None = None,
    reset: bool = False,
) -> Path:
    """Write one page that holds no individual's data, and its figures beside it. See docs/report.md.

    Args:
        out: An output folder, or any table of indices.
        output: The .html file to write. Without it, a folder gets `report.html` and up-to-date ranges, and
            a table's report is `./report.html`.
        covariates: A file of sex, age, height, weight and anything else about the people. Left out, an
            output folder uses the one that it saved.
        by: Columns whose values make further strata, such as "centre".
        where: A condition that picks a healthy subset, such as "bmi < 30 and smoker == 0".
        age_bands: The first age of each group, and then the age after the last: (40, 60, 80).
        reset: Forget the saved `by`, `where` and `age_bands`. Otherwise one that is left out stays as the
            folder saved it, and an empty one is cleared.

    Returns:
        The page's path. Notes on the data, such as values that were left out, come as warnings.
    """
    # The page states its options, so saved ones deserve no warning.
    request = Request(covariates, by, where, age_bands, reset, notes_kept_options=False)
    page, messages = report_with_messages(out, output, request)
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return page
