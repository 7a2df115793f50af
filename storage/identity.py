"""Whose a visit is, and what its files are called. Every command that takes an ID goes by this one rule."""

import re
from typing import NamedTuple

SHORT_AXIS_FIELD, LONG_AXIS_FIELD = "20209", "20208"
VISIT_WORD = "visit|ses|session|timepoint|instance"

ENDING = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz)|nii|nii\.gz)$", re.I)
# What browsers and file managers add to a second copy: " (1)", " - Copy", " copy 2", "(another copy)".
COPY_MARK = r"(?: ?\(\d+\)|(?: - | |_)copy(?: \d+)?| ?\((?:\w+ )?copy(?: \d+)?\))"
COPY_OF = r"(?:copy (?:\(\d+\) )?of )"
COPY_MARKS = re.compile(rf"^{COPY_OF}+(?=.)|(?<=.){COPY_MARK}+$", re.I)
# Safari and macOS add a bare number. Only after UK Biobank's full name can that be nothing else.
BIOBANK_FILE, BIOBANK_FOLDER, NUMBERED_VISIT = (
    re.compile(rf"{COPY_OF}*{name}{COPY_MARK}*", re.I | re.ASCII)
    for name in (
        r"(?P<subject>\d+)_(?P<field>20\d{3})_(?P<visit>\d)(?:_\d+(?:[- .]\d+)?)?",
        r"(?P<subject>\d{7})_i?(?P<visit>\d)(?:[_.]\d+)?",
        rf"(?P<subject>.+)[-_ ](?:{VISIT_WORD})[-_ ]?(?P<visit>\d{{1,9}})",
    )
)
# Only after a digit: `heart_baseline` may be anyone's.
NAMED_VISIT = re.compile(r"(?P<subject>.*\d)[-_ ](?:(?P<first>baseline)|follow[-_ ]?up)", re.I)


class Identity(NamedTuple):
    subject_id: str
    visit: int | None


def identity_of(name: str) -> Identity:
    """The participant and visit that the name of a folder or file, or an ID in a user's list, stands for.

    `9000001_2`, `9000001_20209_2_0` and `9000001_20209_2_0 (1).zip` are all visit 2 of `9000001`, and
    `P7_visit2`, `P7_ses-2` and `P7_followup` are visit 2 of `P7`. Any other name, without its ending, is an ID
    with no visit.
    """
    stem = without_ending(name)
    for pattern in (BIOBANK_FILE, BIOBANK_FOLDER, NUMBERED_VISIT):
        if match := pattern.fullmatch(stem):
            return Identity(match["subject"], int(match["visit"]))
    if match := NAMED_VISIT.fullmatch(stem):
        return Identity(match["subject"], 1 if match["first"] else 2)
    return Identity(stem, None)


def biobank_field(name: str) -> str | None:
    """The UK Biobank field that a name tells, such as `20209`."""
    match = BIOBANK_FILE.fullmatch(without_ending(name))
    return match["field"] if match else None


def without_ending(name: str) -> str:
    """A name without the ending of an archive or a NIfTI file."""
    return ENDING.sub("", name) or name


def without_copy_mark(name: str) -> str:
    """What a copy's original would be called. `scan (2)` may be another person, so only the contents can tell."""
    return COPY_MARKS.sub("", without_ending(name))


def visit_name(subject_id: str, visit: int | None) -> str:
    """What a visit's files and folders are called."""
    return subject_id if visit is None else f"{subject_id}_{visit}"


def unmistakable_name(subject_id: str, visit: int | None) -> str:
    """A name that `identity_of` reads back as this visit: `9000001_2`, but `P7_visit2`, as `P7_2` may be an ID."""
    name = visit_name(subject_id, visit)
    return name if visit is None or identity_of(name) == (subject_id, visit) else f"{subject_id}_visit{visit}"


def as_text(text: str) -> str:
    """File names that aren't UTF-8 keep their bytes as escapes, so that tables can hold them."""
    return text.encode(errors="backslashreplace").decode()
