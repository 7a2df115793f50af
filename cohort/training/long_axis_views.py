"""Upright training pictures, and two- and three-chamber views made from four-chamber ones.

No labelled two- or three-chamber view is at hand. What sets them apart is what lies beside the LV, so a
four-chamber picture is redrawn with lung or liver in place of the right heart, or with an outflow tract.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from cohort.kernels.long_axis.hinges import centre_of, mitral_hinges, tricuspid_hinges
from cohort.kernels.long_axis.labels import Chamber, LabelledFrame
from cohort.kernels.long_axis.lines import farthest_end, outline
from cohort.kernels.long_axis.network import CHANNEL, HINGES, MITRAL, TRICUSPID, Layout, Pose, resampled
from cohort.kernels.values import Array

CANVAS = Layout(shape=(256, 256), valve=(132, 132), lv_pixels=72)
ROWS, COLUMNS = np.indices(CANVAS.shape, np.float32)
VALVE_ROW, VALVE_COLUMN = CANVAS.valve
LV, RV, LA, RA = (CHANNEL[chamber] - 1 for chamber in Chamber)


@dataclass(frozen=True)
class Picture:
    """A frame on the canvas, with LV blood at a brightness of 1.

    shares: (chamber, row, column) of each pixel. drawn: (chamber,). hinges: (hinge, 2), NaN where unknown.
    """

    image: Array
    shares: Array
    drawn: Array
    hinges: Array

    def without_right_heart(self) -> Picture:
        """The networks outline the right heart only in four-chamber views that have it on the left."""
        shares, drawn, hinges = self.shares.copy(), self.drawn.copy(), self.hinges.copy()
        shares[[RV, RA]], drawn[[RV, RA]], hinges[TRICUSPID] = 0, True, np.nan
        return Picture(self.image, shares, drawn, hinges)

    def warped(self, rows: Array, columns: Array) -> Picture:
        """Each pixel taken from that row and column. The hinges are left for the caller to move."""
        image, *shares = (
            cv2.remap(
                plane.astype(np.float32),
                columns.astype(np.float32),
                rows.astype(np.float32),
                cv2.INTER_LINEAR,
            )
            for plane in (self.image, *self.shares)
        )
        return replace(self, image=image, shares=np.array(shares, np.float16))


def upright(frame: LabelledFrame) -> Picture:
    mitral = mitral_hinges(frame.mask)
    tricuspid = tricuspid_hinges(frame.mask, mitral)
    valve_mm = mitral.mean(0) * frame.pixel_mm
    pose = Pose(valve_mm, farthest_end(outline((frame.mask == Chamber.LV) - 0.5) * frame.pixel_mm, valve_mm))
    if tricuspid is not None:
        pose = pose.with_on_the_left(tricuspid[0] * frame.pixel_mm)
    elif right_heart_is_on_the_right(frame, pose):
        pose = replace(pose, mirrored=True)
    to_image_mm = pose.to_image_mm(CANVAS)
    planes = np.array([frame.image, *(frame.mask == chamber for chamber in Chamber)], np.float32)
    image, *shares = resampled(planes, frame.pixel_mm, to_image_mm, CANVAS.shape)

    hinges = np.full((HINGES, 2), np.nan)
    hinges[MITRAL] = mitral
    if tricuspid is not None:
        hinges[TRICUSPID] = tricuspid
    hinges = (hinges * frame.pixel_mm - to_image_mm[:, 2]) @ np.linalg.inv(to_image_mm[:, :2]).T
    hinges[MITRAL] = hinges[hinges[MITRAL, 1].argsort()]
    drawn = np.array([share.any() for share in shares])
    picture = Picture(image / np.median(image[shares[LV] > 0.5]), np.array(shares, np.float16), drawn, hinges)
    return picture if frame.kind == "4ch" else picture.without_right_heart()


def right_heart_is_on_the_right(frame: LabelledFrame, pose: Pose) -> bool:
    """Beside the mitral valve there is blood on the right heart's side, and lung on the other."""
    (image,) = resampled(frame.image[None], frame.pixel_mm, pose.to_image_mm(CANVAS), CANVAS.shape)
    level, aside = np.abs(ROWS - VALVE_ROW) < 24, COLUMNS - VALVE_COLUMN
    blood = image[level & (np.abs(aside) < 8)].mean()
    left, right = (
        np.minimum(image, blood)[level & (np.abs(aside - offset) < 17)].mean() for offset in (-36, 36)
    )
    return bool(right > left)


