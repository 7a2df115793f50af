"""Reviewers' corrections: a folder for each visit, with its history and every mask that it was given.

Nothing here is ever overwritten or deleted but by a withdrawal, and no run needs the user's files again.
"""

import getpass
import hashlib
import io
import json
import zlib
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import numpy as np

from cohort.kernels.values import Array, Cine, Kind
from cohort.storage.errors import UsageError
from cohort.storage.files import replacing
from cohort.storage.store.contents import Contents, write_json
from cohort.storage.store.format_version import FORMAT_VERSION, check_format

Action = Literal["correct", "undo", "undo last"]


@dataclass(frozen=True)
class ViewMask:
    """A long-axis mask: its kind of view, that view's `scan_digest`, and its name in the folder of corrections."""

    kind: Kind
    view: str
    mask_file: str


@dataclass(frozen=True)
class Amendments:
    """All that is settled for a visit at one time. The fields are those of `Correction`, and:

    scan: the `scan_digest` of the short axis that the reviewer saw; empty if only long-axis masks are settled.
    mask_file: the mask's name in the visit's folder of corrections.
    given_files: fingerprints of the files that `run --masks` has taken in, so that it takes none twice.
    """

    scan: str
    mask_file: str | None = None
    base_slice: int | None = None
    dropped_slices: tuple[int, ...] = ()
    ed_frame: int | None = None
    es_frame: int | None = None
    impute: bool = True
    given_files: tuple[str, ...] = ()
    long_axis_masks: tuple[ViewMask, ...] = ()

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Step:
    """Who did what, in words, and when (ISO 8601, UTC). A correction's `amendments` include the earlier ones."""

    who: str
    when: str
    what: str
    action: Action
    amendments: Amendments | None = None


@dataclass(frozen=True)
class History:
    """Oldest first."""

    steps: tuple[Step, ...] = ()

    @property
    def standing(self) -> list[Step]:
        """The steps that `undo last` can still take back. An `undo` of everything is one of them."""
        standing: list[Step] = []
        for step in self.steps:
            standing = standing[:-1] if step.action == "undo last" else [*standing, step]
        return standing

    @property
    def in_force(self) -> Amendments | None:
        return self.standing[-1].amendments if self.standing else None

    @property
    def id(self) -> str:
        """What `Record.correction` is once the visit is measured with all this."""
        return self.in_force.id if self.in_force else ""

    def followed_by(
        self, action: Action, what: str, amendments: Amendments | None = None, who: str | None = None
    ) -> History:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        return History((*self.steps, Step(who or login_name(), now, what, action, amendments)))


def login_name() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container's user may have no name.
        return "unknown"


def scan_digest(cine: Cine) -> str:
    """It changes when the images do, or their order: slice and frame numbers then mean something else."""
    checksum = 0
    for pixels in cine.pixels:
        checksum = zlib.crc32(pixels.astype("<f4", order="C").data, checksum)
    return f"{'x'.join(map(str, cine.pixels.shape))} {checksum:08x}"


def history_path(store: Contents, name: str) -> Path:
    return store.corrections / name / "history.json"


def read_history(store: Contents, name: str) -> History:
    path = history_path(store, name)
    try:
        stored = json.loads(path.read_bytes())
    except FileNotFoundError:
        return History()
    except ValueError:
        raise UsageError(
            f"{path} is damaged: restore it, or delete it and correct that visit again"
        ) from None
    check_format(stored["format_version"], path)
    for step in stored["steps"]:
        if fields := step["amendments"]:
            lists = {name: tuple(fields[name]) for name in ("dropped_slices", "given_files")}
            views = tuple(ViewMask(**each) for each in fields["long_axis_masks"])
            step["amendments"] = Amendments(**fields | lists | {"long_axis_masks": views})
    return History(tuple(Step(**step) for step in stored["steps"]))


def mask_file_for(masks: Array) -> str:
    """A name that no other mask has."""
    return f"mask-{hashlib.sha256(masks.tobytes()).hexdigest()[:16]}.npz"


def write_mask(store: Contents, name: str, masks: Array) -> None:
    with replacing(store.corrections / name / mask_file_for(masks)) as draft:
        np.savez_compressed(draft, masks=masks)


def read_mask(store: Contents, name: str, mask_file: str) -> Array:
    return np.asarray(np.load(io.BytesIO((store.corrections / name / mask_file).read_bytes()))["masks"])


def write_history(store: Contents, name: str, history: History) -> None:
    write_json(
        history_path(store, name), {"format_version": FORMAT_VERSION, "steps": history.steps}, indent=1
    )
