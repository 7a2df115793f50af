"""The methods paragraph and its references. It tells only of what the report holds."""

from importlib.metadata import version

from cohort.reports.labels import ATRIAL, listed
from cohort.reports.pages.blocks import Block, Text
from cohort.reports.pages.report_tables import count_text
from cohort.reports.statistics.description import EVERYONE, PEOPLE
from cohort.reports.statistics.disclosure import Shareable
from cohort.reports.statistics.exclusions import TOTAL
from cohort.reports.statistics.reference_limits import LEAST_TO_TRUST

LIBRARIES = ("numpy", "pandas", "scipy", "statsmodels")
# What the shipped weights were trained on. Their terms ask for these: see cohort/weights/MODEL_CARD.md.
TRAINING_DATA = (
    "Bernard O, Lalande A, Zotti C, Cervenansky F, et al. Deep Learning Techniques for Automatic MRI Cardiac"
    " Multi-structures Segmentation and Diagnosis: Is the Problem Solved? IEEE Transactions on Medical Imaging"
    " 2018;37(11):2514-2525. doi:10.1109/TMI.2018.2837502",
    "Radau P, et al. Sunnybrook Cardiac Data, 2009.",
    "National Heart, Lung, and Blood Institute and Kaggle. Data Science Bowl Cardiac Challenge Data, 2015.",
)
ATTAR = (
    "Attar R, Pereañez M, Gooya A, et al. Quantitative CMR Population Imaging on 20,000 Subjects of the UK Biobank"
    " Imaging Study: LV/RV Quantification Pipeline and its Evaluation. 2019."
)
XIA = (
    "Xia Y, et al. Learning to complete incomplete hearts for population analysis of cardiac MR images."
    " Medical Image Analysis, 2022."
)
FRAME_RULES = {
    "largest": "End-diastole and end-systole were the frames of largest and smallest left ventricular (LV) volume.",
    "first": "End-diastole was the first frame, and end-systole that of smallest left ventricular (LV) volume.",
}
STRAINS = {"lv_gcs_pct", "lv_grs_pct", "lv_gls_pct"}


def in_words(content: Shareable, count: float) -> str:
    return count_text(content, count).replace("≈", "about ").replace("<", "fewer than ")


def people_in_ranges(content: Shareable) -> float:
    return float(content.by_sex.set_index(["group", "what"])["n"][EVERYONE, PEOPLE])


def all_visits(content: Shareable) -> float:
    return float(content.flow.set_index("step")["visits"][TOTAL])


def is_ours(content: Shareable) -> bool:
    """Whether the values are known to have been measured by this program."""
    return bool(content.provenance)


def has_completed(content: Shareable) -> bool:
    is_any_short = content.coverage["visits"][content.coverage["end"] != ""].ne(0).any()
    return is_ours(content) and bool(
        content.provenance.get("settings", {}).get("impute", True) and is_any_short
    )


def on_measuring(content: Shareable, measures: set[str]) -> list[str]:
    visits = in_words(content, all_visits(content))
    if not is_ours(content):
        sentences = [
            f"Cardiac magnetic resonance imaging (MRI) measures of {visits} visits were read from a table."
        ]
        return sentences + ["Strain is not interchangeable between tools."] * bool(measures & STRAINS)
    settings = content.provenance.get("settings", {})
    how = "measured" if content.is_all_corrected else "segmented automatically"
    scanners = f" ({listed(content.scanners)})" if content.scanners else ""
    sentences = [
        f"Cine cardiac magnetic resonance imaging (MRI) scans of {visits} visits{scanners} were {how} with cohort"
        f" {content.provenance.get('version', version('cmr-cohort'))}, whose shipped models were trained on ACDC"
        " (Bernard et al., 2018), the Sunnybrook Cardiac Data (Radau et al., 2009) and the Data Science Bowl Cardiac"
        " Challenge Data (2015)."
    ]
    if len(content.coverage):
        sentences.append("Each short-axis stack was checked for missing slices at the base and the apex.")
    if has_completed(content):
        sentences.append("Up to three missing slices at each end were imputed, after Xia et al. (2022).")
    if "lv_edv_ml" in measures:
        sentences.append(FRAME_RULES[settings.get("ed", "largest")])
        sentences.append(
            "Papillary muscles counted as cavity, and LV mass was the myocardial volume at end-diastole times"
            " 1.05 g/mL."
        )
    if measures & set(ATRIAL):
        sentences.append(
            "Atrial volumes were found by the single-plane area-length method in the four-chamber view. The atrial"
            " contours were learned from model-labelled images that no expert has checked."
        )
    if measures & {"mapse_mm", "tapse_mm"}:
        sentences.append("Annular excursions were the travel of the valves' hinges along the LV's long axis.")
    if measures & STRAINS:
        sentences.append(
            "Strain was the change in a contour's length or the wall's thickness from end-diastole to end-systole."
            " It doesn't track tissue, and is not interchangeable with strain from tagging or feature tracking."
        )
    if "lv_gls_pct" in measures:
        sentences.append("Longitudinal strain was measured only where there was a sound long-axis view.")
    if len(content.regional):
        sentences.append(
            "Wall thickness and motion came from a 3D mesh, in those of the American Heart Association's 17"
            " segments that a slice passed through."
        )
    if (corrected := content.corrected["visits"].iloc[0]) != 0:
        sentences.append(
            f"In {in_words(content, corrected)} visits, the result was corrected by hand or measured from given masks."
        )
    return sentences


