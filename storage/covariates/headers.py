"""Telling what a column is from its header, however that is spelled."""

import re
from collections.abc import Sequence
from typing import NamedTuple

ID_HEADERS = (
    *("subjectid", "eid", "feid", "neid", "participanteid", "participantid", "patientid"),
    *("subject", "participant", "patient", "id"),
)
VISIT_HEADERS = ("visit", "instance")
# 21003-2.0, f.21003.2.0, p21003_i2, and what R (X21003.2.0) and Stata (n_21003_2_0) make of the first.
BIOBANK_HEADER = re.compile(
    r"(?:participant\.)?(?:f\.|p|x|n_|s_|ts_)?(\d+)(?:[-._]i?(\d)(?:[._]a?0)?)?", re.I
)
TITLED_HEADER = re.compile(r"(.*?)(?:\s*\|\s*instance (\d))?", re.I | re.S)
# pc1, or UK Biobank's field 22009 with the component's number last.
PRINCIPAL_COMPONENT = re.compile(r"(?:pc_?|(?:participant\.)?[a-z._]*22009(?:[-._]0[._]|_a))(\d+)", re.I)


class Header(NamedTuple):
    """`field` is UK Biobank's number, where the header gives one; `title` is the header's words otherwise."""

    field: int | None
    title: str
    instance: int | None


def plain(header: str) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", header.casefold())


def parse_header(header: str) -> Header:
    numbered = BIOBANK_HEADER.fullmatch(header)
    match = numbered or TITLED_HEADER.fullmatch(header)
    assert match
    instance = int(match[2]) if match[2] else None
    return Header(int(match[1]), "", instance) if numbered else Header(None, plain(match[1]), instance)


def position_of(wanted: Sequence[str], headers: Sequence[str]) -> int | None:
    names = [plain(header) for header in headers]
    return next((names.index(name) for name in wanted if name in names), None)


def id_position(headers: Sequence[str]) -> int | None:
    """ukbb_cardiac leaves its first column, the ID, unnamed."""
    position = position_of(ID_HEADERS, headers)
    is_peers = len(headers) > 1 and not headers[0] and re.fullmatch(r"[\w ]+ \((mL|mm|%)\)", headers[1])
    return 0 if position is None and is_peers else position
