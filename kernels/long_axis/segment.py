"""Outlining a long-axis cine: find the heart, turn it upright, and trace its chambers in key frames."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor

from cohort.kernels.geometry.beat import extreme_frames, frame_phases, harmonic_weights
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.lines import outline, unit
from cohort.kernels.long_axis.network import (
    CHANNEL,
    CLASSES,
    MITRAL,
    OUTLINER_LAYOUT,
    TRICUSPID,
    LongAxisModel,
    Pose,
    resampled,
    scores_of,
)
from cohort.kernels.long_axis.outlines import LEAST_RING_POINTS, Outlines, in_every_frame, wall_between
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.values import Array, Cine, VisitError

FINDER_SIDES = (48, 128)  # Pixels across the whole image, whatever pixel size the file claims.
FINDER_ZOOMS = (1.0, 0.7, 1.45)
SURE_POSE = 0.75
LEAST_LV_PIXELS = 12
LONGEST_ATRIUM = 0.8  # In LV lengths. The picture is widened for a longer one.
HINGE_REACH = 3  # In the outliner's pixels.
# Atrial contraction is brief, so the four-chamber view gets more frames. A harmonic needs about three.
KEY_FRAMES, KEY_FRAMES_IN_OTHER_VIEWS, FRAMES_PER_HARMONIC = 25, 16, 3
LEAST_FRAMES_TO_SMOOTH = 12
VALVE_OF = {Chamber.LV: MITRAL, Chamber.LA: MITRAL, Chamber.RV: TRICUSPID, Chamber.RA: TRICUSPID}


@dataclass(frozen=True)
class Sighting:
    """The outlines of a few frames, traced in one pose."""

    pose: Pose
    outlines: Outlines

    @property
    def merit(self) -> float:
        """A sure LV counts most. A right heart counts too, as it is only seen when the right way round."""
        sureness = self.outlines.sureness
        return sureness[Chamber.LV] + 0.2 * sureness.get(Chamber.LA, 0) + 0.3 * sureness.get(Chamber.RA, 0)

    def better_pose(self) -> Pose:
        valve_mm, apex_mm = (
            self.outlines.valve_mm(Chamber.LV).mean(0),
            self.outlines.far_end_mm(Chamber.LV).mean(0),
        )
        atria = self.outlines.walls_mm.keys() & {Chamber.LA, Chamber.RA}
        atrium_mm = max((self.outlines.length_mm(atrium).max() for atrium in atria), default=0)
        length_mm = max(np.linalg.norm(apex_mm - valve_mm), atrium_mm / LONGEST_ATRIUM)
        return replace(self.pose, valve_mm=valve_mm, apex_mm=valve_mm + length_mm * unit(apex_mm - valve_mm))


def rough_pose(images: Array, pixel_mm: tuple[float, float], finder: Runner, zoom: float) -> Pose | None:
    """From the finder's LV and atria in the whole image, less any blank border."""
    filled = np.argwhere((images != images.min()).any(0)) * pixel_mm
    if not len(filled):
        return None
    first_mm, extent_mm = filled.min(0), np.ptp(filled, axis=0) + pixel_mm
    step_mm = extent_mm.max() / np.clip(extent_mm.max() / finder.design.pixel_mm * zoom, *FINDER_SIDES)
    rows, columns = (np.ceil(extent_mm / step_mm / finder.design.stride) * finder.design.stride).astype(int)
    origin_mm = first_mm + (extent_mm - step_mm * np.array([rows, columns])) / 2
    pictures = resampled(images, pixel_mm, np.column_stack([step_mm * np.eye(2), origin_mm]), (rows, columns))
    chances = scores_of(finder, pictures).softmax(1).mean(0).numpy()

    lv = chances[CHANNEL[Chamber.LV]]
    _, parts, sizes, _ = cv2.connectedComponentsWithStats((lv > lv.max() / 2).astype(np.uint8))
    cavity = np.argwhere(parts == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax())
    if len(cavity) < LEAST_LV_PIXELS:
        return None
    centre, places = cavity.mean(0), np.moveaxis(np.indices(lv.shape), 0, -1)
    nearby = np.exp(-((places - centre) ** 2).sum(-1) / (4 * len(cavity)))
    atrium = np.average(places, (0, 1), chances[CHANNEL[Chamber.LA]] * nearby + 1e-12)
    # The cavity's long axis gives the direction where it is long, and the atrium where it is round.
    spread = np.cov(cavity.T)
    axis = unit(spread @ spread @ unit(centre - atrium))
    base, tip = np.quantile((cavity - centre) @ axis, [0.01, 0.99]) + np.array([-0.5, 0.5])
    return Pose(*(origin_mm + step_mm * (centre + along * axis) for along in (base, tip)))


