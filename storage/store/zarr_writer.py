"""Writing a group of Zarr 3 arrays, each once and whole.

The zarr library takes more than twice as long for the same files, in copies and in handing each step to a
thread. It does all the reading. The format is at https://zarr-specs.readthedocs.io/en/latest/v3/core/.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import Blosc, blosc

from cohort.kernels.values import Array

METADATA = "zarr.json"
LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
COMPRESSOR, LEVEL = "lz4", 3
SHUFFLES = {"noshuffle": Blosc.NOSHUFFLE, "bitshuffle": Blosc.BITSHUFFLE}

blosc.use_threads = False  # As the zarr library sets it. Visits run side by side already.


def as_stored(values: Array) -> Array:
    return np.ascontiguousarray(values, values.dtype.newbyteorder("<"))


class GroupWriter:
    """Each array takes two files: its metadata, and all of its values."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.arrays: dict[str, dict[str, Any]] = {}

    def add_plain(self, name: str, values: Array, dimensions: Sequence[str], about: dict[str, Any]) -> None:
        """A small array, uncompressed."""
        self.declare(name, values, dimensions, about, LITTLE_ENDIAN).write_bytes(as_stored(values).data)

    def add_stack(
        self,
        name: str,
        values: Array,
        dimensions: Sequence[str],
        about: dict[str, Any],
        read_from: Path | None = None,
    ) -> None:
        """A compressed chunk for each step along the first axis, and then their index, in one shard.

        read_from: a group on the same disk whose array of this name holds these very values.
        """
        shuffle = "noshuffle" if name == "mask" else "bitshuffle"
        packing = {"cname": COMPRESSOR, "clevel": LEVEL, "shuffle": shuffle}
        packing |= {"typesize": values.itemsize, "blocksize": 0}
        sharding = {
            "chunk_shape": [1, *values.shape[1:]],
            "codecs": [LITTLE_ENDIAN, {"name": "blosc", "configuration": packing}],
            "index_codecs": [LITTLE_ENDIAN, {"name": "crc32c"}],
            "index_location": "end",
        }
        codec = {"name": "sharding_indexed", "configuration": sharding}
        target = self.declare(name, values, dimensions, about, codec)
        if read_from and self.took_over(read_from, name, target):
            return
        compressor, offsets_and_lengths = Blosc(COMPRESSOR, LEVEL, SHUFFLES[shuffle]), []
        with target.open("wb") as shard:
            for chunk in values:
                offset = shard.tell()
                offsets_and_lengths.append((offset, shard.write(compressor.encode(as_stored(chunk)))))
            index = np.array(offsets_and_lengths, "<u8").tobytes()
            shard.write(index + google_crc32c.value(index).to_bytes(4, "little"))

    def took_over(self, group: Path, name: str, target: Path) -> bool:
        """Link to that group's shard, if it was packed as ours would be and the filesystem has hard links."""
        try:
            if (group / name / METADATA).read_bytes() != (self.path / name / METADATA).read_bytes():
                return False
            target.hardlink_to(group / target.relative_to(self.path))
        except OSError:
            return False
        return True

    def declare(
        self, name: str, values: Array, dimensions: Sequence[str], about: dict[str, Any], codec: object
    ) -> Path:
        """Write an array's metadata, and return where its values belong."""
        self.arrays[name] = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": values.shape,
            "data_type": values.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": values.shape}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": values.dtype.type(0).item(),
            "codecs": [codec],
            "dimension_names": dimensions,
            "attributes": about,
        }
        chunk = self.path.joinpath(name, "c", *["0"] * values.ndim)
        chunk.parent.mkdir(parents=True)
        (self.path / name / METADATA).write_text(json.dumps(self.arrays[name]))
        return chunk

    def finish(self, about: dict[str, Any]) -> None:
        """The group's own metadata. It repeats the arrays', so that xarray needs to read one file only."""
        consolidated = {"kind": "inline", "must_understand": False, "metadata": self.arrays}
        group = {"zarr_format": 3, "node_type": "group", "attributes": about}
        (self.path / METADATA).write_text(json.dumps(group | {"consolidated_metadata": consolidated}))
