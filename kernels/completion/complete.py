"""Completing a stack: find what it lacks, draw that, and say how sure the result is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cohort.kernels.completion.coverage import MOST_IMPUTED, Coverage, EndModel
from cohort.kernels.completion.generator import Generator
from cohort.kernels.completion.impute import between, extend
from cohort.kernels.geometry.heart import ENDS, End, Heart
from cohort.kernels.metrics.indices import slice_areas_mm2
from cohort.kernels.values import Array, Finding, Label, with_lost_slices

MOST_ADDED_SHARE = 0.7
MOST_GROWTH = 1.6
DRAWS = 2000


@dataclass(frozen=True)
class Completion:
    """`heart` holds acquired and imputed slices; `added` counts the latter by place.

    errors_ml: (draw, ED and ES, structure) likely errors of its volumes, where an end was completed.
    """

    heart: Heart
    is_imputed: Array
    coverage: dict[End, Coverage]
    added: dict[str, int]
    errors_ml: Array | None
    doubts: list[Finding]


def complete(
    heart: Heart,
    ends: Mapping[End, EndModel],
    cascade: Sequence[Generator],
    impute: bool = True,
    base_is_whole: bool = False,
) -> Completion:
    # The apex is plain from its taper. The base is harder, and is helped by the ventricle's whole length.
    coverage: dict[End, Coverage] = {"apex": ends["apex"].coverage(heart.from_end("apex"), None)}
    beyond_mm = coverage["apex"].missing * heart.spacing_mm
    coverage["base"] = Coverage(0, 0.0) if base_is_whole else ends["base"].coverage(heart, beyond_mm)
    added, doubts = {"base": 0, "apex": 0, "middle": 0}, []
    new: list[tuple[float, Array, Array]] = []
    errors = []
    for end in (end for end in ENDS if coverage[end].missing):
        missing, outward = coverage[end].missing, heart.from_end(end)
        if missing > MOST_IMPUTED:
            doubts.append(
                Finding("incomplete stack", f"more than {MOST_IMPUTED} slices are missing at the {end}")
            )
        elif not impute:
            doubts.append(Finding("incomplete stack", f"{missing} missing at the {end}, and imputing is off"))
        if impute:
            added[end] = count = min(missing, MOST_IMPUTED)
            areas_mm2 = ends[end].areas_mm2(outward, missing)[:count]
            reach_mm = np.arange(1, count + 1) * heart.spacing_mm
            depths_mm = -reach_mm if end == "base" else heart.depth_mm[-1] + reach_mm
            new += zip(depths_mm, *extend(outward, end == "apex", areas_mm2, cascade), strict=True)
            errors.append(ends[end].likely_errors_ml(outward, count))
    lost_mm = np.setdiff1d(with_lost_slices(heart.depth_mm), heart.depth_mm)
    if len(lost_mm) and not impute:
        doubts.append(
            Finding("incomplete stack", f"{len(lost_mm)} missing in the middle, and imputing is off")
        )
    for depth_mm in lost_mm if impute else ():
        before, share = divmod(np.interp(depth_mm, heart.depth_mm, np.arange(len(heart.depth_mm))), 1)
        new.append((depth_mm, *between(heart, int(before), float(share))))
        added["middle"] += 1
    whole, is_imputed = merged(heart, new)
    if errors and (doubt := implausibility(heart, whole, is_imputed)):
        doubts.append(Finding("implausible completion", f"{doubt}"))
    rng = np.random.default_rng(0)
    errors_ml = np.sum([rng.choice(some, DRAWS) for some in errors], 0) if errors else None
    return Completion(whole, is_imputed, coverage, added, errors_ml, doubts)


def merged(heart: Heart, new: Sequence[tuple[float, Array, Array]]) -> tuple[Heart, Array]:
    """The heart with (depth, pixels, masks) slices in their places, and which those are."""
    if not new:
        return heart, np.zeros(len(heart.depth_mm), bool)
    depths_mm, pixels, masks = zip(*new, strict=True)
    depth_mm = np.append(heart.depth_mm, depths_mm)
    order = depth_mm.argsort()

    def join(old: Array, more: Sequence[Array] | Array) -> Array:
        slices = [*old, *more]
        return np.stack([slices[index] for index in order])

    areas_mm2 = join(heart.areas_mm2, slice_areas_mm2(np.stack(masks), heart.pixel_mm))
    stacks: dict[str, Any] = {"pixels": join(heart.pixels, pixels), "masks": join(heart.masks, masks)}
    stacks["shares"] = join(heart.shares, np.ones((len(new), *heart.shares.shape[1:])))
    return replace(heart, areas_mm2=areas_mm2, depth_mm=depth_mm[order], **stacks), order >= len(
        heart.depth_mm
    )


def implausibility(acquired: Heart, whole: Heart, is_imputed: Array) -> str | None:
    cavity_mm2 = whole.areas_mm2[:, acquired.phases[0], Label.LV]
    if (share := cavity_mm2[is_imputed].sum() / cavity_mm2.sum()) > MOST_ADDED_SHARE:
        return f"imputed slices hold {share:.0%} of the LV"
    if (growth := cavity_mm2[is_imputed].max() / cavity_mm2[~is_imputed].max()) > MOST_GROWTH:
        return f"an imputed slice has {growth:.1f} times the largest acquired cavity"
    return None
