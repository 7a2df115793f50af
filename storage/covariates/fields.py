"""Recognising sex, age, height, weight, centre and date among a file's columns, and checking their values."""

from dataclasses import dataclass

import pandas as pd

from cohort.kernels.values import POSSIBLE_AGE_YEARS, POSSIBLE_HEIGHT_CM, POSSIBLE_WEIGHT_KG
from cohort.storage.covariates.headers import BIOBANK_HEADER, parse_header
from cohort.storage.covariates.id_lists import some
from cohort.storage.covariates.sheets import Sheet, as_numbers, cells_named
from cohort.storage.errors import UsageError

BIOBANK_FIELDS = {
    31: "sex",
    21003: "age_years",
    50: "height_cm",
    21002: "weight_kg",
    54: "centre",
    53: "scan_date",
}
ETHNICITY_FIELD = 21000
FIRST_IMAGING_INSTANCE = 2
# In order of preference.
NAMES = {
    "sex": ("sex", "patientsex", "gender"),
    "age_years": (
        "ageatscan",
        "ageatimaging",
        "ageatmri",
        "ageatcmr",
        "ageatvisit",
        "agewhenattendedassessmentcentre",
        "age",
    ),
    "height_cm": ("height", "standingheight"),
    "weight_kg": ("weight", "bodyweight"),
    "centre": ("centre", "center", "ukbiobankassessmentcentre"),
    "scan_date": (
        *("scandate", "dateofscan", "mridate", "cmrdate", "imagingdate", "studydate", "visitdate"),
        *("dateofvisit", "dateofattendingassessmentcentre", "date"),
    ),
}
# Year first; the two orders that only a day after the 12th tells apart; and named months, the last as Stata's.
DATE_FORMATS = ("ISO8601", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d/%b/%Y", "%d%b%Y")
SEXES = {
    **dict.fromkeys(("f", "female", "woman", "w"), "female"),
    **dict.fromkeys(("m", "male", "man"), "male"),
}


@dataclass(frozen=True)
class Quantity:
    """`units` gives the factor for a header's ending. Without one, the median must be in `usual`."""

    possible: tuple[float, float]
    usual: tuple[float, float]
    units: dict[str, float]


QUANTITIES = {
    "age_years": Quantity(
        POSSIBLE_AGE_YEARS, POSSIBLE_AGE_YEARS, dict.fromkeys(("years", "yrs", "yr", "y"), 1)
    ),
    "height_cm": Quantity(POSSIBLE_HEIGHT_CM, (90, 250), {"cm": 1, "m": 1, "in": 2.54, "inches": 2.54}),
    "weight_kg": Quantity(
        POSSIBLE_WEIGHT_KG, (25, 130), {"kg": 1} | dict.fromkeys(("lb", "lbs", "pounds"), 0.45359237)
    ),
}


@dataclass(frozen=True)
class Field:
    """A recognised column. `instance` is None where it holds for every visit; the lowest `rank` wins."""

    header: str
    name: str
    instance: int | None
    rank: int = -1
    unit: str = ""


# Each way to write a header, with the field's name, the spelling's rank and the unit.
SPELLINGS = {
    spelling + ending: (name, rank, unit)
    for name, spellings in NAMES.items()
    for rank, spelling in enumerate(spellings)
    for unit in ("", *(QUANTITIES[name].units if name in QUANTITIES else ()))
    for ending in ((unit, f"in{unit}") if unit else ("",))
}


def recognise(header: str) -> Field | None:
    number, title, instance = parse_header(header)
    if number == ETHNICITY_FIELD and not instance:
        return Field(header, "ethnicity", None)
    if number in BIOBANK_FIELDS:
        name = BIOBANK_FIELDS[number]
        return Field(header, name, None if name == "sex" else instance)
    if title in SPELLINGS:
        name, rank, unit = SPELLINGS[title]
        return Field(header, name, instance, rank, unit)
    return None


def fields_of(headers: list[str]) -> list[Field]:
    """The best column for each name and instance. Visits before imaging began say nothing of a scan."""
    best: dict[tuple[str, int | None], Field] = {}
    for field in sorted(filter(None, map(recognise, headers)), key=lambda field: field.rank):
        if field.instance is None or field.instance >= FIRST_IMAGING_INSTANCE:
            best.setdefault((field.name, field.instance), field)
    return list(best.values())


def read_sex(sheet: Sheet, field: Field) -> pd.Series:
    cells = sheet.rows[field.header]
    codes = as_numbers(cells)
    sexes = cells.astype("string").str.lower().map(SEXES).astype("string")
    if codes.isna().all():
        return sexes
    is_renamed = sheet.id_header.endswith("eid") and codes.dropna().isin((0, 1)).all()
    if not (BIOBANK_HEADER.fullmatch(field.header) or is_renamed) or (codes == 2).any():
        found = some([f"{code:g}" for code in sorted(codes.dropna().unique())])
        raise UsageError(
            f"{sheet.path}: `{field.header}` has the ambiguous codes {found}. Which is female? Write F and M,"
            " or call the column `31-0.0` if the sex is 0 for female and 1 for male"
        )
    if not BIOBANK_HEADER.fullmatch(field.header):
        sheet.notes.append(
            f"{sheet.path.name}: read `{field.header}` as UK Biobank codes it: 0 female, 1 male"
        )
    return sexes.fillna(codes.map({0: "female", 1: "male"}).astype("string"))


def read_quantity(sheet: Sheet, field: Field) -> pd.Series:
    quantity = QUANTITIES[field.name]
    values = as_numbers(sheet.rows[field.header]) * quantity.units.get(field.unit, 1)
    if field.name == "height_cm":  # Nobody is 3 cm or 3 m tall, so each value tells its own unit.
        values = values.mask(values < 3, (values * 100).round(6))
    low, high = quantity.usual
    given = values[values > 0]
    if not field.unit and field.rank >= 0 and len(given) and not low <= given.median() <= high:
        raise UsageError(
            f"{sheet.path}: `{field.header}` has a median of {given.median():g}, so its unit is in doubt."
            f" End the header with one of: {', '.join(quantity.units)}"
        )
    return values.where(values.between(*quantity.possible))


def inferred(cells: pd.Series) -> pd.Series:
    """Numbers or true and false if every cell is one; else text. `1,234` could be either of two numbers."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells.convert_dtypes()
    if cells.notna().any() and cells.dropna().str.lower().isin(("true", "false")).all():
        return (cells.str.lower() == "true").astype("boolean")
    # UK Biobank's platform writes "Do not know" among the numbers of a field.
    cells_or_codes = cells.replace({"Do not know": "-1", "Prefer not to answer": "-3"})
    numbers = as_numbers(cells_or_codes)
    is_ambiguous = cells.str.fullmatch(r"0\d+|[1-9]\d{0,2},\d{3}").any()
    return cells if is_ambiguous or numbers.count() < cells.count() else numbers.convert_dtypes()


def read_dates(sheet: Sheet, field: Field) -> pd.Series:
    """As ISO text. Dates only refine the interval between visits, so doubtful ones don't stop a run."""
    cells = sheet.rows[field.header].astype("string")
    days = cells.str.replace(r"[T ]\d\d?:.*|\.0$", "", regex=True).str.replace(r"[-.]", "/", regex=True)
    readings = [pd.to_datetime(days, format=form, errors="coerce") for form in DATE_FORMATS]
    readings[0] = readings[0].where(days.str.len() >= len("YYYYMMDD"))  # A year alone is no date.
    dates, runner_up = sorted(readings, key=pd.Series.count, reverse=True)[:2]
    about = f"{sheet.path.name}: `{field.header}`"
    if dates.count() == runner_up.count() > 0 and not dates.equals(runner_up):
        sheet.notes.append(f"{about} could be day or month first, and isn't used: write dates as 2019-03-01")
        return pd.Series(None, cells.index, "string")
    if (lost := cells.notna() & dates.isna()).any():
        named = cells_named(sheet.rows["subject_id"], cells, lost)
        sheet.notes.append(f"{about} is not a date such as 2019-03-01 for {named}; taken as missing")
    return dates.dt.strftime("%Y-%m-%d").astype("string")


def read_field(sheet: Sheet, field: Field) -> pd.Series:
    """A value that can't be right counts as missing, and the sheet's notes name it."""
    cells = sheet.rows[field.header]
    if field.name == "scan_date":
        return read_dates(sheet, field)
    if field.name != "sex" and field.name not in QUANTITIES:
        return inferred(cells)
    values = read_sex(sheet, field) if field.name == "sex" else read_quantity(sheet, field)
    if (lost := cells.notna() & values.isna()).any():
        fault = "neither female nor male" if field.name == "sex" else "impossible or not a number"
        problem = f"`{field.header}` is {fault} for {cells_named(sheet.rows['subject_id'], cells, lost)}"
        if values.isna().all():
            raise UsageError(f"{sheet.path}: {problem}")
        sheet.notes.append(f"{sheet.path.name}: {problem}; taken as missing")
    return values
