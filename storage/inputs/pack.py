"""Training stacks as one small .npz file, which NumPy alone can read on another machine."""

import io
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cohort.kernels.values import LabelledStack
from cohort.storage.own_files import write_own

FORMAT_VERSION = 1
HALF_SIDE_MM = 105.0


def write_pack(path: Path, stacks: Sequence[LabelledStack]) -> None:
    """Crop each stack around its heart and keep 8 bits of each pixel's square root.

    A subject's frames share one crop, as some models learn from ED and ES together.
    """
    hearts = defaultdict(list)
    for stack in stacks:
        hearts[stack.subject].append(np.argwhere(stack.masks.any(0)))
    arrays: dict[str, Any] = {}
    for index, stack in enumerate(stacks):
        heart = np.concatenate(hearts[stack.subject])
        centre, half = (
            (heart.min(0) + heart.max(0)) // 2,
            (HALF_SIDE_MM / np.array(stack.pixel_mm)).astype(int),
        )
        box = (slice(None), *map(slice, np.maximum(centre - half, 0), centre + half, strict=True))
        roots = np.sqrt(stack.images[box].astype(np.float32) - stack.images[box].min())
        arrays[f"images{index}"] = np.rint(roots * 255 / roots.max()).astype(np.uint8)
        arrays[f"masks{index}"], arrays[f"drawn{index}"] = stack.masks[box], stack.drawn
    about = [(stack.pixel_mm, stack.slice_spacing_mm, stack.subject) for stack in stacks]
    np.savez_compressed(
        file := io.BytesIO(), format_version=FORMAT_VERSION, about=json.dumps(about), **arrays
    )
    write_own(path, file.getvalue())


def read_pack(path: Path) -> list[LabelledStack]:
    with np.load(path) as pack:
        return [
            LabelledStack(
                np.square(pack[f"images{index}"], dtype=np.float32),
                pack[f"masks{index}"],
                tuple(pixel_mm),
                spacing_mm,
                pack[f"drawn{index}"],
                subject,
            )
            for index, (pixel_mm, spacing_mm, subject) in enumerate(json.loads(str(pack["about"])))
        ]