def texture(rng: Generator, grain_pixels: float) -> Array:
    """Smooth noise over the canvas, with a spread of about 1."""
    knots = round(CANVAS.shape[0] / grain_pixels)
    return cv2.resize(
        rng.normal(size=(knots, knots)).astype(np.float32), CANVAS.shape, interpolation=cv2.INTER_CUBIC
    )


def painted(image: Array, region: Array, value: Array | float, softness: float = 0.9) -> Array:
    cover = cv2.GaussianBlur(region.astype(np.float32), (0, 0), softness)
    return np.asarray(image + cover * (value - image), np.float32)


def mirrored(picture: Picture) -> Picture:
    flipped = picture.without_right_heart().warped(ROWS, 2 * VALVE_COLUMN - COLUMNS)
    flipped.hinges[MITRAL] = flipped.hinges[MITRAL][::-1] * [1, -1] + [0, 2 * VALVE_COLUMN]
    return flipped


def with_other_neighbours(picture: Picture, rng: Generator) -> Picture:
    """Beyond the heart's left-hand wall: some fat, then lung or liver."""
    outside_lv, outside_la = (ndimage.distance_transform_edt(picture.shares[each] < 0.5) for each in (LV, LA))
    wall = rng.uniform(4, 9) * np.clip((VALVE_ROW + 6 - ROWS) / 14, 0.3, 1)
    beyond = np.minimum(outside_lv - wall, outside_la - 1.5)
    is_beside = (beyond > 0) & (VALVE_COLUMN - 4 + 4 * texture(rng, 40) > COLUMNS)
    liver = rng.uniform(0.15, 0.5) * (1 + 0.12 * texture(rng, 5))
    lung = 0.05 + 0.5 * np.maximum(texture(rng, 5) - 1.4, 0)
    tissue = painted(lung, ROWS + 20 * texture(rng, 70) < VALVE_ROW + rng.uniform(-90, 70), liver)
    fat_pixels = rng.uniform(-3, 5) + 3 * texture(rng, 25) + 6 * np.exp(-(((ROWS - VALVE_ROW) / 10) ** 2))
    tissue = painted(tissue, (beyond > 1) & (beyond < fat_pixels), rng.uniform(0.6, 1.5))
    return replace(picture.without_right_heart(), image=painted(picture.image, is_beside, tissue))


def folded(picture: Picture, rng: Generator) -> Picture:
    """The lateral half of the left heart on both sides, each stretched and sheared in its own way."""
    atrium_row, atrium_column = centre_of(picture.shares[LA] > 0.5)
    lean = np.clip((atrium_column - VALVE_COLUMN) / max(atrium_row - VALVE_ROW, 5), -1, 1)
    behind = np.maximum(ROWS - VALVE_ROW, 0)
    aside = COLUMNS - VALVE_COLUMN
    widths, shears = rng.uniform(0.85, 1.3, 2), rng.uniform(-0.3, 0.3, 2)
    hinge_row, hinge_column = picture.hinges[MITRAL][1] - CANVAS.valve
    shears += hinge_row / hinge_column
    across = np.abs(aside) / np.where(aside < 0, *widths)
    rows = ROWS + np.where(aside < 0, *shears) * np.minimum(across, hinge_column)
    spread = 1 + rng.uniform(0, 0.5) * np.minimum(behind / 15, 1)  # The atrium is wider in this view.
    result = picture.without_right_heart().warped(rows, VALVE_COLUMN + lean * behind + across / spread)
    result.hinges[MITRAL, 0] = VALVE_ROW + hinge_row - shears * hinge_column
    result.hinges[MITRAL, 1] = VALVE_COLUMN + widths * [-1, 1] * hinge_column
    return result


