"""Participant IDs as people save them: in a list of their own, or in a table's column."""

import re
import unicodedata
from pathlib import Path

from cohort.storage.errors import UsageError

MOST_FILE_BYTES = 2**30
MOST_NAMED = 5
# What a spreadsheet makes of a number: digits are lost in the first, and the second may be two cells.
MANGLED = re.compile(r"\d(\.\d+)?E\+\d+|\d{1,3}([,.\s]\d{3}){2,}")


def check_file(path: Path) -> None:
    if not path.exists() or path.is_dir():
        raise UsageError(f"{path} is not a file")
    if path.stat().st_size > MOST_FILE_BYTES:
        raise UsageError(f"{path} is over the limit of 1 GiB: keep only the columns that you need")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text: save it as UTF-8 (in Excel, as `CSV UTF-8`)") from None


def some(names: list[str]) -> str:
    """The first few, for a message."""
    rest = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def clean_id(text: str, path: Path) -> str:
    """Undo what pandas (9000001.0) and R (9e+06) do to a whole number. Leading zeros stay."""
    if text.isdigit():
        return text
    if MANGLED.fullmatch(text):
        raise UsageError(f"{path}: the ID {text} was formatted as a number; save the IDs as plain digits")
    if re.fullmatch(r"\d+\.0+", text):
        return text.partition(".")[0]
    if re.fullmatch(r"\d(\.\d+)?e\+\d\d", text):
        return f"{float(text):.0f}"
    return unicodedata.normalize("NFC", text)


def read_ids(path: Path) -> list[str]:
    """One ID a line. Anything else is refused: a misread line would leave someone in who asked to go."""
    check_file(path)
    subject_ids = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        cell = line.strip(" \t\xa0,;\ufeff")
        subject_id = clean_id(cell[1:-1].strip() if re.fullmatch(r'"[^"]*"', cell) else cell, path)
        if re.search(r'[\0-\x1f,;"]|^[\d ]+ \d{7}$', subject_id):
            raise UsageError(f"{path}, line {number}: expected one ID and nothing else, found {cell[:60]!r}")
        subject_ids += [subject_id, unicodedata.normalize("NFD", subject_id)]  # As macOS names a folder.
    return list(dict.fromkeys(filter(None, subject_ids)))
