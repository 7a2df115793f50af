"""What the names of files and folders tell: their format, and whether they name a person, a visit or a series."""

import re
import zlib
from pathlib import Path

from cohort.storage.identity import VISIT_WORD, Identity, as_text, identity_of, without_ending

ARCHIVE_ENDINGS = (".zip", ".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")
NIFTI_ENDINGS = (".nii", ".nii.gz")
MOST_NAME_BYTES = 200

SEPARATORS = "-_. "
WORD_IN_NAME = re.compile(rf"[^{SEPARATORS}]+")
SERIES_WORD = (
    r"sax?|short|shortaxis|long|axis|lax?|[hv]la|[234]ch?|cines?|4d|stack|segmented|retro|trufi|truefisp|fiesta"
    r"|s?btfe|bffe|b?ssfp|tf2d|series|ser|slice|frame|phase|localizer|scout"
)
PACKAGING_WORD = (
    r"dicoms?|dcm|nifti|nii|img|images?|scans?|study|exam|export|data|downloads?|archive|files|resources|raw"
    r"|anat|mri?|cmr|heart|cardiac"
)
WORD = rf"(?:{SERIES_WORD}|{PACKAGING_WORD})"
# `series_5` is anyone's, but `scan_5` may be a person's.
GENERIC = re.compile(rf"(?:(?:(?:{SERIES_WORD})(?:[-_ ]?\d{{1,3}})?|{PACKAGING_WORD})(?:[-_. ]+|$))+", re.I)
SERIES_START = re.compile(rf"{WORD}\d*|ed|es", re.I)
SERIES_REST = re.compile(r"[bti]?\d+|t|sl\d+|ph\d+", re.I)
NUMBERED_VISIT = re.compile(rf"(?:{VISIT_WORD}|tp)[-_ ]?(\d{{1,9}})", re.I | re.ASCII)
FIRST_VISIT = re.compile(r"(?:ses-)?(?:baseline|pre)", re.I)
LATER_VISIT = re.compile(r"(?:ses-)?(?:follow[-_ ]?up|post)(?:[-_ ]?([1-9]))?", re.I)
DATE = re.compile(r"(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])[-_.]?[0-3]\d(?:[-_ T].*)?")
# Unlike the names above, these count as visits only where the headers agree.
LIKE_A_VISIT = re.compile(
    r"(?:study|exam|scan|st|v|fu|visit|year|month|week|day)(?:[-_ ]?\d{1,2}|[-_ ][a-z])|(?:cmr|mri?|t)[-_ ]?\d"
    r"|\d{1,2}[-_ ]?(?:m|mo|months?|y|years?|weeks?)"
    r"|(?:first|second|third|initial|repeat|before|after|rest|stress|bl|fu|(?:re)?scan|(?:re)?test)(?:[-_ ]\D+)?",
    re.I,
)
# dcm2niix puts the study's date and time into the name of each of its files.
STUDY_TIME = re.compile(r"(?<!\d)(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d{7}(?!\d)")
SESSION = re.compile(r"ses-[a-zA-Z0-9]+|(?:19|20)\d\d[-_.]\d\d[-_.]\d\d")
BIOBANK_ID, IMAGING_INSTANCES = re.compile(r"\d{7}", re.ASCII), ("2", "3")
NO_PERSON = [each.pattern for each in (GENERIC, NUMBERED_VISIT, FIRST_VISIT, LATER_VISIT)]
NAMES_NO_PERSON = re.compile("|".join([*NO_PERSON, *IMAGING_INSTANCES]), re.I)
GROUP = re.compile(
    r"(?:site|centre|center|hospital|batch|cohort|group|train(?:ing)?|test(?:ing)?|val(?:idate|idation)?"
    r"|patients|subjects|participants|people|controls|cases)(?:[-_ ]?(?:\d{1,3}|[a-z]))?",
    re.I,
)
# What discs and exporters call their folders: `ST000001`, `IMAGES2`, or a UID.
EXPORTERS_NAME = re.compile(rf"(?:{WORD}|pat?|st|se)[-_ ]?\d+|\d+(?:\.\d+){{2,}}", re.I)
VIEWER = re.compile(r"viewer|weasis|radiant|osirix|horos|setup|install", re.I)


def is_clutter(name: str) -> bool:
    """What operating systems and exporters leave beside the images."""
    return name.startswith(".") or name in ("__MACOSX", "DICOMDIR")


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_ENDINGS)


def is_nifti(name: str) -> bool:
    return name.lower().endswith(NIFTI_ENDINGS)


