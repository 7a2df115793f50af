"""Phenotype and covariate files that PLINK 2 and regenie read as they are."""

from collections.abc import Hashable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from cohort.storage.covariates.headers import PRINCIPAL_COMPONENT
from cohort.storage.covariates.id_lists import some
from cohort.storage.covariates.sheets import as_numbers
from cohort.storage.errors import UsageError
from cohort.storage.own_files import OwnFiles

BLOM_OFFSET = 3 / 8
PLINK_MISSING = -9
MOST_COMPONENTS = 10
QUANTITIES = {"age_z": "age_years", "height_z": "height_cm", "weight_z": "weight_kg"}
LEAST_AT_A_SITE = 20  # A smaller site gets no column: among those genotyped, it could be constant.
# Both tools leave out anyone who lacks a covariate, so one that many lack would cost more than it gives.
LEAST_SHARE_KNOWN = 0.9
# PLINK refuses covariates of which one is this well explained by the others: a variance inflation of 50.
LEAST_UNEXPLAINED_SHARE = 1 / 25


def inverse_normal_ranks(values: pd.DataFrame) -> pd.DataFrame:
    """Blom's rank-based inverse-normal transform of each column. Ties share their mean rank."""
    shares = (values.rank() - BLOM_OFFSET) / (values.count() + 1 - 2 * BLOM_OFFSET)
    return pd.DataFrame(special.ndtri(shares.to_numpy(float)), values.index, values.columns)


def standardised(values: pd.Series) -> pd.Series:
    return values.sub(values.mean()).div(values.std() or 1)


def site_indicators(sites: pd.Series) -> pd.DataFrame:
    """0 or 1 for each site but the largest. They are numbered, as a site's name may hold spaces."""
    sizes = sites.value_counts()
    others = sizes.index[sizes >= LEAST_AT_A_SITE][1:]
    columns = {
        f"{sites.name}_{rank}": sites.isin([site]).astype(float) for rank, site in enumerate(others, 2)
    }
    return pd.DataFrame(columns, sites.index)


def without_redundant(covariates: pd.DataFrame) -> pd.DataFrame:
    """Without columns that are constant or follow from earlier ones, as a centre's only scanner does."""
    rows, kept = covariates.fillna(covariates.mean()), list[Hashable]()
    centred = rows - rows.mean()
    for name, column in centred.items():
        earlier = centred[kept].to_numpy()
        unexplained = column - earlier @ np.linalg.lstsq(earlier, column)[0]
        if (
            covariates[name].nunique() > 1
            and (unexplained**2).sum() > LEAST_UNEXPLAINED_SHARE * (column**2).sum()
        ):
            kept.append(name)
    return covariates[kept]


def covariates_of(people: pd.DataFrame, sites: pd.DataFrame) -> pd.DataFrame:
    """Quantities are standardised, which changes no association: PLINK refuses centimetres beside 0 and 1."""
    columns = {"sex_male": people["sex"].map({"female": 0.0, "male": 1.0}).astype(float)}
    columns |= {name: standardised(people[source]) for name, source in QUANTITIES.items()}
    for header in people.columns:
        if (match := PRINCIPAL_COMPONENT.fullmatch(header)) and 1 <= int(match[1]) <= MOST_COMPONENTS:
            columns[f"pc{int(match[1])}"] = standardised(as_numbers(people[header]))
    known = {
        name: column for name, column in columns.items() if column.count() >= LEAST_SHARE_KNOWN * len(people)
    }
    indicators = [site_indicators(column) for _, column in sites.items()]
    return without_redundant(pd.concat([pd.DataFrame(known, people.index), *indicators], axis=1))


def as_plink(table: pd.DataFrame) -> bytes:
    """`table` is indexed by ID, which serves as both FID and IID, as it does in UK Biobank."""
    table = table.mask(np.isclose(table, PLINK_MISSING, rtol=0, atol=1e-6), PLINK_MISSING - 1e-6)
    ids = pd.DataFrame({"FID": table.index, "IID": table.index}, table.index)
    text = ids.join(table).to_csv(
        sep="\t", na_rep="NA", index=False, float_format="%.9g", lineterminator="\n"
    )
    return text.encode()


def write_plink(phenotypes: pd.DataFrame, covariates: pd.DataFrame, path: Path) -> None:
    """Both frames are indexed by ID. The covariates go beside `path`, as `<stem>_covariates`."""
    if spaced := [repr(name) for name in phenotypes.index if name.split() != [name] or '"' in name]:
        raise UsageError(f"PLINK can't read IDs with spaces or quotation marks: {some(spaced)}")
    beside = path.with_stem(f"{path.stem}_covariates")
    OwnFiles(path.parent).write({path.name: as_plink(phenotypes), beside.name: as_plink(covariates)})
