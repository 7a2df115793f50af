"""What a folder holds, to tell whether a command changed it."""

import re

import pandas as pd


def snapshot(folder):
    """Each file's bytes by its relative name. A lock is no content."""
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ".lock")
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def traces(out, subject_id):
    """Files that hold the ID in their name, their bytes or a table. The decimals of a number don't count."""
    own_number = re.compile(rf"(?<!\d){subject_id}(?!\d)")
    return {
        file.name
        for file in out.rglob("*")
        if subject_id in str(file.relative_to(out))
        or (file.is_file() and own_number.search(file.read_text("latin-1")))
        or (file.suffix == ".parquet" and own_number.search(pd.read_parquet(file).to_csv()))
    }
