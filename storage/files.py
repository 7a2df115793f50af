"""Paths on disk or in an object store, and writing so that a reader sees the old file or the new, never a part."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from cohort.storage.errors import UsageError

PathLike = str | os.PathLike[str]
DRAFT = ".draft-"


def location(given: PathLike) -> Path:
    """An absolute path, or a stand-in for one that works through fsspec for a URL such as s3://bucket/key."""
    if "://" not in str(given):
        return Path(os.path.abspath(given))  # noqa: PTH100 - resolving a link would change a visit's name
    try:
        from upath import UPath

        # A listing is kept for a moment only: other machines write beside us.
        path = UPath(str(given), listings_expiry_time=2)
        path.fs  # noqa: B018 - loads the driver
    except (ImportError, ValueError) as error:
        raise UsageError(f"can't open {given}; S3 needs cohort's `s3` extra ({error})") from error
    return cast(Path, path)


def is_remote(path: Path) -> bool:
    return "://" in str(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a local path with the same ending, and put its file at `path` if all goes well."""
    ending = "".join(path.suffixes[-2:])[-16:]
    if is_remote(path):
        with tempfile.TemporaryDirectory(prefix="cohort-") as scratch:
            yield (draft := Path(scratch, f"draft{ending}"))
            upload(draft, path)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT}{uuid.uuid4().hex}{ending}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def upload(file: Path, target: Path) -> None:
    """An object appears whole or not at all."""
    target.fs.put_file(str(file), target.path)  # type: ignore[attr-defined]


def remove_file(path: Path) -> None:
    """A file that is gone already is no error."""
    if is_remote(path):
        # Not `unlink` or `rm`: fsspec takes `[`, `*` and `?` in their paths for a pattern.
        path.fs.rm_file(path.path)  # type: ignore[attr-defined]
    else:
        path.unlink(missing_ok=True)


def objects_under(folder: Path) -> list[str]:
    """The relative names of all objects in a remote folder, at any depth."""
    prefix = f"{folder.path.rstrip('/')}/"  # type: ignore[attr-defined]
    folder.fs.invalidate_cache()  # type: ignore[attr-defined]
    return [key.removeprefix(prefix) for key in folder.fs.find(prefix) if key.startswith(prefix)]  # type: ignore[attr-defined]


def remove_tree(folder: Path) -> None:
    """A folder that is gone already is no error."""
    if is_remote(folder):
        for name in objects_under(folder):
            remove_file(folder / name)
    elif folder.exists():
        shutil.rmtree(folder)


def copy_tree(source: Path, target: Path) -> None:
    """Either may be remote."""
    if not is_remote(target):
        target.mkdir(parents=True, exist_ok=True)
    for path, is_folder in children(source):
        if is_folder:
            copy_tree(path, target / path.name)
        else:
            (target / path.name).write_bytes(path.read_bytes())


def move(source: Path, target: Path) -> None:
    """Rename a file or folder, if it is still there. After an interruption, the same call finishes the job."""
    if not source.exists():
        return
    if not is_remote(source):
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
        return
    names = objects_under(source)
    for old, new in [(source / name, target / name) for name in names] or [(source, target)]:
        source.fs.cp_file(old.path, new.path)  # type: ignore[attr-defined]
        remove_file(old)


def names_in(folder: Path, ending: str) -> list[str]:
    """What comes before `ending` in a folder's names, in order. Unlike `glob`, it takes the path literally."""
    if not folder.exists():
        return []
    entries = [path.name for path, _ in children(folder)] if is_remote(folder) else os.listdir(folder)  # noqa: PTH208
    return sorted(
        name.removesuffix(ending) for name in entries if name.endswith(ending) and not name.startswith(DRAFT)
    )


def children(folder: Path) -> list[tuple[Path, bool]]:
    """(path, is it a folder) in order of name, from one listing."""
    if is_remote(folder):
        listing = folder.fs.ls(folder.path, detail=True)  # type: ignore[attr-defined]
        found = [(entry["name"].rpartition("/")[2], entry["type"] == "directory") for entry in listing]
    else:
        with os.scandir(folder) as entries:
            found = [(entry.name, entry.is_dir()) for entry in entries]
    return [(folder / name, is_folder) for name, is_folder in sorted(found) if name]


@contextmanager
def on_disk(path: Path) -> Iterator[Path]:
    """For libraries that want a file's name."""
    if not is_remote(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="cohort-") as scratch:
        path.fs.get_file(path.path, str(copy := Path(scratch, path.name)))  # type: ignore[attr-defined]
        yield copy
