"""The columns of the reference ranges and their companion tables."""

from cohort.storage.tables.columns import INDICES
from cohort.storage.tables.schema import IDENTITY, Column, Measure, Table, measure

RAW = tuple(column for column in INDICES.columns if isinstance(column, Measure))
# Fractions, strains and the wall's thickness don't grow in proportion to the body.
SCALING = tuple(column for column in RAW if column.unit in ("mL", "g", "L/min"))
DIVISORS = {"bsa": ("m2", "m²", "body surface area"), "height": ("m", "m", "height")}


def indexed(column: Measure, divisor: str) -> Measure:
    """`lv_edv_ml` becomes `lv_edv_bsa_ml_per_m2` or `lv_edv_height_ml_per_m`."""
    unit = column.unit.lower().replace("/", "_per_")
    ending, symbol, words = DIVISORS[divisor]
    name = f"{column.name.removesuffix(f'_{unit}')}_{divisor}_{unit}_per_{ending}"
    return measure(
        name, f"{column.unit}/{symbol}", column.label, column.possible, f"`{column.name}` over {words}"
    )


MASS_TO_VOLUME = measure(
    "lv_mass_to_volume_g_per_ml", "g/mL", "LV mass-to-volume ratio", (0, 10), "`lv_mass_g` over `lv_edv_ml`"
)
DERIVED = (MASS_TO_VOLUME, *(indexed(column, divisor) for divisor in DIVISORS for column in SCALING))
MEASURES = {column.name: column for column in (*RAW, *DERIVED)}
CURVE_CENTILES = {"p2_5": 2.5, "p10": 10, "p25": 25, "p50": 50, "p75": 75, "p90": 90, "p97_5": 97.5}


def value(name: str, meaning: str) -> Column:
    """In the unit of the row's measure."""
    return Column(name, "double", "", meaning)


def with_confidence(name: str, meaning: str) -> tuple[Column, ...]:
    return (
        value(name, meaning),
        value(f"{name}_ci_low", "Low end of that limit's 90% confidence interval"),
        value(f"{name}_ci_high", "High end of that limit's 90% confidence interval"),
    )


