"""A heart's 3D fit: making it, and its compact form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.networks.weights import Weights
from cohort.kernels.segmentation.key_frames import between_keys, even_frames, with_corrections
from cohort.kernels.shape.appearance import Appearance, View
from cohort.kernels.shape.contours import Axes, Contours, find_axes, find_contours
from cohort.kernels.shape.fitter import Fitter, contour_evidence, first_guess
from cohort.kernels.shape.handedness import with_handedness
from cohort.kernels.shape.long_axis import Guide, anchored_extents_mm, long_axis_evidence
from cohort.kernels.shape.model import ShapeModel
from cohort.kernels.shape.separation import separated
from cohort.kernels.shape.template import ENDO, EPI, SURFACE_VERTICES, aha_segments, triangles
from cohort.kernels.values import Array, CompactFit

COMPONENTS = 8
APPEARANCE_ROUNDS = 8


@dataclass(frozen=True)
class ShapeKit:
    """Everything that `cohort train shape` learns."""

    fitter: Fitter
    appearance: Appearance
    handedness: Array

    @classmethod
    def from_weights(cls, weights: Weights) -> ShapeKit:
        fitter = Fitter(ShapeModel(**weights.under("model")), **weights.about["fitter"])
        return cls(fitter, Appearance(**weights.under("appearance")), weights.tensors["handedness"].numpy())


@dataclass(frozen=True)
class Fit:
    """`vertices` and `contours` are those of ED and ES. `compact` expands to every frame."""

    vertices: Tensor
    contours: Contours
    compact: CompactFit
    long_axis_views: int


def compress(vertices: Tensor, phases: list[int], to_patient: Array) -> CompactFit:
    """A mean shape and the few ways in which it moves. ED and ES are kept exactly; the rest is smoothed."""
    flat = vertices.flatten(1).double()
    centred = flat - flat.mean(0)
    exact = torch.linalg.qr(centred[phases].T).Q
    rest = centred - centred @ exact @ exact.T
    strongest_first = torch.linalg.eigh(rest @ rest.T).eigenvectors.flip(1)
    courses = strongest_first[:, : max(0, min(COMPONENTS, len(flat)) - 2)]  # ED and ES have taken two.
    shapes = torch.cat([flat.mean(0, keepdim=True), exact.T, courses.T @ rest]).view(-1, *vertices.shape[1:])
    return CompactFit(shapes.float().numpy(), np.c_[np.ones(len(flat)), centred @ exact, courses], to_patient)


def expand(fit: CompactFit, frames: list[int] | slice = slice(None)) -> Tensor:
    """(frame, surface, ring, spoke, 3) in the fit's own frame."""
    return separated(torch.tensordot(torch.tensor(fit.courses[frames]).float(), torch.tensor(fit.shapes), 1))


def patient_mesh(fit: CompactFit) -> tuple[Array, Array, dict[str, Array]]:
    """(frame, point, 3) in RAS+ millimetres, (n, 3) triangles facing out, and labels for the points."""
    used, faces = np.unique(triangles(), return_inverse=True)
    points = expand(fit).flatten(1, 3).numpy()[:, used] @ fit.to_patient[:3, :3].T + fit.to_patient[:3, 3]
    surface = used // SURFACE_VERTICES
    segment = aha_segments().ravel()[used % SURFACE_VERTICES] * np.isin(surface, (ENDO, EPI))
    faces = faces.reshape(-1, 3)[:, :: int(np.sign(np.linalg.det(fit.to_patient)))]
    return points, faces, {"aha_segment": segment, "surface": surface + 1}


def fit_to_patient(heart: Heart, axes: Axes) -> Array:
    return np.asarray(heart.to_patient @ np.diag([1, -1 if axes.mirrored else 1, 1, 1]))


def short_axis_views(heart: Heart, axes: Axes) -> list[View]:
    views = []
    for pixels, depth_mm, shift in zip(
        heart.pixels, heart.depth_mm, axes.to_fit(axes.shifts_mm), strict=True
    ):
        to_fit = np.diag([heart.pixel_mm[1], heart.pixel_mm[0] * (-1 if axes.mirrored else 1), 1, 1])
        to_fit[:3, 3] = -shift.real, -shift.imag, depth_mm
        views.append(View.of(pixels, to_fit))
    return views


def oriented_contours(heart: Heart, kit: ShapeKit, frames: list[int]) -> Contours:
    return find_contours(
        heart, with_handedness(heart, find_axes(heart), kit.handedness, heart.to_patient), frames
    )


@torch.inference_mode()
def fit_heart(heart: Heart, guides: Sequence[Guide], kit: ShapeKit) -> Fit:
    """Key frames, ED and ES are fitted, and the rest interpolated as the masks are."""
    count, phases = len(heart.volumes_ml), sorted(set(heart.phases))
    keys = even_frames(count, first=heart.phases[0])
    fitted = sorted({*keys, *phases})
    contours = oriented_contours(heart, kit, fitted)
    to_patient = fit_to_patient(heart, contours.axes)
    if guides:
        contours = replace(
            contours, extents_mm=anchored_extents_mm(contours.extents_mm, guides, fitted, to_patient)
        )
    from_contours, from_images = long_axis_evidence(guides, kit.appearance, fitted, to_patient)
    vertices = kit.fitter.fit(contours, from_contours)
    if guides:
        vertices = kit.fitter.beyond_model(
            vertices, [contour_evidence(contours), *from_contours, *from_images], rounds=1
        )
    weights = with_corrections(between_keys(keys, count), phases)
    every_frame = torch.tensordot(weights, vertices[[fitted.index(frame) for frame in keys + phases]], 1)
    compact = compress(every_frame, phases, to_patient)
    at_phases = contours.of_frames([fitted.index(frame) for frame in heart.phases])
    return Fit(expand(compact, heart.phases), at_phases, compact, len(guides))


def fit_by_appearance(heart: Heart, contours: Contours, fitter: Fitter, appearance: Appearance) -> Tensor:
    """A second opinion from the short-axis images. The contours give it only its pose and length."""
    evidence = [appearance.evidence(view) for view in short_axis_views(heart, contours.axes)]
    start = torch.cat(
        [first_guess(fitter.model.mean, contours.of_frames([f])) for f in range(len(contours.points))]
    )
    return separated(fitter.within_model(start, evidence, contours.extents_mm, APPEARANCE_ROUNDS))
