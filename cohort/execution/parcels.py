"""Passing images from one worker to another.

Workers on one machine pass them in a file, which is read and deleted before it would reach the disk. That
spares the GPU's worker, which serves all the others, from decrypting megabytes for every visit.
"""

import pickle
import uuid
from pathlib import Path
from typing import Any

Parcel = bytes | Path


def packed(value: object, shared_folder: Path | None) -> Parcel:
    """`shared_folder` is one that both workers, and no other user, can open."""
    if shared_folder is None:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    path = shared_folder / f"parcel-{uuid.uuid4().hex}"
    with path.open("xb") as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
    return path


def unpacked(parcel: Parcel) -> Any:
    """A parcel can be unpacked once."""
    if isinstance(parcel, bytes):
        return pickle.loads(parcel)
    with parcel.open("rb") as file:
        parcel.unlink()
        return pickle.load(file)