MEASURE = Column("measure", "string", "", "An index's column name, with `bsa` or `height` in it if indexed")
UNIT = Column("unit", "string", "", "The unit of the values in this row")
SEX = Column("sex", "string", "", "female or male; all where sex is unknown")
AGE_GROUP = Column(
    "age_group", "string", "", "Completed years at the scan, such as 45-54; all where age is unknown"
)
STRATUM = Column("stratum", "string", "", "all, or the values of `--by`, each of which also gets a column")
SCALE = Column(
    "scale", "string", "", "normal, log or logit: the scale on which the values were taken as normal"
)
LIMITS = (
    Column("n", "int32", "", "People with a value. Null, like the values, when under 5"),
    value("mean", "Arithmetic mean"),
    value("sd", "Standard deviation"),
    *with_confidence("lower", "Lower limit of the 95% prediction interval, found on `scale`"),
    *with_confidence("upper", "Upper limit of the 95% prediction interval, found on `scale`"),
    SCALE,
    value("normal_lower", "The lower limit on the normal scale, even where no heart could have it"),
    value("normal_upper", "The upper limit on the normal scale, likewise"),
    *with_confidence("p2_5", "Empirical 2.5th centile (Harrell-Davis). Null under 120 people"),
    value("p50", "Empirical median, likewise"),
    *with_confidence("p97_5", "Empirical 97.5th centile, likewise"),
    Column("skewed", "bool", "", "Whether the measure is skewed, and less so on the log or logit scale"),
    value("log_lower", "`lower` where `scale` is log, and otherwise null"),
    value("log_upper", "`upper` where `scale` is log, and otherwise null"),
    Column("uncertain", "bool", "", "Whether the cell has under 120 people"),
    Column("suppressed", "bool", "", "Whether the cell has under 5 people"),
    Column("population", "string", "", "population distribution, or reference range and the `--where`"),
)
RANGES = Table(
    "reference_ranges", "measure, sex and age group", (MEASURE, SEX, AGE_GROUP, STRATUM, UNIT, *LIMITS)
)
REGIONAL_RANGES = Table(
    "regional_ranges",
    "regional measure, AHA segment, sex and age group",
    (
        Column("measure", "string", "", "A column of regional.parquet"),
        Column("segment", "int32", "", "AHA segment, 1 to 17"),
        *RANGES.columns[1:],
    ),
)
CENTILE_CURVES = Table(
    "centile_curves",
    "measure, sex and year of age, where 120 people or more have a value",
    (
        MEASURE,
        SEX,
        STRATUM,
        UNIT,
        Column("age_years", "int32", "years", "Age at the scan"),
        *(value(name, f"Smooth centile {centile}") for name, centile in CURVE_CENTILES.items()),
        SCALE,
    ),
)
IN_REFERENCE = Column("in_reference", "bool", "", "Whether the visit is one of those that the ranges rest on")
Z_SCORES = Table(
    "z_scores",
    "visit with values",
    (
        *IDENTITY,
        IN_REFERENCE,
        *(Column(f"{name}_z", "double", "SD", f"`{name}` against its centile curve") for name in MEASURES),
    ),
)
IMPUTATION_EFFECT = Table(
    "imputation_effect",
    "measure, sex and age group",
    (
        *RANGES.columns[:5],
        Column("n_imputed", "int32", "", "People with an imputed slice. Null, like the shifts, when 1 to 4"),
        *(
            value(f"{name}_shift", f"`{name}` with those people, minus `{name}` without them")
            for name in ("mean", "lower", "upper")
        ),
    ),
)
EXCLUSIONS = Table(
    "exclusions",
    "step from all visits to the people in the ranges",
    (
        Column("step", "string", "", "A visit is counted at the first step that leaves it out"),
        Column("cause", "string", "", "For failed and flagged visits, the value of `causes`"),
        Column("visits", "int32", "", "The exact count, which may be under 5"),
    ),
)
SITE_EFFECTS = Table(
    "site_effects",
    "measure, and scanner or centre with 20 people or more",
    (
        Column("factor", "string", "", "scanner or centre"),
        Column("site", "string", "", "The centre; or the scanner's make, model, field strength and key"),
        MEASURE,
        UNIT,
        Column("n", "int32", "", "People at the site who have the measure and all that is adjusted for"),
        Column("reference", "string", "", "The site with most people, which the others are compared with"),
        value("difference", "This site minus the reference, adjusted. Null for the reference itself"),
        value("ci_low", "Low end of the difference's 95% confidence interval"),
        value("ci_high", "High end of the difference's 95% confidence interval"),
        Column("p", "double", "", "Two-sided p value"),
        Column("p_adjusted", "double", "", "The same after Holm's correction for all rows of this table"),
        Column("adjusted_for", "string", "", "Those of sex, age, height and weight that most people have"),
    ),
)
PHENOTYPES = Table(
    "phenotypes",
    "visit, failed ones too. The other covariates follow these columns",
    (
        *IDENTITY,
        Column("decision", "string", "", "accepted or rejected, where a reviewer's decision is in force"),
        Column("sound", "bool", "", "Whether the visit is `ok` or accepted, and not rejected"),
        IN_REFERENCE,
        Column("left_out", "string", "", "Otherwise, the step of exclusions.parquet that left it out"),
        Column("sex", "string", "", "female or male, from the covariates or else from DICOM"),
        Column("age_years", "double", "years", "Age at the scan, likewise"),
        Column("height_cm", "double", "cm", "Likewise"),
        Column("weight_kg", "double", "kg", "Likewise"),
        Column("bsa_m2", "double", "m²", "Du Bois's body surface area"),
        Column("bmi", "double", "kg/m²", "Body mass index: the covariates' own, or from height and weight"),
        *(column for column in INDICES.columns if column not in IDENTITY),
        *DERIVED,
    ),
)
CHANGES = Table(
    "changes",
    "pair of successive sound visits of a person",
    (
        IDENTITY[0],
        Column("first_visit", "int32", "", "The earlier visit"),
        Column("second_visit", "int32", "", "The later visit"),
        Column("interval_years", "double", "years", "Time between the two, where dates or ages tell it"),
        Column("interval_basis", "string", "", "dates or ages. Ages in whole years give a rough interval"),
        Column("same_scanner", "bool", "", "Whether both were on one machine. Null where that is unknown"),
        *(
            Column(f"{name}_change", "double", column.unit, f"`{name}`: the later value minus the earlier")
            for name, column in MEASURES.items()
        ),
        *(
            Column(
                f"{name}_change_per_year",
                "double",
                f"{column.unit or 1}/year",
                f"`{name}_change` over the interval",
            )
            for name, column in MEASURES.items()
        ),
    ),
)
OF_INDIVIDUALS = (Z_SCORES, PHENOTYPES, CHANGES)
RANGE_TABLES = {
    table.name: table
    for table in (
        RANGES,
        REGIONAL_RANGES,
        CENTILE_CURVES,
        IMPUTATION_EFFECT,
        SITE_EFFECTS,
        EXCLUSIONS,
        *OF_INDIVIDUALS,
    )
}
