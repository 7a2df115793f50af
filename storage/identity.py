"""Whose a visit is, and what its files are called."""


def visit_name(subject_id: str, visit: int | None) -> str:
    """What a visit's files and folders are called."""
    return subject_id if visit is None else f"{subject_id}_{visit}"


def as_text(text: str) -> str:
    """File names that aren't UTF-8 keep their bytes as escapes, so that tables can hold them."""
    return text.encode(errors="backslashreplace").decode()