def on_selection(content: Shareable) -> list[str]:
    which = "one visit to each stratum" if content.is_by_visit else "their earliest eligible visit"
    sound = "Visits that failed or were flagged by quality control were excluded unless accepted on review, as were"
    sentences = [f"{sound} those rejected on review."] if is_ours(content) or len(content.causes) else []
    if where := content.options.where:
        sentences.append(f"The sample was restricted to those known to meet the condition “{where}”.")
    unit = "visits" if content.is_by_visit else "people"
    people = in_words(content, people_in_ranges(content))
    return [*sentences, f"The analysis included {people} {unit}, and each person contributed {which}."]


def on_statistics(content: Shareable, measures: set[str]) -> list[str]:
    limits, sentences = content.limits, []
    if any("_bsa_" in name for name in measures):
        sentences.append("Volumes and mass were indexed to height and to body surface area (Du Bois).")
    if len(limits):
        splits = [
            words for name, words in (("sex", "sex"), ("age", "age group")) if name not in content.pooled
        ]
        groups = f"For each {listed(splits)}" if splits else "For both sexes and all ages together"
        strata = f", within strata of {listed(content.options.by)}" if content.options.by else ""
        sentences.append(
            f"{groups}{strata}, limits were the 95% prediction interval, mean ± t × SD × √(1 + 1/n), where SD is the"
            " standard deviation and t the 97.5th centile of Student's t with n − 1 degrees of freedom. Their 90%"
            " confidence intervals came from the noncentral t distribution."
        )
    if scales := sorted({*limits["scale"], *content.regional["scale"]} - {"normal"}):
        sentences.append(
            "Where a measure was skewed or those limits were physiologically impossible, they were found on the"
            f" {' or '.join(scales)} scale and transformed back."
        )
    if limits["p50"].notna().any():
        sentences.append(
            f"In groups of {LEAST_TO_TRUST} or more, empirical centiles were Harrell–Davis estimates with"
            " Maritz–Jarrett standard errors."
        )
    if len(content.curves):
        sentences.append(
            "Centile curves took each measure as normal on its scale, with a mean and a log variance that were"
            " natural cubic splines of age."
        )
    if len(content.completion):
        sentences.append(
            "Acquired and completed values were compared by Bland–Altman analysis and paired t tests."
        )
    if len(sites := content.sites):
        adjusted = f" adjusted for {sites['adjusted_for'].iloc[0]}," if sites["adjusted_for"].iloc[0] else ""
        sentences.append(
            f"Differences between {listed([f'{factor}s' for factor in sites['factor'].unique()])} were tested by"
            f" linear regression,{adjusted} with robust (HC3) standard errors and Holm's correction."
        )
    libraries = listed([f"{name} {version(name)}" for name in LIBRARIES])
    return [*sentences, f"Statistics were computed by cohort {version('cmr-cohort')} with {libraries}."]


def provenance_note(content: Shareable) -> list[Block]:
    about = content.provenance
    if not about.get("method"):
        return []
    settings = "".join(f" {name.capitalize()}: {value}." for name, value in about.get("settings", {}).items())
    digests = ", ".join(f"{name} {digest[:16]}" for name, digest in about.get("weights_sha256", {}).items())
    return [Text(f"Method {about['method']}.{settings} SHA-256 of the weights: {digests}.", "note")]


def methods(content: Shareable) -> list[Block]:
    measures = set(content.limits["measure"])
    sentences = ["The scans were synthetic phantoms, and the covariates were made up."] * content.is_synthetic
    sentences += on_measuring(content, measures) + on_selection(content) + on_statistics(content, measures)
    cited = [*TRAINING_DATA] if is_ours(content) else []
    cited += [XIA] * has_completed(content) + [ATTAR] * bool(len(content.attar))
    references = [Text("References", "heading"), *(Text(each, "note") for each in cited)] if cited else []
    return [Text(" ".join(sentences), id="methods-text"), *references, *provenance_note(content)]