def with_outflow_tract(picture: Picture, rng: Generator) -> Picture:
    """The septum and the right heart pushed aside, and an aorta drawn in the gap, next to the left atrium."""
    is_left_heart = picture.shares[[LV, LA]].sum(0) > 0.5
    held = np.flatnonzero(is_left_heart.any(1))
    edge = ndimage.gaussian_filter1d(np.interp(ROWS[:, 0], held, is_left_heart[held].argmax(1)), 3)[:, None]
    # The anterior leaflet hinges on the aortic root, which lies further back than the septum's end.
    hinge_row = picture.hinges[MITRAL][0, 0] + rng.uniform(0, 8)
    hinge_column = edge[round(hinge_row), 0]
    behind = ROWS - hinge_row
    seam = edge + np.clip(-behind / 3, -1, 3)
    opening = np.clip(1 + behind / rng.uniform(25, 55), 0, 1)
    sinus = rng.uniform(0.15, 0.45) * np.exp(-(((behind - 11) / 8) ** 2))
    gap = rng.uniform(12, 21) * (opening**2 * (3 - 2 * opening) + sinus)
    result = picture.without_right_heart().warped(ROWS, np.maximum(COLUMNS, np.minimum(COLUMNS + gap, seam)))

    in_gap = (seam > COLUMNS) & (seam - gap < COLUMNS)
    past_valve = behind + rng.uniform(0, 0.6) * (hinge_column - COLUMNS)
    clear_blood = np.median(picture.image[picture.shares[LA] > 0.5])  # The LV's is darkened by trabeculae.
    blood = clear_blood * rng.uniform(0.85, 1.15) * (1 + 0.05 * texture(rng, 3) + 0.08 * texture(rng, 14))
    image = painted(result.image, in_gap, blood)
    is_wall = in_gap & (behind > 1) & ((seam - rng.uniform(1, 3) < COLUMNS) | (seam - gap + 1.5 > COLUMNS))
    image = painted(image, is_wall, rng.uniform(0.2, 0.6), 0.7)
    cusps = past_valve - 5 * np.sin(np.pi * (seam - COLUMNS) / np.maximum(gap, 1))
    image = painted(image, in_gap & (np.abs(cusps) < 0.7), clear_blood * rng.uniform(0.4, 1.1), 0.7)
    result.hinges[MITRAL][0] = hinge_row, hinge_column
    other_row, other_column = result.hinges[MITRAL][1]
    valve_rows = np.interp(COLUMNS, [hinge_column, other_column], [hinge_row, other_row])
    is_ventricle = (valve_rows > ROWS) & (result.shares[LA] > 0)
    result.shares[LV][is_ventricle] += result.shares[LA][is_ventricle]
    result.shares[LA][is_ventricle] = 0
    result.shares[LV][in_gap], result.shares[LA][in_gap] = past_valve[in_gap] < 0, 0
    return replace(result, image=image)


def other_views(picture: Picture, rng: Generator) -> list[Picture]:
    """Made from a four-chamber picture. Most need its left atrium, to know what to keep."""
    if not picture.drawn[LA]:
        return [mirrored(picture)]
    two_chamber = folded(picture, rng)
    if rng.random() < 0.6:
        two_chamber = with_other_neighbours(two_chamber, rng)
    views = [two_chamber, with_other_neighbours(picture, rng), with_outflow_tract(picture, rng)]
    return [mirrored(picture), *(mirrored(view) if rng.random() < 0.4 else view for view in views)]
