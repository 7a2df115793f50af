"""The output folder: opening it, being its only writer, and putting a visit into it."""

import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cohort.storage.errors import UsageError
from cohort.storage.files import (
    DRAFT,
    PathLike,
    children,
    is_remote,
    location,
    objects_under,
    remove_file,
    upload,
)
from cohort.storage.store.contents import MARKER as MARKER
from cohort.storage.store.contents import Contents
from cohort.storage.store.format_version import FORMAT_VERSION, check_format
from cohort.storage.store.locks import sole_writer

RETIRED = ".retired"
FOLDERS = ("visits", "records", "tables", ".staging")
LATER_FOLDERS = ("reviews", "report_figures", "corrections", "superseded")
# What file managers and file systems put into a folder that its owner would call empty.
LITTER = (
    ".DS_Store",
    "Thumbs.db",
    "desktop.ini",
    "lost+found",
    ".ipynb_checkpoints",
    ".gitkeep",
    ".gitignore",
)


def upload_over(draft: Path, target: Path) -> None:
    """Objects can't be renamed. The root's metadata goes last, and old files only once the new are there."""
    files = (file.relative_to(draft).as_posix() for file in draft.rglob("*") if file.is_file())
    names, old = sorted(files, key="zarr.json".__eq__), objects_under(target)
    for name in names:
        upload(draft / name, target / name)
    for name in set(old).difference(names):
        remove_file(target / name)


def check_unused(root: Path) -> None:
    """We replace and delete files in OUT without asking, so it must never have been anyone else's folder."""
    if root.is_file():
        raise UsageError(f"{root} is a file, and the output must be a folder")
    for path, _ in children(root) if root.exists() else ():
        if path.name not in LITTER and not path.name.startswith(DRAFT):
            raise UsageError(
                f"{root} holds `{path.name}`, which cohort didn't write: choose a new or empty folder"
            )


@dataclass(frozen=True)
class Store(Contents):
    @classmethod
    def open(cls, out: PathLike) -> Store:
        """An existing output folder."""
        store = cls(root := location(out))
        if not (root / MARKER).is_file():
            raise UsageError(f"{root} is not the output of `cohort run`: it has no {MARKER}")
        check_format(store.about()["format_version"], root)
        return store

    @classmethod
    def create(cls, out: PathLike) -> Store:
        """Open `out`, making it if it is absent or empty."""
        if not ((root := location(out)) / MARKER).exists():
            check_unused(root)
            if not is_remote(root):
                root.mkdir(parents=True, exist_ok=True)
                # Scans aren't for everyone to read. Only a folder's owner may change that.
                with suppress(PermissionError):
                    root.chmod(root.stat().st_mode & ~stat.S_IRWXO)
            cls(root).describe({})
            for name in () if is_remote(root) else ("visits", "records", "tables", "reviews"):
                (root / name).mkdir(mode=0o770, exist_ok=True)
        return cls.open(root)

    @property
    def staging(self) -> Path:
        return self.root / ".staging"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer of a folder that is tidy and in today's format."""
        with sole_writer(self.root):
            if not is_remote(self.root):
                self.tidy()
            if self.about()["format_version"] < FORMAT_VERSION:
                from cohort.storage.store.upgrade import upgrade  # Loads Arrow and Zarr.

                upgrade(self)
            yield

    def tidy(self) -> None:
        """Clear up after a writer that was killed."""
        for retired in self.staging.glob(f"*{RETIRED}"):
            if not self.zarr_path(retired.stem).exists():
                retired.rename(self.zarr_path(retired.stem))
        shutil.rmtree(self.staging, ignore_errors=True)
        for draft in (*self.root.glob(f"records/{DRAFT}*"), *self.root.glob(f"tables/{DRAFT}*")):
            draft.unlink()

    @contextmanager
    def publishing(self, name: str) -> Iterator[Path]:
        """Yield a path to write a visit's Zarr to, and then move it into place whole."""
        if is_remote(self.root):
            with tempfile.TemporaryDirectory(prefix="cohort-") as scratch:
                yield Path(scratch)
                upload_over(Path(scratch), self.zarr_path(name))
            return
        draft, retired = self.staging / uuid.uuid4().hex, self.staging / f"{name}{RETIRED}"
        target = self.zarr_path(name)
        self.staging.mkdir(mode=0o770, exist_ok=True)
        draft.mkdir()
        target.parent.mkdir(exist_ok=True)
        try:
            yield draft
            if target.exists():
                shutil.rmtree(retired, ignore_errors=True)
                target.rename(retired)
            draft.rename(target)
            shutil.rmtree(retired, ignore_errors=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
