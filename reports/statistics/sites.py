"""Differences between scanners and between centres, among people of the same sex, age and size."""

import numpy as np
import pandas as pd
from scipy import special

from cohort.reports.labels import UNITS, listed
from cohort.reports.statistics.scales import Values
from cohort.reports.statistics.selection import Selection, is_later, raw_values
from cohort.storage.covariates.headers import position_of
from cohort.storage.tables.range_columns import SITE_EFFECTS

LEAST_AT_A_SITE = 20  # With fewer, a skewed measure gives too many false alarms.
MOST_SITES = 50
SIGNIFICANT_BELOW = 0.05
SCANNER = ["scanner_manufacturer", "scanner_model", "scanner_field_strength_t"]
ADJUSTERS = {"sex": "sex", "age_years": "age", "height_cm": "height", "weight_kg": "weight"}


def scanner_kinds(visits: pd.DataFrame) -> pd.Series:
    """Such as `SIEMENS Aera 1.5 T`; null where the headers told nothing."""
    described = visits.reindex(columns=SCANNER)
    make, model = (described[name].astype("string").fillna("") for name in SCANNER[:2])
    strength = described["scanner_field_strength_t"].astype(float).round(1).astype("string") + " T"
    kinds = (make + " " + model + " " + strength.fillna("")).str.replace(r"\s+", " ", regex=True).str.strip()
    return kinds.mask(kinds == "")


def covariate_called(people: pd.DataFrame, *names: str) -> pd.Series:
    """The first of these that the covariates have, as text; all null if they have none."""
    position = position_of(names, list(people.columns))
    values = pd.Series(None, people.index) if position is None else people.iloc[:, position]
    return values.convert_dtypes().astype("string")


def sites_of(visits: pd.DataFrame, people: pd.DataFrame) -> pd.DataFrame:
    """Each visit's scanner and centre.

    A covariate wins over the headers. Machines without a key are told apart by their kind alone.
    """
    kinds, keys = (
        scanner_kinds(visits),
        visits.reindex(columns=["scanner_key"])["scanner_key"].astype("string"),
    )
    kinds = kinds.groupby(keys).transform("first").reindex(kinds.index).fillna(kinds)
    scanners = (kinds + " (" + keys + ")").fillna(kinds).fillna(keys)
    scanners = covariate_called(people, "scanner").fillna(scanners)
    return pd.DataFrame({"scanner": scanners, "centre": covariate_called(people, "centre", "site")})


def adjustments(people: pd.DataFrame) -> tuple[Values, str]:
    """(person, term) and what the terms stand for: each of age, height and weight and its square, by sex."""
    known = [name for name in ADJUSTERS if people[name].count() > len(people) / 2]
    terms = [np.ones(len(people))]
    for name in (each for each in known if each != "sex"):
        standardised = ((people[name] - people[name].mean()) / (people[name].std() or 1)).to_numpy(float)
        terms += [standardised, standardised**2]
    if "sex" in known:
        is_male = people["sex"].map({"female": 0.0, "male": 1.0}).to_numpy(float, na_value=np.nan)
        terms += [np.asarray(is_male * term, np.float64) for term in terms]
    return np.column_stack(terms), listed([ADJUSTERS[name] for name in known])


def site_contrasts(values: Values, terms: Values, at_site: Values) -> tuple[Values, Values]:
    """Least-squares differences of the sites in `at_site` (person, site), and their HC3 standard errors.

    NaN for a site that the other terms tell apart already, such as one that scanned all the men and no women.
    """
    design, sites = np.column_stack([terms, at_site]), slice(terms.shape[1], None)
    gram = design.T @ design
    inverse = np.linalg.pinv(gram, rtol=1e-10, hermitian=True)
    influence = design @ inverse
    coefficients = values @ influence
    leverage = np.einsum("pt,pt->p", influence, design)
    residuals = (values - design @ coefficients) / np.maximum(1 - leverage, 1e-6)
    errors = np.sqrt(residuals**2 @ influence[:, sites] ** 2)
    is_estimable = np.isclose(np.diag(inverse @ gram)[sites], 1, atol=1e-4)
    return np.where(is_estimable, coefficients[sites], np.nan), errors


def differences_between(sites: pd.Series, values: Values, terms: Values) -> pd.DataFrame | None:
    """Each site against the largest. None where fewer than two have enough people."""
    codes, names = sites.cat.codes.to_numpy(), sites.cat.categories
    used = (codes >= 0) & ~np.isnan(values + terms.sum(1))
    counts = np.bincount(codes[used], minlength=len(names))
    tested = np.argsort(-counts, kind="stable")[: min(MOST_SITES, (counts >= LEAST_AT_A_SITE).sum())]
    if len(tested) < 2:
        return None
    used &= np.isin(codes, tested)
    if np.ptp(values[used]) == 0:
        return None
    at_site = (codes[used, None] == tested[1:]).astype(float)
    difference, error = (
        np.append(np.nan, each) for each in site_contrasts(values[used], terms[used], at_site)
    )
    freedom = counts[tested] - 1  # The smaller site's, as in the cautious form of Welch's test.
    reach = special.stdtrit(freedom, 0.975) * error
    columns = {"site": names[tested], "n": counts[tested], "reference": names[int(tested[0])]}
    columns |= {"difference": difference, "ci_low": difference - reach, "ci_high": difference + reach}
    return pd.DataFrame(columns | {"p": 2 * special.stdtr(freedom, -np.abs(difference / error))})


def site_effects(selection: Selection) -> pd.DataFrame:
    """Among the people in the ranges, each counted once."""
    nothing = pd.DataFrame(columns=[column.name for column in SITE_EFFECTS.columns])
    if selection.kept.sum() < 2 * LEAST_AT_A_SITE:
        return nothing
    once = selection.kept & ~is_later(selection.visits, selection.kept)
    people, parts = selection.people[once], []
    terms, adjusted_for = adjustments(people)
    for factor, sites in sites_of(selection.visits, selection.people)[once].astype("category").items():
        for name, values in raw_values(selection.values)[once].items():
            if (rows := differences_between(sites, values.to_numpy(), terms)) is not None:
                parts.append(rows.assign(factor=str(factor), measure=str(name), unit=UNITS[str(name)]))
    if not parts:
        return nothing
    from statsmodels.stats.multitest import multipletests

    table = pd.concat(parts, ignore_index=True).assign(adjusted_for=adjusted_for, p_adjusted=np.nan)
    if (is_tested := table["p"].notna()).any():
        table.loc[is_tested, "p_adjusted"] = multipletests(table["p"][is_tested], method="holm")[1]
    return table