def natural_order(path: Path | str) -> list[tuple[int, str]]:
    """A key that sorts `frame2` before `frame10`."""
    return [(int(digits or 0), text) for digits, text in re.findall(r"([0-9]*)([^0-9]*)", str(path))]


def is_generic(name: str) -> bool:
    """Whether anyone's scan might bear the name, such as `dicom.zip` or `cine_sax`."""
    return GENERIC.fullmatch(without_ending(name)) is not None


def owner_in(name: str) -> str:
    """A name without the words at its end that describe a series: `007` of `007_cine_sax_5`, and nothing of `sa`."""
    stem = without_ending(name)
    end = len(stem)
    for word in reversed(list(WORD_IN_NAME.finditer(stem))):
        if SERIES_START.fullmatch(word[0]):
            end = word.start()
        elif not SERIES_REST.fullmatch(word[0]):
            break
    return stem[:end].rstrip(SEPARATORS)


def lead_of(name: str) -> str:
    """What comes before the first word that describes a series, or else the first word: `007` of `007_sax3_bh`."""
    stem = without_ending(name)
    words = list(WORD_IN_NAME.finditer(stem))
    ends = [word.start() for word in words if SERIES_START.fullmatch(word[0])] + [
        word.end() for word in words
    ]
    return stem[: ends[0]].rstrip(SEPARATORS) if ends else ""


def visit_number(name: str) -> int | None:
    """What a name such as `ses-2`, `visit 2` or `followup` stands for."""
    stem = without_ending(name)
    if match := NUMBERED_VISIT.fullmatch(stem):
        return int(match[1])
    if match := LATER_VISIT.fullmatch(stem):
        return 1 + int(match[1] or 1)
    return 1 if FIRST_VISIT.fullmatch(stem) else None


def is_date(name: str) -> bool:
    return DATE.fullmatch(without_ending(name)) is not None


def visit_at(path: Path) -> int | None:
    """What its name tells. In a UK Biobank participant's folder, `2` and `3` are the instances."""
    stem = without_ending(path.name)
    is_instance = stem in IMAGING_INSTANCES and BIOBANK_ID.fullmatch(path.parent.name)
    return int(stem) if is_instance else visit_number(path.name)


def may_name_a_visit(name: str) -> bool:
    return (
        visit_number(name) is not None or is_date(name) or bool(LIKE_A_VISIT.fullmatch(without_ending(name)))
    )


def names_a_group(name: str) -> bool:
    """Such as `site_A`, `batch 3` or `training`."""
    return GROUP.fullmatch(name) is not None


def names_a_viewer(name: str) -> bool:
    return VIEWER.search(name) is not None


def looks_like_an_id(name: str) -> bool:
    """It has a digit, and is not what a group, a visit, a series or an exporter's folder would be called."""
    is_other = (
        names_a_group(name) or may_name_a_visit(name) or is_generic(name) or EXPORTERS_NAME.fullmatch(name)
    )
    return any(character.isdigit() for character in name) and not is_other


def session_of(file: Path) -> str | None:
    """A visit's label that holds no number for it: a folder such as `2021-05-01`, or BIDS's `ses-a`."""
    labels = (file.parent.name, *without_ending(file.name).split("_")[1:2])
    return next(filter(SESSION.fullmatch, labels), None)


def identity_named(name: str) -> Identity:
    """A name too long for the store's files ends in a hash of the whole."""
    subject_id, visit = identity_of(as_text(name))
    if len(raw := subject_id.encode()) > MOST_NAME_BYTES:
        subject_id = f"{raw[: MOST_NAME_BYTES - 9].decode(errors='ignore')}~{zlib.crc32(raw):08x}"
    return Identity(subject_id, visit)


def identity_at(path: Path, root: Path) -> Identity:
    """Of the folder or file that holds one visit, under the INPUT `root`.

    A name that tells no person, as in `007/followup/dicom.zip`, leaves that to the folders above it.
    """
    if not NAMES_NO_PERSON.fullmatch(without_ending(path.name)):
        return identity_named(path.name)
    visit = None
    for holder in (path, *path.parents):
        is_participant = holder.name.startswith("sub-") or BIOBANK_ID.fullmatch(holder.name)
        if holder == root and not (is_participant and visit is not None):
            break
        if (number := visit_at(holder)) is not None:
            visit = number if visit is None else visit
        elif not is_generic(holder.name):
            subject_id, own_visit = identity_named(holder.name)
            return Identity(subject_id, own_visit if visit is None else visit)
    return identity_named(path.name)
