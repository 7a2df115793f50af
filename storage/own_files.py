"""The one way to write among a user's files.

We replace or delete only what we wrote and nobody has changed since. Otherwise we stop, and name the file.
A hidden list in the folder holds the SHA-256 of each file that we wrote, so it still holds after the folder
is moved or copied.
"""

import hashlib
import json
import shutil
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cohort.storage.errors import UsageError
from cohort.storage.files import is_remote, remove_file, replacing

MANIFEST = ".cohort-files.jsonl"
MOST_NAMED = 5

# A file's bytes; or, for a large one, a local file to copy.
Content = bytes | Path


class NotOursError(UsageError):
    """Going on would replace or delete files that cohort didn't write, or that were changed since."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.paths = list(paths)
        super().__init__(self.paths)

    def __str__(self) -> str:
        named = ", ".join(map(str, self.paths[:MOST_NAMED]))
        if len(self.paths) > MOST_NAMED:
            named += " and others"
        return (
            f"won't replace or delete {named}: cohort has no record of writing that, or it was changed since."
            " Move it away, or write somewhere else"
        )


def sha256_of(content: Content) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class OwnFiles:
    """What cohort wrote in one folder. Names are relative to it, and may hold `/`. Threads may share one.

    The list only grows, by a line of [name, digests] for each change, so a write costs the same however many
    files the folder holds. A name's last line counts.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.appending = folder, threading.Lock()
        self.digests: dict[str, list[str]] = {}
        with suppress(FileNotFoundError, NotADirectoryError):
            for line in (folder / MANIFEST).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # A line that a power cut left unfinished.
                    name, digests = json.loads(line)
                    self.digests[name] = digests

    def listed(self, prefix: str = "") -> list[str]:
        """The names that we wrote and haven't deleted, whatever became of them since."""
        return [name for name, digests in self.digests.items() if digests and name.startswith(prefix)]

    def found(self, name: str) -> str | None:
        """The digest of what bears the name now; None if nothing does. We write no links or folders."""
        path = self.folder / name
        if not is_remote(path) and path.is_symlink():
            return "a link"
        if not path.exists():
            return None
        return sha256_of(path) if path.is_file() else "not a file"

    def is_ours(self, name: str) -> bool:
        """Whether the file is there, just as we wrote it."""
        return bool(self.digests.get(name)) and self.found(name) in self.digests[name]

    def foreign(self, names: Iterable[str]) -> list[Path]:
        """Those that exist and aren't ours to replace."""
        return [
            self.folder / name
            for name in names
            if self.found(name) not in (None, *self.digests.get(name, ()))
        ]

    def plan(self, contents: Mapping[str, Content], stale: Iterable[str] = ()) -> dict[str, list[str]]:
        """The digests, new and then old, of each file that `write` would change. Raises `NotOursError`."""
        wanted: dict[str, str | None] = dict.fromkeys(stale)
        wanted |= {name: sha256_of(content) for name, content in contents.items()}
        changes, in_the_way = {}, []
        for name, new in wanted.items():
            old = self.found(name)
            if old == new:
                continue  # Nothing to do. A file that wasn't ours doesn't become so by being the same.
            if old is not None and old not in self.digests.get(name, ()):
                in_the_way.append(self.folder / name)
            changes[name] = [digest for digest in (new, old) if digest]
        if in_the_way:
            raise NotOursError(in_the_way)
        return changes

    def write(self, contents: Mapping[str, Content], stale: Iterable[str] = ()) -> None:
        """Write `contents`, and delete the `stale` names that aren't among them.

        If any of these files isn't ours, `NotOursError` is raised before anything is changed.
        """
        changes = self.plan(contents, stale)
        self.note(changes)  # First, so that the old file and the new are both ours if we are interrupted.
        settled: dict[str, list[str]] = {}
        for name, digests in changes.items():
            if name not in contents:
                remove_file(self.folder / name)
                settled[name] = []
                continue
            with replacing(self.folder / name) as draft:
                content = contents[name]
                if isinstance(content, bytes):
                    draft.write_bytes(content)
                else:
                    shutil.copyfile(content, draft)
            if len(digests) > 1:
                settled[name] = digests[:1]
        self.note(settled)

    def adopt(self, names: Iterable[str]) -> None:
        """List files that are known by other means to be ours and unchanged."""
        self.note({name: [sha256_of(self.folder / name)] for name in names if name not in self.digests})

    def note(self, digests: Mapping[str, list[str]]) -> None:
        if not digests:
            return
        if not is_remote(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
        # The line break comes first, to end a line that was left unfinished.
        lines = "".join(f"\n{json.dumps(entry)}" for entry in digests.items())
        with self.appending, (self.folder / MANIFEST).open("ab") as file:
            file.write(lines.encode())
            self.digests |= digests


def check_own(path: Path) -> None:
    """Raise now, before long work, where `write_own` would refuse its result."""
    if foreign := OwnFiles(path.parent).foreign([path.name]):
        raise NotOursError(foreign)


def write_own(path: Path, content: Content) -> None:
    """Write one file, unless one that isn't ours is in its place."""
    OwnFiles(path.parent).write({path.name: content})


def is_exported(path: Path) -> bool:
    """Whether cohort wrote a file of this name here, such as a visit's `sa.nii.gz`. The file isn't read."""
    return path.name in OwnFiles(path.parent).listed()
