import base64
import re
from pathlib import Path

import pytest

import cohort
from cohort.api.stored_ranges import refresh
from cohort.cli.main import main
from cohort.reports.statistics.disclosure import shareable
from cohort.storage.store.folder import Store
from tests.simulation import LOG_NORMAL, NORMAL, simulate, simulate_regional, with_acquisition, write_out

FEW_MEASURES = [name for name in NORMAL | LOG_NORMAL if name not in ("lv_edv_ml", "lv_esv_ml")]


def text_of(path):
    """The page, with its figures and CSV files unpacked."""
    return re.sub(
        r"data:[^,\"]+;base64,([^\"]+)",
        lambda match: base64.b64decode(match[1]).decode(),
        path.read_text("utf-8"),
    )


def small_out(tmp_path, count):
    frame = simulate(count).drop(columns=FEW_MEASURES).assign(age_years=60.0)
    return write_out(tmp_path, frame, regional=frame[:0][["subject_id"]])


@pytest.mark.filterwarnings("error:Kept from before")
def test_the_report_has_every_part_and_nothing_of_any_one_person(tmp_path):
    frame = with_acquisition(simulate(900, troubled=0.1).drop(columns=FEW_MEASURES)).assign(
        ethnicity="<script>$a^$"
    )
    frame.loc[0, ["status", "lv_edv_ml", "age_years"]] = "ok", 777.0, 101.0
    frame.loc[1, ["status", "causes"]] = "flagged", "a cause of one person"
    frame.loc[2, ["status", "ethnicity"]] = "ok", "a stratum of one person"
    regional = simulate_regional(frame).query("segment < 3")[["subject_id", "visit", "segment", "motion_mm"]]
    out, covariates = write_out(tmp_path, frame, regional)
    found = cohort.ranges(out, covariates=covariates, by="ethnicity", where="ethnicity > '<i>'")
    path = cohort.report(out)
    text = text_of(path)
    for secret in (
        r"(?<![\d.])9000\d{3}",
        "one person",
        "95-104",
        ">777",
        re.escape(str(tmp_path)),
    ):
        assert not re.search(secret, text), secret
    for markup in (path, *out.glob("report_figures/*.svg")):
        assert not re.search("<script|<i>'", markup.read_text("utf-8"))
    assert not re.search(r'(src|href)="(?!data:|#)', path.read_text("utf-8"))
    content = shareable(found)
    assert content.histograms["people"].min() >= 5 and content.histograms["left"].max() < 400
    assert content.curves["age_years"].max() == 84
    row = content.limits.iloc[0]
    assert f"<td>{row['lower']:.0f}<td>{row['mean']:.0f}<td>{row['upper']:.0f}" in text
    assert "rare causes<td>&lt;5" in text and "unreadable archive<td>≈" in text
    assert "Reference ranges" in text and "Table 1. The people in the ranges, by ethnicity" in text
    assert "2 basal anteroseptal" in text and ">anteroseptal</text>" in text and "Atrial" not in text
    assert ">95<td>140<td>184" in text and "Acquired against completed" in text
    names = {"coverage", "distributions_global", "age_curves_global_stratum1", "bulls_eyes_stratum1"}
    names |= {"acquired_and_completed", "segments_motion_mm"}
    assert {file.name for file in (out / "report_figures").iterdir()} == {
        f"{name}.{kind}" for name in names for kind in ("svg", "pdf")
    }
    card = (Path(cohort.__file__).parent / "weights/MODEL_CARD.md").read_text("utf-8")
    assert all(doi in text for doi in re.findall(r"doi:[\w./-]*\w", card))
    in_suppressed_cells = [0, 2]
    completed = (
        frame[found.selection.kept]
        .drop(in_suppressed_cells)
        .query("basal_slices_imputed + apical_slices_imputed > 0")
    )
    lost_ml = completed["lv_edv_ml"] - completed["lv_edv_acquired_ml"]
    assert content.completion.loc[0, "bias"] == pytest.approx(lost_ml.mean())


def test_a_table_gets_a_report_that_claims_only_what_it_holds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = simulate(150)[["subject_id", "lv_ef_pct"]].assign(sex=["F"] * 130 + ["M"] * 20)
    frame.assign(age=45 + frame.index % 10).to_csv("ef.csv", index=False)
    assert main(["report", "ef.csv"]) == 0
    text = text_of(tmp_path / "report.html")
    assert "Not drawn, as a curve needs 120 people whose values vary: men." in text
    assert "read from a table" in text and "segmented" not in text and "Bernard" not in text
    frame.drop(columns="sex").to_csv("ef.csv", index=False)
    text = text_of(cohort.report("ef.csv"))
    assert "for both sexes and all ages together" in text
    assert not list(tmp_path.glob("report_figures/age_curves*"))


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
    with pytest.raises(cohort.UsageError, match=r"won't replace or delete .*report\.html"):
        cohort.report(out)
    (out / "report.html").unlink()
    (out / "report_figures").mkdir()
    (own := out / "report_figures/mine.svg").write_text("The user's own")
    drawn = cohort.report(out).stat().st_mtime_ns
    refresh(Store.open(out))
    assert (out / "report.html").stat().st_mtime_ns == drawn
    (tmp_path / "gone.txt").write_text("\n".join(str(9_000_001 + n) for n in range(10)))
    cohort.withdraw(out, tmp_path / "gone.txt")
    assert "All visits<td>30<" in text_of(out / "report.html") and own.exists()
    (out / "report.html").write_text("Edited")
    (tmp_path / "gone.txt").write_text("9000020")
    with pytest.warns(UserWarning, match="The report is out of date"):
        cohort.withdraw(out, tmp_path / "gone.txt")
    assert (out / "report.html").read_text() == "Edited"
