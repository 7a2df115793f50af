import base64
import re

import pytest

import cohort
from cohort.api.stored_ranges import refresh
from cohort.reports.statistics.disclosure import shareable
from cohort.storage.store.folder import Store
from tests.simulation import LOG_NORMAL, NORMAL, simulate, write_out

FEW_MEASURES = [name for name in NORMAL | LOG_NORMAL if name not in ("lv_edv_ml", "lv_esv_ml")]


def text_of(path):
    """The page, with its figures unpacked."""
    return re.sub(
        r"data:image/svg\+xml;base64,([^\"]+)",
        lambda match: base64.b64decode(match[1]).decode(),
        path.read_text("utf-8"),
    )


def small_out(tmp_path, count):
    frame = simulate(count).drop(columns=FEW_MEASURES).assign(age_years=60.0)
    return write_out(tmp_path, frame, regional=frame[:0][["subject_id"]])


def test_the_report_has_every_part_and_nothing_of_any_one_person(tmp_path):
    frame = simulate(900, troubled=0.1).drop(columns=FEW_MEASURES).assign(ethnicity="<script>$a^$")
    frame.loc[0, ["status", "lv_edv_ml", "age_years"]] = "ok", 777.0, 101.0
    frame.loc[1, ["status", "reason"]] = "flagged", "a cause of one person: x"
    frame.loc[2, ["status", "ethnicity"]] = "ok", "a stratum of one person"
    out, covariates = write_out(tmp_path, frame)
    found = cohort.ranges(out, covariates=covariates, by="ethnicity", where="ethnicity > '<i>'")
    path = cohort.report(out)
    text = text_of(path)
    for secret in (
        r"(?<![\d.])9000\d{3}",
        "one person",
        "95-104",
        ">777",
        "<script",
        "<i>'",
        re.escape(str(tmp_path)),
    ):
        assert not re.search(secret, text), secret
    assert not re.search(r'(src|href)="(?!data:|#)', path.read_text("utf-8"))
    content = shareable(found)
    assert content.histograms["people"].min() >= 5 and content.histograms["left"].max() < 400
    assert content.curves["age_years"].max() == 84
    row = content.limits.iloc[0]
    assert f"<td>{row['lower']:.0f}<td class=mean>{row['mean']:.0f}<td>{row['upper']:.0f}" in text
    assert "Flagged: rare causes</th><td>&lt;5" in text and "Failed: unreadable archive</th><td>≈" in text
    assert "statsmodels" in text and "Reference ranges" in text
    names = {"coverage", "distributions_global", "age_curves_global_stratum1", "bulls_eyes_stratum1"}
    assert {file.name for file in (out / "report_figures").iterdir()} == {
        f"{name}.{kind}" for name in names for kind in ("svg", "pdf")
    }


@pytest.mark.parametrize("count", [0, 3])
def test_a_tiny_cohort_gets_a_report_without_values(tmp_path, count):
    out, covariates = small_out(tmp_path, count)
    refresh(Store.open(out), covariates if count else None)
    text = text_of(cohort.report(out))
    assert "no limits to show" in text and "Population distribution" in text and "<td>3<" not in text


def test_a_report_follows_the_tables_and_is_drawn_only_when_they_change(tmp_path):
    out, covariates = small_out(tmp_path, 40)
    (out / "report.html").write_text("The user's own")
    cohort.ranges(out, covariates=covariates)
    assert (out / "report.html").read_text() == "The user's own"
    drawn = cohort.report(out).stat().st_mtime_ns
    refresh(Store.open(out))
    assert (out / "report.html").stat().st_mtime_ns == drawn
    (tmp_path / "gone.txt").write_text("\n".join(str(9_000_001 + n) for n in range(10)))
    cohort.withdraw(out, tmp_path / "gone.txt")
    assert "All visits</th><td>30<" in text_of(out / "report.html")