def hinge_places(maps: Tensor) -> tuple[Array, Array]:
    """From (frame, hinge, row, column) scores: each peak's (row, column) centre, and the chance that it holds."""
    columns = maps.shape[-1]
    chances = maps.flatten(2).softmax(2)
    peaks = chances.argmax(2, keepdim=True)
    reach = torch.arange(-HINGE_REACH, HINGE_REACH + 1)
    near = (peaks + (reach[:, None] * columns + reach).flatten()).clamp(0, chances.shape[2] - 1)
    weights = chances.gather(2, near)
    places = torch.stack([near // columns, near % columns], -1)
    held = weights.sum(2)
    return ((weights[..., None] * places).sum(2) / held[..., None]).numpy(), held.numpy()


def traced(images: Array, pixel_mm: tuple[float, float], pose: Pose, outliner: Runner) -> Outlines | None:
    """Each frame by itself. None if some frame shows no LV."""
    to_image_mm = pose.to_image_mm(OUTLINER_LAYOUT)
    scores = scores_of(outliner, resampled(images, pixel_mm, to_image_mm, OUTLINER_LAYOUT.shape)).contiguous()
    chances = scores[:, :CLASSES].softmax(1).numpy()
    hinges, held = hinge_places(scores[:, CLASSES:])
    frames: list[dict[Chamber, Array]] = [{} for _ in images]
    sureness = {}
    for chamber, valve in VALVE_OF.items():
        regions = chances[:, CHANNEL[chamber]]
        for frame, region, ends in zip(frames, regions, hinges[:, valve], strict=True):
            ring = outline(region - 0.5)
            if len(ring) < LEAST_RING_POINTS:
                break
            frame[chamber] = wall_between(ring, ends) @ to_image_mm[:, :2].T + to_image_mm[:, 2]
        else:
            crispness = np.square(regions).sum((1, 2)) / regions.sum((1, 2))
            sureness[chamber] = float((crispness * held[:, valve].mean(1) ** 0.5).mean())
    return Outlines(in_every_frame(frames), sureness) if Chamber.LV in sureness else None


def first_poses(images: Array, pixel_mm: tuple[float, float], finder: Runner) -> Iterator[Pose]:
    """The likeliest first. The rest are for a wrong pixel size, and for base and apex mistaken."""
    poses = []
    for zoom in FINDER_ZOOMS:
        if pose := rough_pose(images, pixel_mm, finder, zoom):
            poses.append(pose)
            yield pose
    yield from (Pose(pose.apex_mm, pose.valve_mm) for pose in poses)


def find_heart(cine: Cine, model: LongAxisModel) -> Sighting:
    """Looks at two frames, near ED and ES."""
    images = cine.pixels[0, list(extreme_frames(cine.pixels))]

    def best_of(poses: list[Pose]) -> Sighting | None:
        found = [(pose, traced(images, cine.pixel_mm, pose, model.outliner)) for pose in poses]
        sightings = [Sighting(pose, outlines) for pose, outlines in found if outlines]
        return max(sightings, key=lambda sighting: sighting.merit, default=None)

    sightings = []
    for pose in first_poses(images, cine.pixel_mm, model.finder):
        if not (rough := best_of([pose])):
            continue
        better = rough.better_pose()
        sightings.append(best_of([better, replace(better, mirrored=True)]) or rough)
        if sightings[-1].outlines.sureness[Chamber.LV] > SURE_POSE:
            break
    if not sightings:
        raise VisitError("no heart in a long-axis view")
    return max(sightings, key=lambda sighting: sighting.merit)


def outline_cine(cine: Cine, sighting: Sighting, model: LongAxisModel, with_right_heart: bool) -> Outlines:
    """Key frames are traced, and a few harmonics of each point's path give every frame.

    The key frames are counted from the least usual frame, so it doesn't matter which frame comes first.
    """
    frames, phases = cine.pixels.shape[1], frame_phases(cine)
    count = min(frames, KEY_FRAMES if with_right_heart else KEY_FRAMES_IN_OTHER_VIEWS)
    keys = np.sort((extreme_frames(cine.pixels)[0] + np.arange(count) * frames // count) % frames)
    found = traced(cine.pixels[0, keys], cine.pixel_mm, sighting.better_pose(), model.outliner)
    if found is None:
        raise VisitError("unclear long-axis view", "some frames show no LV")
    if not with_right_heart:
        left_heart = found.walls_mm.keys() & {Chamber.LV, Chamber.LA}
        found = replace(found, walls_mm={chamber: found.walls_mm[chamber] for chamber in left_heart})
    if count < LEAST_FRAMES_TO_SMOOTH:
        return found
    weights = harmonic_weights(phases[keys], phases, count // FRAMES_PER_HARMONIC)
    walls_mm = {chamber: np.tensordot(weights, walls, 1) for chamber, walls in found.walls_mm.items()}
    jitter_mm = {
        chamber: float(np.linalg.norm(walls_mm[chamber][keys] - walls, axis=2).mean(1).max())
        for chamber, walls in found.walls_mm.items()
    }
    lv_mm2 = found.area_mm2(Chamber.LV)
    erratic_share = float((weights[keys] @ lv_mm2 - lv_mm2).std() / (lv_mm2.std() + 1))
    return Outlines(walls_mm, found.sureness, jitter_mm, erratic_share)
