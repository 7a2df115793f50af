"""The limits of Attar and colleagues (2019, table 11), from UK Biobank, to set ours beside."""

import pandas as pd

AGE_GROUPS = ("45-54", "55-64", "65-74")
# The lower limit, mean and upper limit in each age group.
ATTAR = {
    ("lv_edv_ml", "female"): ((95, 140, 184), (88, 132, 175), (80, 124, 168)),
    ("lv_edv_ml", "male"): ((109, 170, 231), (102, 163, 223), (94, 154, 213)),
    ("lv_esv_ml", "female"): ((25, 58, 91), (21, 53, 85), (15, 48, 82)),
    ("lv_esv_ml", "male"): ((31, 81, 130), (28, 75, 122), (25, 69, 113)),
    ("lv_mass_g", "female"): ((44, 78, 111), (43, 76, 108), (42, 74, 107)),
    ("lv_mass_g", "male"): ((71, 112, 152), (69, 109, 148), (66, 104, 142)),
    ("rv_edv_ml", "female"): ((73, 145, 218), (72, 141, 210), (72, 136, 200)),
    ("rv_edv_ml", "male"): ((115, 197, 279), (112, 191, 269), (105, 182, 259)),
    ("rv_esv_ml", "female"): ((16, 66, 116), (15, 63, 110), (14, 59, 105)),
    ("rv_esv_ml", "male"): ((38, 102, 144), (34, 96, 137), (31, 89, 127)),
}
ATTAR_MEASURES = list(dict.fromkeys(name for name, _ in ATTAR))


def beside_attar(limits: pd.DataFrame) -> pd.DataFrame:
    """The cells that both have. `limits` are of one stratum."""
    keys = ["measure", "sex", "age_group"]
    rows = [
        (*measure_and_sex, age_group, *values)
        for measure_and_sex, by_age in ATTAR.items()
        for age_group, values in zip(AGE_GROUPS, by_age, strict=True)
    ]
    theirs = pd.DataFrame(rows, columns=[*keys, "attar_lower", "attar_mean", "attar_upper"])
    ours = limits.dropna(subset="n")[[*keys, "lower", "mean", "upper", "scale", "uncertain"]]
    return ours.astype(dict.fromkeys(keys, str)).merge(theirs, on=keys)
