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


MEASURES = {c.name: c for c in (*RAW, *(indexed(c, divisor) for divisor in DIVISORS for c in SCALING))}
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
SEX = Column("sex", "string", "", "female or male")
AGE_GROUP = Column("age_group", "string", "", "Completed years at the scan, such as 45-54")
STRATUM = Column("stratum", "string", "", "all, or the values of `--by`, each of which also gets a column")
LIMITS = (
    Column("n", "int32", "", "People with a value. Null, like the values, when under 5"),
    value("mean", "Arithmetic mean"),
    value("sd", "Standard deviation"),
    *with_confidence("lower", "Lower limit of the 95% prediction interval"),
    *with_confidence("upper", "Upper limit of the 95% prediction interval"),
    *with_confidence("p2_5", "Empirical 2.5th centile (Harrell-Davis). Null under 120 people"),
    value("p50", "Empirical median, likewise"),
    *with_confidence("p97_5", "Empirical 97.5th centile, likewise"),
    Column("skewed", "bool", "", "Whether the measure is skewed, and less so on the log scale"),
    value("log_lower", "Lower prediction limit found on the log scale. Null unless skewed"),
    value("log_upper", "Upper prediction limit found on the log scale. Null unless skewed"),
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
    ),
)
Z_SCORES = Table(
    "z_scores",
    "visit with values",
    (
        *IDENTITY,
        Column("in_reference", "bool", "", "Whether the visit is one of those that the ranges rest on"),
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
        Column("cause", "string", "", "The first cause in `reason`, for failed and flagged visits"),
        Column("visits", "int32", "", "The exact count, which may be under 5"),
    ),
)
RANGE_TABLES = {
    table.name: table
    for table in (RANGES, REGIONAL_RANGES, CENTILE_CURVES, Z_SCORES, IMPUTATION_EFFECT, EXCLUSIONS)
}
