"""What a folder holds, to tell whether a command changed it."""

import pandas as pd


def snapshot(folder):
    """Each file's bytes by its relative name. A lock is no content."""
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ".lock")
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def traces(out, subject_id):
    """Files that hold the ID in their name, their bytes or a table."""
    return {
        file.name
        for file in out.rglob("*")
        if subject_id in str(file.relative_to(out))
        or (file.is_file() and subject_id.encode() in file.read_bytes())
        or (file.suffix == ".parquet" and subject_id in pd.read_parquet(file).to_csv())
    }
