"""What long-axis views add to a fit: the walls between and beyond the slices, and the base's descent."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from cohort.kernels.shape.appearance import Appearance, View
from cohort.kernels.shape.fitter import Evidence, stretch
from cohort.kernels.shape.template import ENDO, EPI, HEIGHTS, RINGS, RV, SPOKES

WEIGHT = 0.3  # Beside the network's contours, which count 1.
THROUGH_LV_SHARE = 0.6
TRACK_MM, PATCH, TRACK_ROUNDS = 1.5, 15, 4
LEAST_FRAMES = 15
MOST_SHIFT_MM = 10.0


def runs_through_lv(view: View, ed_vertices: Tensor) -> bool:
    """Whether the plane keeps near the LV's axis, as two-, three- and four-chamber views do."""
    rings = ed_vertices[EPI, [0, RINGS // 2]]
    centres, radius_mm = rings.mean(1), (rings - rings.mean(1, keepdim=True)).norm(dim=-1).mean()
    return bool(((centres - view.to_fit[:3, 3]) @ view.normal).abs().max() < THROUGH_LV_SHARE * radius_mm)


def without_shift(view: View, appearance: Appearance, vertices: Tensor, frames: list[int]) -> View:
    """Slide a view in its plane to undo its own breath-hold, judged on the LV walls of a few frames."""
    some = slice(None, None, max(1, len(vertices) // 5))
    probe = replace(view, images=view.images[frames[some]], to_fit=view.to_fit.clone())
    total_mm = torch.zeros(3)
    for _ in range(4):
        found = appearance.evidence(probe)(vertices[some])
        weights = found.weights * (found.crossings.vertex < RV * RINGS * SPOKES)
        directions = functional.normalize(found.moves_mm, dim=1)
        spread = (directions.T * weights) @ directions + 0.1 * (weights.sum() + 1) * torch.eye(3)
        total_mm = (total_mm + torch.linalg.solve(spread, weights @ found.moves_mm)).clamp(
            -MOST_SHIFT_MM, MOST_SHIFT_MM
        )
        probe.to_fit[:3, 3] = view.to_fit[:3, 3] - total_mm
    return replace(view, to_fit=probe.to_fit)


def track(view: View, starts_mm: Tensor, ed: int) -> Tensor:
    """(frame, point, 3) movement since ED: Lucas-Kanade from each frame to the next, round the cycle."""
    count, axes = len(view.images), functional.normalize(view.to_fit[:3, :2].T, dim=1) * TRACK_MM
    side = torch.arange(PATCH) - (PATCH - 1) / 2
    grid = side[:, None, None] * axes[1] + side[:, None] * axes[0]
    focus = (-(side[:, None] ** 2 + side**2) / (2 * (PATCH / 4) ** 2)).exp().flatten()

    def patches(frame: int, points_mm: Tensor) -> Tensor:
        return view.at(torch.full((len(points_mm),), frame % count), points_mm[:, None, None] + grid)

    path = [starts_mm]
    for frame in range(ed, ed + count):
        now, points_mm = patches(frame, path[-1]), path[-1]
        slopes = torch.stack(torch.gradient(now, dim=(2, 1)), 1).flatten(2)
        solver = torch.linalg.solve((slopes * focus) @ slopes.mT + 1e-6 * torch.eye(2), slopes * focus)
        for _ in range(TRACK_ROUNDS):
            error = (now - patches(frame + 1, points_mm)).flatten(1)
            points_mm = points_mm + (solver @ error[..., None])[..., 0].clamp(-1, 1) @ axes
        path.append(points_mm)
    moved = torch.stack(path) - starts_mm
    # A cycle ends where it began; what is left over is drift.
    return (moved - torch.linspace(0, 1, count + 1)[:, None, None] * moved[-1])[:-1].roll(ed, 0)


def base_descent_mm(views: Sequence[View], ed_vertices: Tensor, ed: int) -> Tensor | None:
    """(frame,) movement of the mitral ring towards the apex. Slices a centimetre apart can't show it."""
    rim = ed_vertices[[ENDO, EPI], 1].mean(0)  # The first ring may lie on the valve, not in the wall.
    paths = []
    for view in views:
        heights = (rim - view.to_fit[:3, 3]) @ view.normal
        crossing = (heights * heights.roll(-1) < 0).nonzero()[:, 0]
        if len(crossing) and len(view.images) >= LEAST_FRAMES:
            paths.append(track(view, rim[crossing] - heights[crossing, None] * view.normal, ed)[..., 2])
    return torch.cat(paths, 1).quantile(0.5, 1) if paths else None


def long_axis_evidence(
    views: Sequence[View], appearance: Appearance, vertices: Tensor, frames: list[int], ed: int
) -> tuple[Tensor, list[Evidence], bool]:
    """The mesh with its LV base and tips following the views; their evidence; whether the base was tracked.

    `vertices` are those of `frames`, which include `ed`. The views hold every frame, which tracking needs.
    """
    at_ed = vertices[frames.index(ed)]
    views = [
        without_shift(view, appearance, vertices, frames) for view in views if runs_through_lv(view, at_ed)
    ]
    descent_mm = base_descent_mm(views, at_ed, ed)
    if descent_mm is not None:
        extents_mm = vertices[:, :, [0, -1], :, 2].mean(-1)
        extents_mm[:, :RV, 0] = at_ed[:RV, 0, :, 2].mean(-1) + descent_mm[frames, None] / (1 - HEIGHTS[1])
        # The apex hardly moves, and its place jumps with the slices: start it steady and let the views move it.
        extents_mm[:, :RV, 1] = extents_mm[:, :RV, 1].mean(0)
        vertices = stretch(vertices, extents_mm)
    evidence = [appearance.evidence(replace(view, images=view.images[frames]), WEIGHT) for view in views]
    return vertices, evidence, descent_mm is not None
